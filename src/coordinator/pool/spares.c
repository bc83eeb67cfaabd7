#include "coordinator/pool/spares.h"

/* After this many spares in a row have failed before they were ready, no more are asked for. */
enum { MOST_FAILURES = 5 };

struct hd_spares {
    const hd_job *job;
    hd_slot_pool *pool;
    hd_recorder *recorder;
    struct event *fill;
    bool *is_ready;     /* by slot */
    json_t *import_log; /* NULL until a worker has sent one */
    int failures;
    bool is_released;
};

#define EACH_SLOT(slot)                                                                            \
    for (int(slot) = self->job->slot_count; (slot) < hd_job_pool_size(self->job); (slot)++)

void hd_spares_request(hd_spares *self)
{
    EACH_SLOT (slot)
        if (!hd_slot_pool_grant(self->pool, slot) && !self->is_released &&
            self->failures < MOST_FAILURES + self->job->spares)
            hd_slot_pool_request(self->pool, slot);
}

void hd_spares_release(hd_spares *self)
{
    self->is_released = true;
    EACH_SLOT (slot) {
        self->is_ready[slot] = false;
        if (hd_slot_pool_grant(self->pool, slot))
            hd_slot_pool_release(self->pool, slot);
    }
}

void hd_spares_offer(hd_spares *self)
{
    if (self->job->spares)
        hd_loop_soon(self->fill);
}

static void send_import_log(const hd_spares *self, int slot)
{
    if (self->import_log && self->is_ready[slot])
        hd_slot_pool_send(self->pool, slot,
                          HD_MESSAGE(HD_MSG_IMPORT_LOG, .share.payload = self->import_log));
}

void hd_spares_set_import_log(hd_spares *self, json_t *log)
{
    json_decref(self->import_log);
    self->import_log = json_incref(log);
    EACH_SLOT (slot)
        send_import_log(self, slot);
}

static void apply(hd_spares *self, const hd_message *event)
{
    int slot = event->slot;
    hd_slot_pool_apply(self->pool, event);
    if (event->kind == HD_MSG_STANDING_BY) {
        self->is_ready[slot] = true;
        self->failures = 0;
        send_import_log(self, slot);
        hd_spares_offer(self);
    } else if (event->kind == HD_MSG_PROMOTED) {
        self->is_ready[event->promoted.spare] = false;
        hd_slot_pool_swap(self->pool, slot, event->promoted.spare);
    } else if (event->kind == HD_MSG_LOST) {
        self->failures += !self->is_ready[slot] && event->fault.kind != HD_FAULT_PREEMPTED;
        self->is_ready[slot] = false;
        hd_slot_pool_release(self->pool, slot);
        hd_spares_request(self);
    }
}

static void record(hd_spares *self, const hd_message *event)
{
    hd_recorder_write(self->recorder, event);
    hd_recorder_flush(self->recorder); /* a successor must know what the engine was asked for */
    apply(self, event);
}

bool hd_spares_replay(hd_spares *self, const hd_message *event)
{
    if (event->kind == HD_MSG_PROMOTED && (event->promoted.spare < self->job->slot_count ||
                                           event->promoted.spare >= hd_job_pool_size(self->job)))
        return false;
    apply(self, event);
    return true;
}

/* At the run's start, a slot that has its place is about to join by itself. */
static bool is_vacant(const hd_spares *self, int slot)
{
    int grant = hd_slot_pool_grant(self->pool, slot);
    return grant && !hd_slot_pool_has_joined(self->pool, slot) &&
           (grant > 1 || !hd_slot_pool_placement(self->pool, slot));
}

/* The first vacant worker from this slot on, or -1. */
static int find_vacancy(const hd_spares *self, int slot)
{
    const hd_role *role = hd_job_main_role(self->job);
    for (slot = HD_MAX(slot, role->first_slot); slot < role->first_slot + role->instances; slot++)
        if (is_vacant(self, slot))
            return slot;
    return -1;
}

HD_CALLBACK(on_fill)
{
    hd_spares *self = context;
    int vacancy = 0;
    EACH_SLOT (spare) {
        if (!self->is_ready[spare] || !hd_slot_pool_is_connected(self->pool, spare))
            continue;
        if ((vacancy = find_vacancy(self, vacancy)) < 0)
            return;
        hd_recorder_inform(self->recorder, "a spare on %s takes the place of %s",
                           hd_slot_pool_host(self->pool, spare),
                           hd_job_task_name(self->job, vacancy).text);
        record(self, HD_MESSAGE(HD_MSG_PROMOTED, .slot = vacancy,
                                .grant = hd_slot_pool_grant(self->pool, vacancy),
                                .promoted.spare = spare));
    }
}

static void lose(hd_spares *self, const hd_message *message)
{
    hd_message lost = *message;
    lost.kind = HD_MSG_LOST;
    lost.attempt = -1;
    if (lost.fault.kind != HD_FAULT_UNHEALTHY) /* the pool tells of that */
        (lost.fault.kind == HD_FAULT_PREEMPTED ? hd_recorder_inform : hd_recorder_warn)(
            self->recorder, "a spare %s", lost.fault.message);
    record(self, &lost);
    if (!hd_slot_pool_grant(self->pool, lost.slot))
        hd_recorder_warn(self->recorder, "spares keep failing, so no more are asked for");
}

void hd_spares_hear(hd_spares *self, const hd_message *message)
{
    hd_message_kind kind = message->kind;
    if (!hd_slot_pool_grant(self->pool, message->slot))
        return;
    if (kind == HD_MSG_LOST || kind == HD_MSG_FAULT)
        lose(self, message);
    else if (kind == HD_MSG_JOINED && message->attempt >= 0)
        hd_slot_pool_lose(self->pool, message->slot, HD_FAULT_PREEMPTED,
                          "was promoted in the last moments of a coordinator that died");
    else if (kind == HD_MSG_PLACED || kind == HD_MSG_JOINED || kind == HD_MSG_STANDING_BY)
        record(self, message);
}

hd_spares *hd_spares_new(struct event_base *loop, const hd_job *job, hd_slot_pool *pool,
                         hd_recorder *recorder)
{
    hd_spares *self = HD_NEW(hd_spares);
    *self = (hd_spares){job, pool, recorder, hd_loop_timer(loop, on_fill, self),
                        hd_alloc(hd_job_pool_size(job), sizeof(bool))};
    return self;
}

void hd_spares_free(hd_spares *self)
{
    event_free(self->fill);
    json_decref(self->import_log);
    free(self->is_ready);
    free(self);
}
