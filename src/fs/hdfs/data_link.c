#include "fs/hdfs/data_link.h"

#include <errno.h>
#include <string.h>

#include "fs/driver.h"
#include "hadoop/rpc/socket.h"

enum {
    /* Small enough that the bytes are still in the processor's cache when they are used. */
    RECEIVE_SIZE = 256 * 1024,
    LARGEST_MESSAGE = 1 << 20,
    LARGEST_WRAP = 1 << 24,
    LONGEST_VARINT = 5,
};

hd_data_link *hd_data_link_new(int fd, int timeout_ms)
{
    hd_data_link *link = HD_NEW(hd_data_link);
    *link = (hd_data_link){fd, timeout_ms};
    return link;
}

void hd_data_link_free(hd_data_link *link)
{
    if (!link)
        return;
    hd_drop_fd(&link->fd);
    hd_drop_mechanism(&link->layer);
    hd_ctr_free(link->encrypting);
    hd_ctr_free(link->decrypting);
    hd_drop_packet(&link->received);
    hd_drop_packet(&link->sealed);
    free(link);
}

static hd_deadline deadline_of(const hd_data_link *link)
{
    return hd_deadline_in(link->timeout_ms, hd_fs_check_interrupt);
}

static int put_wrapped(hd_mechanism *layer, hd_bytes plain, hd_packet *out, hd_error *err)
{
    for (hd_bytes part;
         plain.len && hd_take_bytes(&plain, HD_MIN(plain.len, layer->most_plain), &part);) {
        HD_AUTO(packet) hd_packet token = {0};
        if (layer->wrap(layer, part, &token, err) < 0)
            return -1;
        hd_put_number(out, 4, token.len);
        hd_put_bytes(out, hd_packet_bytes(&token));
    }
    return 0;
}

int hd_data_link_send(hd_data_link *link, hd_bytes bytes, hd_error *err)
{
    hd_packet *sealed = &link->sealed;
    sealed->len = 0;
    if (link->encrypting)
        hd_ctr_apply(link->encrypting, bytes.at, hd_put_room(sealed, bytes.len), bytes.len);
    else if (link->layer && put_wrapped(link->layer, bytes, sealed, err) < 0)
        return -1;
    if (hd_fs_check_interrupt(err) < 0)
        return -1;
    return hd_socket_send(link->fd, sealed->len ? hd_packet_bytes(sealed) : bytes,
                          deadline_of(link), err);
}

int hd_data_link_send_message(hd_data_link *link, hd_bytes prefix, const ProtobufCMessage *message,
                              hd_error *err)
{
    HD_AUTO(packet) hd_packet out = {0};
    hd_put_bytes(&out, prefix);
    hd_put_message(&out, message);
    return hd_data_link_send(link, hd_packet_bytes(&out), err);
}

static int receive_wrapped(hd_data_link *link, hd_error *err)
{
    HD_AUTO(packet) hd_packet prefix = {0}, token = {0};
    uint64_t len = 0;
    if (hd_socket_receive(link->fd, 4, &prefix, deadline_of(link), err) < 0)
        return -1;
    hd_take_number(&(hd_bytes){prefix.at, prefix.len}, 4, &len);
    if (len > LARGEST_WRAP)
        return hd_data_link_refuse_reply(err);
    if (hd_socket_receive(link->fd, len, &token, deadline_of(link), err) < 0)
        return -1;
    hd_mechanism *layer = link->layer;
    if (layer->unwrap(layer, hd_packet_bytes(&token), &link->received, err) == 0)
        return 0;
    err->cause = EAGAIN;
    return -1;
}

static int receive(hd_data_link *link, hd_error *err)
{
    if (hd_fs_check_interrupt(err) < 0)
        return -1;
    if (link->layer)
        return receive_wrapped(link, err);
    unsigned char *into = hd_put_room(&link->received, RECEIVE_SIZE);
    ssize_t got = hd_socket_receive_some(link->fd, into, RECEIVE_SIZE, deadline_of(link), err);
    link->received.len -= RECEIVE_SIZE - HD_MAX(got, 0);
    if (got > 0 && link->decrypting)
        hd_ctr_apply(link->decrypting, into, into, got);
    return got < 0 ? -1 : 0;
}

unsigned char *hd_data_link_take(hd_data_link *link, size_t len, hd_error *err)
{
    hd_packet *held = &link->received;
    while (!held->at || held->len - link->taken < len) {
        if (held->at && link->taken) {
            held->len -= link->taken;
            memmove(held->at, held->at + link->taken, held->len);
            link->taken = 0;
        }
        if (receive(link, err) < 0)
            return NULL;
    }
    link->taken += len;
    return held->at + link->taken - len;
}

void *hd_data_link_take_message(hd_data_link *link, const ProtobufCMessageDescriptor *kind,
                                hd_error *err)
{
    uint64_t len = 0;
    bool has_more = true;
    for (int i = 0; has_more && i < LONGEST_VARINT; i++) {
        const unsigned char *byte = hd_data_link_take(link, 1, err);
        if (!byte)
            return NULL;
        len |= (uint64_t)(*byte & 0x7f) << 7 * i;
        has_more = *byte & 0x80;
    }
    void *message = NULL;
    if (!has_more && len <= LARGEST_MESSAGE) {
        const unsigned char *packed = hd_data_link_take(link, len, err);
        if (!packed)
            return NULL;
        message = protobuf_c_message_unpack(kind, NULL, len, packed);
    }
    if (!message)
        hd_data_link_refuse_reply(err);
    return message;
}
