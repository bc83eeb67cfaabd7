#ifndef HD_PACK_UNPACK_H
#define HD_PACK_UNPACK_H
#include "pack/cache.h"

/* What a manifest's digest stands for, in three forms. Each appears whole or not at all. */

/* Read-only in the cache, where all tasks share it. Returns its path, which the caller frees. If
 * it is there and whole, the store is not asked. Use hd_cache_hold on "envs" to keep it. */
char *hd_unpack_shared(const hd_cache *cache, const char *store, const char *digest, hd_error *err);

/* A copy that is the user's own, at an absolute path that is missing or an empty directory. */
int hd_unpack_copy(const hd_cache *cache, const char *store, const char *digest, const char *dir,
                   hd_error *err);

/* One archive, at a path or URL whose ending says the kind. */
int hd_unpack_archive(const hd_cache *cache, const char *store, const char *digest, const char *url,
                      hd_error *err);

#endif
