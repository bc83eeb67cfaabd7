#include "client/query/review.h"

#include <signal.h>

#include "base/clock.h"
#include "engine/engine.h"
#include "record/lease.h"
#include "record/logs/stream.h"

#define REVIEWED "reviewed"
/* By then a cluster has forgotten the run. */
enum { LATEST_REVIEW_MS = 2 * 3600 * 1000 };

static hd_fault_kind kind_of(const json_t *cause)
{
    return hd_fault_kind_named(hd_json_text(cause, "kind", NULL));
}

static void correct_loss(const hd_engine *engine, const json_t *handle, const char *place,
                         json_t *cause)
{
    hd_fault_kind kind = kind_of(cause);
    HD_AUTO(text) char *words = place ? engine->explain_loss(handle, place, &kind) : NULL;
    if (!words)
        return;
    HD_AUTO(text) char *message = hd_format("%s %s", hd_json_text(cause, "task", ""), words);
    hd_json_set_text(cause, "message", message);
    hd_json_set_text(cause, "kind", hd_faults[kind].name);
    if (kind == HD_FAULT_OOM) {
        hd_json_set_text(cause, "hint", "raise --memory");
        hd_json_set_int(cause, "exit_status", 128 + SIGKILL);
    }
}

/* The causes that are the loss of a slot, by the number of their attempt. */
static json_t *find_losses(const json_t *summary)
{
    HD_AUTO(json) json_t *causes = hd_must(json_array());
    json_array_extend(causes, json_object_get(summary, "restarts"));
    json_array_append(causes, json_object_get(summary, "cause"));
    json_t *losses = hd_must(json_object()), *cause;
    size_t index;
    json_array_foreach (causes, index, cause) {
        HD_AUTO(text) char *attempt = hd_format("%d", (int)hd_json_int(cause, "attempt", 0));
        if (hd_json_text(cause, "task", NULL) &&
            (kind_of(cause) == HD_FAULT_LOST || kind_of(cause) == HD_FAULT_PREEMPTED))
            json_object_set(losses, attempt, cause);
    }
    return losses;
}

/* The journal says where each task was when its attempt ended. */
static void correct_losses(const hd_engine *engine, const hd_run *run, const json_t *handle,
                           const json_t *summary)
{
    HD_AUTO(json) json_t *losses = find_losses(summary);
    if (!json_object_size(losses))
        return;
    hd_streams_refresh(run);
    HD_AUTO(stream) hd_stream *events = hd_stream_new(run, HD_EVENTS_FILE);
    HD_AUTO(json) json_t *places = hd_must(json_object());
    hd_error ignored; /* the coordinator's own words then stand */
    char *line;
    for (size_t len; hd_stream_next_line(events, &line, &len, &ignored) > 0;) {
        HD_AUTO(json) json_t *event = json_loadb(line, len, 0, NULL);
        const char *name = hd_json_text(event, "event", NULL);
        HD_AUTO(text) char *attempt = hd_format("%d", (int)hd_json_int(event, "attempt", 0));
        json_t *cause = json_object_get(losses, attempt);
        if (hd_equal(name, "joined"))
            json_object_set(places, hd_json_text(event, "task", ""),
                            json_object_get(event, "place"));
        else if (cause && hd_equal(name, "attempt_closed"))
            correct_loss(engine, handle,
                         hd_json_text(places, hd_json_text(cause, "task", ""), NULL), cause);
    }
}

void hd_review(const hd_run *run, json_t *summary)
{
    hd_error ignored; /* a reader need not be able to write, or to reach the cluster */
    const hd_engine *engine = hd_engine_find(hd_json_text(summary, "engine", ""), &ignored);
    HD_AUTO(lease) hd_lease lease = {0};
    if (!engine || !engine->explain_loss || hd_json_flag(summary, REVIEWED) ||
        hd_clock_wall_ms() - LATEST_REVIEW_MS > hd_json_int(summary, "ended_ms", 0) ||
        hd_lease_load(run, &lease, &ignored) < 0)
        return;
    HD_AUTO(text) char *news = NULL;
    hd_job_state state = engine->job_state(lease.handle, &news);
    /* Another reader may have removed the run just now, and stored what it learned. */
    if (state == HD_JOB_STATE_UNKNOWN || state == HD_JOB_STATE_KILLED)
        return;
    json_t *cause = json_object_get(summary, "cause");
    if (news && kind_of(cause) == HD_FAULT_START_TIMEOUT) {
        HD_AUTO(text) char *message = hd_format("%s; %s", hd_json_text(cause, "message", ""), news);
        hd_json_set_text(cause, "message", message);
    }
    correct_losses(engine, run, lease.handle, summary);
    if (json_is_object(cause))
        json_object_set(summary, "exit_status", json_object_get(cause, "exit_status"));
    json_object_set_new(summary, REVIEWED, json_true());
    if (hd_run_save(run, HD_SUMMARY_FILE, summary, &ignored) == 0)
        engine->clean_up(run, lease.handle);
}
