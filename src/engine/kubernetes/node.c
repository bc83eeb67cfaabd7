#include "engine/kubernetes/node.h"

#include <errno.h>
#include <pwd.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "engine/kubernetes/init.h"
#include "engine/kubernetes/pod.h"
#include "fs/fs.h"
#include "record/endpoint.h"
#include "record/lease.h"

/* Where some providers mount the GPU's driver, and only CUDA's own images look for it. */
#define DRIVER "/usr/local/nvidia"
#define INDEX "JOB_COMPLETION_INDEX"

/* Longer than Kubernetes takes to notice a lost node, and to replace the coordinator. */
enum { PATIENCE_MS = 900000 };
enum { FIRST_LOOK_MS = 20, LOOK_MS_FOR_EACH_SLOT = 2, LONGEST_LOOK_MS = 2000 };

static json_t *own_handle;

static int describe(hd_node_description *node, hd_error *err)
{
    if (!hd_getenv(HD_KUBE_POD))
        return hd_refuse(err, "use `howdah run --on kubernetes`", "this is not a pod of Howdah's");
    size_t len;
    HD_AUTO(text)
    char *text = hd_file_read(HD_KUBE_INPUT "/" HD_KUBE_LAUNCH_CONTEXT, 2 * HD_MIB, &len, err);
    if (!text || !(node->launch_context = hd_json_parse(text, len, "the launch context", err)))
        return -1;
    node->is_slot = hd_getenv(HD_KUBE_POD_FIRST_SLOT);
    node->disk = hd_copy(HD_KUBE_DISK);
    node->scratch = hd_copy(HD_KUBE_DISK "/scratch");
    node->uses_client_hadoop = true;
    return hd_dir_make(node->scratch, 0700, err);
}

int hd_kube_own_address(const hd_job *job, hd_address *address, hd_error *err)
{
    if (job->interface)
        return hd_net_interface_address(job->interface, address, err);
    snprintf(address->text, sizeof address->text, "%s", hd_getenv(HD_KUBE_POD_IP) ?: "");
    return 0;
}

json_t *hd_kube_own_handle(void)
{
    return json_incref(own_handle);
}

static int explain_store(const hd_run *run, hd_error *err)
{
    hd_hint(err, hd_fs_local_path(run->url)
                     ? "the client must have the same claim mounted at the same path"
                     : "pods need the store's address and keys: in your variables, in --env, or in "
                       "--pod-template");
    return hd_wrap(err, "reading the run's lease from a pod");
}

static int prepare_coordinator(hd_node_description *node, const hd_job *job, const hd_run *run,
                               hd_error *err)
{
    (void)job;
    HD_AUTO(lease) hd_lease lease = {0};
    if (hd_kube_init_coordinator(run, err) < 0)
        return -1;
    if (hd_lease_fetch(run, &lease, err) < 0)
        return explain_store(run, err);
    node->is_successor = lease.epoch;
    own_handle = HD_TAKE(lease.handle);
    hd_json_set_text(own_handle, "pod", hd_getenv(HD_KUBE_POD));
    return 0;
}

/* The pods start side by side, and the lease says where the coordinator is. Exits if the run has
 * ended, as it may have while this pod waited for a node. */
static char *await_coordinator(const hd_job *job, const hd_run *run, hd_error *err)
{
    for (int64_t start_ms = hd_clock_steady_ms(), check_ms = 0;;) {
        int64_t waited_ms = hd_clock_steady_ms() - start_ms;
        if (waited_ms >= check_ms && hd_kube_run_has_ended(run))
            _exit(0);
        check_ms = waited_ms >= check_ms ? waited_ms + LONGEST_LOOK_MS : check_ms;
        HD_AUTO(lease) hd_lease lease = {0};
        if (hd_lease_fetch(run, &lease, err) < 0) {
            explain_store(run, err);
            return NULL;
        }
        if (lease.epoch && *lease.address)
            return HD_TAKE(lease.address);
        if (waited_ms > HD_MAX(job->start_timeout_ms, PATIENCE_MS)) {
            hd_fail(err, 0, NULL, "the run has no coordinator after %s",
                    hd_show_duration(waited_ms).text);
            return NULL;
        }
        hd_clock_sleep_ms(HD_MIN(FIRST_LOOK_MS + waited_ms / 20, LONGEST_LOOK_MS) +
                          (int64_t)LOOK_MS_FOR_EACH_SLOT * job->slot_count);
    }
}

static void append_to(const char *variable, const char *dir)
{
    const char *list = hd_getenv(variable);
    HD_AUTO(text) char *longer = hd_format("%s%s%s", list ?: "", list ? ":" : "", dir);
    if (hd_is_dir(dir))
        setenv(variable, longer, 1);
}

static void set_task_variables(const json_t *launch_context)
{
    /* An image has no account for the pod's user, and PyTorch fails without a name for it. */
    if (!getpwuid(geteuid())) {
        setenv("USER", hd_json_text(launch_context, "login", "howdah"), 0);
        setenv("LOGNAME", hd_json_text(launch_context, "login", "howdah"), 0);
    }
    setenv(HD_ENDPOINT_EVERYWHERE, "1", 1);
    setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 0);
    append_to("PATH", HD_KUBE_DISK "/bin");
    append_to("PATH", DRIVER "/bin");
    append_to("LD_LIBRARY_PATH", DRIVER "/lib64");
    const char *own[] = {HD_KUBE_POD, HD_KUBE_POD_NODE, HD_KUBE_POD_IP, HD_KUBE_POD_FIRST_SLOT,
                         INDEX};
    for (size_t i = 0; i < HD_COUNT(own); i++)
        unsetenv(own[i]);
}

static int describe_slot(hd_node_description *node, hd_job *job, const hd_run *run, hd_error *err)
{
    int64_t first, index, last = hd_job_pool_size(job) - 1;
    if (hd_parse_count(hd_getenv(HD_KUBE_POD_FIRST_SLOT), 0, last, &first, err) < 0 ||
        hd_parse_count(hd_getenv(INDEX) ?: "", 0, last - first, &index, err) < 0)
        return hd_wrap(err, "finding this pod's slot");
    const hd_role *role = hd_job_role_of(job, (int)(first + index));
    node->grant = (hd_grant){(int)(first + index), 1, role->gpus == 0 ? hd_copy("") : NULL};
    node->place = hd_copy(hd_getenv(HD_KUBE_POD));
    node->host = hd_copy(hd_getenv(HD_KUBE_POD_NODE));
    node->log_dir = hd_format("%s/logs", node->scratch);
    node->patience_ms = PATIENCE_MS;
    node->warned = "was evicted: Kubernetes is ending its pod";
    node->is_warned_alone = true;
    set_task_variables(node->launch_context);
    if (hd_dir_make(node->log_dir, 0700, err) < 0 || hd_kube_init_slot(run, node->log_dir, err) < 0)
        return -1;
    free(node->address);
    return (node->address = await_coordinator(job, run, err)) ? 0 : -1;
}

const hd_node_ops hd_kube_node = {describe, prepare_coordinator, describe_slot};
