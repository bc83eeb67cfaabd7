#include "gang/gang.h"

#include "jobs.h"

typedef struct {
    hd_job *job;
    hd_gang *gang;
    int64_t now_ms, progress_ms, transfer_ms;
    int done[HD_DO_FINISH + 1]; /* how often each action was asked for */
} rig;

static void feed(rig *r, hd_event event)
{
    event.now_ms = r->now_ms;
    event.attempt += hd_gang_attempt(r->gang); /* given relative to the current one */
    hd_actions actions = hd_gang_step(r->gang, &event);
    for (size_t i = 0; i < actions.count; i++)
        r->done[actions.items[i].verb]++;
    if (actions.count && actions.items[actions.count - 1].verb == HD_DO_END_STACKS) {
        actions = hd_gang_step(
            r->gang, &(hd_event){HD_ON_STACKS, r->now_ms, -1, .attempt = hd_gang_attempt(r->gang)});
        for (size_t i = 0; i < actions.count; i++)
            r->done[actions.items[i].verb]++;
    }
}

static void from_all(rig *r, hd_event_type type)
{
    for (int i = 0; i < r->job->slot_count; i++)
        feed(r, (hd_event){type, .slot = i});
}

static void pass(rig *r, int64_t ms)
{
    int64_t until_ms = r->now_ms + ms;
    while (hd_gang_wake_ms(r->gang) <= until_ms) {
        r->now_ms = hd_gang_wake_ms(r->gang);
        feed(r, (hd_event){HD_ON_TICK, .slot = -1, .progress_ms = r->progress_ms,
                           .transfer_ms = r->transfer_ms});
    }
    r->now_ms = until_ms;
}

static void gather(rig *r)
{
    from_all(r, HD_ON_JOINED);
    from_all(r, HD_ON_READY);
}

static rig begin(const char *text, hd_gang_engine engine)
{
    rig r = {job_from(text)};
    r.gang = hd_gang_new(r.job, engine);
    feed(&r, (hd_event){HD_ON_BEGIN, .slot = -1});
    return r;
}

static rig running(const char *text)
{
    rig r = begin(text, (hd_gang_engine){true, true});
    gather(&r);
    return r;
}

static rig keeping(const char *text)
{
    rig r = begin(text, (hd_gang_engine){true, true, .is_remote = true, .keeps_files = true});
    gather(&r);
    return r;
}

static void hd_drop_rig(rig *r)
{
    hd_gang_free(r->gang);
    hd_job_free(r->job);
}

static void report(rig *r, int slot, hd_fault fault)
{
    fault.slot = slot;
    fault.host_us = fault.host_us ?: r->now_ms * 1000;
    feed(r, (hd_event){HD_ON_FAULT, .slot = slot, .fault = fault});
}

static void exit_with(rig *r, int slot, int status)
{
    if (status)
        report(r, slot, (hd_fault){HD_FAULT_EXIT, .status = status});
    feed(r, (hd_event){HD_ON_EXITED, .slot = slot, .clean = !status});
}

static void lose(rig *r, int slot, hd_fault_kind kind)
{
    feed(r, (hd_event){HD_ON_LOST, .slot = slot, .fault = {kind, .host = -1}});
}

static hd_fault cause(rig *r)
{
    from_all(r, HD_ON_DRAINED);
    assert_true(hd_gang_verdict(r->gang).count > 0);
    return hd_gang_verdict(r->gang).causes[0];
}

TEST(nothing_starts_until_every_slot_is_ready)
{
    HD_AUTO(rig)
    rig r = begin("{command: x, instances: 2, start-timeout: 60}", (hd_gang_engine){0});
    from_all(&r, HD_ON_JOINED);
    feed(&r, (hd_event){HD_ON_READY, .slot = 0});
    pass(&r, 59999);
    assert_int_equal(hd_gang_order(r.gang, 0), HD_ORDER_PREPARE);
    pass(&r, 1);
    assert_int_equal(cause(&r).kind, HD_FAULT_START_TIMEOUT);
    assert_true(hd_gang_is_ready(r.gang, 0) && !hd_gang_is_ready(r.gang, 1));
    assert_int_equal(r.done[HD_DO_START_ATTEMPT], 0);
    assert_int_equal(r.done[HD_DO_RELEASE], 2);
}

/* A task fails, and its peer is stopped, while the cluster is asked what that means. */
static rig inquiring(const char *text)
{
    rig r = running(text);
    feed(&r, (hd_event){HD_ON_INQUIRY, .slot = -1});
    exit_with(&r, 0, 3);
    assert_int_equal(hd_gang_order(r.gang, 1), HD_ORDER_STOP);
    from_all(&r, HD_ON_DRAINED);
    pass(&r, 60000);
    assert_int_equal(r.done[HD_DO_CLOSE_ATTEMPT] + r.done[HD_DO_RELEASE], 0);
    return r;
}

TEST(only_the_verdict_waits_for_an_inquiry)
{
    HD_AUTO(rig) rig r = inquiring("{command: x, instances: 2}");
    feed(&r, (hd_event){HD_ON_INQUIRY, .slot = -1, .is_answered = true});
    assert_int_equal(hd_gang_phase(r.gang), HD_DONE);
    assert_int_equal(cause(&r).kind, HD_FAULT_EXIT);
}

TEST(an_eviction_that_answers_an_inquiry_is_the_cause_and_uses_no_restart)
{
    HD_AUTO(rig) rig r = inquiring("{command: x, instances: 2}");
    feed(&r, (hd_event){HD_ON_FAULT, .slot = -1, .fault = {HD_FAULT_PREEMPTED, -1, -1, .host = -1},
                        .is_eviction = true});
    feed(&r, (hd_event){HD_ON_INQUIRY, .slot = -1, .is_answered = true});
    assert_int_equal(cause(&r).kind, HD_FAULT_PREEMPTED);
    assert_true(hd_gang_verdict(r.gang).restarts);
    pass(&r, 0);
    gather(&r);
    exit_with(&r, 1, 4);
    assert_int_equal(cause(&r).status, 4);
}

TEST(neither_a_stop_nor_a_successor_waits_for_an_inquiry)
{
    for (const hd_event_type *type = (hd_event_type[]){HD_ON_STOP, HD_ON_BEGIN, HD_EVENT_TYPES};
         *type != HD_EVENT_TYPES; type++) {
        HD_AUTO(rig) rig r = inquiring("{command: x, instances: 2}");
        feed(&r, (hd_event){*type, .slot = -1});
        assert_int_equal(hd_gang_phase(r.gang), HD_DONE);
        assert_int_equal(cause(&r).kind, HD_FAULT_EXIT);
    }
}

TEST(stale_exit_is_ignored)
{
    HD_AUTO(rig) rig r = running("{command: x}");
    feed(&r, (hd_event){HD_ON_EXITED, .slot = 0, .attempt = -1, .clean = true});
    assert_int_equal(hd_gang_phase(r.gang), HD_RUNNING);
}

TEST(stopping_escalates_and_gives_up_on_a_silent_slot)
{
    HD_AUTO(rig) rig r = running("{command: x, instances: 2, grace: 3}");
    exit_with(&r, 0, 3);
    feed(&r, (hd_event){HD_ON_DRAINED, .slot = 0});
    pass(&r, 2999);
    assert_int_equal(hd_gang_order(r.gang, 1), HD_ORDER_STOP);
    pass(&r, 1);
    assert_int_equal(hd_gang_order(r.gang, 1), HD_ORDER_KILL);
    assert_int_equal(r.done[HD_DO_RELEASE], 0);
    pass(&r, HD_KILL_MS);
    assert_int_equal(hd_gang_phase(r.gang), HD_DONE);
    assert_int_equal(cause(&r).status, 3);
}

TEST(a_raise_is_blamed_though_its_peer_exits_first)
{
    HD_AUTO(rig) rig r = running("{command: x, instances: 2}");
    pass(&r, 1000);
    report(&r, 1, (hd_fault){HD_FAULT_EXCEPTION, .status = 1, .suspect = true});
    assert_int_equal(hd_gang_phase(r.gang), HD_RUNNING);
    pass(&r, 5);
    exit_with(&r, 0, 2);
    assert_int_equal(cause(&r).slot, 1);
}

TEST(a_cleared_raise_is_not_blamed)
{
    HD_AUTO(rig) rig r = running("{command: x, instances: 2}");
    report(&r, 1, (hd_fault){HD_FAULT_EXCEPTION, .status = 1, .suspect = true});
    feed(&r, (hd_event){HD_ON_CLEARED, .slot = 1});
    pass(&r, 5);
    exit_with(&r, 0, 2);
    assert_int_equal(cause(&r).slot, 0);
}

TEST(a_secondary_failure_waits_for_the_true_cause_but_not_for_ever)
{
    for (int comes = 0; comes < 2; comes++) {
        HD_AUTO(rig) rig r = running("{command: x, instances: 2}");
        report(&r, 0, (hd_fault){HD_FAULT_EXIT, .status = 1, .secondary = true});
        pass(&r, HD_SETTLE_MS - 1);
        assert_int_equal(hd_gang_order(r.gang, 1), HD_ORDER_START);
        if (comes)
            exit_with(&r, 1, 9);
        pass(&r, 1);
        assert_int_equal(cause(&r).slot, comes);
    }
}

TEST(faults_on_two_hosts_are_ordered_only_if_far_apart)
{
    for (int gap_ms = HD_UNORDERED_MS; gap_ms <= HD_UNORDERED_MS + 1; gap_ms++) {
        HD_AUTO(rig) rig r = running("{command: x, instances: 2}");
        report(&r, 0, (hd_fault){HD_FAULT_EXIT, .status = 1, .host = 0, .host_us = 9000000});
        pass(&r, gap_ms);
        report(&r, 1, (hd_fault){HD_FAULT_SIGNAL, .status = 137, .host = 1, .host_us = 1});
        bool together = gap_ms == HD_UNORDERED_MS;
        assert_int_equal(cause(&r).slot, together ? 1 : 0);
        assert_int_equal(hd_gang_verdict(r.gang).count, together ? 2 : 1);
    }
}

TEST(a_sidecar_lingers_and_a_service_does_not)
{
    HD_AUTO(rig)
    rig r = running("{command: x, roles: {worker: {}, ps: {}, evaluator: {linger: 7}}}");
    exit_with(&r, 0, 0);
    assert_int_equal(hd_gang_order(r.gang, 1), HD_ORDER_STOP);
    pass(&r, 6999);
    assert_int_equal(hd_gang_order(r.gang, 2), HD_ORDER_START);
    pass(&r, 1);
    assert_int_equal(hd_gang_order(r.gang, 2), HD_ORDER_STOP);
    from_all(&r, HD_ON_DRAINED);
    assert_int_equal(hd_gang_verdict(r.gang).count, 0);
    assert_int_equal(r.done[HD_DO_FINISH], 1);
}

TEST(a_service_lingers_if_it_is_given_the_time)
{
    HD_AUTO(rig)
    rig r = running("{command: x, roles: {worker: {}, ps: {instances: 2, linger: 7}}}");
    exit_with(&r, 0, 0);
    exit_with(&r, 1, 3);
    pass(&r, 6999);
    assert_int_equal(hd_gang_order(r.gang, 2), HD_ORDER_START);
    pass(&r, 1);
    assert_int_equal(hd_gang_order(r.gang, 2), HD_ORDER_STOP);
    from_all(&r, HD_ON_DRAINED);
    assert_int_equal(hd_gang_verdict(r.gang).count, 0);
}

TEST(restarts_are_warm_and_back_off_only_after_quick_failures)
{
    HD_AUTO(rig) rig r = running("{command: x, restarts: 20}");
    static const int delays_ms[] = {0, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000, 0, 500};
    for (size_t i = 0; i < HD_COUNT(delays_ms); i++) {
        pass(&r, i == 9 ? HD_QUICK_FAILURE_MS : 10);
        exit_with(&r, 0, 1);
        from_all(&r, HD_ON_DRAINED);
        assert_int_equal(hd_gang_verdict(r.gang).delay_ms, delays_ms[i]);
        pass(&r, delays_ms[i]);
        from_all(&r, HD_ON_READY);
    }
    assert_int_equal(hd_gang_attempt(r.gang), HD_COUNT(delays_ms));
    assert_int_equal(r.done[HD_DO_REQUEST], 1);
}

TEST(an_attempt_that_made_progress_gets_no_back_off)
{
    HD_AUTO(rig) rig r = running("{command: x, restarts: 20}");
    static const int delays_ms[] = {0, 500, 1000, 0, 0, 500};
    for (size_t i = 0; i < HD_COUNT(delays_ms); i++) {
        report(&r, 0, (hd_fault){HD_FAULT_EXIT, .status = 1});
        feed(&r, (hd_event){HD_ON_EXITED, .made_progress = i == 3 || i == 4});
        from_all(&r, HD_ON_DRAINED);
        assert_int_equal(hd_gang_verdict(r.gang).delay_ms, delays_ms[i]);
        pass(&r, delays_ms[i]);
        from_all(&r, HD_ON_READY);
    }
}

TEST(a_lost_slot_is_replaced_alone_where_the_engine_can)
{
    for (int can = 0; can < 2; can++) {
        HD_AUTO(rig) rig r = begin("{command: x, instances: 3}", (hd_gang_engine){can});
        gather(&r);
        lose(&r, 1, HD_FAULT_PREEMPTED); /* which needs no --restarts */
        assert_int_equal(cause(&r).slot, 1);
        pass(&r, 0);
        assert_int_equal(hd_gang_attempt(r.gang), 1);
        assert_int_equal(r.done[HD_DO_REQUEST], 3 + (can ? 1 : 3));
    }
}

TEST(an_engine_that_fails_is_blamed_before_the_slots_that_went_with_it)
{
    HD_AUTO(rig) rig r = running("{command: x, instances: 2}");
    lose(&r, 1, HD_FAULT_LOST);
    pass(&r, 200);
    report(&r, -1, (hd_fault){HD_FAULT_ENGINE, .proc = -1, .host = -1});
    assert_int_equal(cause(&r).kind, HD_FAULT_ENGINE);
}

TEST(a_slot_that_was_given_notice_drains_and_is_then_replaced)
{
    HD_AUTO(rig) rig r = running("{command: x, instances: 3}");
    report(&r, 1, (hd_fault){HD_FAULT_PREEMPTED, .proc = -1});
    assert_int_equal(hd_gang_order(r.gang, 1), HD_ORDER_STOP);
    assert_int_equal(cause(&r).slot, 1);
    assert_int_equal(r.done[HD_DO_RELEASE], 0);
    pass(&r, 0);
    assert_int_equal(hd_gang_attempt(r.gang), 1);
    assert_int_equal(r.done[HD_DO_RELEASE], 1);
    assert_int_equal(r.done[HD_DO_REQUEST], 4);
}

TEST(an_engines_own_retry_counts_as_an_attempt)
{
    for (int outlives = 0; outlives < 2; outlives++) {
        HD_AUTO(rig) rig r = begin("{command: x, restarts: 1}", (hd_gang_engine){true, outlives});
        gather(&r);
        feed(&r, (hd_event){HD_ON_BEGIN, .slot = -1});
        pass(&r, 0);
        assert_int_equal(hd_gang_attempt(r.gang), outlives ? 0 : 1);
    }
}

TEST(slots_are_kept_until_outputs_are_saved)
{
    HD_AUTO(rig) rig r = keeping("{command: x}");
    feed(&r, (hd_event){HD_ON_STOP, .slot = -1});
    assert_int_equal(cause(&r).kind, HD_FAULT_STOPPED);
    assert_int_equal(hd_gang_order(r.gang, 0), HD_ORDER_SAVE);
    from_all(&r, HD_ON_SAVED);
    assert_int_equal(r.done[HD_DO_RELEASE], 0);
    feed(&r, (hd_event){HD_ON_SAVED, .slot = -1, .clean = true});
    assert_int_equal(r.done[HD_DO_RELEASE], 1);
}

TEST(a_run_whose_files_are_not_saved_does_not_succeed)
{
    enum { REFUSED, FORCED, STUCK, WAYS };
    for (int way = 0; way < WAYS; way++) {
        HD_AUTO(rig) rig r = keeping("{command: x}");
        exit_with(&r, 0, 0);
        from_all(&r, HD_ON_DRAINED);
        from_all(&r, HD_ON_SAVED);
        assert_int_equal(hd_gang_phase(r.gang), HD_SAVING);
        if (way == STUCK)
            pass(&r, HD_SAVE_MS);
        else
            feed(&r, way == FORCED ? (hd_event){HD_ON_STOP, .slot = -1, .force = true}
                                   : (hd_event){HD_ON_SAVED, .slot = -1, .fault = {HD_FAULT_SAVE}});
        assert_int_equal(hd_gang_phase(r.gang), HD_DONE);
        assert_int_equal(hd_gang_verdict(r.gang).count, 1);
        assert_int_equal(hd_gang_verdict(r.gang).causes[0].kind,
                         way == FORCED ? HD_FAULT_STOPPED : HD_FAULT_SAVE);
    }
}

TEST(no_deadline_passes_while_files_are_moving)
{
    HD_AUTO(rig)
    rig r = begin("{command: x, start-timeout: 10m}", (hd_gang_engine){.keeps_files = true});
    from_all(&r, HD_ON_JOINED);
    for (int minutes = 0; minutes < 30; minutes++) {
        r.transfer_ms = r.now_ms + 30000;
        pass(&r, 60000);
    }
    assert_int_equal(hd_gang_phase(r.gang), HD_GATHERING);
    pass(&r, HD_TRANSFER_MS);
    assert_int_equal(cause(&r).kind, HD_FAULT_START_TIMEOUT);
    r.transfer_ms = r.now_ms + HD_SAVE_MS / 2;
    pass(&r, HD_SAVE_MS);
    assert_int_equal(hd_gang_phase(r.gang), HD_SAVING);
}

static void assert_stalls_after(rig *r, int64_t ms)
{
    int before = r->done[HD_DO_FIND_ABSENT];
    pass(r, ms - 1);
    assert_int_equal(hd_gang_phase(r->gang), HD_RUNNING);
    pass(r, 1);
    assert_int_equal(r->done[HD_DO_FIND_ABSENT], before + 1);
}

TEST(early_output_does_not_use_up_the_allowance_for_start_up)
{
    HD_AUTO(rig) rig usual = running("{command: x, stall-timeout: 60}");
    pass(&usual, 1000);
    usual.progress_ms = usual.now_ms;
    assert_stalls_after(&usual, 179000);
    HD_AUTO(rig) rig slow = running("{command: x, stall-timeout: 60, stall-startup: 1h}");
    assert_stalls_after(&slow, 3600000);
    HD_AUTO(rig) rig unwatched = running("{command: x}");
    pass(&unwatched, INT32_MAX);
    assert_int_equal(hd_gang_phase(unwatched.gang), HD_RUNNING);
}

TEST(progress_puts_a_stall_off_and_each_attempt_starts_up_anew)
{
    HD_AUTO(rig) rig r = running("{command: x, stall-timeout: 60, restarts: 1}");
    for (int i = 0; i < 100; i++) {
        pass(&r, 59999);
        r.progress_ms = r.now_ms;
    }
    assert_stalls_after(&r, 60000);
    feed(&r, (hd_event){HD_ON_STACKS, .slot = -1});
    assert_int_equal(cause(&r).kind, HD_FAULT_STALL);
    pass(&r, 0);
    gather(&r);
    assert_stalls_after(&r, 180000);
}

TEST(a_stall_waits_for_its_stacks_but_not_for_ever)
{
    HD_AUTO(rig) rig r = running("{command: x, stall-timeout: 1}");
    assert_stalls_after(&r, 3000);
    feed(&r, (hd_event){HD_ON_STACKS, .slot = -1, .attempt = -1});
    pass(&r, HD_STACKS_MS - 1);
    assert_int_equal(hd_gang_order(r.gang, 0), HD_ORDER_START);
    pass(&r, 1);
    assert_int_equal(hd_gang_order(r.gang, 0), HD_ORDER_STOP);
    assert_int_equal(cause(&r).kind, HD_FAULT_STALL);
}

TEST(a_stall_names_the_process_that_stands_out)
{
    HD_AUTO(rig) rig r = running("{command: x, instances: 3, stall-timeout: 1}");
    assert_stalls_after(&r, 3000);
    report(&r, 2, (hd_fault){HD_FAULT_ABSENT});
    feed(&r, (hd_event){HD_ON_STACKS, .slot = -1});
    hd_fault found = cause(&r);
    assert_true(found.kind == HD_FAULT_STALL && found.slot == 2);
}

TEST(a_silence_is_warned_of_once_and_later_only_a_longer_one)
{
    HD_AUTO(rig) rig r = running("{command: x}");
    pass(&r, 299999);
    assert_int_equal(r.done[HD_DO_WARN_OF_SILENCE], 0);
    for (int epoch = 0; epoch < 20; epoch++) {
        pass(&r, 3000000);
        r.progress_ms = r.now_ms;
    }
    assert_int_equal(r.done[HD_DO_WARN_OF_SILENCE], 1);
    pass(&r, INT32_MAX);
    assert_int_equal(r.done[HD_DO_WARN_OF_SILENCE], 2);
    assert_int_equal(hd_gang_phase(r.gang), HD_RUNNING);
    HD_AUTO(rig) rig never = running("{command: x, stall-warning: 0}");
    pass(&never, INT32_MAX);
    assert_int_equal(never.done[HD_DO_WARN_OF_SILENCE], 0);
}

/* Worker 0 complains, worker 1 is found missing, and then worker 1 may have more to say. */
static int blamed_after(hd_secondary complaint, hd_fault_kind inferred, const hd_fault *later)
{
    HD_AUTO(rig) rig r = running("{command: x, instances: 3}");
    report(&r, 0, (hd_fault){HD_FAULT_EXCEPTION, .status = 1, .secondary = complaint});
    assert_int_equal(r.done[HD_DO_FIND_ABSENT], 1);
    report(&r, 1, (hd_fault){inferred});
    feed(&r, (hd_event){HD_ON_STACKS, .slot = -1});
    pass(&r, 2000);
    if (later)
        report(&r, later->slot, *later);
    pass(&r, HD_SETTLE_MS - 2000);
    assert_int_equal(r.done[HD_DO_TAKE_STACKS], 0);
    return cause(&r).slot;
}

TEST(what_is_inferred_counts_only_where_it_explains_the_complaint)
{
    hd_fault lost_too = {HD_FAULT_EXCEPTION, 1, .secondary = HD_SECONDARY};
    hd_fault waited_too = {HD_FAULT_EXCEPTION, 1, .secondary = HD_SECONDARY_TIMEOUT};
    assert_int_equal(blamed_after(HD_SECONDARY, HD_FAULT_LEFT_EARLY, NULL), 1);
    assert_int_equal(blamed_after(HD_SECONDARY, HD_FAULT_LEFT_EARLY, &lost_too), 0);
    assert_int_equal(blamed_after(HD_SECONDARY, HD_FAULT_LEFT_EARLY, &(hd_fault){.slot = 2}), 2);
    assert_int_equal(blamed_after(HD_MAYBE_SECONDARY, HD_FAULT_LEFT_EARLY, NULL), 0);
    assert_int_equal(blamed_after(HD_SECONDARY, HD_FAULT_ABSENT, NULL), 0);
    assert_int_equal(blamed_after(HD_SECONDARY_TIMEOUT, HD_FAULT_ABSENT, &lost_too), 1);
    assert_int_equal(blamed_after(HD_SECONDARY_TIMEOUT, HD_FAULT_ABSENT, &waited_too), 0);
    assert_int_equal(blamed_after(HD_SECONDARY_TIMEOUT, HD_FAULT_MISMATCH, &waited_too), 1);
}

TEST(the_nan_of_the_lowest_step_is_the_cause_however_late_its_news)
{
    HD_AUTO(rig) rig r = running("{command: x, instances: 2}");
    report(&r, 0, (hd_fault){HD_FAULT_NAN, .step = 8});
    assert_int_equal(r.done[HD_DO_TAKE_STACKS], 1);
    pass(&r, 900);
    report(&r, 1, (hd_fault){HD_FAULT_NAN, .step = 7});
    assert_int_equal(cause(&r).slot, 1);
}

TEST(a_successor_gives_the_tasks_a_whole_timeout)
{
    HD_AUTO(rig) rig r = running("{command: x, stall-timeout: 60}");
    r.now_ms += 500000;
    feed(&r, (hd_event){HD_ON_BEGIN, .slot = -1});
    assert_stalls_after(&r, 60000);
}

TEST(the_largest_gang_takes_a_fixed_number_of_actions_for_each_task)
{
    HD_AUTO(rig) rig r = running("{command: x, instances: 20000}");
    for (int i = 0; i < r.job->slot_count; i++)
        exit_with(&r, i, 1);
    assert_int_equal(cause(&r).slot, 0);
    assert_int_equal(r.done[HD_DO_ORDER], 3 * HD_MOST_TASKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_starts_until_every_slot_is_ready),
        cmocka_unit_test(only_the_verdict_waits_for_an_inquiry),
        cmocka_unit_test(an_eviction_that_answers_an_inquiry_is_the_cause_and_uses_no_restart),
        cmocka_unit_test(neither_a_stop_nor_a_successor_waits_for_an_inquiry),
        cmocka_unit_test(stale_exit_is_ignored),
        cmocka_unit_test(stopping_escalates_and_gives_up_on_a_silent_slot),
        cmocka_unit_test(a_raise_is_blamed_though_its_peer_exits_first),
        cmocka_unit_test(a_cleared_raise_is_not_blamed),
        cmocka_unit_test(a_secondary_failure_waits_for_the_true_cause_but_not_for_ever),
        cmocka_unit_test(faults_on_two_hosts_are_ordered_only_if_far_apart),
        cmocka_unit_test(a_sidecar_lingers_and_a_service_does_not),
        cmocka_unit_test(a_service_lingers_if_it_is_given_the_time),
        cmocka_unit_test(restarts_are_warm_and_back_off_only_after_quick_failures),
        cmocka_unit_test(an_attempt_that_made_progress_gets_no_back_off),
        cmocka_unit_test(a_lost_slot_is_replaced_alone_where_the_engine_can),
        cmocka_unit_test(an_engine_that_fails_is_blamed_before_the_slots_that_went_with_it),
        cmocka_unit_test(a_slot_that_was_given_notice_drains_and_is_then_replaced),
        cmocka_unit_test(an_engines_own_retry_counts_as_an_attempt),
        cmocka_unit_test(slots_are_kept_until_outputs_are_saved),
        cmocka_unit_test(a_run_whose_files_are_not_saved_does_not_succeed),
        cmocka_unit_test(no_deadline_passes_while_files_are_moving),
        cmocka_unit_test(early_output_does_not_use_up_the_allowance_for_start_up),
        cmocka_unit_test(progress_puts_a_stall_off_and_each_attempt_starts_up_anew),
        cmocka_unit_test(a_stall_waits_for_its_stacks_but_not_for_ever),
        cmocka_unit_test(a_stall_names_the_process_that_stands_out),
        cmocka_unit_test(a_silence_is_warned_of_once_and_later_only_a_longer_one),
        cmocka_unit_test(what_is_inferred_counts_only_where_it_explains_the_complaint),
        cmocka_unit_test(the_nan_of_the_lowest_step_is_the_cause_however_late_its_news),
        cmocka_unit_test(a_successor_gives_the_tasks_a_whole_timeout),
        cmocka_unit_test(the_largest_gang_takes_a_fixed_number_of_actions_for_each_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
