#include "coordinator/services/sessions.h"

#include <sys/queue.h>

#include "coordinator/pool/pool.h"
#include "coordinator/services/breakpoints.h"
#include "job/secrets/withheld.h"

typedef struct session {
    hd_link *client;
    hd_message *request; /* as the agents get it; NULL for `howdah top` */
    int slot;            /* -1 until one has accepted */
    int awaited;         /* how many agents have yet to answer the request */
    LIST_ENTRY(session) others;
} session;

struct hd_session_relay {
    const hd_coordinator_parts *parts;
    LIST_HEAD(, session) sessions;
    int64_t last_id;
};

#define EACH_SESSION(relay, one)                                                                   \
    for (session * (one) = LIST_FIRST(&(relay)->sessions), *next_;                                 \
         (one) && (next_ = LIST_NEXT(one, others), true); (one) = next_)

hd_session_relay *hd_session_relay_new(const hd_coordinator_parts *parts)
{
    hd_session_relay *self = HD_NEW(hd_session_relay);
    self->parts = parts;
    return self;
}

void hd_session_relay_free(hd_session_relay *self)
{
    free(self);
}

static void end(const hd_session_relay *self, session *one)
{
    if (one->request && one->request->session.purpose == HD_SESSION_DEBUG)
        hd_breakpoint_queue_give_back(self->parts->breakpoints, one->slot,
                                      one->request->session.breakpoint);
    LIST_REMOVE(one, others);
    hd_message_free(one->request);
    free(one);
}

static session *of_client(const hd_session_relay *self, const hd_link *client)
{
    EACH_SESSION(self, one)
    if (one->client == client)
        return one;
    return NULL;
}

static session *add(hd_session_relay *self, hd_link *client)
{
    session *one = HD_NEW(session);
    *one = (session){client, .slot = -1};
    LIST_INSERT_HEAD(&self->sessions, one, others);
    return one;
}

/* Returns how many got it. */
static int send_to_all(const hd_session_relay *self, const hd_message *message)
{
    int count = 0;
    for (int slot = 0; slot < self->parts->job->slot_count; slot++)
        count += hd_slot_pool_send(self->parts->pool, slot, message);
    return count;
}

static void end_if_refused(const hd_session_relay *self, session *one)
{
    if (one->awaited > 0)
        return;
    hd_link_send(one->client, HD_MESSAGE(HD_MSG_SESSION_ABSENT));
    end(self, one);
}

static bool names_unauthenticated(const hd_session_relay *self, const hd_session_message *request)
{
    int slot, proc;
    return request->purpose == HD_SESSION_EXEC && request->process &&
           hd_job_find_process(self->parts->job, request->process, &slot, &proc) &&
           !hd_slot_pool_is_authenticated(self->parts->pool, slot);
}

static void open_session(hd_session_relay *self, hd_link *client, const hd_message *asked)
{
    if (names_unauthenticated(self, &asked->session)) {
        hd_link_send(client,
                     HD_MESSAGE(HD_MSG_SESSION_CLOSE,
                                .session = {.status = HD_EXIT_USAGE,
                                            .error = "that task's node takes no commands, since it "
                                                     "joined without a secret",
                                            .hint = "start all nodes with one --secret-file"}));
        return;
    }
    session *one = add(self, client);
    hd_message *request = HD_MESSAGE(HD_MSG_SESSION_OPEN, .session = asked->session);
    request->session.id = ++self->last_id;
    if (asked->session.purpose != HD_SESSION_DEBUG)
        one->awaited = send_to_all(self, request);
    else if ((one->slot = hd_breakpoint_queue_take(self->parts->breakpoints, &request->session)) >=
             0)
        one->awaited = hd_slot_pool_send(self->parts->pool, one->slot, request);
    one->request = hd_message_copy(request);
    if (one->slot >= 0 && !one->awaited) /* its agent names it again if it comes back */
        hd_breakpoint_queue_forget(self->parts->breakpoints, one->slot);
    end_if_refused(self, one);
}

void hd_session_relay_from_client(hd_session_relay *self, hd_link *client,
                                  const hd_message *message)
{
    const session *one = of_client(self, client);
    if (message->kind == HD_MSG_SAMPLE_QUERY) {
        if (!one)
            add(self, client);
        send_to_all(self, HD_MESSAGE(HD_MSG_SAMPLE_QUERY, .sample = message->sample));
    } else if (message->kind == HD_MSG_SESSION_OPEN) {
        if (!one)
            open_session(self, client, message);
    } else if (one && one->slot >= 0) {
        hd_message *stamped = HD_MESSAGE(message->kind, .session = message->session);
        stamped->session.id = one->request->session.id;
        hd_slot_pool_send(self->parts->pool, one->slot, stamped);
    }
}

static void close_at_agent(const hd_session_relay *self, int slot, int64_t id)
{
    hd_slot_pool_send(self->parts->pool, slot, HD_MESSAGE(HD_MSG_SESSION_CLOSE, .session.id = id));
}

void hd_session_relay_drop_client(hd_session_relay *self, const hd_link *client)
{
    session *one = of_client(self, client);
    if (one && one->slot >= 0)
        close_at_agent(self, one->slot, one->request->session.id);
    if (one)
        end(self, one);
}

static void note_exec(const hd_session_relay *self, const hd_session_message *request,
                      const hd_message *opened)
{
    /* Its secrets are masked as those in a role's command are. */
    HD_AUTO(json) json_t *command = json_deep_copy(request->command);
    HD_AUTO(json)
    json_t *job = hd_must(json_pack("{so? s{s{sO?}}}", "env", json_deep_copy(self->parts->job->env),
                                    "roles", "exec", "command", command));
    hd_job_withhold(NULL, job);
    hd_recorder_write(self->parts->recorder,
                      HD_MESSAGE(HD_MSG_EXEC, .attempt = opened->attempt,
                                 .session = {.process = opened->session.process,
                                             .command = command,
                                             .client = request->client}));
}

static void pass_to_client(const hd_session_relay *self, session *one, const hd_message *message)
{
    if (message->kind == HD_MSG_SESSION_ABSENT) {
        one->awaited--;
        end_if_refused(self, one);
        return;
    }
    if (message->kind == HD_MSG_SESSION_OPENED && one->request->session.purpose == HD_SESSION_EXEC)
        note_exec(self, &one->request->session, message);
    one->slot = message->slot;
    hd_link_send(one->client, message);
    if (message->kind == HD_MSG_SESSION_CLOSE)
        end(self, one);
}

void hd_session_relay_from_agent(hd_session_relay *self, const hd_message *message)
{
    bool is_sample = message->kind == HD_MSG_SAMPLE;
    if (!is_sample && !hd_slot_pool_is_authenticated(self->parts->pool, message->slot))
        return;
    EACH_SESSION(self, one)
    {
        if (is_sample && !one->request)
            hd_link_send(one->client, message);
        if (!is_sample && one->request && one->request->session.id == message->session.id &&
            (one->slot < 0 || one->slot == message->slot)) {
            pass_to_client(self, one, message);
            return;
        }
    }
    if (message->kind == HD_MSG_SESSION_OPENED) /* its client has left already */
        close_at_agent(self, message->slot, message->session.id);
}

void hd_session_relay_drop_slot(hd_session_relay *self, int slot)
{
    EACH_SESSION(self, one)
    {
        if (one->slot != slot)
            continue;
        hd_link_send(one->client, HD_MESSAGE(HD_MSG_SESSION_CLOSE,
                                             .session = {.status = HD_EXIT_FAILURE,
                                                         .error = "the link to the task was lost",
                                                         .hint = "see `howdah show`"}));
        end(self, one);
    }
}
