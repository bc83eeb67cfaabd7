#include "hadoop/rpc/frames.h"

#include <errno.h>
#include <string.h>

#include "base/units.h"

/* Hadoop's own client has the same limit. */
#define LARGEST_FRAME (128 * HD_MIB)
enum { PROTOBUF_KIND = 2, SUCCESS = 0, FATAL = 2 };

static void put_frame(hd_packet *out, const hd_frames *frames, int32_t call_id,
                      const ProtobufCMessage *first, const ProtobufCMessage *second)
{
    Hd__Rpc__Request header = HD__RPC__REQUEST__INIT;
    header.kind = PROTOBUF_KIND;
    header.call_id = call_id;
    header.client_id = hd_bytes_to_proto(hd_bytes_of(frames->client_id));
    header.retry_count = call_id < 0 ? -1 : 0;
    HD_AUTO(packet) hd_packet body = {0};
    hd_put_message(&body, &header.base);
    hd_put_message(&body, first);
    if (second)
        hd_put_message(&body, second);
    hd_put_number(out, 4, body.len);
    hd_put_bytes(out, hd_packet_bytes(&body));
}

static int put_wrapped(hd_packet *out, const hd_frames *frames, hd_bytes plain, hd_error *err)
{
    hd_mechanism *layer = frames->layer;
    for (hd_bytes part;
         plain.len && hd_take_bytes(&plain, HD_MIN(plain.len, layer->most_plain), &part);) {
        HD_AUTO(packet) hd_packet token = {0};
        if (layer->wrap(layer, part, &token, err) < 0)
            return -1;
        Hd__Rpc__Sasl message = HD__RPC__SASL__INIT;
        message.state = HD_SASL_WRAP;
        message.has_token = true;
        message.token = hd_bytes_to_proto(hd_packet_bytes(&token));
        put_frame(out, frames, HD_CALL_SASL, &message.base, NULL);
    }
    return 0;
}

int hd_frames_send(hd_frames *frames, int32_t call_id, const ProtobufCMessage *first,
                   const ProtobufCMessage *second, hd_error *err)
{
    HD_AUTO(packet) hd_packet plain = {0}, wrapped = {0};
    put_frame(&plain, frames, call_id, first, second);
    frames->broken =
        (frames->layer && put_wrapped(&wrapped, frames, hd_packet_bytes(&plain), err) < 0) ||
        hd_socket_send(frames->fd, hd_packet_bytes(frames->layer ? &wrapped : &plain),
                       hd_deadline_in(frames->timeout_ms, frames->cancel), err) < 0;
    return frames->broken ? -1 : 0;
}

static int fail_malformed(hd_error *err)
{
    return hd_fail(err, 0, "check the address: it must be the daemon's RPC port, not its web port",
                   "the reply is not Hadoop's RPC");
}

bool hd_frames_threw(const hd_frames *frames, const char *name)
{
    const char *class = frames->exception;
    if (!class || !hd_ends_with(class, name))
        return false;
    size_t before = strlen(class) - strlen(name);
    return !before || strchr(".$", class[before - 1]);
}

static int fail_remote(hd_frames *frames, const Hd__Rpc__Response *header, hd_error *err)
{
    static const struct {
        const char *exception;
        int cause;
    } causes[] = {
        {"StandbyException", EAGAIN},       {"RetriableException", EAGAIN},
        {"NMNotYetReadyException", EAGAIN}, {"AccessControlException", EACCES},
        {"AuthorizationException", EACCES}, {"InvalidToken", EACCES},
        {"SaslException", EACCES},          {"ObserverRetryOnActiveException", EAGAIN},
    };
    hd_replace(&frames->exception, header->exception ?: "an exception");
    const char *message = header->message && *header->message ? header->message : frames->exception;
    const char *stack = strstr(message, "\n\tat ") ?: strchr(message, '\0');
    HD_AUTO(text) char *printable = hd_text_printable(message, stack - message);
    HD_AUTO(text) char *text = hd_text_trimmed(printable);
    hd_fail(err, 0, NULL, "%s", text);
    for (size_t i = 0; i < HD_COUNT(causes); i++)
        if (hd_frames_threw(frames, causes[i].exception))
            err->cause = causes[i].cause;
    if (hd_starts_with(text, "SIMPLE authentication is not enabled"))
        hd_hint(err, "the cluster is secure: point HADOOP_CONF_DIR at its own configuration, where "
                     "hadoop.security.authentication is kerberos");
    return -1;
}

/* Only an exception thrown by the call itself leaves the connection usable. */
static void *parse(hd_frames *frames, hd_bytes frame, int32_t call_id,
                   const ProtobufCMessageDescriptor *kind, hd_error *err)
{
    HD_AUTO(proto)
    Hd__Rpc__Response *header = hd_take_message(&frame, &hd__rpc__response__descriptor);
    bool is_ours = header && header->call_id == (uint32_t)call_id;
    if (header && header->status != SUCCESS) {
        frames->broken = !is_ours || call_id < 0 || header->status == FATAL;
        fail_remote(frames, header, err);
        return NULL;
    }
    void *body = is_ours ? hd_take_message(&frame, kind) : NULL;
    if ((frames->broken = !body))
        fail_malformed(err);
    return body;
}

static int read_plain(const hd_frames *frames, hd_deadline deadline, hd_packet *frame,
                      hd_error *err)
{
    HD_AUTO(packet) hd_packet prefix = {0};
    uint64_t len = 0;
    if (hd_socket_receive(frames->fd, 4, &prefix, deadline, err) < 0)
        return -1;
    hd_take_number(&(hd_bytes){prefix.at, prefix.len}, 4, &len);
    return len > LARGEST_FRAME ? fail_malformed(err)
                               : hd_socket_receive(frames->fd, len, frame, deadline, err);
}

static int unwrap_more(hd_frames *frames, hd_deadline deadline, hd_error *err)
{
    HD_AUTO(packet) hd_packet outer = {0};
    if (read_plain(frames, deadline, &outer, err) < 0)
        return -1;
    HD_AUTO(proto)
    Hd__Rpc__Sasl *message =
        parse(frames, hd_packet_bytes(&outer), HD_CALL_SASL, &hd__rpc__sasl__descriptor, err);
    if (!message) {
        /* Anyone could have sent it, so no caller may act on its class. */
        hd_replace(&frames->exception, NULL);
        return -1;
    }
    if (message->state != HD_SASL_WRAP)
        return fail_malformed(err);
    return frames->layer->unwrap(frames->layer, hd_bytes_from_proto(message->token),
                                 &frames->unwrapped, err);
}

/* A frame may end anywhere in what was wrapped. */
static int read_wrapped(hd_frames *frames, hd_deadline deadline, hd_packet *frame, hd_error *err)
{
    for (;;) {
        hd_bytes held = hd_packet_bytes(&frames->unwrapped), whole;
        uint64_t len = 0;
        if (hd_take_number(&held, 4, &len) && hd_take_bytes(&held, len, &whole)) {
            hd_packet rest = {0};
            hd_put_bytes(frame, whole);
            hd_put_bytes(&rest, held);
            hd_drop_packet(&frames->unwrapped);
            frames->unwrapped = rest;
            return 0;
        }
        if (len > LARGEST_FRAME)
            return fail_malformed(err);
        if (unwrap_more(frames, deadline, err) < 0)
            return -1;
    }
}

void *hd_frames_receive(hd_frames *frames, int32_t call_id, const ProtobufCMessageDescriptor *kind,
                        hd_error *err)
{
    hd_deadline deadline = hd_deadline_in(frames->timeout_ms, frames->cancel);
    HD_AUTO(packet) hd_packet frame = {0};
    int result = frames->layer ? read_wrapped(frames, deadline, &frame, err)
                               : read_plain(frames, deadline, &frame, err);
    frames->broken = result < 0;
    return result < 0 ? NULL : parse(frames, hd_packet_bytes(&frame), call_id, kind, err);
}

void hd_frames_clear(hd_frames *frames)
{
    hd_drop_fd(&frames->fd);
    if (frames->layer)
        frames->layer->free(frames->layer);
    hd_drop_packet(&frames->unwrapped);
    free(frames->exception);
    *frames = (hd_frames){.fd = -1, .broken = true};
}
