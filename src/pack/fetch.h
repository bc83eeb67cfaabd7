#ifndef HD_PACK_FETCH_H
#define HD_PACK_FETCH_H
#include "base/json.h"
#include "base/progress.h"
#include "pack/cache.h"
#include "pack/witness.h"

/* Makes sure that the cache has one of a manifest's layers, whole and true to its digest. Of all
 * who ask at once, one fetches it. Gives its seal, and returns its directory, which the caller
 * frees. */
char *hd_fetch_layer(const hd_cache *cache, const char *store, const json_t *layer,
                     hd_progress *progress, hd_witness *seal, hd_error *err);

/* Says that this many nodes may be fetching the same layers now, and which of them, from 0, this
 * is. From then on this process and its forks keep to their part of the store's capacity. */
void hd_fetch_share_store(int nodes, int place);

typedef struct {
    int threads;
    size_t first;     /* the layer to begin with, so that nodes want different blocks */
    int64_t delay_ms; /* hd_fetch_layer lets this pass, from hd_fetch_share_store, before it asks */
} hd_fetch_pace;

/* How this node is to fetch so many layers. */
hd_fetch_pace hd_fetch_pace_for(const char *store, size_t layers);

#endif
