/* A slot's part in a round of rounds.h, and the sending of data sets beside the rounds. */
#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "fs/url.h"
#include "keep/sync/syncer_state.h"
#include "keep/watch/bulk.h"
#include "keep/watch/writers.h"

enum {
    LOOK_AGAIN_MS = 100,
    SUSPEND_AFTER_MS = 2000, /* of waiting for a task that never pauses */
    SAMPLE_AFTER_MS = 4000,  /* the same, for one whose files are never seen closed */
    SAMPLE_MS = 10,
    LONGEST_SUSPENSION_MS = 1000, /* while other slots are waited for */
    SIDE_RETRY_MS = 10000,
    CLAIM_DIGITS = 20,
};

static void signal_tasks(const hd_syncer *self, int signal)
{
    size_t index;
    const json_t *group;
    json_array_foreach (self->groups, index, group)
        if (json_integer_value(group) > 1)
            kill(-(pid_t)json_integer_value(group), signal);
}

void hd_sending_resume_tasks(hd_syncer *self)
{
    if (self->suspended_ms)
        signal_tasks(self, SIGCONT);
    self->suspended_ms = 0;
}

static json_t *list_held(const hd_syncer *self)
{
    json_t *list = hd_must(json_array()), *held = self->watch->held;
    for (void *at = json_object_iter(held); at; at = json_object_iter_next(held, at)) {
        HD_AUTO(text) char *encoded = hd_url_encode(json_object_iter_key(at), true);
        json_array_append_new(list, json_string(encoded));
    }
    return list;
}

static void answer(hd_syncer *self, int64_t round, hd_outcome outcome, hd_kept_message details)
{
    HD_AUTO(json) json_t *held = list_held(self);
    details.round = round;
    details.outcome = outcome;
    details.held = held;
    hd_syncer_send(self, HD_MSG_KEEP_ANSWER, details);
}

static void answer_problem(hd_syncer *self, const hd_error *problem)
{
    const hd_batch *batch = self->main.batch;
    HD_AUTO(text) char *names = hd_batch_names(batch);
    bool is_full = hd_kept_is_full(problem);
    answer(self, batch->round,
           problem->cause == ESTALE ? HD_OUTCOME_CHANGED
           : is_full                ? HD_OUTCOME_FULL
                                    : HD_OUTCOME_FAILED,
           (hd_kept_message){.problem = problem->text, .hint = problem->hint, .names = names});
}

static void take_request(hd_syncer *self)
{
    hd_message_free(HD_TAKE(self->request));
}

static void look(const hd_syncer *self)
{
    (self->watch->lacks_watches ? hd_watch_scan : hd_watch_read)(self->watch);
}

static int64_t settled_ms(const hd_watch *watch, int64_t waited_ms)
{
    return HD_MAX(hd_pace_settled_ms(&watch->paces[0], waited_ms),
                  hd_pace_settled_ms(&watch->paces[1], waited_ms));
}

static bool is_nonstop(const hd_watch *watch, int64_t now_ms)
{
    for (size_t i = 0; i < HD_COUNT(watch->paces); i++)
        if (hd_pace_is_nonstop(&watch->paces[i]) &&
            now_ms - watch->paces[i].last_ms < HD_LONGEST_SAVE_MS)
            return true;
    return false;
}

static bool is_in_a_save(hd_watch *watch, int64_t now_ms)
{
    return hd_writers_are_saving(watch, now_ms) ||
           (hd_writers_find_reopened(watch, now_ms) && hd_writers_are_saving(watch, now_ms));
}

/* True if it has caught the tasks between two saves. */
static bool try_suspending(hd_syncer *self, int64_t waited_ms)
{
    self->suspended_ms = hd_clock_steady_ms();
    signal_tasks(self, SIGSTOP);
    hd_clock_sleep_ms(1);
    look(self);
    int64_t now_ms = hd_clock_steady_ms();
    if (settled_ms(self->watch, waited_ms) <= now_ms && !is_in_a_save(self->watch, now_ms))
        return true;
    hd_sending_resume_tasks(self);
    return false;
}

void hd_sending_probe(hd_syncer *self)
{
    hd_watch *watch = self->watch;
    hd_sending_resume_tasks(self);
    look(self);
    int64_t now_ms = hd_clock_steady_ms(), waited_ms = now_ms - self->request_ms;
    int64_t left_ms = settled_ms(watch, waited_ms) - now_ms;
    int64_t written_ms = HD_MAX(watch->paces[0].last_ms, watch->paces[1].last_ms);
    bool suspends =
        json_array_size(self->groups) &&
        (self->request->keep.suspends ? now_ms - written_ms < HD_LONGEST_SAVE_MS
                                      : waited_ms > SUSPEND_AFTER_MS && is_nonstop(watch, now_ms));
    bool is_saving = left_ms <= 0 && is_in_a_save(watch, now_ms);
    bool samples = suspends && waited_ms > SAMPLE_AFTER_MS && now_ms - written_ms < SAMPLE_MS;
    if (left_ms > 0 || (is_saving && !samples) || (suspends && !try_suspending(self, waited_ms))) {
        hd_syncer_review_in(self, watch->lacks_watches ? LOOK_AGAIN_MS + watch->scan_took_ms
                                  : left_ms > 0        ? left_ms
                                  : suspends           ? SAMPLE_MS
                                                       : LOOK_AGAIN_MS);
        return;
    }
    hd_bulk_review(watch, &self->setup->job->outputs, self->is_shed, now_ms);
    self->probed_round = self->round;
    self->probed_changes = watch->changes;
    if (self->suspended_ms)
        hd_syncer_review_in(self, LONGEST_SUSPENSION_MS);
    answer(self, self->round, self->is_store_full ? HD_OUTCOME_FULL : HD_OUTCOME_DONE,
           (hd_kept_message){0});
    self->is_store_full = false;
    take_request(self);
}

static int copy(hd_worker *worker, hd_error *err)
{
    return hd_batch_copy(worker->batch, err);
}

static void on_copied(hd_worker *worker, const hd_error *problem)
{
    hd_sending_resume_tasks(worker->syncer);
    if (problem)
        answer_problem(worker->syncer, problem);
    else
        answer(worker->syncer, worker->batch->round, HD_OUTCOME_DONE, (hd_kept_message){0});
}

/* Returns what any slot holds back, so that a data set joins a snapshot with all of its parts. */
static json_t *held_by_any(const hd_syncer *self)
{
    json_t *held = hd_must(json_copy(self->watch->held));
    size_t index;
    const json_t *name;
    json_array_foreach (self->request->keep.held, index, name) {
        HD_AUTO(text) char *path = hd_url_decode(json_string_value(name) ?: "", false);
        json_object_set_new_nocheck(held, path, json_true());
    }
    return held;
}

static void prepare_last_capture(hd_syncer *self, bool takes_held)
{
    hd_watch *watch = self->watch;
    self->is_running = false;
    hd_watch_scan(watch);
    hd_writers_are_saving(watch, hd_clock_steady_ms());
    if (takes_held)
        json_object_clear(watch->held);
    else
        hd_bulk_review(watch, &self->setup->job->outputs, self->is_shed, hd_clock_steady_ms());
}

static bool has_copies(const hd_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->items[i].needs_copy)
            return true;
    return false;
}

void hd_sending_capture(hd_syncer *self)
{
    hd_watch *watch = self->watch;
    hd_merge_mode mode = (hd_merge_mode)self->request->keep.mode;
    bool takes_held = self->request->keep.takes_held;
    if (takes_held && self->side.batch)
        return;
    self->told_due = self->told_logs_due = false;
    if (mode == HD_MERGE_RUNNING)
        look(self);
    else
        prepare_last_capture(self, takes_held);
    if (mode == HD_MERGE_RUNNING &&
        (self->probed_round != self->round || watch->changes != self->probed_changes)) {
        hd_sending_resume_tasks(self);
        answer(self, self->round, HD_OUTCOME_CHANGED, (hd_kept_message){0});
        take_request(self);
        return;
    }
    self->captured_changes = watch->changes;
    self->captured_log_changes = watch->log_changes;
    hd_batch *batch = self->main.batch = hd_batch_new(&self->place, self->temporary, self->round);
    HD_AUTO(json) json_t *held = held_by_any(self);
    hd_capture(watch, mode, held, &self->endings, batch);
    json_decref(HD_TAKE(self->outputs_found));
    bool is_first = !self->setup->plan.keeps_workdir || !self->request->keep.rank;
    if (self->outputs && mode != HD_MERGE_RUNNING && !takes_held && self->request->keep.is_last)
        self->outputs_found =
            hd_outputs_collect(self->outputs, is_first ? NULL : self->setup->task, batch);
    take_request(self);
    if (has_copies(batch))
        hd_worker_start(&self->main, copy, on_copied);
    else
        on_copied(&self->main, NULL);
}

static int hash(hd_worker *worker, hd_error *err)
{
    return hd_batch_hash(worker->batch, err);
}

static int upload(hd_worker *worker, hd_error *err)
{
    return hd_batch_upload(worker->batch, err);
}

static int finish(hd_worker *worker, hd_error *err)
{
    return hd_batch_finish(worker->batch, err);
}

static void end_side(hd_syncer *self, const hd_error *problem)
{
    HD_AUTO(batch) hd_batch *batch = HD_TAKE(self->side.batch);
    self->side.awaits_grant = false;
    hd_capture_note(self->watch, batch, !problem && !batch->is_cancelled);
    self->watch->held_changes++;
    if (!problem || batch->is_cancelled)
        return;
    self->side_after_ms = hd_clock_steady_ms() + SIDE_RETRY_MS;
    /* The next round then makes room, which the model and the record need. */
    self->is_store_full = hd_kept_is_full(problem);
    self->watch->changes += self->is_store_full;
}

static void on_finished(hd_worker *worker, const hd_error *problem)
{
    hd_syncer *self = worker->syncer;
    const hd_batch *batch = worker->batch;
    hd_capture_note(self->watch, batch, !problem);
    HD_AUTO(json) json_t *unreadable = hd_json_strings(&batch->unreadable);
    if (problem)
        answer_problem(self, problem);
    else
        answer(self, batch->round, HD_OUTCOME_DONE,
               (hd_kept_message){.digest = *batch->list.hex ? batch->list.hex : NULL,
                                 .found = self->outputs_found,
                                 .unreadable = unreadable});
}

/* Of the slots that have the same content, the first to claim it sends it. */
static void claim(hd_worker *worker)
{
    const hd_batch *batch = worker->batch;
    HD_AUTO(json) json_t *digests = hd_must(json_array());
    for (size_t i = batch->next_piece;
         i < HD_MIN(batch->piece_count, batch->next_piece + HD_PIECES_AT_ONCE); i++)
        json_array_append_new(digests,
                              json_stringn(batch->pieces[i].piece.digest.hex, CLAIM_DIGITS));
    worker->awaits_grant = true;
    hd_syncer_send(worker->syncer, HD_MSG_KEEP_CLAIM,
                   (hd_kept_message){.round = batch->round, .digests = digests});
}

static void go_on(hd_worker *worker, const hd_error *problem)
{
    hd_syncer *self = worker->syncer;
    const hd_batch *batch = worker->batch;
    bool is_side = worker == &self->side, has_more = batch->next_piece < batch->piece_count;
    if (is_side && (problem || !has_more || batch->is_cancelled))
        end_side(self, problem);
    else if (problem)
        on_finished(worker, problem);
    else if (!is_side && batch->round != self->round)
        hd_capture_note(self->watch, batch, false);
    else if (has_more)
        claim(worker);
    else
        hd_worker_start(worker, finish, on_finished);
}

void hd_sending_send(hd_syncer *self)
{
    take_request(self);
    const hd_batch *batch = self->main.batch;
    if (!batch)
        answer(self, self->round, HD_OUTCOME_CHANGED, (hd_kept_message){0});
    else if (!batch->count && !batch->moves.count && !batch->plain.count)
        on_finished(&self->main, NULL);
    else
        hd_worker_start(&self->main, hash, go_on);
}

void hd_sending_grant(hd_syncer *self, const hd_keep_message *grant)
{
    int64_t round = grant->round;
    hd_worker *worker = round ? &self->main : &self->side;
    if (!worker->awaits_grant || worker->batch->round != round)
        return;
    worker->awaits_grant = false;
    hd_batch *batch = worker->batch;
    const char *ours = grant->ours;
    for (size_t i = batch->next_piece; i < batch->piece_count && *ours; i++)
        batch->pieces[i].is_ours = *ours++ == '1';
    hd_worker_start(worker, upload, go_on);
}

void hd_sending_settle(hd_syncer *self, int64_t committed_round)
{
    hd_batch *batch = self->main.batch;
    if (self->side.awaits_grant && self->side.batch->is_cancelled)
        end_side(self, NULL);
    if (!batch || self->main.thread_job ||
        (batch->round == self->round && batch->round != committed_round))
        return;
    if (batch->round == committed_round)
        hd_capture_commit(self->watch, batch);
    else
        hd_capture_note(self->watch, batch, false);
    self->watch->captured_moves = 0;
    json_object_clear(self->watch->new_folders);
    self->main.awaits_grant = false;
    hd_batch_free(HD_TAKE(self->main.batch));
}

static void send_on_the_side(hd_syncer *self, int64_t now_ms)
{
    if (self->side.batch || self->is_shed || !json_object_size(self->watch->held))
        return;
    HD_AUTO(batch) hd_batch *batch = hd_batch_new(&self->place, self->temporary, 0);
    if (now_ms >= self->side_after_ms)
        hd_capture_held(self->watch, batch);
    if (!batch->count) {
        /* What is held back may be ready to join a snapshot by the next review. */
        self->watch->held_changes++;
        hd_syncer_review_in(self, HD_SHORTEST_PAUSE_MS);
        return;
    }
    self->side.batch = HD_TAKE(batch);
    hd_worker_start(&self->side, hash, go_on);
}

static void tell_if_due(hd_syncer *self, int64_t now_ms)
{
    hd_watch *watch = self->watch;
    bool has_logs = watch->log_changes != self->captured_log_changes;
    if (has_logs && !self->told_logs_due)
        hd_syncer_send(self, HD_MSG_KEEP_DUE, (hd_kept_message){0});
    self->told_logs_due = has_logs;
    if (watch->changes == self->captured_changes || self->told_due)
        return;
    int64_t left_ms = settled_ms(watch, 0) - now_ms;
    bool is_saving = hd_writers_are_saving(watch, now_ms);
    if ((self->told_due = is_nonstop(watch, now_ms) || (left_ms <= 0 && !is_saving)))
        hd_syncer_send(self, HD_MSG_KEEP_DUE, (hd_kept_message){.is_save = true});
    else
        hd_syncer_review_in(self,
                            is_saving ? LOOK_AGAIN_MS : HD_MIN(left_ms, HD_SHORTEST_PAUSE_MS));
}

void hd_sending_review(hd_syncer *self)
{
    hd_watch *watch = self->watch;
    int64_t now_ms = hd_clock_steady_ms();
    if (self->side.batch)
        self->side.batch->gives_way = self->main.thread_job && self->main.batch;
    if (self->suspended_ms && !self->main.batch) {
        int64_t left_ms = self->suspended_ms + LONGEST_SUSPENSION_MS - now_ms;
        if (left_ms <= 0)
            hd_sending_resume_tasks(self);
        else
            hd_syncer_review_in(self, left_ms);
    }
    if (watch->is_doubted && self->main.batch)
        hd_syncer_send(self, HD_MSG_KEEP_DOUBT,
                       (hd_kept_message){.round = self->main.batch->round});
    watch->is_doubted = false;
    if (!self->is_running)
        return;
    send_on_the_side(self, now_ms);
    tell_if_due(self, now_ms);
    bool has_outputs_to_copy = self->outputs && !self->setup->plan.keeps_workdir;
    if (self->has_exited && !self->told_complete && !has_outputs_to_copy &&
        (self->told_complete = !watch->index.dirty.count))
        hd_syncer_send(self, HD_MSG_KEEP_COMPLETE, (hd_kept_message){0});
}
