#include "agent/uplink/uplink.h"

#include <errno.h>
#include <stdarg.h>

#include "agent/supervisor/link.h"
#include "agent/uplink/local_view.h"
#include "base/clock.h"
#include "protocol/address.h"
#include "record/lease.h"

enum { BUSY_RETRY_MS = 10, RETRY_MS = 250 };

struct hd_uplink {
    const hd_agent_context *agent;
    hd_uplink_owner owner;
    hd_link *link;
    int64_t epoch;
    int silent_beats;
    int64_t lost_at_ms; /* 0 while it has a coordinator */
    struct event *reconnect;
    bool stops_reconnecting, has_reached_coordinator;
    hd_message **durable;
    size_t durable_count;
};

static hd_message addressed(const hd_uplink *uplink, const hd_message *message)
{
    hd_message result = *message;
    if (message->attempt < 0) {
        result.attempt = uplink->agent->attempt;
        result.turn = uplink->agent->turn;
    }
    return result;
}

void hd_uplink_send(hd_uplink *uplink, const hd_message *message)
{
    hd_message sent = addressed(uplink, message);
    hd_link_send(uplink->link, &sent);
}

void hd_uplink_send_durable(hd_uplink *uplink, const hd_message *message)
{
    hd_message sent = addressed(uplink, message);
    hd_link_send(uplink->link, &sent);
    uplink->durable = hd_resize(uplink->durable, uplink->durable_count + 1, sizeof(hd_message *));
    uplink->durable[uplink->durable_count++] = hd_message_copy(&sent);
}

bool hd_uplink_send_update(hd_uplink *uplink, const hd_message *message)
{
    if (hd_uplink_is_congested(uplink))
        return false;
    hd_uplink_send(uplink, message);
    return true;
}

void hd_uplink_warn(hd_uplink *uplink, const char *fmt, ...)
{
    char text[4096];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    /* It names no attempt, since it holds for the run. */
    const hd_message *notice = HD_MESSAGE(HD_MSG_NOTICE, .notice.message = text);
    hd_link_send(uplink->link, notice);
    hd_local_view_note_event(uplink->agent->view, notice);
}

void hd_uplink_repeat(hd_uplink *uplink)
{
    for (size_t i = 0; i < uplink->durable_count; i++)
        hd_link_send(uplink->link, uplink->durable[i]);
}

void hd_uplink_forget(hd_uplink *uplink)
{
    while (uplink->durable_count)
        hd_message_free(uplink->durable[--uplink->durable_count]);
}

void hd_uplink_disconnect(hd_uplink *uplink)
{
    hd_link_free(HD_TAKE(uplink->link));
    hd_loop_drop(&uplink->reconnect);
}

void hd_uplink_stop_reconnecting(hd_uplink *uplink)
{
    uplink->stops_reconnecting = true;
}

HD_CALLBACK(on_reconnect)
{
    hd_uplink_connect(context);
}

static void retry_later(hd_uplink *uplink, bool is_busy)
{
    const hd_agent_node *node = uplink->agent->node;
    hd_uplink_disconnect(uplink);
    int64_t now_ms = hd_clock_steady_ms();
    uplink->lost_at_ms = uplink->lost_at_ms ?: now_ms;
    int64_t patience_ms = is_busy ? HD_BEAT_MS * HD_SILENT_BEATS : node->setup->patience_ms;
    if (uplink->stops_reconnecting || now_ms - uplink->lost_at_ms >= patience_ms) {
        uplink->owner.gave_up(uplink->owner.context);
        return;
    }
    uplink->reconnect = hd_loop_timer(node->loop, on_reconnect, uplink);
    hd_loop_after(uplink->reconnect, is_busy ? BUSY_RETRY_MS : RETRY_MS);
}

static void on_message(void *context, hd_link *link, const hd_message *message)
{
    (void)link;
    hd_uplink *uplink = context;
    /* A coordinator that was replaced may not know it yet. */
    if (!message || message->epoch < uplink->epoch) {
        retry_later(uplink, false);
        return;
    }
    uplink->epoch = message->epoch;
    uplink->has_reached_coordinator = true;
    uplink->silent_beats = 0;
    uplink->lost_at_ms = 0;
    const hd_remote *remote = uplink->agent->node->remote;
    if (remote && remote->distrusts_coordinator && hd_message_needs_trust(message))
        return;
    uplink->owner.received(uplink->owner.context, message);
}

static void join(const hd_uplink *uplink)
{
    const hd_agent_context *agent = uplink->agent;
    const hd_agent_node *node = agent->node;
    hd_message *joined =
        HD_MESSAGE(HD_MSG_JOINED, .slot = agent->grant->slot, .grant = agent->grant->grant,
                   .place = {.host = node->host, .address = node->address.text});
    if (node->remote) {
        joined->attempt = agent->attempt;
        joined->place.place = node->remote->place;
        joined->place.started = agent->started;
    }
    hd_link_send(uplink->link, joined);
}

/* True if the lease names a coordinator of at least this epoch. */
static bool read_lease(const hd_agent_node *node, int64_t epoch, hd_lease *lease)
{
    if (!node->setup->patience_ms)
        return false;
    hd_supervisor_fetch_lease(node->supervisor); /* for the next call to find */
    hd_error ignored;
    return hd_lease_load(node->run, lease, &ignored) == 0 && lease->epoch >= HD_MAX(epoch, 1);
}

void hd_uplink_connect(hd_uplink *uplink)
{
    const hd_agent_node *node = uplink->agent->node;
    hd_uplink_disconnect(uplink);
    HD_AUTO(lease) hd_lease lease = {0};
    const char *address = node->setup->address;
    if (uplink->lost_at_ms && read_lease(node, uplink->epoch, &lease)) {
        address = lease.address;
        uplink->epoch = lease.epoch;
    }
    hd_error err;
    uplink->link = hd_link_connect(node->loop, address, node->run->secret, HD_COORDINATOR_TO_AGENT,
                                   on_message, uplink, &err);
    if (!uplink->link) {
        retry_later(uplink, err.cause == EAGAIN);
        return;
    }
    uplink->silent_beats = 0;
    join(uplink);
    uplink->owner.connected(uplink->owner.context);
}

void hd_uplink_beat(hd_uplink *uplink)
{
    if (!uplink->link)
        return;
    hd_uplink_send_update(uplink, HD_MESSAGE(HD_MSG_BEAT));
    HD_AUTO(lease) hd_lease lease = {0};
    /* A coordinator that froze keeps its sockets open, even after it was replaced. */
    bool is_replaced =
        ++uplink->silent_beats > 1 && read_lease(uplink->agent->node, uplink->epoch + 1, &lease);
    if (is_replaced || uplink->silent_beats > HD_SILENT_BEATS)
        retry_later(uplink, false);
}

bool hd_uplink_is_connected(const hd_uplink *uplink)
{
    return uplink->link;
}

bool hd_uplink_is_congested(const hd_uplink *uplink)
{
    return hd_link_is_congested(uplink->link);
}

bool hd_uplink_has_reached_coordinator(const hd_uplink *uplink)
{
    return uplink->has_reached_coordinator;
}

hd_uplink *hd_uplink_new(const hd_agent_context *agent, const hd_uplink_owner *owner)
{
    hd_uplink *uplink = HD_NEW(hd_uplink);
    *uplink = (hd_uplink){agent, *owner};
    return uplink;
}

void hd_uplink_free(hd_uplink *uplink)
{
    hd_uplink_disconnect(uplink);
    hd_uplink_forget(uplink);
    free(uplink->durable);
    free(uplink);
}
