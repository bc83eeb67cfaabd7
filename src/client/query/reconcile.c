#include "client/query/reconcile.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "client/query/review.h"
#include "engine/engine.h"
#include "record/endpoint.h"
#include "record/lease.h"
#include "record/upload/mirror.h"

enum { AGREE_MS = 5000, AGREE_LOOK_MS = 50, CLOSED_LOOK_MS = 5 };

static const struct {
    hd_fault_kind kind;
    const char *words;
} endings[] = {
    [HD_JOB_STATE_KILLED] = {HD_FAULT_STOPPED, "the engine killed the run"},
    [HD_JOB_STATE_DEAD] = {HD_FAULT_LOST, "the coordinator died"},
    [HD_JOB_STATE_TIMED_OUT] = {HD_FAULT_TIMEOUT, "the run's time was up"},
    [HD_JOB_STATE_PREEMPTED] = {HD_FAULT_PREEMPTED, "the run was preempted"},
    [HD_JOB_STATE_OUT_OF_MEMORY] = {HD_FAULT_OOM, "the run ran out of memory"},
};

static void mark_ended(json_t *summary, hd_fault_kind kind, const char *message, int64_t ended_ms)
{
    const char *name = hd_faults[kind].name;
    const char *status = kind == HD_FAULT_LOST || kind == HD_FAULT_STOPPED ? name : "failed";
    int exit_status = hd_faults[kind].status ?: 128 + SIGKILL;
    hd_json_set_text(summary, "status", status);
    hd_json_set_int(summary, "exit_status", exit_status);
    hd_json_set_int(summary, "ended_ms", HD_MAX(ended_ms, hd_json_int(summary, "started_ms", 0)));
    json_object_set_new(
        summary, "cause",
        json_pack("{sn sn sn ss so sn si sI s[] s[]}", "task", "process", "host", "kind", name,
                  "message", hd_json_string(message), "hint", "exit_status", exit_status, "attempt",
                  (json_int_t)HD_MAX(hd_json_int(summary, "attempts", 0) - 1, 0), "lines", "also"));
    size_t index;
    json_t *task;
    json_array_foreach (json_object_get(summary, "tasks"), index, task)
        if (!hd_summary_is_final(task))
            hd_json_set_text(task, "status", status);
}

void hd_reconcile_as(const hd_run *run, hd_fault_kind kind, const char *message, const char *hint)
{
    hd_error ignored; /* without a lease it shows as lost in any case */
    HD_AUTO(json) json_t *summary = hd_run_load(run, HD_SUMMARY_FILE, &ignored);
    if (!summary)
        return;
    mark_ended(summary, kind, message, hd_clock_wall_ms());
    hd_json_set_text(json_object_get(summary, "cause"), "hint", hint);
    HD_AUTO(lease) hd_lease lease = {0};
    if (hd_lease_load(run, &lease, &ignored) == 0)
        json_object_set(summary, "application", json_object_get(lease.handle, "application"));
    hd_endpoints_remove(run);
    hd_run_save(run, HD_SUMMARY_FILE, summary, &ignored);
    const hd_engine *engine = hd_engine_find(hd_json_text(summary, "engine", ""), &ignored);
    if (engine && engine->clean_up && lease.handle)
        engine->clean_up(run, lease.handle);
}

void hd_reconcile_with_cluster(const hd_run *run, const json_t *summary)
{
    hd_error ignored;
    const hd_engine *engine = hd_engine_find(hd_json_text(summary, "engine", ""), &ignored);
    HD_AUTO(lease) hd_lease lease = {0};
    if (!engine || !engine->traits.is_submitted || hd_lease_load(run, &lease, &ignored) < 0)
        return;
    bool (*has_closed)(const json_t *) = engine->has_closed;
    for (int64_t until_ms = hd_clock_steady_ms() + AGREE_MS; hd_clock_steady_ms() < until_ms;
         hd_clock_sleep_ms(has_closed ? CLOSED_LOOK_MS : AGREE_LOOK_MS)) {
        HD_AUTO(text) char *news = NULL;
        if (has_closed ? has_closed(lease.handle)
                       : engine->job_state(lease.handle, &news) != HD_JOB_STATE_ALIVE)
            return;
    }
}

static void deliver_spool(const hd_run *run)
{
    if (!hd_run_is_spooled(run) || !hd_is_dir(run->dir))
        return;
    hd_error err;
    HD_AUTO(json) json_t *written = hd_run_load(run, HD_SUMMARY_FILE, &err);
    HD_AUTO(mirror) hd_mirror *mirror = written ? hd_mirror_new(run) : NULL;
    if (!mirror)
        return;
    if (hd_summary_is_final(written))
        hd_endpoints_remove(run);
    HD_AUTO(logdir) hd_logdir *logdir = hd_logdir_new(run);
    /* A run that is only presumed lost, as after a reboot, might yet write to its spool. */
    int result = hd_summary_is_final(written)
                     ? hd_mirror_finish(mirror, logdir, &err)
                     : hd_mirror_send(mirror, &err) ?: hd_logdir_send(logdir, true, &err);
    if (result)
        hd_say("%s of %s is still only in %s, and `howdah show` will try again: %s",
               result > 0 ? "a file" : "the record", run->id, run->dir, err.text);
}

static json_t *settle_unfinished(const hd_run *run, json_t *summary, hd_error *err)
{
    HD_AUTO(lease) hd_lease lease = {0};
    if (hd_lease_load(run, &lease, err) < 0 && err->cause != ENOENT)
        return NULL;
    int64_t expires_ms = lease.expires_ms ?: hd_json_int(summary, "created_ms", 0) + HD_LEASE_MS;
    const hd_engine *engine = hd_engine_find(hd_json_text(summary, "engine", ""), err);
    HD_AUTO(text) char *news = NULL;
    hd_job_state job_state =
        engine && lease.handle ? engine->job_state(lease.handle, &news) : HD_JOB_STATE_UNKNOWN;
    json_t *application = json_object_get(lease.handle, "application");
    json_object_set(summary, "application", application);
    if (news)
        hd_json_set_text(summary, "diagnostics", news);
    /* Until a cluster has started a coordinator, there is nobody to renew the lease. */
    bool is_queued = application && !*lease.address;
    if (job_state == HD_JOB_STATE_UNKNOWN && !is_queued && hd_clock_wall_ms() > expires_ms) {
        /* Not written down: it may only be cut off from the store, and come back. */
        mark_ended(summary, HD_FAULT_LOST, "the coordinator has stopped renewing its lease",
                   expires_ms - HD_LEASE_MS);
        json_object_set_new(summary, "presumed", json_true());
    }
    if (job_state == HD_JOB_STATE_UNKNOWN || job_state == HD_JOB_STATE_ALIVE)
        return json_incref(summary);

    /* It may have finished since the summary was read. */
    json_t *last = hd_run_load(run, HD_SUMMARY_FILE, err);
    if (!last || hd_summary_is_final(last))
        return last;
    int64_t now_ms = hd_clock_wall_ms();
    /* The last sign of life is the best guess, unless the death is recent. */
    int64_t ended_ms = now_ms < expires_ms ? now_ms : expires_ms - HD_LEASE_MS;
    HD_AUTO(text)
    char *message = hd_format("%s%s%s", endings[job_state].words, news ? ": " : "", news ?: "");
    mark_ended(last, endings[job_state].kind, message, is_queued ? now_ms : ended_ms);
    json_object_set(last, "application", application);
    if (engine->clean_up)
        engine->clean_up(run, lease.handle);
    hd_run_release_space(run);
    hd_endpoints_remove(run);
    hd_error ignored; /* a reader need not be able to write */
    hd_run_save(run, HD_SUMMARY_FILE, last, &ignored);
    return last;
}

json_t *hd_reconcile(const hd_run *run, hd_error *err)
{
    HD_AUTO(json) json_t *stored = hd_run_load(run, HD_SUMMARY_FILE, err);
    if (!stored)
        return NULL;
    json_t *summary =
        hd_summary_is_final(stored) ? json_incref(stored) : settle_unfinished(run, stored, err);
    if (hd_summary_is_final(stored))
        hd_review(run, summary);
    if (summary && hd_summary_is_final(summary))
        deliver_spool(run);
    if (summary)
        hd_json_set_text(summary, "dir", run->url);
    return summary;
}
