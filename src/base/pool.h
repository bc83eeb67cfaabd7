#ifndef HD_BASE_POOL_H
#define HD_BASE_POOL_H
#include <stddef.h>

#include "base/error.h"

typedef int hd_pool_work(void *context, size_t index, hd_error *err);

/* Calls work for each index below count, starting them in order, on at most `threads` threads,
 * the caller's among them. After the first failure, which is the one reported, no more start.
 * No thread outlives the call, so it is safe to fork afterwards. */
int hd_pool_run(size_t count, int threads, hd_pool_work *work, void *context, hd_error *err);

#endif
