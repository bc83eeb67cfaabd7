#ifndef HD_BASE_ERRAND_H
#define HD_BASE_ERRAND_H
#include "base/loop.h"

/* Blocking work on a thread of its own, so that a loop goes on meanwhile. */
typedef struct hd_errand hd_errand;

typedef void hd_errand_step(void *context);

/* Calls `work` on the thread. Then, in the loop, frees the errand and calls `done`. Where no thread
 * can be had, the work is done now. The process must not fork while any errand is under way. */
hd_errand *hd_errand_start(struct event_base *loop, hd_errand_step *work, hd_errand_step *done,
                           void *context);

/* Waits for the work and frees the errand; `done` is not called. Accepts NULL. */
void hd_errand_join(hd_errand *errand);

#endif
