#include "pack/gc.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "pack/cache.h"
#include "pack/manifest.h"
#include "pack/path.h"

typedef struct {
    const hd_gc *gc;
    hd_cache *cache;
    json_t *layers; /* the set that the kept environments are made of */
} collection;

/* Bytes that a tree holds, other than those of an environment's links to layers. */
static int64_t measure(const char *path, bool counts_shared)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return 0;
    if (!S_ISDIR(info.st_mode))
        return counts_shared || info.st_nlink == 1 ? info.st_size : 0;
    hd_error ignored; /* the removal reports it */
    HD_AUTO(strings) hd_strings names = {0};
    hd_dir_list(path, &names, &ignored);
    int64_t bytes = 0;
    for (size_t i = 0; i < names.count; i++) {
        HD_AUTO(text) char *child = hd_path_join(path, names.items[i]);
        bytes += measure(child, counts_shared);
    }
    return bytes;
}

static bool was_used_lately(const collection *all, const char *area, const hd_strings *files)
{
    for (size_t i = 0; i < files->count; i++) {
        struct stat info;
        HD_AUTO(text) char *path = hd_cache_path(all->cache, area, files->items[i], "");
        if (lstat(path, &info) == 0 &&
            hd_clock_wall_ms() - info.st_mtime * 1000 < all->gc->cache_age_ms)
            return true;
    }
    return false;
}

static void keep_layers(const collection *all, const char *digest)
{
    hd_error ignored; /* an environment works without its layers, being made of hard links */
    HD_AUTO(json) json_t *manifest = hd_manifest_load(hd_cache_root(all->cache), digest, &ignored);
    HD_AUTO(json) json_t *layers = hd_manifest_layers(manifest);
    size_t i;
    const json_t *layer;
    json_array_foreach (layers, i, layer)
        json_object_set_new(all->layers, hd_json_text(layer, "digest", ""), json_true());
}

/* Nobody else has the cache open, so all in tmp was left by commands that were killed. */
static bool is_kept(const collection *all, const char *area, const char *name,
                    const hd_strings *files)
{
    return !hd_equal(area, "tmp") &&
           (hd_cache_is_held(all->cache, area, name) || was_used_lately(all, area, files) ||
            (hd_equal(area, "layers") && json_object_get(all->layers, name)));
}

static int sweep_entry(const collection *all, const char *area, const char *name,
                       const hd_strings *files, hd_error *err)
{
    if (is_kept(all, area, name, files)) {
        if (hd_equal(area, "envs"))
            keep_layers(all, name);
        return 0;
    }
    int64_t bytes = 0;
    /* Backwards, so that the file which vouches for a directory goes before it. */
    for (size_t i = files->count; i-- > 0;) {
        HD_AUTO(text) char *path = hd_cache_path(all->cache, area, files->items[i], "");
        bytes += measure(path, hd_equal(area, "layers"));
        if (!all->gc->dry_run && hd_tree_remove(path, err) < 0)
            return -1;
    }
    HD_AUTO(text) char *entry = hd_cache_path(all->cache, area, name, "");
    all->gc->tell(all->gc->context, entry, bytes);
    return 0;
}

/* HOWDAH_CACHE may name a directory that has a tmp or an envs of the user's own. */
static bool is_ours(const char *name)
{
    return hd_digest_is_valid(name) || hd_starts_with(name, HD_CACHE_STEM);
}

static int sweep_area(const collection *all, const char *area, hd_error *err)
{
    HD_AUTO(text) char *dir = hd_path_join(hd_cache_root(all->cache), area);
    HD_AUTO(strings) hd_strings names = {0};
    if (hd_dir_list(dir, &names, err) < 0)
        return -1;
    hd_strings_sort(&names);
    for (size_t first = 0, next = 0; first < names.count; first = next) {
        size_t len = strcspn(names.items[first], ".");
        HD_AUTO(text) char *name = hd_copy_part(names.items[first], len);
        while (next < names.count && hd_starts_with(names.items[next], name) &&
               strcspn(names.items[next], ".") == len)
            next++;
        if (is_ours(name) &&
            sweep_entry(all, area, name, &(hd_strings){names.items + first, next - first}, err) < 0)
            return -1;
    }
    return 0;
}

int hd_gc_cache(const hd_gc *gc, hd_error *err)
{
    HD_AUTO(cache) hd_cache *cache = hd_cache_open_alone(err);
    HD_AUTO(json) json_t *layers = json_object();
    for (size_t i = 0; cache && hd_cache_areas[i]; i++)
        if (sweep_area(&(collection){gc, cache, layers}, hd_cache_areas[i], err) < 0)
            return -1;
    return cache ? 0 : -1;
}
