#include "coordinator/pool/pool.h"

#include <signal.h>

#include "coordinator/pool/hosts.h"

/* After a link has closed, for the agent to come back or the engine to say why it is gone. */
enum { HUNG_UP_BEATS = 2, NOT_EXPECTED = -1 };

/* One of the engine's slots. */
typedef struct {
    hd_slot_pool *pool;
    int slot;     /* the pool's number for it */
    int requests; /* how often the engine was asked for it, which is the engine's grant */
    bool is_held;
    char *place;     /* of this grant, once the engine has found one */
    bool has_joined; /* under this grant, perhaps an earlier coordinator */
    int host;
    hd_address address;

    hd_link *link;
    int silent_beats;   /* NOT_EXPECTED until its agent has joined */
    int64_t hung_up_ms; /* when its link closed; 0 if it is open */
} slot_state;

struct hd_slot_pool {
    const hd_job *job;
    const hd_engine *engine;
    hd_recorder *recorder;
    int64_t epoch;
    hd_slot_pool_listener *listener;
    void *context;
    void *engine_state; /* NULL until it is open */
    bool is_active;
    int size;
    slot_state *states; /* by the engine's number */
    slot_state **slots; /* by the pool's */
    int *grants;        /* the same: how many it has had */
    hd_hosts *hosts;
    int host_to_leave; /* once the attempt's files are saved; or -1 */
    json_t *shared;    /* name to bytes */
};

#define EACH_SLOT(slot) for (int(slot) = 0; (slot) < self->size; (slot)++)

hd_slot_pool *hd_slot_pool_new(const hd_job *job, const hd_engine *engine, hd_recorder *recorder,
                               int64_t epoch)
{
    hd_slot_pool *self = HD_NEW(hd_slot_pool);
    int size = hd_job_pool_size(job);
    *self = (hd_slot_pool){job,
                           engine,
                           recorder,
                           epoch,
                           .size = size,
                           .states = hd_alloc(size, sizeof(slot_state)),
                           .slots = hd_alloc(size, sizeof(slot_state *)),
                           .grants = hd_alloc(size, sizeof(int)),
                           .hosts = hd_hosts_new(),
                           .host_to_leave = -1,
                           .shared = hd_must(json_object())};
    EACH_SLOT (slot) {
        self->states[slot] = (slot_state){self, slot, .host = -1, .silent_beats = NOT_EXPECTED};
        self->slots[slot] = &self->states[slot];
    }
    return self;
}

void hd_slot_pool_free(hd_slot_pool *self)
{
    hd_slot_pool_hang_up(self, false);
    EACH_SLOT (slot)
        free(self->slots[slot]->place);
    free(self->states);
    free(self->slots);
    free(self->grants);
    hd_hosts_free(self->hosts);
    json_decref(self->shared);
    free(self);
}

void hd_slot_pool_listen(hd_slot_pool *self, hd_slot_pool_listener *listener, void *context)
{
    self->listener = listener;
    self->context = context;
}

/* The engine */

int hd_slot_pool_open_engine(hd_slot_pool *self, const hd_engine_host *host, json_t **handle,
                             hd_error *err)
{
    return (self->engine_state = self->engine->open(host, handle, err)) ? 0 : -1;
}

void hd_slot_pool_activate(hd_slot_pool *self)
{
    self->is_active = true;
}

void hd_slot_pool_reap(hd_slot_pool *self)
{
    if (self->engine_state && self->engine->reap)
        self->engine->reap(self->engine_state);
}

bool hd_slot_pool_inquire(hd_slot_pool *self, hd_eviction_sign sign)
{
    if (!self->engine_state || !self->engine->inquire)
        return false;
    self->engine->inquire(self->engine_state, sign);
    return true;
}

bool hd_slot_pool_allow_requeue(hd_slot_pool *self)
{
    return !self->engine_state || !self->engine->allow_requeue ||
           self->engine->allow_requeue(self->engine_state);
}

void hd_slot_pool_forward(hd_slot_pool *self, const char *address, int port, bool is_open)
{
    HD_AUTO(text) char *endpoint = hd_net_endpoint(address, port);
    if (self->engine_state && self->engine->forward)
        self->engine->forward(self->engine_state, endpoint, is_open);
}

void hd_slot_pool_close_engine(hd_slot_pool *self, const json_t *summary)
{
    self->is_active = false;
    if (self->engine_state)
        self->engine->close(HD_TAKE(self->engine_state), summary);
}

/* Links */

/* An agent refuses what a coordinator of an older epoch sends. */
static void send_on(const hd_slot_pool *self, hd_link *link, const hd_message *message)
{
    hd_message dated = *message;
    dated.epoch = self->epoch;
    hd_link_send(link, &dated);
}

bool hd_slot_pool_is_authenticated(const hd_slot_pool *self, int slot)
{
    return !self->engine_state || !self->engine->is_authenticated ||
           self->engine->is_authenticated(self->engine_state,
                                          (int)(self->slots[slot] - self->states));
}

bool hd_slot_pool_send(hd_slot_pool *self, int slot, const hd_message *message)
{
    if (hd_message_needs_trust(message) && !hd_slot_pool_is_authenticated(self, slot))
        return false;
    send_on(self, self->slots[slot]->link, message);
    return self->slots[slot]->link;
}

static void dismiss(const hd_slot_pool *self, hd_link *link)
{
    send_on(self, link, HD_MESSAGE(HD_MSG_RELEASE));
    hd_link_free(link);
}

void hd_slot_pool_hang_up(hd_slot_pool *self, bool dismisses)
{
    EACH_SLOT (slot) {
        hd_link *link = HD_TAKE(self->slots[slot]->link);
        if (dismisses)
            dismiss(self, link);
        else
            hd_link_free(link);
    }
}

void hd_slot_pool_share(hd_slot_pool *self, const char *name, const void *bytes, size_t len)
{
    json_t *payload = hd_must(json_stringn_nocheck(bytes, len));
    json_object_set_new(self->shared, name, payload);
    EACH_SLOT (slot)
        hd_slot_pool_send(self, slot, HD_MESSAGE(HD_MSG_SHARE, .share = {name, payload}));
}

bool hd_slot_pool_fits(const hd_slot_pool *self, const hd_message *message)
{
    return message->slot < self->size &&
           message->proc <
               (message->slot < 0 ? 0 : hd_job_shape_of(self->job, message->slot).procs);
}

/* An agent may come back. If it is dead, the engine says so, or else its silence does. */
static void on_hang_up(hd_slot_pool *self, slot_state *state)
{
    hd_link_free(HD_TAKE(state->link));
    state->hung_up_ms = hd_recorder_now_ms(self->recorder);
    if (self->engine->traits.is_remote)
        state->silent_beats = HD_SILENT_BEATS - HUNG_UP_BEATS;
    if (self->engine_state && self->engine->hung_up)
        self->engine->hung_up(self->engine_state);
}

static void on_message(void *context, hd_link *link, const hd_message *message)
{
    slot_state *state = context;
    hd_slot_pool *self = state->pool;
    if (message && hd_slot_pool_fits(self, message)) {
        state->silent_beats = 0;
        self->listener(self->context, message);
    } else if (message || hd_link_refusal(link)) {
        /* After reconnecting it would only send the same again. */
        HD_AUTO(text)
        char *why =
            hd_format("was lost: its agent broke the protocol: %s",
                      message ? "it named a process that it has not" : hd_link_refusal(link));
        dismiss(self, HD_TAKE(state->link));
        hd_slot_pool_lose(self, state->slot, HD_FAULT_LOST, why);
    } else {
        on_hang_up(self, state);
    }
}

/* An agent names the slot and the grant that the engine started it with. */
static bool expects(const hd_slot_pool *self, const hd_message *joined)
{
    if (!hd_slot_pool_fits(self, joined))
        return false;
    const slot_state *state = &self->states[joined->slot];
    return state->is_held &&
           (joined->grant == state->requests || self->engine->traits.slots_arrive) &&
           (!self->engine->traits.is_remote || hd_equal(state->place, joined->place.place));
}

static void identify(const hd_slot_pool *self, const slot_state *state)
{
    if (!state->link)
        return;
    hd_link_identify(state->link, state->slot, self->grants[state->slot]);
    if (self->job->spares)
        send_on(self, state->link, HD_MESSAGE(HD_MSG_ASSIGN, .slot = state->slot));
}

static void report_join(const hd_slot_pool *self, int slot, hd_message joined)
{
    hd_name task = hd_job_task_name(self->job, slot);
    joined.slot = slot;
    joined.grant = self->grants[slot];
    joined.place.task = task.text;
    self->listener(self->context, &joined);
}

/* Whether the agent is new, and was started by the cluster without being asked for. */
static bool is_arrival(const hd_slot_pool *self, const hd_message *joined)
{
    return self->engine->traits.slots_arrive && hd_slot_pool_fits(self, joined) &&
           joined->attempt < 0 && joined->place.place &&
           !hd_equal(self->states[joined->slot].place, joined->place.place);
}

/* False if its slot is not asked for yet. */
static bool place_arrival(hd_slot_pool *self, const hd_message *joined)
{
    const slot_state *state = &self->states[joined->slot];
    if (state->place)
        hd_slot_pool_lose(self, state->slot, HD_FAULT_LOST,
                          "was lost: the cluster has started another in its place");
    if (!state->is_held || state->place)
        return false;
    hd_slot_pool_place(self, state->slot, joined->place.place, joined->place.host);
    return true;
}

void hd_slot_pool_admit(hd_slot_pool *self, hd_link *link, const hd_message *joined)
{
    if (is_arrival(self, joined) && !place_arrival(self, joined)) {
        hd_link_free(link); /* it tries again */
        return;
    }
    if (!expects(self, joined)) {
        dismiss(self, link);
        return;
    }
    slot_state *state = &self->states[joined->slot];
    hd_link_free(state->link);
    state->link = link;
    state->silent_beats = 0;
    state->hung_up_ms = 0;
    hd_link_redirect(link, HD_AGENT_TO_COORDINATOR, on_message, state);
    const char *name;
    json_t *payload;
    json_object_foreach (self->shared, name, payload)
        hd_slot_pool_send(self, state->slot, HD_MESSAGE(HD_MSG_SHARE, .share = {name, payload}));
    identify(self, state);
    report_join(self, state->slot, *joined);
}

bool hd_slot_pool_is_connected(const hd_slot_pool *self, int slot)
{
    return self->slots[slot]->link;
}

/* Grants */

int hd_slot_pool_grant(const hd_slot_pool *self, int slot)
{
    return self->slots[slot]->is_held ? self->grants[slot] : 0;
}

int hd_slot_pool_slot_at(const hd_slot_pool *self, int engine_slot)
{
    return self->states[engine_slot].slot;
}

static void ask_engine(const hd_slot_pool *self, const slot_state *state)
{
    if (self->is_active)
        (state->is_held ? self->engine->request : self->engine->release)(
            self->engine_state, (int)(state - self->states), state->requests);
}

void hd_slot_pool_request(hd_slot_pool *self, int slot)
{
    slot_state *state = self->slots[slot];
    state->is_held = true;
    state->requests++;
    self->grants[slot]++;
    ask_engine(self, state);
}

void hd_slot_pool_release(hd_slot_pool *self, int slot)
{
    slot_state *state = self->slots[slot];
    dismiss(self, HD_TAKE(state->link));
    free(HD_TAKE(state->place));
    state->is_held = state->has_joined = false;
    state->silent_beats = NOT_EXPECTED;
    state->hung_up_ms = 0;
    ask_engine(self, state);
}

void hd_slot_pool_reclaim(hd_slot_pool *self)
{
    EACH_SLOT (slot)
        if (self->slots[slot]->is_held)
            ask_engine(self, self->slots[slot]);
}

void hd_slot_pool_swap(hd_slot_pool *self, int slot, int other)
{
    slot_state *taken = self->slots[other];
    self->slots[other] = self->slots[slot];
    self->slots[slot] = taken;
    self->slots[other]->slot = other;
    taken->slot = slot;
    self->grants[slot]++;
    self->grants[other]++;
    if (!taken->link)
        return;
    identify(self, taken);
    hd_address address = taken->address; /* the event is applied to the state that it came from */
    report_join(self, slot,
                *HD_MESSAGE(HD_MSG_JOINED,
                            .place = {hd_slot_pool_host(self, slot), address.text, taken->place}));
}

void hd_slot_pool_engine_lost(hd_slot_pool *self, int engine_slot, int engine_grant,
                              hd_fault_kind kind, const char *message)
{
    if (self->states[engine_slot].requests == engine_grant)
        hd_slot_pool_lose(self, self->states[engine_slot].slot, kind, message);
}

void hd_slot_pool_lose(hd_slot_pool *self, int slot, hd_fault_kind kind, const char *message)
{
    const slot_state *state = self->slots[slot];
    if (!state->is_held)
        return;
    hd_message *lost = HD_MESSAGE(HD_MSG_LOST, .slot = slot, .grant = self->grants[slot],
                                  .fault = {kind, message});
    if (kind == HD_FAULT_OOM) {
        lost->fault.status = 128 + SIGKILL;
        lost->fault.hint = "raise --memory";
    }
    /* A cluster takes seconds to say why, and the slot's peers fail meanwhile. */
    if (self->engine->traits.is_remote)
        lost->fault.hung_up_ms = state->hung_up_ms;
    self->listener(self->context, lost);
}

/* Places */

void hd_slot_pool_place(hd_slot_pool *self, int slot, const char *place, const char *host)
{
    self->listener(self->context,
                   HD_MESSAGE(HD_MSG_PLACED, .slot = slot, .grant = hd_slot_pool_grant(self, slot),
                              .place = {host, .place = place}));
}

/* False unless the engine avoids the host from now on. */
static bool count_failure(hd_slot_pool *self, int host, hd_fault_kind kind)
{
    if (!hd_hosts_count_failure(self->hosts, host, kind) || !self->engine->avoid ||
        !self->engine->avoid(self->engine_state, hd_hosts_name(self->hosts, host)))
        return false;
    hd_hosts_mark_avoided(self->hosts, host);
    return true;
}

static void note_failed_attempt(hd_slot_pool *self, const json_t *cause)
{
    int host = hd_hosts_number(self->hosts, hd_json_text(cause, "host", NULL));
    if (count_failure(self, host, hd_fault_kind_named(hd_json_text(cause, "kind", ""))))
        self->host_to_leave = host;
}

/* Not before its slots have sent their files, or the run would go back to the last snapshot. */
static void leave_failing_host(hd_slot_pool *self)
{
    int host = self->host_to_leave;
    self->host_to_leave = -1;
    if (host < 0 || !self->is_active)
        return;
    hd_recorder_warn(self->recorder, "attempts keep failing on %s, so the run moves off that node",
                     hd_hosts_name(self->hosts, host));
    EACH_SLOT (slot)
        if (self->slots[slot]->host == host)
            hd_slot_pool_lose(self, slot, HD_FAULT_PREEMPTED, "was moved");
}

/* The host's other slots have passed checks of their own, and stay. */
static void note_failed_check(hd_slot_pool *self, const hd_message *lost)
{
    bool is_avoided = count_failure(self, self->slots[lost->slot]->host, HD_FAULT_UNHEALTHY);
    if (self->is_active)
        hd_recorder_warn(self->recorder, "%s on %s %s%s",
                         hd_job_task_name(self->job, lost->slot).text,
                         hd_slot_pool_host(self, lost->slot) ?: "its node", lost->fault.message,
                         is_avoided ? "; the run asks for no more slots there" : "");
}

void hd_slot_pool_apply(hd_slot_pool *self, const hd_message *event)
{
    if (self->is_active && self->engine->observe)
        self->engine->observe(self->engine_state, event);
    if (event->kind == HD_MSG_ATTEMPT_CLOSED && event->end.restarts)
        note_failed_attempt(self, event->end.cause);
    if (event->kind == HD_MSG_SAVED && event->slot < 0 && !event->saved.message)
        leave_failing_host(self);
    if (event->kind == HD_MSG_LOST && event->slot >= 0 && event->fault.kind == HD_FAULT_UNHEALTHY)
        note_failed_check(self, event);
    if (event->kind != HD_MSG_PLACED && event->kind != HD_MSG_JOINED)
        return;
    slot_state *state = self->slots[event->slot];
    state->host = hd_hosts_number(self->hosts, event->place.host);
    snprintf(state->address.text, sizeof state->address.text, "%s", event->place.address ?: "");
    state->has_joined = event->kind == HD_MSG_JOINED;
    if (event->kind == HD_MSG_PLACED) {
        hd_replace(&state->place, event->place.place);
        state->silent_beats = NOT_EXPECTED;
    }
}

const char *hd_slot_pool_placement(const hd_slot_pool *self, int slot)
{
    return self->slots[slot]->place;
}

bool hd_slot_pool_has_joined(const hd_slot_pool *self, int slot)
{
    return self->slots[slot]->has_joined;
}

const char *hd_slot_pool_host(const hd_slot_pool *self, int slot)
{
    return hd_hosts_name(self->hosts, self->slots[slot]->host);
}

int hd_slot_pool_host_number(const hd_slot_pool *self, int slot)
{
    return self->slots[slot]->host;
}

const char *hd_slot_pool_address(const hd_slot_pool *self, int slot)
{
    const slot_state *state = self->slots[slot];
    if (self->engine_state && self->engine->address_of)
        return self->engine->address_of(self->engine_state, (int)(state - self->states));
    return state->address.text;
}

/* Liveness */

void hd_slot_pool_beat(hd_slot_pool *self)
{
    EACH_SLOT (slot)
        if (!hd_link_is_congested(self->slots[slot]->link))
            hd_slot_pool_send(self, slot, HD_MESSAGE(HD_MSG_BEAT));
    EACH_SLOT (slot) {
        slot_state *state = self->slots[slot];
        if (state->silent_beats != NOT_EXPECTED && ++state->silent_beats > HD_SILENT_BEATS)
            hd_slot_pool_lose(self, slot, HD_FAULT_LOST,
                              state->hung_up_ms
                                  ? "was lost: its agent hung up, and has not come back"
                                  : "was lost: its agent has been silent for a minute");
    }
}

void hd_slot_pool_expect_agents(hd_slot_pool *self)
{
    EACH_SLOT (slot)
        if (self->slots[slot]->has_joined || self->slots[slot]->place)
            self->slots[slot]->silent_beats = 0;
}

void hd_slot_pool_excuse_silence(hd_slot_pool *self)
{
    EACH_SLOT (slot)
        self->slots[slot]->silent_beats = HD_MIN(self->slots[slot]->silent_beats, 0);
}

bool hd_slot_pool_is_reconnecting(const hd_slot_pool *self, int slot)
{
    return !self->slots[slot]->link && self->slots[slot]->silent_beats != NOT_EXPECTED;
}

bool hd_slot_pool_is_silent(const hd_slot_pool *self, int slot)
{
    return self->slots[slot]->silent_beats > HD_SILENT_BEATS && !self->slots[slot]->hung_up_ms;
}
