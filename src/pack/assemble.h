#ifndef HD_PACK_ASSEMBLE_H
#define HD_PACK_ASSEMBLE_H
#include "base/json.h"
#include "pack/cache.h"

typedef struct {
    const hd_cache *cache;
    const char *store;
    const json_t *manifest;
    const char *dir;    /* is emptied, or made */
    const char *prefix; /* where dir will be when it is used; NULL for an archive, to go anywhere */
    bool shares_files;  /* with the cache, as read-only hard links, rather than having copies */
} hd_assembly;

/* Fetches the layers that the cache lacks, and puts all of them together in a directory. */
int hd_assemble(const hd_assembly *job, hd_error *err);

#endif
