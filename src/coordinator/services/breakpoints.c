#include "coordinator/services/breakpoints.h"

#include <sys/queue.h>

#include "base/clock.h"
#include "base/units.h"
#include "coordinator/pool/pool.h"

/* A client on a terminal takes a breakpoint sooner than it would be announced. */
enum { TICK_MS = 250, ANNOUNCE_MS = 2000 };

typedef struct entry {
    hd_message *paused;
    int64_t since_ms; /* when it paused, or the user last left a prompt */
    bool is_taken, is_announced;
    LIST_ENTRY(entry) others;
} entry;

struct hd_breakpoint_queue {
    const hd_coordinator_parts *parts;
    void (*waits)(void *context, int slot);
    void *context;
    LIST_HEAD(, entry) entries;
    struct event *timer;
};

#define EACH_ENTRY(queue, one)                                                                     \
    for (entry * (one) = LIST_FIRST(&(queue)->entries), *next_;                                    \
         (one) && (next_ = LIST_NEXT(one, others), true); (one) = next_)

static void discard(entry *one)
{
    LIST_REMOVE(one, others);
    hd_message_free(one->paused);
    free(one);
}

/* By slot and process, from 1. */
static int64_t position_of(const entry *one)
{
    return (int64_t)one->paused->slot * HD_MOST_PROCS + one->paused->proc + 1;
}

/* One warning stands for all, since a script often stops in every rank. */
static void announce(hd_breakpoint_queue *self)
{
    const entry *first = NULL;
    int count = 0;
    EACH_ENTRY (self, one) {
        one->is_announced = true;
        first = first && position_of(first) < position_of(one) ? first : one;
        count++;
    }
    if (!first)
        return;
    int64_t timeout_ms = self->parts->job->breakpoint_timeout_ms;
    HD_AUTO(text) char *others = hd_format(", as %s %d more", count == 2 ? "is" : "are", count - 1);
    HD_AUTO(text) char *limit = hd_format("; or it fails in %s", hd_show_duration(timeout_ms).text);
    HD_AUTO(text)
    char *way = hd_slot_pool_is_authenticated(self->parts->pool, first->paused->slot)
                    ? hd_format("`howdah attach %s` on a terminal", self->parts->run->id)
                    : hd_copy("Without --secret-file, only the terminal of its own node");
    hd_recorder_warn(self->parts->recorder,
                     "%s is waiting at a breakpoint, %s%s. %s gives its prompt%s",
                     first->paused->pause.process, first->paused->pause.place,
                     count > 1 ? others : "", way, timeout_ms ? limit : "");
}

static void expire(hd_breakpoint_queue *self, entry *one)
{
    HD_AUTO(text)
    char *error = hd_format(
        "nobody attached to the breakpoint at %s within %s; remove it, or raise "
        "--breakpoint-timeout",
        one->paused->pause.place, hd_show_duration(self->parts->job->breakpoint_timeout_ms).text);
    if (hd_slot_pool_send(self->parts->pool, one->paused->slot,
                          HD_MESSAGE(HD_MSG_PROMPT, .pause = {.number = one->paused->pause.number,
                                                              .error = error})))
        discard(one);
}

HD_CALLBACK(on_tick)
{
    hd_breakpoint_queue *self = context;
    int64_t now_ms = hd_clock_steady_ms(), timeout_ms = self->parts->job->breakpoint_timeout_ms;
    bool is_attended = false;
    EACH_ENTRY (self, one) {
        if (hd_slot_pool_grant(self->parts->pool, one->paused->slot) != one->paused->grant) {
            discard(one);
            continue;
        }
        is_attended = is_attended || one->is_taken;
        self->waits(self->context, one->paused->slot);
    }
    EACH_ENTRY (self, one) {
        if (is_attended)
            one->since_ms = now_ms;
        else if (timeout_ms && now_ms - one->since_ms >= timeout_ms)
            expire(self, one);
        else if (!one->is_announced && now_ms - one->since_ms >= ANNOUNCE_MS)
            announce(self);
    }
    if (!LIST_EMPTY(&self->entries))
        hd_loop_after(self->timer, TICK_MS);
}

hd_breakpoint_queue *hd_breakpoint_queue_new(const hd_coordinator_parts *parts)
{
    hd_breakpoint_queue *self = HD_NEW(hd_breakpoint_queue);
    *self = (hd_breakpoint_queue){parts, .timer = hd_loop_timer(parts->loop, on_tick, self)};
    return self;
}

void hd_breakpoint_queue_free(hd_breakpoint_queue *self)
{
    EACH_ENTRY (self, one)
        discard(one);
    event_free(self->timer);
    free(self);
}

void hd_breakpoint_queue_listen(hd_breakpoint_queue *self, void (*waits)(void *context, int slot),
                                void *context)
{
    self->waits = waits;
    self->context = context;
}

static entry *find(const hd_breakpoint_queue *self, int slot, int64_t number)
{
    EACH_ENTRY (self, one)
        if (one->paused->slot == slot && one->paused->pause.number == number)
            return one;
    return NULL;
}

void hd_breakpoint_queue_hear(hd_breakpoint_queue *self, const hd_message *message)
{
    entry *one = find(self, message->slot, message->pause.number);
    if (one)
        discard(one);
    if (message->kind != HD_MSG_PAUSED)
        return;
    one = HD_NEW(entry);
    *one = (entry){hd_message_copy(message), hd_clock_steady_ms(), message->pause.is_taken};
    LIST_INSERT_HEAD(&self->entries, one, others);
    hd_recorder_write(self->parts->recorder, message);
    if (!evtimer_pending(self->timer, NULL))
        hd_loop_after(self->timer, 0);
}

void hd_breakpoint_queue_forget(hd_breakpoint_queue *self, int slot)
{
    EACH_ENTRY (self, one)
        if (one->paused->slot == slot)
            discard(one);
}

int hd_breakpoint_queue_take(hd_breakpoint_queue *self, hd_session_message *request)
{
    entry *best = NULL;
    uint64_t least = UINT64_MAX;
    int wanted = -1;
    if (request->process &&
        !hd_job_find_process(self->parts->job, request->process, &wanted, &(int){0}))
        return -1;
    EACH_ENTRY (self, one) {
        int slot = one->paused->slot;
        if ((wanted >= 0 && slot != wanted) ||
            !hd_slot_pool_is_authenticated(self->parts->pool, slot))
            continue;
        /* One that is not after the position wraps around, and comes after those that are. */
        uint64_t distance = (uint64_t)position_of(one) - (uint64_t)request->position - 1;
        if (!one->is_taken && distance <= least) {
            best = one;
            least = distance;
        }
    }
    if (!best)
        return -1;
    best->is_taken = true;
    request->breakpoint = best->paused->pause.number;
    request->position = position_of(best);
    return best->paused->slot;
}

void hd_breakpoint_queue_give_back(hd_breakpoint_queue *self, int slot, int64_t number)
{
    entry *one = find(self, slot, number);
    if (!one)
        return;
    one->is_taken = one->is_announced = false;
    one->since_ms = hd_clock_steady_ms();
    hd_recorder_write(self->parts->recorder, one->paused);
}
