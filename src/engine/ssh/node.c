#include "engine/ssh/node.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "base/file.h"
#include "base/process.h"
#include "engine/ssh/daemon.h"
#include "engine/ssh/options.h"
#include "engine/ssh/slots.h"
#include "env/cache/cache.h"
#include "protocol/link.h"

static int describe_coordinator(hd_node_description *node, hd_error *err)
{
    hd_ssh_slots_prepare(node->launch_context, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
    dup2(STDOUT_FILENO, STDIN_FILENO); /* which is /dev/null */
    /* A host may need the runtime at any time, so it is held until this process ends. */
    HD_AUTO(text) char *folder = hd_path_parent(hd_json_text(node->launch_context, "runtime", ""));
    HD_AUTO(cache) hd_cache *cache = hd_cache_open_for_holds(err);
    if (cache && hd_cache_hold(cache, "runtimes", hd_path_name(folder), err) >= 0 &&
        hd_dir_make(node->scratch, 0700, err) == 0)
        return 0;
    hd_ssh_slots_tell_client(err);
    return -1;
}

static int describe(hd_node_description *node, hd_error *err)
{
    if (hd_ssh_is_session())
        hd_process_exit(hd_ssh_attach_session(err) < 0 ? hd_error_print(err) : 0);
    node->launch_context = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, 0, NULL);
    if (!hd_json_text(node->launch_context, "job", NULL))
        return hd_refuse(err, "use `howdah run --on ssh`", "this is not a role of a run over ssh");
    node->scratch = hd_copy(hd_json_text(node->launch_context, "scratch", ""));
    node->is_slot = json_object_get(node->launch_context, "slot");
    if (!node->is_slot)
        return describe_coordinator(node, err);
    /* Tasks inherit the standard input, which has the secrets. */
    HD_AUTO(fd) int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    node->uses_client_hadoop = json_object_get(node->launch_context, "hadoop");
    return 0;
}

/* Loopback, if the host has no other. The caller frees. */
static char *first_address(void)
{
    struct ifaddrs *all = NULL;
    getifaddrs(&all);
    const struct ifaddrs *at = all;
    while (at && !(at->ifa_addr && at->ifa_addr->sa_family == AF_INET &&
                   (at->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING))
        at = at->ifa_next;
    hd_address address;
    hd_error ignored; /* it is loopback then */
    hd_net_interface_address(at ? at->ifa_name : NULL, &address, &ignored);
    freeifaddrs(all);
    return hd_copy(address.text);
}

/* The address at which ssh came in, which is the third word of SSH_CONNECTION. Behind a cloud's NAT
 * or a jump host, it is the private one. The caller frees. */
static char *own_address(void)
{
    hd_address address = {""};
    sscanf(hd_getenv("SSH_CONNECTION") ?: "", "%*s %*s %45s", address.text);
    HD_AUTO(text) char *interface = hd_net_interface_of(address.text);
    return interface && !hd_net_is_loopback(address.text) ? hd_copy(address.text) : first_address();
}

static int describe_slot(hd_node_description *node, hd_job *job, const hd_run *run, hd_error *err)
{
    (void)run;
    (void)err;
    const json_t *facts = node->launch_context;
    const hd_role *role = hd_job_role_of(job, node->grant.slot);
    node->place = hd_copy(hd_json_text(facts, "place", ""));
    node->host = hd_copy(hd_json_text(facts, "host", NULL));
    node->own_address = job->interface ? NULL : own_address();
    node->cores = (int)(role->cores != HD_UNSET
                            ? role->cores
                            : hd_process_cores() / HD_MAX(hd_json_int(facts, "tasks", 1), 1));
    /* The host's daemon decides when the coordinator has been away for too long. */
    node->patience_ms = hd_ssh_disconnect_timeout_ms(job) + HD_BEAT_MS * HD_SILENT_BEATS;
    node->keeps_home = hd_getenv("HOME") && access(hd_getenv("HOME"), W_OK) == 0;
    return 0;
}

static int finish(const hd_node_description *node, int status, const hd_error *err)
{
    hd_ssh_slots_tell_client(status < 0 ? err : NULL);
    hd_error ignored;
    hd_tree_remove(node->scratch, &ignored);
    return status;
}

const hd_node_ops hd_ssh_node = {describe, NULL, describe_slot, finish};
