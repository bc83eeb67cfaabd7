/* An attempt's barrier and key-value store. Nothing here is journalled: a successor hears it all
 * again from the agents (agent/exchange.c). */
#include <string.h>

#include "base/units.h"
#include "coordinator/state.h"

enum { MOST_BYTES = 16 << 20, BYTES_OF_AN_ENTRY = 200, MOST_NAMES = 8, REJOIN_MS = 100 };

typedef struct waiter {
    hd_coordinator *coordinator;
    int slot, proc;
    json_t *request;
    struct event *deadline;
    LIST_ENTRY(waiter) others;
} waiter;

LIST_HEAD(waiters, waiter);

struct hd_commons {
    json_t *values; /* key to the `set` that gave it its value, with a version */
    size_t bytes;
    int64_t sets;
    struct waiters for_keys, at_barrier;
    waiter **arrived; /* by process */
    int arrived_count;
    int64_t passed; /* how many barriers */
    hd_name left;   /* the first rank that finished; empty if none has */
};

static struct hd_commons *commons_of(hd_coordinator *self)
{
    if (!self->commons) {
        self->commons = HD_NEW(struct hd_commons);
        self->commons->values = hd_must(json_object());
        self->commons->arrived = hd_alloc(self->job->process_count, sizeof(waiter *));
    }
    return self->commons;
}

/* Takes the answer over. */
static void answer(hd_coordinator *self, int slot, const json_t *request, json_t *fields)
{
    json_t *message = hd_message_new("answer");
    for (const char *const *key = (const char *[]){"id", "attempt", "proc", NULL}; *key; key++)
        json_object_set(message, *key, json_object_get(request, *key));
    json_object_update_new(message, fields);
    hd_peers_tell_agent(self, slot, message);
}

static json_t *refusal(const char *text, bool timed_out)
{
    return json_pack("{so sb}", "error", hd_json_string(text), "timed_out", timed_out);
}

static waiter **place_at_barrier(hd_coordinator *self, int slot, int proc)
{
    return &self->commons->arrived[hd_job_process_number(self->job, slot, proc)];
}

/* Takes the answer over; with NULL there is none. */
static void dismiss(waiter *one, json_t *fields)
{
    hd_coordinator *self = one->coordinator;
    waiter **place = place_at_barrier(self, one->slot, one->proc);
    if (fields)
        answer(self, one->slot, one->request, fields);
    if (*place == one) {
        *place = NULL;
        self->commons->arrived_count--;
    }
    LIST_REMOVE(one, others);
    event_free(one->deadline);
    json_decref(one->request);
    free(one);
}

/* Those that wait for the key, or with NULL all. Takes the answer over. */
static void dismiss_all(struct waiters *list, const char *key, json_t *fields)
{
    for (waiter *one = LIST_FIRST(list), *next; one; one = next) {
        next = LIST_NEXT(one, others);
        if (!key || hd_equal(hd_json_text(one->request, "key", NULL), key))
            dismiss(one, json_incref(fields));
    }
    json_decref(fields);
}

static char *name_the_absent(hd_coordinator *self)
{
    HD_AUTO(strings) hd_strings names = {0};
    for (int slot = 0; slot < self->job->slot_count; slot++) {
        const hd_role *role = hd_job_role_of(self->job, slot);
        for (int proc = 0; role->kind == HD_KIND_TASK && proc < role->procs; proc++)
            if (!*place_at_barrier(self, slot, proc) && names.count <= MOST_NAMES)
                hd_strings_add(&names, names.count == MOST_NAMES
                                           ? "and more"
                                           : hd_job_process_name(self->job, slot, proc).text);
    }
    HD_AUTO(text) char *list = hd_strings_join(&names, ", ");
    return hd_format("the barrier timed out, still waiting for %s", list);
}

/* An agent that is on its way back may bring what is waited for. */
static bool awaits_an_agent(const hd_coordinator *self)
{
    for (int slot = 0; slot < self->job->slot_count; slot++)
        if (!self->seats[slot].agent && self->seats[slot].silent_beats >= 0)
            return true;
    return false;
}

HD_CALLBACK(on_deadline)
{
    waiter *one = context;
    const char *key = hd_json_text(one->request, "key", NULL);
    if (awaits_an_agent(one->coordinator)) {
        hd_loop_after(one->deadline, REJOIN_MS);
        return;
    }
    HD_AUTO(text)
    char *text = key ? hd_format("timed out waiting for the key \"%s\"", key)
                     : name_the_absent(one->coordinator);
    dismiss(one, refusal(text, true));
}

static waiter *add_waiter(hd_coordinator *self, struct waiters *list, int slot, json_t *request)
{
    waiter *one = HD_NEW(waiter);
    *one = (waiter){self, slot, (int)hd_json_int(request, "proc", 0), json_incref(request),
                    hd_loop_timer(self->loop, on_deadline, one)};
    hd_loop_after(one->deadline, hd_json_int(request, "timeout_ms", 0));
    LIST_INSERT_HEAD(list, one, others);
    return one;
}

/* An agent that has reconnected asks again for what it still waits for. */
static void cancel(struct waiters *list, int slot, const json_t *request)
{
    waiter *one;
    LIST_FOREACH(one, list, others)
    if (one->slot == slot && hd_json_int(one->request, "id", 0) == hd_json_int(request, "id", -1))
        break;
    if (one)
        dismiss(one, NULL);
}

static size_t size_of(const json_t *set)
{
    return set ? BYTES_OF_AN_ENTRY + strlen(hd_json_text(set, "key", "")) +
                     strlen(hd_json_text(set, "value", ""))
               : 0;
}

static json_t *value_of(const json_t *set)
{
    return json_pack("{ss}", "value", hd_json_text(set, "value", ""));
}

/* One that has a version was taken by an earlier coordinator, and needs no answer. */
static void set_value(hd_coordinator *self, int slot, json_t *request)
{
    struct hd_commons *commons = self->commons;
    const char *key = hd_json_text(request, "key", "");
    const json_t *old = json_object_get(commons->values, key);
    size_t bytes = commons->bytes - size_of(old) + size_of(request);
    if (!json_object_get(request, "version")) {
        if (bytes > MOST_BYTES) {
            answer(self, slot, request, refusal("the key-value store is full, at 16 MiB", false));
            return;
        }
        json_int_t version = (self->lease.epoch << 40) + ++commons->sets;
        hd_json_set_int(request, "version", version);
        answer(self, slot, request, json_pack("{sI}", "version", version));
    }
    if (hd_json_int(request, "version", 0) <= hd_json_int(old, "version", 0))
        return;
    commons->bytes = bytes;
    json_object_set(commons->values, key, request);
    dismiss_all(&commons->for_keys, key, value_of(request));
}

static void note_passed(struct hd_commons *commons, int64_t count)
{
    if (count <= commons->passed)
        return;
    commons->passed = count;
    dismiss_all(&commons->at_barrier, NULL, json_pack("{sI}", "passed", (json_int_t)count));
}

static json_t *refuse_for_leaver(const struct hd_commons *commons)
{
    HD_AUTO(text)
    char *text = hd_format("%s has finished without reaching this barrier", commons->left.text);
    return refusal(text, false);
}

static void arrive(hd_coordinator *self, int slot, json_t *request)
{
    struct hd_commons *commons = self->commons;
    waiter **place = place_at_barrier(self, slot, (int)hd_json_int(request, "proc", 0));
    json_int_t passed = hd_json_int(request, "passed", 0);
    if (*place && hd_json_int((*place)->request, "id", 0) == hd_json_int(request, "id", -1))
        return;
    if (hd_job_role_of(self->job, slot)->kind != HD_KIND_TASK) {
        answer(self, slot, request,
               refusal("a service or a sidecar has no rank, and so no barrier", false));
    } else if (passed < commons->passed) { /* its answer was lost */
        answer(self, slot, request, json_pack("{sI}", "passed", passed + 1));
    } else if (*place) {
        answer(self, slot, request, refusal("this rank is at the barrier already", false));
    } else if (commons->left.text[0]) {
        answer(self, slot, request, refuse_for_leaver(commons));
    } else {
        *place = add_waiter(self, &commons->at_barrier, slot, request);
        if (++commons->arrived_count == hd_layout_world_size(self->layout))
            note_passed(commons, passed + 1);
    }
}

void hd_commons_serve(hd_coordinator *self, int slot, json_t *request)
{
    struct hd_commons *commons = commons_of(self);
    const char *op = hd_json_text(request, "op", "");
    const json_t *set = json_object_get(commons->values, hd_json_text(request, "key", ""));
    note_passed(commons, hd_json_int(request, "passed", 0));
    if (hd_equal(op, "set")) {
        set_value(self, slot, request);
    } else if (hd_equal(op, "wait") && set) {
        answer(self, slot, request, value_of(set));
    } else if (hd_equal(op, "wait")) {
        add_waiter(self, &commons->for_keys, slot, request);
    } else if (hd_equal(op, "barrier")) {
        arrive(self, slot, request);
    } else if (hd_equal(op, "cancel")) {
        cancel(&commons->for_keys, slot, request);
        cancel(&commons->at_barrier, slot, request);
    }
}

void hd_commons_rank_left(hd_coordinator *self, int slot, int proc)
{
    struct hd_commons *commons = commons_of(self);
    if (!commons->left.text[0])
        commons->left = hd_job_process_name(self->job, slot, proc);
    dismiss_all(&commons->at_barrier, NULL, refuse_for_leaver(commons));
}

void hd_commons_close(hd_coordinator *self)
{
    if (!self->commons)
        return;
    dismiss_all(&self->commons->for_keys, NULL, NULL);
    dismiss_all(&self->commons->at_barrier, NULL, NULL);
    json_decref(self->commons->values);
    free(self->commons->arrived);
    free(HD_TAKE(self->commons));
}
