#include "fs/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/pool.h"
#include "base/text.h"
#include "fs/download.h"
#include "fs/driver.h"

typedef struct hd_fs_copy copy;

static void add_copy(hd_fs_transfer *transfer, const char *from, const hd_fs_entry *entry,
                     const char *to)
{
    if ((transfer->count & (transfer->count - 1)) == 0)
        transfer->copies = hd_resize(transfer->copies, transfer->count * 2 + 1, sizeof(copy));
    copy *added = &transfer->copies[transfer->count++];
    *added = (copy){hd_copy(from), hd_copy(to), *entry};
    added->entry.name = NULL;
    if (entry->is_dir)
        return;
    transfer->files++;
    bool unknown = transfer->bytes < 0 || entry->size < 0 || entry->is_special;
    transfer->bytes = unknown ? -1 : hd_fs_add_size(transfer->bytes, entry);
}

/* The linked directories that lead to where the plan now is, by their real paths. */
typedef struct trail {
    const char *path;
    const struct trail *outer;
} trail;

static int add_tree(hd_fs_transfer *transfer, const char *from, const hd_fs_entry *entry,
                    const char *to, const trail *outer, hd_error *err)
{
    const char *local = hd_fs_local_path(from);
    HD_AUTO(text) char *real = local ? realpath(local, NULL) : NULL;
    for (const trail *at = outer; at && real; at = at->outer)
        if (at->path && hd_url_path_within(at->path, real))
            return hd_refuse(err, "remove the link", "%s is a link to a directory that holds it",
                             from);
    HD_AUTO(listing) hd_fs_listing tree = {0};
    if (hd_fs_walk(from, &tree, err) < 0)
        return -1;
    add_copy(transfer, from, entry, to);
    for (size_t i = 0; i < tree.count; i++) {
        const hd_fs_entry *inner = &tree.entries[i];
        HD_AUTO(text) char *inner_from = hd_url_join(from, inner->name);
        HD_AUTO(text) char *inner_to = hd_url_join(to, inner->name);
        if (hd_fs_check(inner_to, err) < 0)
            return -1;
        if (inner->is_special) {
            HD_AUTO(text) char *shown = hd_url_shown(inner_from);
            hd_say("left out %s, which is %s", shown,
                   inner->is_link ? "a link to no file" : "not a file");
        } else if (!inner->is_dir || !inner->is_link) {
            add_copy(transfer, inner_from, inner, inner_to);
        } else if (add_tree(transfer, inner_from, inner, inner_to, &(trail){real, outer}, err) <
                   0) {
            return -1;
        }
    }
    return 0;
}

int hd_fs_transfer_add(hd_fs_transfer *transfer, const char *from, const hd_fs_entry *entry,
                       const char *to, hd_error *err)
{
    if (entry->is_dir)
        return add_tree(transfer, from, entry, to, NULL, err);
    add_copy(transfer, from, entry, to);
    return 0;
}

typedef struct {
    const copy **queue;
    int streams_for_one;
    hd_progress *progress;
} batch;

static int upload(const copy *item, const char *path, const batch *run, hd_error *err)
{
    HD_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return hd_fail(err, errno, NULL, "reading %s", path);
    hd_fs_source source = hd_fs_source_of(fd);
    source.streams = run->streams_for_one;
    source.progress = run->progress;
    return hd_fs_write(item->to, &source, hd_fs_copy_mode(&item->entry), err);
}

static int run_copy(void *context, size_t index, hd_error *err)
{
    const batch *run = context;
    const copy *item = run->queue[index];
    const char *path = hd_fs_local_path(item->from);
    if (item->entry.is_dir)
        return hd_fs_mkdir(item->to, hd_fs_copy_mode(&item->entry), err);
    if (path)
        return upload(item, path, run, err);
    return hd_fs_download_entry(item->from, &item->entry, hd_fs_local_path(item->to),
                                run->streams_for_one, run->progress, err);
}

static size_t depth_of(const copy *item)
{
    size_t slashes = 0;
    for (const char *at = item->to; *at; at++)
        slashes += at[0] == '/' && at[1] && at[1] != '/';
    return slashes;
}

/* Directories go first, from the top down, so that each gets its own mode. Then the largest
 * files, so that none is left to run alone at the end. */
static int compare_copies(const void *a, const void *b)
{
    const copy *one = *(const copy *const *)a, *other = *(const copy *const *)b;
    if (one->entry.is_dir != other->entry.is_dir)
        return one->entry.is_dir ? -1 : 1;
    if (one->entry.is_dir)
        return (int)depth_of(one) - (int)depth_of(other);
    return (one->entry.size < other->entry.size) - (one->entry.size > other->entry.size);
}

static bool can_run_together(const copy *one, const copy *other)
{
    return one->entry.is_dir == other->entry.is_dir &&
           (!one->entry.is_dir || depth_of(one) == depth_of(other));
}

int hd_fs_transfer_run(const hd_fs_transfer *transfer, int streams, hd_progress *progress,
                       hd_error *err)
{
    HD_AUTO(memory) const copy **queue = hd_alloc(transfer->count + 1, sizeof(const copy *));
    int large = 0;
    for (size_t i = 0; i < transfer->count; i++) {
        queue[i] = &transfer->copies[i];
        large += queue[i]->entry.size >= HD_FS_LARGE_SIZE / 4;
    }
    qsort(queue, transfer->count, sizeof(const copy *), compare_copies);
    for (size_t start = 0, end = 0; start < transfer->count; start = end) {
        while (end < transfer->count && can_run_together(queue[start], queue[end]))
            end++;
        batch run = {queue + start, HD_MAX(streams / HD_MAX(large, 1), 1), progress};
        if (hd_pool_run(end - start, streams, run_copy, &run, err) < 0)
            return -1;
    }
    return 0;
}

void hd_drop_transfer(hd_fs_transfer *transfer)
{
    for (size_t i = 0; i < transfer->count; i++) {
        free(transfer->copies[i].from);
        free(transfer->copies[i].to);
    }
    free(transfer->copies);
    *transfer = (hd_fs_transfer){0};
}
