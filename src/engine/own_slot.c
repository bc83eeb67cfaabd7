#include "engine/own_slot.h"

#include <sys/utsname.h>

#include "base/file.h"
#include "base/process.h"
#include "engine/rendezvous.h"

static int supervise(const hd_own_slot *slot, const hd_run *run, const char *scratch)
{
    struct utsname names;
    uname(&names);
    hd_remote remote = {
        .host = names.nodename,
        .place = slot->place,
        .scratch = scratch,
        .shares_files = true,
        /* A batch system signals all processes at once, and the tasks are to have their grace. */
        .warned = "was lost: its agent was told to end",
        .is_started_by_hand = true,
        .has_local_client = slot->key,
        .distrusts_coordinator = slot->key && !hd_rendezvous_is_authenticated(slot->job),
    };
    return slot->supervise(&(hd_agent_setup){
        .job = slot->job,
        .run = run,
        .address = slot->address,
        .grants = &slot->grant,
        .grant_count = 1,
        .cores = (int)HD_MAX(hd_process_cores() / slot->job->roles->procs, 1),
        .remote = &remote,
    });
}

pid_t hd_own_slot_start(const hd_own_slot *slot, hd_scratch *scratch, hd_error *err)
{
    if (hd_scratch_make_in(scratch, hd_getenv("TMPDIR") ?: "/tmp", slot->run_id, err) < 0)
        return hd_hint(err, "set TMPDIR to a folder that has room for this node's logs");
    HD_AUTO(run) hd_run *run = hd_run_at(slot->job->store, slot->run_id);
    HD_AUTO(run) hd_run *in_scratch = hd_run_at(scratch->path, slot->run_id);
    hd_replace(&run->dir, in_scratch->dir);
    run->secret = hd_copy(slot->key);
    if (hd_dir_make(run->dir, 0700, err) < 0)
        return -1;
    pid_t pid = hd_process_fork_role("howdah-super", run->id, -1, err);
    if (pid == 0)
        hd_process_exit(supervise(slot, run, scratch->path));
    return pid;
}
