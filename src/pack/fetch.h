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

#endif
