/* What can be known about a local job before it starts. */
#include <glob.h>
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "engine/local/local.h"

/* With more, HOWDAH_CLUSTER could pass the 128 KiB that Linux allows a variable. */
enum { MOST_SLOTS = 2500 };

void hd_local_devices(const hd_job *job, hd_strings *devices)
{
    const char *name = "CUDA_VISIBLE_DEVICES";
    HD_AUTO(text) char *visible = hd_copy(hd_json_text(job->env, name, getenv(name)));
    if (visible) {
        char *rest = NULL;
        /* CUDA stops at the first entry that is no device, and -1 is the usual one. */
        for (char *id = strtok_r(visible, ", ", &rest); id && *id != '-';
             id = strtok_r(NULL, ", ", &rest))
            if (!hd_strings_has(devices, id))
                hd_strings_add(devices, id);
        return;
    }
    glob_t nodes = {0};
    glob("/dev/nvidia[0-9]*", 0, NULL, &nodes);
    for (size_t i = 0; i < nodes.gl_pathc; i++)
        hd_strings_take(devices, hd_format("%zu", i));
    globfree(&nodes);
}

static int check_devices(const hd_job *job, hd_error *err)
{
    int64_t wanted = 0;
    for (int i = 0; i < job->role_count; i++)
        wanted += HD_MAX(job->roles[i].gpus, 0) * job->roles[i].instances;
    HD_AUTO(strings) hd_strings devices = {0};
    if (wanted)
        hd_local_devices(job, &devices);
    if (wanted <= (int64_t)devices.count)
        return 0;
    return hd_refuse(err, "ask for fewer with --gpus or -n, or check CUDA_VISIBLE_DEVICES",
                     "the job needs %" PRId64 " GPUs in all, and this machine shows %zu", wanted,
                     devices.count);
}

static int check_file_limit(const hd_job *job, hd_error *err)
{
    /* A slot has a link and a port; a process has two pipes and two logs. */
    int64_t needed = 64 + job->slot_count * 3 + job->process_count * 4;
    int64_t limit = hd_process_raise_file_limit();
    if (needed <= limit)
        return 0;
    return hd_refuse(err, "run fewer processes, or have the hard limit (`ulimit -Hn`) raised",
                     "%d processes need about %" PRId64 " open files, and the limit is %" PRId64,
                     job->process_count, needed, limit);
}

int hd_local_check(hd_job *job, hd_error *err)
{
    if (!job->code && (!hd_is_dir(job->workdir) || access(job->workdir, X_OK) < 0)) {
        hd_refuse(err, "name another with --workdir",
                  "the working directory %s does not exist, or cannot be entered", job->workdir);
        return hd_job_locate(job, NULL, "workdir", err);
    }
    if (job->slot_count > MOST_SLOTS)
        return hd_refuse(err, "use fewer instances, with --procs in each",
                         "one machine runs at most %d tasks", MOST_SLOTS);
    hd_address address;
    if (hd_net_interface_address(job->interface, &address, err) < 0)
        return hd_job_locate(job, NULL, "interface", err);
    int ports = job->ports.last - job->ports.first + 1;
    if (job->ports.first && ports < job->slot_count) {
        hd_refuse(err, "widen it", "%d tasks need a port each, and the range has %d",
                  job->slot_count, ports);
        return hd_job_locate(job, NULL, "port-range", err);
    }
    return check_devices(job, err) < 0 ? -1 : check_file_limit(job, err);
}
