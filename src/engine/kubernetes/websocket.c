#include "engine/kubernetes/websocket.h"

#include <stdint.h>

#include "base/file.h"
#include "base/memory.h"

enum { FINAL = 0x80, MASKED = 0x80, OPCODE = 0x0f, LENGTH = 0x7f };
enum { BINARY = 2, CLOSE = 8, PING = 9, PONG = 10 };
enum { TWO_BYTES = 126, EIGHT_BYTES = 127, LARGEST_MESSAGE = 16 << 20 };

static size_t length_bytes(int code)
{
    return code == EIGHT_BYTES ? 8 : code == TWO_BYTES ? 2 : 0;
}

static void put_frame(struct evbuffer *out, int opcode, const unsigned char *bytes, size_t len)
{
    int code = len < TWO_BYTES ? (int)len : len <= UINT16_MAX ? TWO_BYTES : EIGHT_BYTES;
    HD_AUTO(memory) unsigned char *frame = hd_alloc(len + 15, 1);
    unsigned char *at = frame;
    *at++ = FINAL | opcode;
    *at++ = MASKED | code;
    for (size_t i = length_bytes(code); i-- > 0;)
        *at++ = (unsigned char)((uint64_t)len >> (8 * i));
    hd_random_name((char *)at, 5);
    const unsigned char *mask = at;
    at += 4;
    for (size_t i = 0; i < len; i++)
        *at++ = bytes[i] ^ mask[i % 4];
    evbuffer_add(out, frame, at - frame);
}

void hd_websocket_put(struct evbuffer *out, const void *bytes, size_t len)
{
    put_frame(out, BINARY, bytes, len);
}

int hd_websocket_take(struct evbuffer *in, struct evbuffer *message, struct evbuffer *out)
{
    for (unsigned char head[10] = {0}; evbuffer_copyout(in, head, sizeof head) >= 2;) {
        int opcode = head[0] & OPCODE, code = head[1] & LENGTH;
        size_t head_len = 2 + length_bytes(code);
        if (evbuffer_get_length(in) < head_len)
            break;
        uint64_t len = head_len == 2 ? code : 0;
        for (size_t i = 2; i < head_len; i++)
            len = len << 8 | head[i];
        if (opcode == CLOSE || head[1] & MASKED ||
            len > LARGEST_MESSAGE - evbuffer_get_length(message))
            return -1;
        if (evbuffer_get_length(in) < head_len + len)
            break;
        evbuffer_drain(in, head_len);
        if (opcode == PING)
            put_frame(out, PONG, evbuffer_pullup(in, (ssize_t)len), len);
        if (opcode > CLOSE) {
            evbuffer_drain(in, len);
            continue;
        }
        evbuffer_remove_buffer(in, message, len);
        if (head[0] & FINAL)
            return 1;
    }
    return 0;
}
