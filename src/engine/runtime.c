#include "engine/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "env/cache/cache.h"
#include "env/layer/layer.h"
#include "env/self.h"
#include "fs/fs.h"

typedef struct {
    const char *dir_url, *suffix;
} destination;

void hd_drop_runtime(hd_runtime *runtime)
{
    free(runtime->url);
    *runtime = (hd_runtime){0};
}

/* Clients that race each leave a copy under a name of its own. All later ones take the oldest,
 * so nodes are asked for one. Returns 1 if there is any, else 0 or -1. */
static int find(destination to, const char *digest, hd_runtime *runtime, hd_error *err)
{
    HD_AUTO(text) char *folder = hd_format("%s/%s", to.dir_url, digest);
    HD_AUTO(listing) hd_fs_listing copies = {0};
    if (hd_fs_list(folder, &copies, err) < 0)
        return err->cause == ENOENT ? 0 : -1;
    const hd_fs_entry *oldest = NULL;
    for (size_t i = 0; i < copies.count; i++)
        if (hd_ends_with(copies.entries[i].name, to.suffix) &&
            (!oldest || copies.entries[i].mtime_ms < oldest->mtime_ms))
            oldest = &copies.entries[i];
    if (oldest)
        *runtime =
            (hd_runtime){hd_format("%s/%s", folder, oldest->name), oldest->size, oldest->mtime_ms};
    return oldest != NULL;
}

static int send_copy(int fd, destination to, const char *digest, hd_runtime *runtime, hd_error *err)
{
    char name[9];
    hd_random_name(name, sizeof name);
    HD_AUTO(text) char *url = hd_format("%s/%s/howdah-%s%s", to.dir_url, digest, name, to.suffix);
    hd_fs_source source = {.fd = fd, .size = lseek(fd, 0, SEEK_END)};
    hd_fs_entry sent;
    if (hd_fs_mkdir(to.dir_url, 0700, err) < 0 || hd_fs_write(url, &source, 0600, err) < 0 ||
        hd_fs_stat(url, &sent, err) < 0)
        return -1;
    *runtime = (hd_runtime){HD_TAKE(url), sent.size, sent.mtime_ms};
    return 0;
}

/* The memo is a stat cache of the files that went into the archive, with its digest as the note. */
static int publish_anew(const hd_cache *cache, const char *memo, destination to,
                        hd_runtime *runtime, hd_error *err)
{
    HD_AUTO(plan) hd_plan plan = {0};
    HD_AUTO(fd) int fd = hd_cache_scratch_file(cache, err);
    if (fd < 0 || hd_self_plan(&plan, err) < 0)
        return -1;
    hd_layer_content content = {&plan, plan.items, plan.count};
    hd_layer layer;
    if (hd_layer_write(&content, fd, to.suffix, &layer, err) < 0 ||
        hd_stat_cache_save(&plan.stat_cache, layer.digest.hex, memo, err) < 0)
        return -1;
    int found = find(to, layer.digest.hex, runtime, err);
    return found ? HD_MIN(found, 0) : send_copy(fd, to, layer.digest.hex, runtime, err);
}

static int memo_name(hd_digest *name, hd_error *err)
{
    HD_AUTO(text) char *self = hd_self_path(err);
    if (!self)
        return -1;
    HD_AUTO(text)
    char *key = hd_format("runtime\n%s\n%s", self, hd_getenv("LD_LIBRARY_PATH") ?: "");
    return hd_digest_of(key, strlen(key), name, err);
}

static int publish(destination to, hd_runtime *runtime, hd_error *err)
{
    hd_digest name;
    HD_AUTO(cache) hd_cache *cache = hd_cache_open(err);
    if (!cache || memo_name(&name, err) < 0)
        return -1;
    /* Of the clients on one machine, as in a sweep, only the first sends it. */
    HD_AUTO(fd) int lock = hd_cache_lock(cache, "memos", name.hex, err);
    if (lock < 0)
        return -1;
    HD_AUTO(text) char *memo = hd_cache_path(cache, "memos", name.hex, "");
    HD_AUTO(stat_cache) hd_stat_cache stat_cache = {0};
    int found = hd_stat_cache_load(&stat_cache, memo) && hd_stat_cache_holds(&stat_cache, "/")
                    ? find(to, stat_cache.note, runtime, err)
                    : 0;
    return found ? HD_MIN(found, 0) : publish_anew(cache, memo, to, runtime, err);
}

int hd_runtime_publish_as(const char *dir_url, const char *suffix, hd_runtime *runtime,
                          hd_error *err)
{
    *runtime = (hd_runtime){0};
    return publish((destination){dir_url, suffix}, runtime, err) < 0
               ? hd_wrap(err, "sending Howdah to %s", dir_url)
               : 0;
}

/* YARN knows no zstd, and gzip costs more time at both ends than it saves on a cluster's network.
 */
int hd_runtime_publish(const char *dir_url, hd_runtime *runtime, hd_error *err)
{
    return hd_runtime_publish_as(dir_url, ".tar", runtime, err);
}
