#include "agent/uplink/local_view.h"

#include <string.h>

#include "base/clock.h"
#include "protocol/address.h"
#include "record/lease.h"
#include "record/logs/log_order.h"

enum { ACCEPT_PAUSE_MS = 100 };

struct hd_local_view {
    const hd_agent_context *agent;
    hd_local_view_receiver *receiver;
    void *context;
    hd_appender events;
    int attempt; /* of the order */
    hd_log_order_writer order;
    hd_listener listener;
    struct event *accepting, *pause;
    hd_link *client;
};

void hd_local_view_note_event(hd_local_view *self, const hd_message *event)
{
    if (!self)
        return;
    HD_AUTO(json) json_t *json = hd_message_encode(event);
    HD_AUTO(text) char *line = hd_json_line(json);
    size_t len = strlen(line);
    line[len] = '\n';
    hd_appender_add(&self->events, line, len + 1);
}

void hd_local_view_note_log(hd_local_view *self, const char *name, int64_t size, bool ended)
{
    if (!self)
        return;
    if (self->attempt != self->agent->attempt) {
        self->attempt = self->agent->attempt;
        hd_log_order_close(&self->order);
        HD_AUTO(text) char *path = hd_log_name(self->attempt, HD_ORDER_FILE);
        self->order.file = hd_appender_at(self->agent->node->run, path);
        hd_local_view_note_event(self, HD_MESSAGE(HD_MSG_ATTEMPT_OPENED, .attempt = self->attempt));
    }
    hd_log_order_add(&self->order, name, -1, size, ended, hd_clock_wall_ms());
}

void hd_local_view_send(hd_local_view *self, const hd_message *message)
{
    hd_link_send(self ? self->client : NULL, message);
}

static void drop_client(hd_local_view *self)
{
    hd_link_free(HD_TAKE(self->client));
    self->receiver(self->context, HD_MESSAGE(HD_MSG_SESSION_CLOSE, .session.id = HD_LOCAL_SESSION));
}

static void on_message(void *context, hd_link *link, const hd_message *message)
{
    hd_local_view *self = context;
    if (!message) {
        drop_client(self);
    } else if (message->kind == HD_MSG_HELLO) {
        hd_link_send(link, message);
    } else if (hd_message_is_of_session(message)) {
        hd_message stamped = *message;
        stamped.session.id = HD_LOCAL_SESSION;
        self->receiver(self->context, &stamped);
    }
}

/* The client connects anew for each breakpoint. */
HD_CALLBACK(on_connection)
{
    hd_local_view *self = context;
    int accepted = hd_listener_accept(&self->listener);
    if (accepted < 0) { /* without a free descriptor it stays readable, and the loop would spin */
        event_del(self->accepting);
        hd_loop_after(self->pause, ACCEPT_PAUSE_MS);
        return;
    }
    if (self->client)
        drop_client(self);
    self->client =
        hd_link_open(self->agent->node->loop, accepted, HD_CLIENT_TO_COORDINATOR, on_message, self);
}

HD_CALLBACK(on_pause_over)
{
    event_add(((const hd_local_view *)context)->accepting, NULL);
}

hd_local_view *hd_local_view_new(const hd_agent_context *agent, hd_local_view_receiver *receiver,
                                 void *context)
{
    const hd_agent_node *node = agent->node;
    if (!node->remote || !node->remote->has_local_client)
        return NULL;
    hd_local_view *self = HD_NEW(hd_local_view);
    *self = (hd_local_view){agent,
                            receiver,
                            context,
                            hd_appender_at(node->run, HD_EVENTS_FILE),
                            .attempt = -1,
                            .order.file.fd = -1,
                            .listener = HD_NO_LISTENER};
    HD_AUTO(lease) hd_lease lease = {.epoch = 1};
    hd_error ignored; /* a breakpoint then waits, as it does where there is no terminal */
    if (hd_listener_open_unix(&self->listener, &lease.address, &ignored) == 0 &&
        hd_lease_save(node->run, &lease, &ignored) == 0) {
        self->accepting = hd_loop_watch(node->loop, self->listener.socket, on_connection, self);
        self->pause = hd_loop_timer(node->loop, on_pause_over, self);
    }
    return self;
}

void hd_local_view_free(hd_local_view *self)
{
    if (!self)
        return;
    hd_link_free(self->client);
    hd_loop_drop(&self->accepting);
    hd_loop_drop(&self->pause);
    hd_listener_close(&self->listener);
    hd_log_order_close(&self->order);
    hd_appender_close(&self->events);
    free(self);
}
