#include "coordinator/attempt/kv_server.h"

#include <string.h>
#include <sys/queue.h>

enum { MOST_BYTES = 16 << 20, BYTES_OF_AN_ENTRY = 200, MOST_NAMES = 8, REJOIN_MS = 100 };

/* Who asked. */
typedef struct {
    int member, proc;
    int64_t id;
} caller;

typedef struct waiter {
    hd_kv_server *server;
    caller from;
    char *key; /* NULL at the barrier */
    struct event *deadline;
    LIST_ENTRY(waiter) others;
} waiter;

LIST_HEAD(waiters, waiter);

struct hd_kv_server {
    struct event_base *loop;
    const hd_members *members;
    const hd_gang *gang;
    const hd_job *job;
    int world_size;
    int64_t last_version;      /* starts above those of any earlier coordinator */
    json_t *values, *versions; /* both by key */
    size_t bytes;
    struct waiters for_keys, at_barrier;
    waiter **arrived; /* by process */
    int arrived_count;
    int64_t passed; /* how many barriers */
    hd_name left;   /* the first rank that finished; empty if none has */
};

hd_kv_server *hd_kv_server_new(struct event_base *loop, const hd_members *members,
                               const hd_gang *gang, int world_size, int64_t epoch)
{
    hd_kv_server *self = HD_NEW(hd_kv_server);
    const hd_job *job = hd_members_job(members);
    *self = (hd_kv_server){loop,
                           members,
                           gang,
                           job,
                           world_size,
                           epoch << 40,
                           hd_must(json_object()),
                           hd_must(json_object()),
                           .arrived = hd_alloc(hd_job_process_limit(job), sizeof(waiter *))};
    return self;
}

static void answer(const hd_kv_server *self, caller to, hd_kv_message reply)
{
    reply.id = to.id;
    hd_members_send(self->members, to.member,
                    HD_MESSAGE(HD_MSG_KV_ANSWER, .proc = to.proc, .kv = reply));
}

static waiter **place_at_barrier(const hd_kv_server *self, int member, int proc)
{
    return &self->arrived[hd_job_process_number(self->job, member, proc)];
}

/* With a NULL reply it gets no answer. */
static void dismiss(waiter *one, const hd_kv_message *reply)
{
    hd_kv_server *self = one->server;
    waiter **place = place_at_barrier(self, one->from.member, one->from.proc);
    if (reply)
        answer(self, one->from, *reply);
    if (*place == one) {
        *place = NULL;
        self->arrived_count--;
    }
    LIST_REMOVE(one, others);
    event_free(one->deadline);
    free(one->key);
    free(one);
}

/* Those that wait for the key, or with a NULL key all. */
static void dismiss_all(struct waiters *list, const char *key, const hd_kv_message *reply)
{
    for (waiter *one = LIST_FIRST(list), *next; one; one = next) {
        next = LIST_NEXT(one, others);
        if (!key || hd_equal(one->key, key))
            dismiss(one, reply);
    }
}

void hd_kv_server_free(hd_kv_server *self)
{
    if (!self)
        return;
    dismiss_all(&self->for_keys, NULL, NULL);
    dismiss_all(&self->at_barrier, NULL, NULL);
    json_decref(self->values);
    json_decref(self->versions);
    free(self->arrived);
    free(self);
}

static char *name_the_absent(const hd_kv_server *self)
{
    HD_AUTO(strings) hd_strings names = {0};
    for (int member = 0; member < self->job->slot_count; member++) {
        const hd_role *role = hd_job_role_of(self->job, member);
        int procs = role->kind == HD_KIND_TASK ? hd_job_shape_of(self->job, member).procs : 0;
        for (int proc = 0; proc < procs; proc++)
            if (!*place_at_barrier(self, member, proc) && !hd_gang_is_absent(self->gang, member) &&
                names.count <= MOST_NAMES)
                hd_strings_add(&names, names.count == MOST_NAMES
                                           ? "and more"
                                           : hd_job_process_name(self->job, member, proc).text);
    }
    HD_AUTO(text) char *list = hd_strings_join(&names, ", ");
    return hd_format("the barrier timed out, still waiting for %s", list);
}

HD_CALLBACK(on_deadline)
{
    waiter *one = context;
    /* An agent that is on its way back may bring what is waited for. */
    if (hd_members_are_reconnecting(one->server->members)) {
        hd_loop_after(one->deadline, REJOIN_MS);
        return;
    }
    HD_AUTO(text)
    char *text = one->key ? hd_format("timed out waiting for the key \"%s\"", one->key)
                          : name_the_absent(one->server);
    dismiss(one, &(hd_kv_message){.error = text, .timed_out = true});
}

static waiter *add_waiter(hd_kv_server *self, caller from, const hd_kv_message *request)
{
    waiter *one = HD_NEW(waiter);
    *one = (waiter){self, from, hd_copy(request->key), hd_loop_timer(self->loop, on_deadline, one)};
    hd_loop_after(one->deadline, request->timeout_ms);
    LIST_INSERT_HEAD(one->key ? &self->for_keys : &self->at_barrier, one, others);
    return one;
}

static void cancel(struct waiters *list, caller from)
{
    waiter *one = LIST_FIRST(list);
    while (one && (one->from.member != from.member || one->from.id != from.id))
        one = LIST_NEXT(one, others);
    if (one)
        dismiss(one, NULL);
}

static size_t size_of(const char *key, const char *value)
{
    return value ? BYTES_OF_AN_ENTRY + strlen(key) + strlen(value) : 0;
}

/* A value that has a version was taken by an earlier coordinator, and needs no answer. */
static void set_value(hd_kv_server *self, caller from, const hd_kv_message *set)
{
    const char *old = hd_json_text(self->values, set->key, NULL);
    size_t bytes = self->bytes - size_of(set->key, old) + size_of(set->key, set->value);
    if (!set->version && bytes > MOST_BYTES) {
        answer(self, from, (hd_kv_message){.error = "the key-value store is full, at 16 MiB"});
        return;
    }
    int64_t version = set->version ?: ++self->last_version;
    if (!set->version)
        answer(self, from, (hd_kv_message){.version = version});
    if (version <= hd_json_int(self->versions, set->key, 0))
        return;
    self->bytes = bytes;
    hd_json_set_text(self->values, set->key, set->value);
    hd_json_set_int(self->versions, set->key, version);
    dismiss_all(&self->for_keys, set->key, &(hd_kv_message){.value = set->value});
}

static void wait_for_value(hd_kv_server *self, caller from, const hd_kv_message *request)
{
    const char *value = hd_json_text(self->values, request->key, NULL);
    if (value)
        answer(self, from, (hd_kv_message){.value = value});
    else
        add_waiter(self, from, request);
}

static void note_passed(hd_kv_server *self, int64_t count)
{
    if (count <= self->passed)
        return;
    self->passed = count;
    dismiss_all(&self->at_barrier, NULL, &(hd_kv_message){.passed = count});
}

static char *name_the_leaver(const hd_kv_server *self)
{
    return hd_format("%s has finished without reaching this barrier", self->left.text);
}

static void arrive(hd_kv_server *self, caller from, const hd_kv_message *request)
{
    waiter **place = place_at_barrier(self, from.member, from.proc);
    /* An agent that has reconnected asks again for what it still waits for. */
    if (*place && (*place)->from.id == from.id)
        return;
    if (hd_job_role_of(self->job, from.member)->kind != HD_KIND_TASK) {
        answer(self, from,
               (hd_kv_message){.error = "a service or a sidecar has no rank, and so no barrier"});
    } else if (request->passed < self->passed) { /* its answer was lost */
        answer(self, from, (hd_kv_message){.passed = request->passed + 1});
    } else if (*place) {
        answer(self, from, (hd_kv_message){.error = "this rank is at the barrier already"});
    } else if (self->left.text[0]) {
        HD_AUTO(text) char *error = name_the_leaver(self);
        answer(self, from, (hd_kv_message){.error = error});
    } else {
        *place = add_waiter(self, from, request);
        if (++self->arrived_count == self->world_size)
            note_passed(self, request->passed + 1);
    }
}

void hd_kv_server_serve(hd_kv_server *self, int member, const hd_message *request)
{
    caller from = {member, request->proc, request->kv.id};
    note_passed(self, request->kv.passed);
    if (request->kind == HD_MSG_KV_SET) {
        set_value(self, from, &request->kv);
    } else if (request->kind == HD_MSG_KV_WAIT) {
        wait_for_value(self, from, &request->kv);
    } else if (request->kind == HD_MSG_KV_BARRIER) {
        arrive(self, from, &request->kv);
    } else if (request->kind == HD_MSG_KV_CANCEL) {
        cancel(&self->for_keys, from);
        cancel(&self->at_barrier, from);
    }
}

void hd_kv_server_rank_left(hd_kv_server *self, int member, int proc)
{
    if (!self->left.text[0])
        self->left = hd_job_process_name(self->job, member, proc);
    HD_AUTO(text) char *error = name_the_leaver(self);
    dismiss_all(&self->at_barrier, NULL, &(hd_kv_message){.error = error});
}
