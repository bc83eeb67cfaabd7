#include "client/relay.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "channel/address.h"

enum { ANSWER_MS = 10000, RETRY_MS = 1000, RETRY_UNREACHABLE_MS = 60000 };

void hd_drop_relay(hd_relay *relay)
{
    hd_line_free(HD_TAKE(relay->line));
    relay->run->relay = NULL;
}

static ssize_t read_through(void *context, const char *name, int64_t offset, char *bytes,
                            size_t len)
{
    hd_relay *relay = context;
    hd_line_send(relay->line,
                 json_pack("{ss so sI sI}", "event", "read", "name", hd_json_string(name), "offset",
                           (json_int_t)offset, "length", (json_int_t)len));
    HD_AUTO(json) json_t *answer = hd_line_hear(relay->line, ANSWER_MS);
    size_t got;
    const char *payload = hd_message_payload(answer, &got);
    if (hd_message_is(answer, "bytes") && got <= len) {
        memcpy(bytes, payload, got);
        return (ssize_t)got;
    }
    if (!hd_message_is(answer, "stored")) {
        relay->broke = !hd_message_is(answer, "finished");
        relay->retry_ms = hd_clock_steady_ms() + RETRY_MS;
        hd_drop_relay(relay);
    }
    return -1;
}

void hd_relay_tend(hd_relay *relay)
{
    HD_AUTO(lease) hd_lease lease = {0};
    hd_error err; /* the store serves meanwhile */
    if (relay->line || hd_lease_load(relay->run, &lease, &err) < 0)
        return;
    if (!*lease.address) /* it is back in a queue */
        relay->epoch = 0;
    if (!hd_channel_endpoint(lease.address) ||
        (lease.epoch == relay->epoch && hd_clock_steady_ms() < relay->retry_ms))
        return;
    relay->epoch = lease.epoch;
    relay->line = hd_line_open(relay->run, &lease, &err);
    relay->run->relay = relay->line ? read_through : NULL;
    relay->run->relay_context = relay;
    if (!relay->line)
        relay->retry_ms =
            hd_clock_steady_ms() + (err.cause == ETIMEDOUT ? RETRY_UNREACHABLE_MS : RETRY_MS);
}
