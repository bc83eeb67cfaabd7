#include "hadoop/wire.h"

#include <string.h>

hd_bytes hd_bytes_of(const char *text)
{
    return (hd_bytes){(const unsigned char *)text, strlen(text)};
}

bool hd_bytes_are(hd_bytes bytes, const char *text)
{
    return bytes.len == strlen(text) && (!bytes.len || memcmp(bytes.at, text, bytes.len) == 0);
}

char *hd_bytes_copy(hd_bytes bytes)
{
    char *copy = hd_alloc(bytes.len + 1, 1);
    return bytes.len ? memcpy(copy, bytes.at, bytes.len) : copy;
}

bool hd_take_bytes(hd_bytes *in, uint64_t len, hd_bytes *taken)
{
    if (len > in->len)
        return false;
    *taken = (hd_bytes){in->at, len};
    if (len)
        *in = (hd_bytes){in->at + len, in->len - len};
    return true;
}

bool hd_take_number(hd_bytes *in, size_t size, uint64_t *value)
{
    hd_bytes digits;
    if (!hd_take_bytes(in, size, &digits))
        return false;
    *value = 0;
    for (size_t i = 0; i < size; i++)
        *value = *value << 8 | digits.at[i];
    return true;
}

/* A byte up to 127, or one that announces 1 to 8 more by counting down from 0x8f. The other first
 * bytes start negative numbers. */
bool hd_take_vint(hd_bytes *in, uint64_t *value)
{
    if (!hd_take_number(in, 1, value))
        return false;
    return *value < 0x80 ||
           (*value >= 0x88 && *value <= 0x8f && hd_take_number(in, 0x90 - *value, value));
}

bool hd_take_sized(hd_bytes *in, hd_bytes *taken)
{
    uint64_t len;
    return hd_take_vint(in, &len) && hd_take_bytes(in, len, taken);
}

/* protobuf-c has no call for the length that delimits a message. */
void *hd_take_message(hd_bytes *in, const ProtobufCMessageDescriptor *kind)
{
    uint64_t len = 0, byte = 0x80;
    for (int shift = 0; byte & 0x80; shift += 7) {
        if (shift > 28 || !hd_take_number(in, 1, &byte))
            return NULL;
        len |= (byte & 0x7f) << shift;
    }
    hd_bytes packed;
    return hd_take_bytes(in, len, &packed) ? protobuf_c_message_unpack(kind, NULL, len, packed.at)
                                           : NULL;
}

void hd_drop_packet(hd_packet *packet)
{
    if (packet->at)
        explicit_bzero(packet->at, packet->len);
    free(packet->at);
    *packet = (hd_packet){0};
}

unsigned char *hd_put_room(hd_packet *out, size_t len)
{
    if (!out->at || len > out->capacity - out->len) {
        out->capacity = HD_MAX(out->len + len, 2 * out->capacity + 64);
        out->at = hd_resize(out->at, out->capacity, 1);
    }
    out->len += len;
    return out->at + out->len - len;
}

void hd_put_bytes(hd_packet *out, hd_bytes bytes)
{
    if (bytes.len)
        memcpy(hd_put_room(out, bytes.len), bytes.at, bytes.len);
}

void hd_put_number(hd_packet *out, size_t size, uint64_t value)
{
    for (unsigned char *digits = hd_put_room(out, size); size-- > 0; value >>= 8)
        digits[size] = value & 0xff;
}

void hd_put_vint(hd_packet *out, uint64_t value)
{
    size_t size = 0;
    for (uint64_t rest = value > 127 ? value : 0; rest; rest >>= 8)
        size++;
    hd_put_number(out, 1, size ? 0x90 - size : value);
    hd_put_number(out, size, value);
}

void hd_put_sized(hd_packet *out, hd_bytes bytes)
{
    hd_put_vint(out, bytes.len);
    hd_put_bytes(out, bytes);
}

void hd_put_message(hd_packet *out, const ProtobufCMessage *message)
{
    size_t len = protobuf_c_message_get_packed_size(message), rest = len;
    for (; rest > 0x7f; rest >>= 7)
        hd_put_number(out, 1, rest | 0x80);
    hd_put_number(out, 1, rest);
    protobuf_c_message_pack(message, hd_put_room(out, len));
}
