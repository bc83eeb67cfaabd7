#include <signal.h>
#include <sys/socket.h>

#include "coordinator/pool/pool.h"
#include "folder.h"
#include "jobs.h"

/* A pool whose engine, and whose listener, only take notes. */
static struct {
    struct event_base *loop;
    hd_job *job;
    hd_run *run;
    hd_recorder *recorder;
    hd_slot_pool *pool;
    hd_message *heard; /* the last */
    hd_strings calls;
} rig;

static void *open_engine(const hd_engine_host *host, json_t **handle, hd_error *err)
{
    (void)host;
    (void)handle;
    (void)err;
    return &rig;
}

static void request(void *engine, int slot, int grant)
{
    (void)engine;
    hd_strings_take(&rig.calls, hd_format("request %d-%d", slot, grant));
}

static void release(void *engine, int slot, int grant)
{
    (void)engine;
    hd_strings_take(&rig.calls, hd_format("release %d-%d", slot, grant));
}

static bool avoid(void *engine, const char *host)
{
    (void)engine;
    hd_strings_take(&rig.calls, hd_format("avoid %s", host));
    return true;
}

static const hd_engine engine = {.traits.is_remote = true,
                                 .open = open_engine,
                                 .request = request,
                                 .release = release,
                                 .avoid = avoid};

static void listen_to_pool(void *context, const hd_message *message)
{
    (void)context;
    hd_slot_pool_apply(rig.pool, message);
    hd_message_free(rig.heard);
    rig.heard = hd_message_copy(message);
}

static bool never(void *context)
{
    (void)context;
    return false;
}

/* Slots 0 and 1 are workers, and 2 is a spare. All are requested. */
static int set_up(void **state)
{
    hd_error err;
    if (enter_folder(state) < 0)
        return -1;
    rig = (__typeof__(rig)){hd_loop_new(&err),
                            job_from("{command: x, instances: 2, spares: 1, store: runs}")};
    rig.run = hd_run_create(rig.job, false, &err);
    rig.recorder = hd_recorder_new(rig.loop, rig.run, rig.job, never, NULL);
    rig.pool = hd_slot_pool_new(rig.job, &engine, rig.recorder, 1);
    hd_slot_pool_listen(rig.pool, listen_to_pool, NULL);
    hd_slot_pool_open_engine(rig.pool, NULL, NULL, &err);
    hd_slot_pool_activate(rig.pool);
    for (int slot = 0; slot < 3; slot++)
        hd_slot_pool_request(rig.pool, slot);
    return 0;
}

static int tear_down(void **state)
{
    hd_slot_pool_free(rig.pool);
    hd_recorder_free(rig.recorder);
    hd_run_free(rig.run);
    hd_job_free(rig.job);
    hd_message_free(rig.heard);
    hd_strings_clear(&rig.calls);
    event_base_free(rig.loop);
    return remove_folder(state);
}

static const char *last_call(void)
{
    return rig.calls.items[rig.calls.count - 1];
}

/* Returns the agent's end of its link. */
static int join(int slot, int grant, const char *place)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    hd_slot_pool_admit(rig.pool,
                       hd_link_open(rig.loop, ends[0], HD_NEWCOMER_TO_COORDINATOR, NULL, NULL),
                       HD_MESSAGE(HD_MSG_JOINED, .slot = slot, .grant = grant,
                                  .place = {"host", "10.0.0.1", place}));
    return ends[1];
}

static void say(int agent, const char *line)
{
    assert_true(dprintf(agent, "%s\n", line) > 0);
    event_base_loop(rig.loop, EVLOOP_NONBLOCK);
}

TEST(only_the_agent_of_the_current_grant_and_place_is_let_in)
{
    hd_slot_pool_place(rig.pool, 0, "here", NULL);
    close(join(0, 1, "elsewhere"));
    close(join(0, 2, "here"));
    close(join(3, 1, "here"));
    assert_false(hd_slot_pool_has_joined(rig.pool, 0));
    HD_AUTO(fd) int agent = join(0, 1, "here");
    assert_true(hd_slot_pool_has_joined(rig.pool, 0));
    say(agent, "{\"event\": \"drained\", \"attempt\": 0, \"slot\": 1, \"grant\": 9}");
    assert_int_equal(rig.heard->kind, HD_MSG_DRAINED);
    assert_int_equal(rig.heard->slot, 0);
    assert_int_equal(rig.heard->grant, 1);
}

TEST(an_agent_that_breaks_the_protocol_is_lost)
{
    HD_AUTO(fd) int agent = join(1, 1, NULL);
    say(agent, "{\"event\": \"ready\", \"attempt\": 0, \"port\": \"high\"}");
    assert_int_equal(rig.heard->kind, HD_MSG_LOST);
    assert_contains(rig.heard->fault.message, "\"port\" must be a whole number");
}

TEST(a_silent_agent_is_lost_and_a_slot_that_waits_is_not)
{
    HD_AUTO(fd) int agent = join(1, 1, NULL);
    for (int beat = 0; beat < HD_SILENT_BEATS; beat++)
        hd_slot_pool_beat(rig.pool);
    assert_int_equal(rig.heard->kind, HD_MSG_JOINED);
    hd_slot_pool_beat(rig.pool);
    assert_int_equal(rig.heard->kind, HD_MSG_LOST);
    assert_int_equal(rig.heard->slot, 1);
    assert_true(hd_slot_pool_is_silent(rig.pool, 1));
}

TEST(after_a_swap_the_engine_keeps_its_own_numbers)
{
    HD_AUTO(fd) int spare = join(2, 1, NULL);
    hd_slot_pool_swap(rig.pool, 0, 2);
    assert_int_equal(rig.heard->slot, 0);
    assert_string_equal(hd_slot_pool_address(rig.pool, 0), "10.0.0.1");
    assert_false(hd_slot_pool_has_joined(rig.pool, 2));
    hd_slot_pool_engine_lost(rig.pool, 2, 1, HD_FAULT_LOST, "was lost");
    assert_int_equal(rig.heard->kind, HD_MSG_LOST);
    assert_int_equal(rig.heard->slot, 0);
    assert_int_equal(rig.heard->grant, hd_slot_pool_grant(rig.pool, 0));
    hd_slot_pool_release(rig.pool, 0);
    assert_string_equal(last_call(), "release 2-1");
    hd_slot_pool_request(rig.pool, 0);
    assert_string_equal(last_call(), "request 2-2");
}

TEST(a_host_on_which_three_attempts_failed_is_given_up)
{
    HD_AUTO(fd) int agent = join(1, 1, NULL);
    HD_AUTO(json) json_t *cause = json_pack("{ss ss}", "host", "host", "kind", "exception");
    for (int attempt = 0; attempt < 3; attempt++) {
        assert_int_equal(rig.heard->kind, HD_MSG_JOINED);
        hd_slot_pool_apply(rig.pool,
                           HD_MESSAGE(HD_MSG_ATTEMPT_CLOSED, .end = {cause, .restarts = true}));
    }
    assert_string_equal(last_call(), "avoid host");
    assert_int_equal(rig.heard->kind, HD_MSG_JOINED);
    hd_slot_pool_apply(rig.pool, HD_MESSAGE(HD_MSG_SAVED));
    assert_int_equal(rig.heard->fault.kind, HD_FAULT_PREEMPTED);
}

#define WITH_POOL(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        WITH_POOL(only_the_agent_of_the_current_grant_and_place_is_let_in),
        WITH_POOL(an_agent_that_breaks_the_protocol_is_lost),
        WITH_POOL(a_silent_agent_is_lost_and_a_slot_that_waits_is_not),
        WITH_POOL(after_a_swap_the_engine_keeps_its_own_numbers),
        WITH_POOL(a_host_on_which_three_attempts_failed_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
