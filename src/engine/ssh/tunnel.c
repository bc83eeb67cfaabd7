#include "engine/ssh/tunnel.h"

#include <errno.h>
#include <event2/buffer.h>
#include <string.h>
#include <sys/queue.h>

enum {
    CHUNK = 64 << 10,
    /* How much one connection may have at the other end, and bulk ones together on the way. */
    STREAM_WINDOW = 2 << 20,
    BULK_WINDOW = 2 << 20,
    REPORT_BYTES = 256 << 10, /* progress is reported in steps of this */
    LONGEST_PAYLOAD = 16 << 20,
    BEAT_MS = 2000,
    SILENT_BEATS = 10,
};

/* The first four are followed by `number` bytes. */
typedef enum {
    MESSAGE,
    OPEN,
    OPEN_BULK,
    DATA,
    CREDIT, /* the stream may send `number` bytes more */
    CLOSE,
    ACK, /* `number` bytes of other frames have arrived in all; a session starts with one */
} frame_kind;

typedef struct {
    uint32_t kind, stream;
    uint64_t number;
} frame;

typedef struct stream {
    hd_ssh_tunnel *tunnel;
    uint32_t id;
    int socket;
    bool is_bulk, is_paused, is_closing;
    int64_t credit, delivered; /* what it may still send; what the other end is owed credit for */
    struct evbuffer *out;
    struct event *readable, *writable;
    TAILQ_ENTRY(stream) others;
} stream;

struct hd_ssh_tunnel {
    struct event_base *loop;
    hd_ssh_tunnel_owner owner;
    TAILQ_HEAD(, stream) streams;
    uint32_t last_id;
    struct evbuffer *unacknowledged;
    uint64_t acknowledged, received, reported;

    /* The session. */
    int in, out;
    struct evbuffer *incoming, *outgoing;
    struct event *readable, *writable, *beat;
    bool is_in_step; /* its first ACK has said where to go on from */
    int silent_beats;
};

/* Sending */

static void flush(hd_ssh_tunnel *self)
{
    /* Reading finds a session that broke. */
    while (self->out >= 0 && evbuffer_get_length(self->outgoing)) {
        if (evbuffer_write(self->outgoing, self->out) > 0)
            continue;
        if (errno == EAGAIN || errno == EINTR)
            event_add(self->writable, NULL);
        return;
    }
}

static void send_frame(hd_ssh_tunnel *self, frame head, const void *payload)
{
    struct evbuffer *buffers[] = {self->unacknowledged, self->is_in_step ? self->outgoing : NULL};
    for (size_t i = 0; i < HD_COUNT(buffers) && buffers[i]; i++) {
        evbuffer_add(buffers[i], &head, sizeof head);
        if (payload)
            evbuffer_add(buffers[i], payload, head.number);
    }
    flush(self);
}

static void acknowledge(hd_ssh_tunnel *self)
{
    evbuffer_add(self->outgoing, &(frame){ACK, 0, self->received}, sizeof(frame));
    self->reported = self->received;
    flush(self);
}

void hd_ssh_tunnel_send(hd_ssh_tunnel *self, const hd_message *message)
{
    HD_AUTO(json) json_t *json = hd_message_encode(message);
    HD_AUTO(text) char *line = hd_json_line(json);
    send_frame(self, (frame){MESSAGE, 0, strlen(line)}, line);
}

/* Streams */

static void free_stream(stream *one)
{
    TAILQ_REMOVE(&one->tunnel->streams, one, others);
    event_free(one->readable);
    event_free(one->writable);
    evbuffer_free(one->out);
    close(one->socket);
    free(one);
}

static bool may_send(const stream *one)
{
    return one->credit > 0 && !one->is_closing &&
           (!one->is_bulk || evbuffer_get_length(one->tunnel->unacknowledged) < BULK_WINDOW);
}

static void resume(stream *one)
{
    if (one->is_paused && may_send(one)) {
        one->is_paused = false;
        event_add(one->readable, NULL);
        event_active(one->readable, EV_READ, 0);
    }
}

HD_CALLBACK(on_stream_readable)
{
    stream *one = context;
    hd_ssh_tunnel *self = one->tunnel;
    if (!may_send(one)) {
        one->is_paused = true;
        event_del(one->readable);
        return;
    }
    static char bytes[CHUNK];
    ssize_t got = read(one->socket, bytes, HD_MIN(one->credit, (int64_t)sizeof bytes));
    if (got > 0) {
        one->credit -= got;
        send_frame(self, (frame){DATA, one->id, got}, bytes);
        /* Those that have waited longest are resumed first. */
        TAILQ_REMOVE(&self->streams, one, others);
        TAILQ_INSERT_TAIL(&self->streams, one, others);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        send_frame(self, (frame){CLOSE, one->id}, NULL);
        free_stream(one);
    }
}

static void deliver(stream *one)
{
    size_t before = evbuffer_get_length(one->out);
    /* Reading finds a socket that broke, after its peer's last words. */
    if (before && evbuffer_write(one->out, one->socket) < 0 && errno != EAGAIN && errno != EINTR)
        evbuffer_drain(one->out, before);
    size_t left = evbuffer_get_length(one->out);
    if ((one->delivered += (int64_t)(before - left)) >= REPORT_BYTES) {
        send_frame(one->tunnel, (frame){CREDIT, one->id, one->delivered}, NULL);
        one->delivered = 0;
    }
    if (left)
        event_add(one->writable, NULL);
    else if (one->is_closing)
        free_stream(one);
}

HD_CALLBACK(on_stream_writable)
{
    deliver(context);
}

static void add_stream(hd_ssh_tunnel *self, uint32_t id, int socket, bool is_bulk)
{
    stream *one = HD_NEW(stream);
    *one = (stream){self,
                    id,
                    socket,
                    is_bulk,
                    .credit = STREAM_WINDOW,
                    .out = hd_must(evbuffer_new()),
                    .readable = hd_loop_watch(self->loop, socket, on_stream_readable, one),
                    .writable =
                        hd_must(event_new(self->loop, socket, EV_WRITE, on_stream_writable, one))};
    TAILQ_INSERT_HEAD(&self->streams, one, others);
}

void hd_ssh_tunnel_carry(hd_ssh_tunnel *self, int socket, const char *target, bool is_bulk)
{
    add_stream(self, ++self->last_id, socket, is_bulk);
    send_frame(self, (frame){is_bulk ? OPEN_BULK : OPEN, self->last_id, strlen(target)}, target);
}

/* Receiving */

static bool take_acknowledgement(hd_ssh_tunnel *self, uint64_t count)
{
    if (count - self->acknowledged > evbuffer_get_length(self->unacknowledged))
        return false;
    evbuffer_drain(self->unacknowledged, count - self->acknowledged);
    self->acknowledged = count;
    size_t left = evbuffer_get_length(self->unacknowledged);
    if (!self->is_in_step && left)
        evbuffer_add(self->outgoing, evbuffer_pullup(self->unacknowledged, -1), left);
    self->is_in_step = true;
    flush(self);
    for (stream *one = TAILQ_FIRST(&self->streams); one; one = TAILQ_NEXT(one, others))
        resume(one);
    return true;
}

static bool take_message(const hd_ssh_tunnel *self, const char *line, size_t len)
{
    hd_error ignored;
    HD_AUTO(json) json_t *json = json_loadb(line, len, JSON_ALLOW_NUL, NULL);
    HD_AUTO(message) hd_message *message = hd_message_decode(json, self->owner.routes, &ignored);
    if (message)
        self->owner.received(self->owner.context, message);
    return message;
}

static void take_opening(hd_ssh_tunnel *self, frame head, const char *payload)
{
    HD_AUTO(text) char *target = hd_copy_part(payload, head.number);
    int socket = self->owner.connect ? self->owner.connect(self->owner.context, target) : -1;
    if (socket >= 0)
        add_stream(self, head.stream, socket, head.kind == OPEN_BULK);
    else
        send_frame(self, (frame){CLOSE, head.stream}, NULL);
}

/* A frame may cross the closing of its stream. */
static void take_for_stream(hd_ssh_tunnel *self, frame head, const char *payload)
{
    stream *one = TAILQ_FIRST(&self->streams);
    while (one && one->id != head.stream)
        one = TAILQ_NEXT(one, others);
    if (!one)
        return;
    if (head.kind == CREDIT) {
        one->credit += (int64_t)HD_MIN(head.number, (uint64_t)STREAM_WINDOW);
        resume(one);
        return;
    }
    if (head.kind == DATA)
        evbuffer_add(one->out, payload, head.number);
    one->is_closing = head.kind == CLOSE;
    deliver(one);
}

/* False if the other end broke the protocol. */
static bool take_frames(hd_ssh_tunnel *self)
{
    for (frame head; evbuffer_copyout(self->incoming, &head, sizeof head) == sizeof head;) {
        uint64_t len = head.kind <= DATA ? head.number : 0;
        if (head.kind > ACK || len > LONGEST_PAYLOAD)
            return false;
        size_t size = sizeof head + len;
        if (evbuffer_get_length(self->incoming) < size)
            break;
        const char *payload = (char *)evbuffer_pullup(self->incoming, (ssize_t)size) + sizeof head;
        if ((head.kind == ACK && !take_acknowledgement(self, head.number)) ||
            (head.kind == MESSAGE && !take_message(self, payload, len)))
            return false;
        if (head.kind == OPEN || head.kind == OPEN_BULK)
            take_opening(self, head, payload);
        else if (head.kind != ACK && head.kind != MESSAGE)
            take_for_stream(self, head, payload);
        self->received += head.kind == ACK ? 0 : size;
        evbuffer_drain(self->incoming, size);
    }
    if (self->received - self->reported >= REPORT_BYTES)
        acknowledge(self);
    return true;
}

/* The session */

static void detach(hd_ssh_tunnel *self)
{
    hd_loop_drop(&self->readable);
    hd_loop_drop(&self->writable);
    hd_loop_drop(&self->beat);
    hd_drop_fd(&self->in);
    hd_drop_fd(&self->out);
    evbuffer_drain(self->incoming, evbuffer_get_length(self->incoming));
    evbuffer_drain(self->outgoing, evbuffer_get_length(self->outgoing));
    self->is_in_step = false;
    self->silent_beats = 0;
}

static void drop(hd_ssh_tunnel *self)
{
    detach(self);
    self->owner.dropped(self->owner.context);
}

HD_CALLBACK(on_readable)
{
    hd_ssh_tunnel *self = context;
    static char bytes[4 * CHUNK];
    ssize_t got = read(self->in, bytes, sizeof bytes);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    self->silent_beats = 0;
    if (got <= 0 || evbuffer_add(self->incoming, bytes, got) < 0 || !take_frames(self))
        drop(self);
}

HD_CALLBACK(on_writable)
{
    flush(context);
}

/* Beats are counted, not timed, so that a machine that wakes gives the session a chance. */
HD_CALLBACK(on_beat)
{
    hd_ssh_tunnel *self = context;
    if (++self->silent_beats > SILENT_BEATS) {
        drop(self);
        return;
    }
    acknowledge(self);
    hd_loop_after(self->beat, BEAT_MS);
}

void hd_ssh_tunnel_attach(hd_ssh_tunnel *self, int in, int out)
{
    detach(self);
    evutil_make_socket_nonblocking(self->in = in);
    evutil_make_socket_nonblocking(self->out = out);
    self->readable = hd_loop_watch(self->loop, in, on_readable, self);
    self->writable = hd_must(event_new(self->loop, out, EV_WRITE, on_writable, self));
    self->beat = hd_loop_timer(self->loop, on_beat, self);
    hd_loop_after(self->beat, BEAT_MS);
    acknowledge(self);
}

hd_ssh_tunnel *hd_ssh_tunnel_new(struct event_base *loop, const hd_ssh_tunnel_owner *owner)
{
    hd_ssh_tunnel *self = HD_NEW(hd_ssh_tunnel);
    *self = (hd_ssh_tunnel){loop,
                            *owner,
                            .unacknowledged = hd_must(evbuffer_new()),
                            .in = -1,
                            .out = -1,
                            .incoming = hd_must(evbuffer_new()),
                            .outgoing = hd_must(evbuffer_new())};
    TAILQ_INIT(&self->streams);
    return self;
}

void hd_ssh_tunnel_free(hd_ssh_tunnel *self)
{
    detach(self);
    for (stream *one = TAILQ_FIRST(&self->streams), *next; one; one = next) {
        next = TAILQ_NEXT(one, others);
        free_stream(one);
    }
    evbuffer_free(self->unacknowledged);
    evbuffer_free(self->incoming);
    evbuffer_free(self->outgoing);
    free(self);
}
