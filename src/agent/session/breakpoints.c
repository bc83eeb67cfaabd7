#include "agent/session/breakpoints.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "agent/session/input.h"
#include "agent/session/tunnel.h"
#include "agent/uplink/local_view.h"
#include "agent/uplink/uplink.h"
#include "base/last_line.h"
#include "protocol/address.h"

enum { ACCEPT_PAUSE_MS = 100, CTRL_C = 3 };

typedef struct breakpoint {
    hd_breakpoints *all;
    hd_link *link;
    pid_t pid;
    const hd_agent_context *agent; /* NULL until it has said PAUSED */
    hd_message *paused;            /* as the coordinator gets it */
    int master, slave;             /* -1 until the first client */
    int64_t session;               /* 0 for none */
    hd_tunnel *tunnel;
    hd_last_line prompt;
    LIST_ENTRY(breakpoint) others;
} breakpoint;

struct hd_breakpoints {
    const hd_agent_node *node;
    hd_kv_caller_lookup *find_caller;
    void *context;
    char *address;
    hd_listener listener;
    struct event *accepting, *pause;
    LIST_HEAD(, breakpoint) list;
    int64_t last_number;
};

#define EACH_OF_AGENT(breakpoints, of, one)                                                        \
    for (breakpoint * (one) = (breakpoints) ? LIST_FIRST(&(breakpoints)->list) : NULL; (one);      \
         (one) = LIST_NEXT(one, others))                                                           \
        if ((one)->agent == (of))

static void on_send(void *context, hd_message *message)
{
    breakpoint *self = context;
    const json_t *bytes = message->session.payload;
    hd_last_line_add(&self->prompt, json_string_value(bytes), json_string_length(bytes));
    message->session.id = self->session;
    if (self->session == HD_LOCAL_SESSION)
        hd_local_view_send(self->agent->view, message);
    else
        hd_uplink_send(self->agent->uplink, message);
}

/* Tells the coordinator, and any client on this node, whether it is free. */
static void announce(breakpoint *self)
{
    self->paused->pause.is_taken = self->session == HD_LOCAL_SESSION;
    hd_uplink_send(self->agent->uplink, self->paused);
    if (!self->session)
        hd_local_view_note_event(self->agent->view, self->paused);
}

static void detach(breakpoint *self)
{
    hd_tunnel_free(HD_TAKE(self->tunnel));
    self->session = 0;
}

static void discard(breakpoint *self)
{
    LIST_REMOVE(self, others);
    detach(self);
    hd_link_free(self->link);
    hd_drop_fd(&self->master);
    hd_drop_fd(&self->slave);
    hd_message_free(self->paused);
    free(self);
}

static void end(breakpoint *self)
{
    if (self->tunnel)
        hd_tunnel_flush(self->tunnel);
    /* This comes before the session's end, at which its client asks for the next breakpoint. */
    if (self->paused)
        hd_uplink_send(self->agent->uplink,
                       HD_MESSAGE(HD_MSG_RESUMED, .pause.number = self->paused->pause.number));
    if (self->session)
        on_send(self, HD_MESSAGE(HD_MSG_SESSION_CLOSE));
    discard(self);
}

static void refuse(breakpoint *self, const char *error)
{
    hd_link_send(self->link, HD_MESSAGE(HD_MSG_PROMPT, .pause.error = error));
    end(self);
}

static void on_message(void *context, hd_link *link, const hd_message *message)
{
    breakpoint *self = context;
    hd_breakpoints *all = self->all;
    if (!message || message->kind != HD_MSG_PAUSED || self->paused) {
        end(self);
        return;
    }
    int proc;
    const hd_agent_context *agent =
        all->find_caller(all->context, message->attempt, message->pause.process, &proc);
    if (!agent) {
        refuse(self, "this process is not part of the current attempt");
        return;
    }
    /* Commands that were piped in are for pdb to read, as without Howdah. */
    if (message->pause.has_input && !hd_task_input_is_typed(agent->input, proc)) {
        hd_link_send(link, HD_MESSAGE(HD_MSG_PROMPT));
        return;
    }
    self->agent = agent;
    hd_message paused = *message;
    paused.attempt = -1;
    paused.proc = proc;
    paused.pause.number = ++all->last_number;
    self->paused = hd_message_copy(&paused);
    announce(self);
}

HD_CALLBACK(on_connection)
{
    hd_breakpoints *all = context;
    int accepted = hd_listener_accept(&all->listener);
    if (accepted < 0) { /* without a free descriptor it stays readable, and the loop would spin */
        event_del(all->accepting);
        hd_loop_after(all->pause, ACCEPT_PAUSE_MS);
        return;
    }
    /* The kernel's number for it is ours too, even if it runs in a container. */
    struct ucred peer = {0};
    getsockopt(accepted, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    breakpoint *self = HD_NEW(breakpoint);
    *self = (breakpoint){
        all, hd_link_open(all->node->loop, accepted, HD_PROCESS_TO_AGENT, on_message, self),
        peer.pid, .master = -1, .slave = -1};
    LIST_INSERT_HEAD(&all->list, self, others);
}

HD_CALLBACK(on_pause_over)
{
    event_add(((const hd_breakpoints *)context)->accepting, NULL);
}

static void attach(breakpoint *self, const hd_session_message *request)
{
    hd_error err;
    if (self->session == HD_LOCAL_SESSION)
        on_send(self, HD_MESSAGE(HD_MSG_SESSION_CLOSE));
    detach(self);
    self->session = request->id;
    if (self->session == HD_LOCAL_SESSION)
        announce(self);
    if (self->master < 0) {
        if (hd_pty_open(request, &self->master, &self->slave, &err) < 0) {
            refuse(self, err.text);
            return;
        }
        hd_link_send(self->link,
                     HD_MESSAGE(HD_MSG_PROMPT, .pause.terminal = ptsname(self->master)));
    }
    self->tunnel = hd_tunnel_new(self->all->node->loop, &(hd_tunnel_owner){self, on_send},
                                 fcntl(self->master, F_DUPFD_CLOEXEC, 0),
                                 fcntl(self->master, F_DUPFD_CLOEXEC, 0), -1);
    hd_tunnel_receive(self->tunnel, HD_MESSAGE(HD_MSG_SESSION_RESIZE, .session = *request));
    on_send(self,
            HD_MESSAGE(HD_MSG_SESSION_OPENED, .session = {.process = self->paused->pause.process,
                                                          .place = self->paused->pause.place,
                                                          .position = request->position}));
    /* The prompt that an earlier client was shown. */
    HD_AUTO(json) json_t *prompt = json_stringn_nocheck(self->prompt.bytes, self->prompt.len);
    self->prompt.len = 0;
    on_send(self, HD_MESSAGE(HD_MSG_SESSION_DATA, .session.payload = prompt));
}

bool hd_breakpoints_open(hd_breakpoints *breakpoints, const hd_agent_context *agent,
                         const hd_session_message *request)
{
    EACH_OF_AGENT(breakpoints, agent, one)
    {
        if (one->paused->pause.number == request->breakpoint) {
            attach(one, request);
            return true;
        }
    }
    return false;
}

static void pass_on(breakpoint *self, const hd_message *message)
{
    const json_t *typed = message->session.payload;
    if (message->kind == HD_MSG_SESSION_CLOSE) {
        bool was_local = self->session == HD_LOCAL_SESSION;
        detach(self);
        if (was_local)
            announce(self);
        return;
    }
    hd_tunnel_receive(self->tunnel, message);
    /* The terminal controls no process, so it sends no signal itself. */
    if (typed && self->pid > 0 &&
        memchr(json_string_value(typed), CTRL_C, json_string_length(typed)))
        kill(self->pid, SIGINT);
}

void hd_breakpoints_receive(hd_breakpoints *breakpoints, const hd_agent_context *agent,
                            const hd_message *message)
{
    bool is_verdict = message->kind == HD_MSG_PROMPT;
    EACH_OF_AGENT(breakpoints, agent, one)
    {
        if (is_verdict && one->paused->pause.number == message->pause.number) {
            refuse(one, message->pause.error);
            return;
        }
        if (!is_verdict && one->session && one->session == message->session.id)
            pass_on(one, message);
    }
}

/* The free one that follows the position, or else the first. */
static breakpoint *next_free(hd_breakpoints *breakpoints, const hd_agent_context *agent,
                             int64_t position)
{
    breakpoint *best = NULL;
    uint64_t least = UINT64_MAX;
    EACH_OF_AGENT(breakpoints, agent, one)
    {
        uint64_t distance = (uint64_t)one->paused->proc - (uint64_t)position;
        if (!one->session && distance <= least) {
            best = one;
            least = distance;
        }
    }
    return best;
}

void hd_breakpoints_serve_local(hd_breakpoints *breakpoints, const hd_agent_context *agent,
                                const hd_message *message)
{
    if (message->kind != HD_MSG_SESSION_OPEN) {
        hd_breakpoints_receive(breakpoints, agent, message);
        return;
    }
    hd_session_message request = message->session;
    breakpoint *next = next_free(breakpoints, agent, request.position);
    if (!next || request.purpose != HD_SESSION_DEBUG) {
        hd_local_view_send(agent->view, HD_MESSAGE(HD_MSG_SESSION_ABSENT));
        return;
    }
    request.position = next->paused->proc + 1;
    attach(next, &request);
}

void hd_breakpoints_resume(hd_breakpoints *breakpoints, const hd_agent_context *agent)
{
    EACH_OF_AGENT(breakpoints, agent, one)
    {
        detach(one);
        announce(one);
    }
}

bool hd_breakpoints_has(const hd_breakpoints *breakpoints, const hd_agent_context *agent, int proc)
{
    EACH_OF_AGENT(breakpoints, agent, one)
    {
        if (one->paused->proc == proc)
            return true;
    }
    return false;
}

hd_breakpoints *hd_breakpoints_new(const hd_agent_node *node, hd_kv_caller_lookup *find_caller,
                                   void *context, hd_error *err)
{
    hd_breakpoints *all = HD_NEW(hd_breakpoints);
    *all = (hd_breakpoints){node, find_caller, context, .listener = HD_NO_LISTENER};
    if (hd_listener_open_unix(&all->listener, &all->address, err) < 0) {
        hd_breakpoints_free(all);
        return NULL;
    }
    all->accepting = hd_loop_watch(node->loop, all->listener.socket, on_connection, all);
    all->pause = hd_loop_timer(node->loop, on_pause_over, all);
    return all;
}

void hd_breakpoints_free(hd_breakpoints *breakpoints)
{
    if (!breakpoints)
        return;
    for (breakpoint *one = LIST_FIRST(&breakpoints->list), *next; one; one = next) {
        next = LIST_NEXT(one, others);
        discard(one);
    }
    hd_loop_drop(&breakpoints->accepting);
    hd_loop_drop(&breakpoints->pause);
    hd_listener_close(&breakpoints->listener);
    free(breakpoints->address);
    free(breakpoints);
}

void hd_breakpoints_wire(const hd_breakpoints *breakpoints, hd_env *env)
{
    hd_env_set(env, "HOWDAH_DEBUGGER", strchr(breakpoints->address, ':') + 1);
}
