#ifndef HD_ENGINE_KUBERNETES_WEBSOCKET_H
#define HD_ENGINE_KUBERNETES_WEBSOCKET_H
#include <event2/buffer.h>

#include "base/error.h"

/* A client's side of WebSocket's framing (RFC 6455), without I/O. libcurl has it only from 8.11. */

/* Adds a binary message. */
void hd_websocket_put(struct evbuffer *out, const void *bytes, size_t len);

/* Moves frames from `in` to `message` until that is whole, and then returns 1. Returns 0 if more
 * must arrive first, and -1 if the server has closed or broken the protocol. Answers to pings are
 * added to `out`. */
int hd_websocket_take(struct evbuffer *in, struct evbuffer *message, struct evbuffer *out);

#endif
