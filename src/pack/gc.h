#ifndef HD_PACK_GC_H
#define HD_PACK_GC_H
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

typedef struct {
    bool dry_run;
    hd_strings forget;     /* the digests of environments to keep no longer */
    int64_t forget_age_ms; /* and all that were packed longer ago than this; -1 for none */
    int64_t cache_age_ms;  /* a cache entry that was not used for this long goes */
    /* Called for each thing that is removed, or would be. */
    void (*tell)(void *context, const char *url, int64_t bytes);
    void *context;
} hd_gc;

/* Both fail with cause EBUSY, having removed nothing, while their place is being filled. */

/* Removes the manifests that no run and no pin refers to, and then the layers that none lists.
 * Also the runtimes that newer ones have replaced. */
int hd_gc_store(const hd_gc *gc, const char *store, hd_error *err);

/* Removes this machine's old cache entries, but none that a task is using. */
int hd_gc_cache(const hd_gc *gc, hd_error *err);

/* Removes the entries that were used longest ago until this machine's cache holds no more than
 * HOWDAH_CACHE_LIMIT, or 20 GiB. What a task is using stays. While another process is filling the
 * cache it does nothing, so each should call it when it has filled its part, and has closed the
 * cache. It may take seconds. Problems are only said, on stderr. */
void hd_cache_trim(void);

#endif
