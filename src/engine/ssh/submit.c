#include "engine/ssh/submit.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/file.h"
#include "base/process.h"
#include "engine/coordinator_process.h"
#include "engine/launch_context.h"
#include "engine/runtime.h"
#include "engine/ssh/command.h"
#include "engine/ssh/options.h"
#include "engine/ssh/placement.h"
#include "env/cache/cache.h"
#include "fs/fs.h"
#include "fs/url.h"
#include "protocol/message.h"
#include "record/lease.h"

enum {
    FIRST_NEWS_MS = 5000,
    EXIT_MS = 30000,
    LOOK_MS = 5,
    /* An environment of gigabytes may have to go to each host over a laptop's uplink. */
    START_TIMEOUT_MS = 3600 * 1000,
};

static int check_room(const hd_job *job, const hd_ssh_hosts *hosts, hd_error *err)
{
    HD_AUTO(ssh_placement) hd_ssh_placement placement = hd_ssh_placement_new(job, hosts);
    int size = hd_job_pool_size(job);
    for (int slot = 0; slot < size; slot++)
        hd_ssh_placement_reset(&placement, slot, HD_SSH_WAITING);
    hd_ssh_placement_fill(&placement);
    const hd_role *role = hd_ssh_placement_short_role(&placement);
    if (!role && job->spares && !hd_job_elastic_role(job) && placement.host_of[size - 1] < 0)
        return hd_refuse(err, "add a host, or ask for fewer --spares",
                         "the hosts' slots leave no room for the spares");
    if (!role)
        return 0;
    return hd_refuse(err, "add hosts or slots, or ask for fewer tasks; each process takes a slot",
                     "the hosts have room for %d of the %" PRId64 " tasks of the role %s",
                     hd_ssh_placement_count(&placement, role), role->fewest ?: role->instances,
                     role->name);
}

int hd_ssh_check(hd_job *job, hd_error *err)
{
    HD_AUTO(ssh_hosts) hd_ssh_hosts hosts = {0};
    if (hd_ssh_hosts_of(job, &hosts, err) < 0 || check_room(job, &hosts, err) < 0 ||
        hd_ssh_check_command(job, err) < 0)
        return -1;
    hd_ssh_options *options = (hd_ssh_options *)hd_ssh_options_of(job);
    free(options->hosts);
    options->hosts = hd_ssh_hosts_text(&hosts);
    hd_replace(&options->hostfile, NULL);
    HD_AUTO(text) char *sized = hd_job_origin_of(job, hd_job_main_role(job), "instances");
    if (hosts.count > 1 && job->slot_count == 1 && !sized)
        hd_say("the job has one task, so it uses one of the %d hosts; ask for more with -n",
               hosts.count);
    if (hd_fs_local_path(job->store) && !json_object_get(job->origins, "start-timeout"))
        job->start_timeout_ms = START_TIMEOUT_MS;
    hd_launch_context_add_settings(job);
    return 0;
}

json_t *hd_ssh_handle(pid_t pid, const char *scratch)
{
    HD_AUTO(text) char *application = hd_format("process %d", pid);
    return hd_coordinator_process_handle(pid, application, scratch);
}

/* The caller frees. */
static char *as_hosts_see(const char *url, const char *socket)
{
    const char *path = url ? hd_fs_local_path(url) : NULL;
    return path ? hd_format(HD_SERVED_SCHEME "://%s%s", socket, path) : hd_copy(url);
}

static json_t *context_for_slots(const hd_job *job, const hd_run *run, const char *socket,
                                 hd_error *err)
{
    HD_AUTO(text) char *store = as_hosts_see(job->store, socket);
    HD_AUTO(text) char *checkpoints = as_hosts_see(job->checkpoint_dir, socket);
    hd_job seen = *job;
    seen.store = store;
    seen.checkpoint_dir = checkpoints;
    ((hd_ssh_options *)hd_ssh_options_of(&seen))->ssh = (hd_strings){0};
    HD_AUTO(json) json_t *context = hd_launch_context_pack(&seen, run, err);
    bool is_all_served = hd_url_is_served(store) && (!checkpoints || hd_url_is_served(checkpoints));
    return !context || (!is_all_served && hd_launch_context_add_hadoop(context, err) < 0)
               ? NULL
               : HD_TAKE(context);
}

static json_t *make_launch_context(const hd_job *job, const hd_run *run, hd_error *err)
{
    HD_AUTO(cache) hd_cache *cache = hd_cache_open_for_holds(err);
    HD_AUTO(text) char *runtimes = cache ? hd_format("%s/runtimes", hd_cache_root(cache)) : NULL;
    HD_AUTO(runtime) hd_runtime runtime = {0};
    if (!cache || hd_runtime_publish(runtimes, &runtime, err) < 0)
        return NULL;
    char socket[21];
    hd_random_name(socket, sizeof socket);
    /* The coordinator's ports pass no firewall, and the hosts' copies of them must not be among
     * the few that the tasks choose from. */
    hd_job own = *job;
    own.ports = (hd_port_range){0};
    HD_AUTO(json) json_t *for_slots = context_for_slots(job, run, socket, err);
    json_t *context = for_slots ? hd_launch_context_pack(&own, run, err) : NULL;
    if (!context)
        return NULL;
    HD_AUTO(text) char *scratch = hd_format("%s/ssh/%s", hd_cache_root(cache), run->id);
    json_object_set(context, "for_slots", for_slots);
    hd_json_set_text(context, "store_socket", socket);
    hd_json_set_text(context, "runtime", runtime.url);
    hd_json_set_text(context, "scratch", scratch);
    return context;
}

static int await_hosts(int socket, hd_error *err)
{
    struct pollfd answer = {socket, POLLIN};
    int ready = poll(&answer, 1, FIRST_NEWS_MS);
    if (ready == 0) {
        hd_say("waiting for the hosts to answer, and to get Howdah if they lack it");
        ready = poll(&answer, 1, -1); /* each session minds the time */
    }
    if (ready < 0) /* the caller stops a run that was interrupted */
        return 0;
    HD_AUTO(json) json_t *json = json_loadfd(socket, JSON_DISABLE_EOF_CHECK, NULL);
    HD_AUTO(message)
    hd_message *message = json ? hd_message_decode(json, HD_SSH_TO_COORDINATOR, err) : NULL;
    if (!message)
        return hd_fail(err, 0, NULL, "the coordinator died as it started");
    return message->kind == HD_MSG_SSH_FAILED
               ? hd_fail(err, 0, message->ssh.hint, "%s", message->ssh.problem)
               : 0;
}

int hd_ssh_submit(const hd_job *job, const hd_run *run, hd_error *err)
{
    HD_AUTO(json) json_t *launch_context = make_launch_context(job, run, err);
    pid_t pid;
    HD_AUTO(fd)
    int socket = launch_context ? hd_coordinator_process_start("ssh", run->id, &pid, err) : -1;
    if (socket < 0)
        return -1;
    HD_AUTO(lease)
    hd_lease lease = {.handle = hd_ssh_handle(pid, hd_json_text(launch_context, "scratch", ""))};
    if (hd_lease_renew(run, &lease, err) == 0) {
        hd_coordinator_process_send(socket, launch_context);
        if (await_hosts(socket, err) == 0)
            return 0;
    }
    hd_drop_fd(&socket);
    /* The record is removed next. SIGCHLD is not blocked here, so it would wake no long wait. */
    for (int ms = 0; ms < EXIT_MS && !hd_process_wait(pid, LOOK_MS, NULL); ms += LOOK_MS)
        continue;
    return -1;
}
