#include "engine/spark/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/coordinator_process.h"
#include "engine/spark/driver.h"
#include "engine/spark/ending.h"
#include "engine/spark/room.h"
#include "engine/spark/task.h"
#include "protocol/link.h"

enum {
    FIRST_NEWS_MS = 3000,
    EXECUTOR_START_MS = 15000, /* more, in an application that is new */
    REPEAT_NEWS_MS = 60000,
    BEFORE_DEADLINE_MS = 100, /* we can say more than the gang can of a start that is late */
    /* When a stage fails, Spark gives its other tasks 2 seconds. */
    FOLLOW_MS = 2500,
    LEAVE_MS = 3000,
    MOST_NAMED = 5,
};

typedef struct {
    hd_engine_host host;
    hd_link *link;
    bool *held;
    int grant, started_grant;
    int room; /* -1 until the driver has said */
    bool running;
    bool has_begun; /* a slot that was released had an agent */
    struct event *start, *news, *late, *follow;
} stage;

static bool gives_slots_back(void)
{
    return hd_spark_hello()->spark.gives_slots_back;
}

static void lose(stage *self, int slot, hd_fault_kind kind, const char *message)
{
    if (slot < self->host.job->slot_count && self->held[slot])
        self->host.lost(self->host.context, slot, self->grant, kind, message);
}

static int count_joined(const stage *self)
{
    int count = 0;
    for (int i = 0; i < self->host.job->slot_count; i++)
        count += self->host.cluster->has_joined(self->host.context, i);
    return count;
}

static bool is_waiting(const stage *self)
{
    return self->running && self->held[0] && !count_joined(self);
}

HD_CALLBACK(on_news)
{
    stage *self = context;
    int count = self->host.job->slot_count;
    if (!is_waiting(self))
        return;
    if (self->room < count)
        self->host.cluster->inform(self->host.context,
                                   "waiting for executors: Spark can run %d of the %d tasks at a "
                                   "time; if no more come, %s",
                                   HD_MAX(self->room, 0), count,
                                   hd_spark_room_hint(self->host.job));
    else
        self->host.cluster->inform(self->host.context,
                                   "waiting for Spark to start all %d tasks at once; other jobs "
                                   "of the session may hold the slots",
                                   count);
    hd_loop_after(self->news, REPEAT_NEWS_MS);
}

HD_CALLBACK(on_late)
{
    stage *self = context;
    const hd_job *job = self->host.job;
    int room = HD_MAX(self->room, 0);
    if (!is_waiting(self) || room >= job->slot_count)
        return;
    HD_AUTO(strings) hd_strings names = {0};
    for (int i = room; i < job->slot_count && names.count < MOST_NAMED; i++)
        hd_strings_add(&names, hd_job_task_name(job, i).text);
    HD_AUTO(text) char *list = hd_strings_join(&names, ", ");
    HD_AUTO(text)
    char *message =
        hd_format("got no slot: only %d of %d had arrived after %s (absent: %s%s); %s", room,
                  job->slot_count, hd_show_duration(job->start_timeout_ms).text, list,
                  job->slot_count - room > MOST_NAMED ? ", ..." : "", hd_spark_room_hint(job));
    lose(self, room, HD_FAULT_START_TIMEOUT, message);
}

HD_CALLBACK(on_start)
{
    stage *self = context;
    const hd_job *job = self->host.job;
    if (!self->held[0])
        return;
    for (int i = 0; i < job->slot_count; i++) {
        HD_AUTO(text) char *place = hd_spark_place(self->grant, i);
        self->host.cluster->placed(self->host.context, i, place, NULL);
    }
    HD_AUTO(text) char *description = hd_format("howdah: %s (%s)", job->name, self->host.run->id);
    HD_AUTO(json) json_t *profile = hd_spark_profile(job);
    hd_link_send(self->link, HD_MESSAGE(HD_MSG_SPARK_START, .grant = self->grant,
                                        .spark = {.address = self->host.address,
                                                  .gives_slots_back = gives_slots_back(),
                                                  .count = job->slot_count,
                                                  .description = description,
                                                  .launch_context = hd_spark_launch_context(),
                                                  .profile = profile}));
    self->started_grant = self->grant;
    self->running = true;
    self->has_begun = false;
    self->room = -1;
    hd_loop_after(self->news, FIRST_NEWS_MS + (hd_spark_driver_is_own() ? EXECUTOR_START_MS : 0));
}

/* The agents that have not been released by now will never answer. */
HD_CALLBACK(on_follow)
{
    stage *self = context;
    HD_AUTO(text)
    char *unheard = hd_format("never reached the coordinator at %s; see spark.driver.host, "
                              "--interface and --port-range",
                              self->host.address);
    for (int i = 0; i < self->host.job->slot_count && self->grant == self->started_grant; i++)
        lose(self, i, HD_FAULT_LOST,
             self->host.cluster->has_joined(self->host.context, i) ? "was ended with its stage"
                                                                   : unheard);
}

static void on_ended(stage *self, const char *problem)
{
    if (!problem && gives_slots_back())
        return;
    hd_loop_after(self->follow, FOLLOW_MS);
    hd_spark_ending ending = problem ? hd_spark_explain(problem) : (hd_spark_ending){-1};
    HD_AUTO(text) char *message = ending.message;
    hd_error why;
    if (ending.slot >= 0)
        lose(self, ending.slot, ending.kind, message);
    else if (message && hd_fail(&why, 0, "see the driver's log", "%s", message))
        self->host.cluster->refused(self->host.context, &why);
}

static void on_died(stage *self, const char *problem)
{
    hd_link_free(HD_TAKE(self->link));
    self->running = false;
    hd_error why;
    HD_AUTO(text) char *words = hd_text_printable(problem, strcspn(problem, "\n"));
    hd_fail(&why, 0, "a run on Spark lasts only as long as its driver",
            "the Spark driver has stopped%s%.500s", *words ? ": " : "", words);
    self->host.cluster->refused(self->host.context, &why);
    hd_loop_after(self->follow, FOLLOW_MS);
}

static void on_message(void *context, hd_link *link, const hd_message *message)
{
    stage *self = context;
    if (!message || message->kind == HD_MSG_SPARK_DIED) {
        HD_AUTO(text)
        char *problem = hd_copy(message ? message->spark.problem : hd_link_refusal(link));
        on_died(self, problem ?: "");
    } else if (message->grant != self->started_grant) {
        return;
    } else if (message->kind == HD_MSG_SPARK_ROOM) {
        self->room = message->spark.slots;
    } else if (message->kind == HD_MSG_SPARK_ENDED) {
        self->running = false;
        if (self->grant == self->started_grant)
            on_ended(self, message->spark.problem);
    }
}

int hd_stage_own_address(const hd_job *job, hd_address *address, hd_error *err)
{
    /* The executors reach the driver there. The port plays no part. */
    HD_AUTO(text)
    char *driver = hd_net_endpoint(hd_spark_hello()->spark.address, 1);
    return hd_net_address_toward(driver, job->interface, address, err);
}

void *hd_stage_open(const hd_engine_host *host, json_t **handle, hd_error *err)
{
    int socket = fcntl(hd_spark_driver_socket(), F_DUPFD_CLOEXEC, 0);
    if (socket < 0) {
        hd_fail(err, errno, "check `ulimit -n`", "linking to the Spark driver");
        return NULL;
    }
    stage *self = HD_NEW(stage);
    *self = (stage){
        .host = *host,
        .link = hd_link_open(host->loop, socket, HD_SPARK_TO_COORDINATOR, on_message, self),
        .held = hd_alloc(host->job->slot_count, sizeof(bool)),
        .start = hd_loop_timer(host->loop, on_start, self),
        .news = hd_loop_timer(host->loop, on_news, self),
        .late = hd_loop_timer(host->loop, on_late, self),
        .follow = hd_loop_timer(host->loop, on_follow, self),
    };
    *handle = hd_coordinator_process_handle(getpid(), hd_spark_hello()->spark.application,
                                            hd_json_text(hd_spark_launch_context(), "scratch", ""));
    return self;
}

void hd_stage_request(void *engine, int slot, int grant)
{
    stage *self = engine;
    self->held[slot] = true;
    self->grant = grant;
    event_del(self->follow);
    hd_loop_soon(self->start);
    hd_loop_after(self->late, self->host.job->start_timeout_ms - BEFORE_DEADLINE_MS);
}

/* A task ends when its agent leaves. One that does not is cancelled by the next stage. */
void hd_stage_release(void *engine, int slot, int grant)
{
    (void)grant;
    stage *self = engine;
    self->held[slot] = false;
    self->has_begun = self->has_begun || self->host.cluster->has_joined(self->host.context, slot);
}

void hd_stage_close(void *engine, const json_t *summary)
{
    (void)summary;
    stage *self = engine;
    hd_loop_drop(&self->start);
    hd_loop_drop(&self->news);
    hd_loop_drop(&self->late);
    hd_loop_drop(&self->follow);
    /* To cancel tasks that are leaving would show a run that ended well as a failed job. */
    hd_link_send(self->link, HD_MESSAGE(HD_MSG_SPARK_FINISH,
                                        .spark.patience_ms = self->has_begun ? LEAVE_MS : 0));
    hd_link_free(self->link);
    hd_spark_driver_close();
    free(self->held);
    free(self);
}
