#ifndef HD_FS_HTTP_RETRY_H
#define HD_FS_HTTP_RETRY_H
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* HOWDAH_FS_TIMEOUT: how long a server may be silent, and how long failures are retried. */
int hd_retry_patience(int64_t *ms, hd_error *err);

/* One operation's failures so far. {0} is none. */
typedef struct {
    int failures, silences;
    int64_t waited_ms;
} hd_retry;

/* After a failure: waits and returns true if another try is worth it. That depends on the cause:
 *     EAGAIN        until the waits add up to the patience
 *     ETIMEDOUT     once more, since the silence used up the patience
 *     ECONNREFUSED  a host that has never answered is more likely a mistake, so only briefly
 * When it gives up on one of these, the cause becomes EAGAIN. Any other failure is final. */
bool hd_retry_again(hd_retry *retry, hd_error *err);

bool hd_retry_may_pass(const hd_error *err);

#endif
