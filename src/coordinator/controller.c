#include "coordinator/controller.h"

#include "coordinator/attempt/event_queue.h"
#include "coordinator/pool/gpus.h"
#include "coordinator/pool/spares.h"
#include "coordinator/record/journal.h"
#include "coordinator/record/logs.h"
#include "coordinator/saving.h"
#include "coordinator/services/boards.h"

struct hd_controller {
    const hd_coordinator_parts *parts;
    const hd_job *job;
    const hd_engine *engine;
    const hd_framework *framework; /* in a sweep, that is each trial's own affair */
    hd_gang *gang;
    hd_event_queue *queue;
    hd_attempt *attempt;
    hd_evictions *evictions;
    hd_sweep_runner *sweep; /* NULL unless the run is one */
    hd_saving *saving;
    bool is_replaying, is_closed;
};

/* Events in */

static void post(void *context, const hd_message *message)
{
    hd_controller *self = context;
    if (self->is_closed || hd_evictions_defer(self->evictions, message))
        return;
    hd_message event = *message;
    if (hd_evictions_explain(self->evictions, message)) {
        event.fault.after_eviction = message->proc < 0;
    } else if (message->kind == HD_MSG_LOST && self->sweep &&
               hd_sweep_runner_charge_loss(self->sweep, message)) {
        event.fault.reason = hd_faults[message->fault.kind].name;
        event.fault.kind = HD_FAULT_PREEMPTED;
    }
    hd_event_queue_post(self->queue, &event);
}

static void wake(void *context)
{
    hd_controller *self = context;
    post(self, HD_MESSAGE(HD_MSG_TICK, .tick = {hd_attempt_progress_ms(self->attempt),
                                                hd_snapshots_transfer_ms(self->parts->snapshots)}));
}

/* A successor on another node may lack its predecessor's last events. */
static bool is_ahead_of_journal(const hd_controller *self, const hd_message *joined)
{
    int ahead = joined->attempt - hd_gang_attempt(self->gang);
    return ahead > 0 ||
           (ahead == 0 && joined->place.started && hd_gang_phase(self->gang) == HD_GATHERING);
}

void hd_controller_hear(hd_controller *self, const hd_message *message)
{
    hd_message_kind kind = message->kind;
    if (kind == HD_MSG_JOINED && is_ahead_of_journal(self, message)) {
        hd_slot_pool_lose(self->parts->pool, message->slot, HD_FAULT_PREEMPTED,
                          "was started in the last moments of a coordinator that died");
    } else if (kind == HD_MSG_PLACED || kind == HD_MSG_JOINED || kind == HD_MSG_LOST) {
        hd_message event = *message;
        event.attempt = kind == HD_MSG_LOST ? hd_gang_attempt(self->gang) : message->attempt;
        post(self, &event);
    } else if (message->attempt == hd_gang_attempt(self->gang) &&
               !(self->sweep && hd_sweep_runner_hear(self->sweep, message))) {
        /* A status is too frequent for the journal. The `exited` event has the last of it. */
        if (kind == HD_MSG_STATUS)
            hd_recorder_summarize(self->parts->recorder, message);
        hd_attempt_hear(self->attempt, message);
    }
}

void hd_controller_note_progress(hd_controller *self, int slot)
{
    hd_attempt_note_progress(self->attempt, slot);
    if (self->sweep)
        hd_sweep_runner_note_progress(self->sweep, slot);
}

void hd_controller_stop(hd_controller *self, bool force, const char *message)
{
    post(self, HD_MESSAGE(HD_MSG_STOP, .attempt = hd_gang_attempt(self->gang),
                          .fault = {HD_FAULT_STOPPED, message, .force = force}));
}

hd_evictions *hd_controller_evictions(const hd_controller *self)
{
    return self->evictions;
}

/* Writing events down */

static void start_attempt(hd_controller *self, const hd_message *started)
{
    hd_attempt_start(self->attempt, &started->launch);
    const hd_members *members = hd_attempt_members(self->attempt);
    for (int member = 0; member < self->job->slot_count; member++)
        hd_summary_set_rank(hd_recorder_summary(self->parts->recorder),
                            hd_members_slot(members, member),
                            hd_attempt_rank(self->attempt, member));
}

static void record(hd_controller *self, const hd_message *event)
{
    const hd_coordinator_parts *parts = self->parts;
    (self->is_replaying ? hd_recorder_summarize : hd_recorder_write)(parts->recorder, event);
    hd_slot_pool_apply(parts->pool, event);
    hd_gpu_shares_apply(parts->gpus, event);
    hd_boards_apply(parts->boards, event);
    if (event->kind == HD_MSG_JOINED)
        hd_snapshots_reconnect(parts->snapshots, event->slot);
    else if (event->kind == HD_MSG_ATTEMPT_STARTED)
        start_attempt(self, event);
}

static void describe_size(const hd_controller *self, hd_launch_message *launch)
{
    for (int slot = 0; slot < self->job->slot_count; slot++) {
        if (hd_gang_is_absent(self->gang, slot)) {
            launch->absent = launch->absent ?: hd_must(json_array());
            json_array_append_new(launch->absent, json_integer(slot));
        } else {
            launch->size += hd_job_role_of(self->job, slot)->kind == HD_KIND_TASK;
        }
    }
    const hd_role *role = hd_job_elastic_role(self->job);
    if (role)
        hd_recorder_inform(self->parts->recorder, "attempt %d starts with %d of %d x %s",
                           hd_gang_attempt(self->gang),
                           (int)role->instances - (int)json_array_size(launch->absent),
                           (int)role->instances, role->name);
}

static void record_launch(hd_controller *self)
{
    hd_message *event =
        HD_MESSAGE(HD_MSG_ATTEMPT_STARTED, .attempt = hd_gang_attempt(self->gang), .launch = {0});
    hd_error err;
    bool has_gpus = hd_gpu_shares_plan(self->parts->gpus, &event->launch, &err) == 0;
    hd_attempt_launch(self->attempt, &event->launch, has_gpus ? NULL : &err);
    describe_size(self, &event->launch);
    record(self, event);
    json_decref(event->launch.absent);
    json_decref(event->launch.gpus);
    json_decref(event->launch.gpu_plans);
}

/* `kind` is that of an attempt's end, or of the run's. */
static void record_end(hd_controller *self, hd_message_kind kind)
{
    hd_verdict verdict = hd_gang_verdict(self->gang);
    HD_AUTO(json)
    json_t *cause = !verdict.count && self->sweep
                        ? hd_sweep_runner_cause(self->sweep)
                        : hd_causes_of_verdict(hd_attempt_causes(self->attempt));
    hd_fault_kind why = hd_fault_kind_named(hd_json_text(cause, "kind", NULL));
    bool stopped = why == HD_FAULT_STOPPED || why == HD_FAULT_RESIZE;
    const char *status = json_is_null(cause) ? "succeeded" : stopped ? "stopped" : "failed";
    record(self, HD_MESSAGE(kind, .attempt = hd_gang_attempt(self->gang),
                            .end = {cause, status, (int)hd_json_int(cause, "exit_status", 0),
                                    verdict.restarts, verdict.delay_ms}));
}

/* Actions out */

static hd_attempt *new_attempt(hd_controller *self)
{
    return hd_attempt_new(self->parts,
                          (hd_attempt_setup){{self->job, .attempt = hd_gang_attempt(self->gang)},
                                             self->framework,
                                             self->gang,
                                             .post = post,
                                             .context = self});
}

/* What an action changes within the coordinator, which a replay must repeat. */
static void keep_books(hd_controller *self, const hd_action *action)
{
    const hd_coordinator_parts *parts = self->parts;
    if (action->verb == HD_DO_REQUEST) {
        hd_slot_pool_request(parts->pool, action->slot);
        hd_spares_offer(parts->spares);
    } else if (action->verb == HD_DO_FINISH) {
        hd_spares_release(parts->spares);
    } else if (action->verb == HD_DO_RELEASE) {
        hd_slot_pool_release(parts->pool, action->slot);
    } else if (action->verb == HD_DO_OPEN_ATTEMPT) {
        hd_attempt_free(self->attempt);
        self->attempt = new_attempt(self);
        hd_attempt_logs_open(parts->logs, action->attempt);
        if (!self->job->lanes)
            hd_snapshots_begin(parts->snapshots, 0, action->attempt, -1, NULL);
    } else if (action->verb == HD_DO_CLOSE_ATTEMPT) {
        hd_attempt_end(self->attempt);
        hd_attempt_logs_close(parts->logs);
    }
}

static void perform(hd_controller *self, const hd_action *action)
{
    switch (action->verb) {
    case HD_DO_OPEN_ATTEMPT:
        record(self, HD_MESSAGE(HD_MSG_ATTEMPT_OPENED, .attempt = action->attempt));
        break;
    case HD_DO_START_ATTEMPT:
        record_launch(self);
        break;
    case HD_DO_CLOSE_ATTEMPT:
        record_end(self, HD_MSG_ATTEMPT_CLOSED);
        break;
    case HD_DO_SAVE_FILES:
        hd_saving_begin(self->saving, hd_attempt_causes(self->attempt));
        break;
    case HD_DO_FINISH:
        if (hd_saving_is_under_way(self->saving))
            hd_recorder_warn(self->parts->recorder, "saving the run's last files was cut short; "
                                                    "`howdah get` has those of its last snapshot");
        record_end(self, HD_MSG_FINISHED);
        break;
    default:
        hd_attempt_perform(self->attempt, action);
    }
}

/* The snapshots hear of a failure and of lost slots before they are asked to save. */
static void tell_snapshots(const hd_controller *self, hd_actions actions, bool was_healthy)
{
    hd_snapshots *snapshots = self->parts->snapshots;
    if (hd_gang_phase(self->gang) == HD_DONE)
        return;
    bool is_failing = was_healthy && !hd_gang_is_healthy(self->gang);
    for (int lane = 0; is_failing && lane < (self->job->lanes ?: 1); lane++)
        hd_snapshots_pause(snapshots, lane);
    for (size_t i = 0; i < actions.count; i++)
        if (actions.items[i].verb == HD_DO_RELEASE)
            hd_snapshots_lose(snapshots, actions.items[i].slot);
}

static void step(void *context, const hd_message *event)
{
    hd_controller *self = context;
    hd_slot_pool *pool = self->parts->pool;
    /* The slot may have been given back while the event waited. */
    if (event->slot >= 0 &&
        (!event->grant || event->grant != hd_slot_pool_grant(pool, event->slot)))
        return;
    record(self, event);
    if (event->kind == HD_MSG_BEGUN && !self->is_replaying &&
        self->engine->traits.outlives_coordinator)
        hd_slot_pool_reclaim(pool);
    bool was_healthy = hd_gang_is_healthy(self->gang);
    hd_actions actions = hd_attempt_step(self->attempt, event);
    if (was_healthy && !hd_gang_is_healthy(self->gang))
        hd_summary_note_failure(hd_recorder_summary(self->parts->recorder));
    tell_snapshots(self, actions, was_healthy);
    for (size_t i = 0; i < actions.count; i++) {
        keep_books(self, &actions.items[i]);
        if (!self->is_replaying)
            perform(self, &actions.items[i]);
    }
    if (event->kind == HD_MSG_BEGUN) /* after the slots that the gang needs */
        hd_spares_request(self->parts->spares);
    /* Orders go out after this turn of the loop, so a successor knows of any that was obeyed. */
    if (actions.count && event->kind != HD_MSG_JOINED)
        hd_recorder_flush(self->parts->recorder);
    if (self->sweep)
        hd_sweep_runner_follow(self->sweep, event);
}

/* The beginning and the end */

hd_controller *hd_controller_new(const hd_coordinator_parts *parts, const hd_engine *engine)
{
    hd_controller *self = HD_NEW(hd_controller);
    const hd_job *job = parts->job;
    bool has_no_more_slots = engine->traits.is_started_by_hand && !hd_job_elastic_role(job);
    hd_gang_engine can = {.replaces_slots = engine->traits.replaces_slots && !has_no_more_slots,
                          .has_no_more_slots = has_no_more_slots,
                          .outlives_coordinator = engine->traits.outlives_coordinator,
                          .is_remote = engine->traits.is_remote,
                          .keeps_files = parts->snapshots};
    hd_error ignored; /* the coordinator has found the job's framework */
    *self = (hd_controller){parts, job, engine,
                            hd_framework_find(job->lanes ? "none" : job->framework, &ignored),
                            hd_gang_new(job, can)};
    self->queue = hd_event_queue_new(parts->loop, parts->recorder, self->gang,
                                     (hd_event_consumer){self, step, wake});
    self->attempt = new_attempt(self);
    self->evictions = hd_evictions_new(parts, self->gang, post, self);
    return self;
}

static bool replay(void *context, const hd_message *event)
{
    hd_controller *self = context;
    if (!hd_slot_pool_fits(self->parts->pool, event))
        return false;
    if (event->slot >= self->job->slot_count || event->kind == HD_MSG_PROMOTED)
        return hd_spares_replay(self->parts->spares, event);
    step(self, event);
    return true;
}

int hd_controller_recover(hd_controller *self, bool works_in_place, hd_error *err)
{
    const hd_coordinator_parts *parts = self->parts;
    hd_sweep_setup sweep = {self->gang, works_in_place, post, self};
    if (self->job->lanes && !(self->sweep = hd_sweep_runner_open(parts, sweep, err)))
        return -1;
    self->saving = hd_saving_new(parts, self->gang, self->sweep, post, self);
    self->is_replaying = true;
    if (parts->epoch > 1 && hd_journal_replay(parts->run, replay, self, err) < 0)
        return -1;
    self->is_replaying = false;
    hd_slot_pool_activate(parts->pool);
    /* The predecessor may have died between the event that ended the run and the line that says so.
     */
    if (hd_gang_phase(self->gang) == HD_DONE &&
        !hd_summary_is_final(hd_summary_json(hd_recorder_summary(parts->recorder))))
        record_end(self, HD_MSG_FINISHED);
    return 0;
}

void hd_controller_begin(hd_controller *self, const char *application)
{
    const hd_coordinator_parts *parts = self->parts;
    if (parts->epoch > 1 && self->engine->requeued)
        hd_evictions_note_requeue(self->evictions, self->engine->requeued);
    post(self, HD_MESSAGE(HD_MSG_BEGUN, .epoch = parts->epoch,
                          .begun = {hd_run_format(parts->run), application}));
    if (parts->epoch == 1)
        return;
    hd_recorder_warn(parts->recorder, "a new coordinator has taken over");
    hd_slot_pool_expect_agents(parts->pool);
    /* It is not the job's fault, so like a preemption it uses up no restart. */
    if (hd_gang_phase(self->gang) == HD_RUNNING && (self->sweep || self->framework->service))
        hd_attempt_fail(self->attempt, HD_FAULT_PREEMPTED,
                        self->sweep ? "the running trials were lost with the coordinator"
                                    : "the framework's service was lost with the coordinator",
                        NULL);
}

bool hd_controller_awaits_successor(const hd_controller *self)
{
    return hd_evictions_await_successor(self->evictions);
}

bool hd_controller_is_done(const hd_controller *self)
{
    return hd_gang_phase(self->gang) == HD_DONE || hd_controller_awaits_successor(self);
}

void hd_controller_close(hd_controller *self)
{
    self->is_closed = true;
    hd_sweep_runner_close(HD_TAKE(self->sweep));
    hd_attempt_end(self->attempt);
}

void hd_controller_free(hd_controller *self)
{
    hd_saving_free(self->saving);
    hd_evictions_free(self->evictions);
    hd_attempt_free(self->attempt);
    hd_event_queue_free(self->queue);
    hd_gang_free(self->gang);
    free(self);
}

hd_attempt *hd_controller_attempt(const hd_controller *self)
{
    return self->attempt;
}

int hd_controller_attempt_number(const hd_controller *self)
{
    return hd_gang_attempt(self->gang);
}
