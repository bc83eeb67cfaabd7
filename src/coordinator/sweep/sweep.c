#include "coordinator/sweep/sweep.h"

#include <string.h>

#include "coordinator/sweep/overwrites.h"
#include "coordinator/sweep/trial.h"
#include "job/sweep.h"

/* Trials that overwrite a file do so from the start, so only each lane's first few are watched. */
enum { TURNS_TO_WATCH = 4 };

typedef struct {
    hd_job *job;
    hd_running_trial *trial; /* NULL while the lane is idle */
} lane_state;

struct hd_sweep_runner {
    const hd_coordinator_parts *parts;
    const hd_job *job;
    hd_sweep_setup setup;
    hd_trial_tracker *tracker;
    lane_state *lanes;
    int64_t turns;   /* how many have begun */
    int64_t *cpu_ms; /* by process of the run, what its earlier trials of this attempt used */
    struct event *review;
    json_t *files_seen; /* for overwrites.h; NULL once overwrites are not looked for */
};

#define EACH_LANE(lane)                                                                            \
    for (lane_state * (lane) = self->lanes; (lane) < self->lanes + self->job->lanes; (lane)++)

static hd_running_trial *trial_in(const hd_sweep_runner *self, int slot)
{
    return self->lanes[hd_sweep_lane_of(self->job, slot)].trial;
}

static bool is_live(const hd_running_trial *trial)
{
    return trial && hd_running_trial_attempt(trial);
}

static bool has_slots(const hd_sweep_runner *self)
{
    return hd_gang_phase(self->setup.gang) == HD_RUNNING;
}

static void warn_of_overwrites(hd_sweep_runner *self)
{
    int64_t oldest_turn = self->turns;
    EACH_LANE (lane)
        if (lane->trial)
            oldest_turn = HD_MIN(oldest_turn, hd_running_trial_turn(lane->trial));
    HD_AUTO(text)
    char *path =
        hd_overwrites_find(self->files_seen, self->job->workdir,
                           hd_run_created_ms(self->parts->run->id), self->turns, oldest_turn);
    if (path)
        hd_recorder_warn(self->parts->recorder,
                         "the trials share their working directory, and one has written over "
                         "another's %.200s there; put {trial} in its name, or give --code . "
                         "for a directory each",
                         path);
    if (path || oldest_turn > TURNS_TO_WATCH * self->job->lanes)
        json_decref(HD_TAKE(self->files_seen));
}

/* A trial has not ended until the store has its files. Those of a trial that was cut short are
 * saved with the run's, once its processes are gone. */
static void finish_trials(hd_sweep_runner *self)
{
    EACH_LANE (lane) {
        if (!lane->trial || is_live(lane->trial) ||
            !hd_running_trial_save(lane->trial, has_slots(self)))
            continue;
        if (self->files_seen)
            warn_of_overwrites(self);
        hd_running_trial_finish(HD_TAKE(lane->trial));
    }
}

HD_CALLBACK(on_review)
{
    hd_sweep_runner *self = context;
    finish_trials(self);
    bool is_busy = false;
    EACH_LANE (lane) {
        json_t *entry =
            lane->trial || !has_slots(self) ? NULL : hd_trial_tracker_begin(self->tracker);
        if (entry)
            lane->trial = hd_running_trial_start(
                (hd_trial_setup){self->parts, self->tracker, self->setup.gang, lane->job,
                                 (int)(lane - self->lanes), ++self->turns, entry, self->review});
        is_busy = is_busy || lane->trial;
    }
    if (!is_busy && has_slots(self))
        self->setup.post(
            self->setup.context,
            HD_MESSAGE(HD_MSG_SEARCH_COMPLETE, .attempt = hd_gang_attempt(self->setup.gang)));
}

hd_sweep_runner *hd_sweep_runner_open(const hd_coordinator_parts *parts, hd_sweep_setup setup,
                                      hd_error *err)
{
    const hd_job *job = parts->job;
    hd_trial_tracker *tracker = hd_trial_tracker_open(parts, err);
    if (!tracker)
        return NULL;
    hd_sweep_runner *self = HD_NEW(hd_sweep_runner);
    *self = (hd_sweep_runner){parts,
                              job,
                              setup,
                              tracker,
                              hd_alloc(job->lanes, sizeof(lane_state)),
                              .cpu_ms = hd_alloc(job->process_count, sizeof(int64_t)),
                              .review = hd_loop_timer(parts->loop, on_review, self),
                              .files_seen = setup.works_in_place ? json_object() : NULL};
    EACH_LANE (lane)
        lane->job = hd_sweep_trial_job(job, (int)(lane - self->lanes));
    return self;
}

void hd_sweep_runner_close(hd_sweep_runner *self)
{
    if (!self)
        return;
    EACH_LANE (lane) {
        if (lane->trial)
            hd_running_trial_finish(lane->trial);
        free(lane->job);
    }
    hd_trial_tracker_close(self->tracker);
    event_free(self->review);
    json_decref(self->files_seen);
    free(self->cpu_ms);
    free(self->lanes);
    free(self);
}

/* In the run's summary the tasks are the slots, which use what all of their trials do. */
static void count_usage(hd_sweep_runner *self, const hd_message *message)
{
    int64_t *earlier_ms =
        &self->cpu_ms[hd_job_process_number(self->job, message->slot, message->proc)];
    int64_t cpu_ms = *earlier_ms + message->status.cpu_ms;
    hd_recorder_summarize(
        self->parts->recorder,
        HD_MESSAGE(HD_MSG_STATUS, .slot = message->slot, .proc = message->proc,
                   .attempt = message->attempt,
                   .status = {.peak_bytes = message->status.peak_bytes, .cpu_ms = cpu_ms}));
    if (message->kind == HD_MSG_EXITED)
        *earlier_ms = cpu_ms;
}

static bool is_about_trial(const hd_message *message)
{
    /* An agent reports a cluster's warning that it is taking the slot away as a fault. */
    bool is_warning = message->kind == HD_MSG_FAULT && (message->fault.kind == HD_FAULT_LOST ||
                                                        message->fault.kind == HD_FAULT_PREEMPTED);
    bool is_about_slot = message->kind == HD_MSG_SAVED || is_warning;
    return message->turn && !is_about_slot;
}

bool hd_sweep_runner_hear(hd_sweep_runner *self, const hd_message *message)
{
    if (!is_about_trial(message))
        return false;
    hd_running_trial *trial = trial_in(self, message->slot);
    /* When the run stops its slots, the answer still names the trial that was cut short. */
    if (!is_live(trial) || message->turn != hd_running_trial_turn(trial))
        return has_slots(self) || message->kind != HD_MSG_DRAINED;
    if (message->kind == HD_MSG_STARTED)
        hd_recorder_summarize(self->parts->recorder, message);
    else if (message->kind == HD_MSG_STATUS || message->kind == HD_MSG_EXITED)
        count_usage(self, message);
    hd_running_trial_hear(trial, message);
    return true;
}

void hd_sweep_runner_note_progress(hd_sweep_runner *self, int slot)
{
    if (is_live(trial_in(self, slot)))
        hd_attempt_note_progress(hd_running_trial_attempt(trial_in(self, slot)), slot);
}

bool hd_sweep_runner_charge_loss(hd_sweep_runner *self, const hd_message *lost)
{
    if (hd_gang_order(self->setup.gang, lost->slot) < HD_ORDER_START ||
        hd_job_role_of(self->job, lost->slot)->kind == HD_KIND_SIDECAR)
        return false;
    if (trial_in(self, lost->slot))
        hd_running_trial_lose(trial_in(self, lost->slot), lost);
    return true;
}

void hd_sweep_runner_follow(hd_sweep_runner *self, const hd_message *event)
{
    if (!has_slots(self)) {
        EACH_LANE (lane)
            if (lane->trial)
                hd_running_trial_cut_short(lane->trial);
    } else if ((event->kind == HD_MSG_JOINED || event->kind == HD_MSG_LOST) && event->slot >= 0 &&
               trial_in(self, event->slot)) {
        hd_running_trial_check_slot(trial_in(self, event->slot), event->slot);
    }
    if (hd_gang_phase(self->setup.gang) == HD_BACKING_OFF)
        memset(self->cpu_ms, 0, self->job->process_count * sizeof *self->cpu_ms);
    hd_loop_soon(self->review);
}

void hd_sweep_runner_saved(hd_sweep_runner *self, int lane, const hd_save_outcome *outcome)
{
    hd_running_trial *trial = self->lanes[lane].trial;
    hd_loop_soon(self->review);
    if (trial && hd_running_trial_saved(trial, outcome) && outcome->message && !outcome->is_lost &&
        has_slots(self))
        self->setup.post(self->setup.context,
                         HD_MESSAGE(HD_MSG_FAULT, .attempt = hd_gang_attempt(self->setup.gang),
                                    .fault = {HD_FAULT_SAVE, outcome->message, outcome->hint}));
}

json_t *hd_sweep_runner_cause(const hd_sweep_runner *self)
{
    return hd_trial_tracker_cause(self->tracker);
}
