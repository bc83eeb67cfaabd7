#include "keep/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/units.h"
#include "fs/fs.h"
#include "fs/url.h"
#include "job/sweep.h"

enum { MOST_LOADS = 5 };
#define LARGEST_SNAPSHOT (4 * HD_GIB)

static char *narrowed(const char *folder, const char *name, int trial)
{
    HD_AUTO(text) char *url = name ? hd_url_join(folder, name) : hd_copy(folder);
    return trial < 0 ? HD_TAKE(url) : hd_trial_folder(url, trial);
}

hd_kept_place hd_kept_place_at(const char *run_url, const char *checkpoints, int trial)
{
    return (hd_kept_place){hd_copy(run_url), narrowed(run_url, "kept", trial),
                           narrowed(run_url, HD_KEPT_OUTPUTS, trial),
                           narrowed(checkpoints, NULL, trial),
                           narrowed(run_url, HD_KEPT_ASIDE, trial)};
}

hd_kept_place hd_kept_place_of(const hd_run *run, const hd_job *job, int trial)
{
    HD_AUTO(text) char *checkpoints = hd_run_checkpoint_dir(run, job);
    return hd_kept_place_at(run->url, checkpoints, trial);
}

void hd_drop_kept_place(hd_kept_place *place)
{
    free(place->run);
    free(place->kept);
    free(place->outputs);
    free(place->checkpoints);
    free(place->aside);
    *place = (hd_kept_place){0};
}

char *hd_kept_object_url(const hd_kept_place *place, const char *digest)
{
    return hd_format("%s/objects%s%s", place->kept, *digest ? "/" : "", digest);
}

void hd_drop_snapshot(hd_snapshot *snapshot)
{
    json_decref(snapshot->header);
    hd_drop_kept_tree(&snapshot->tree);
    *snapshot = (hd_snapshot){0};
}

static char *snapshot_url(const hd_kept_place *place, int64_t number)
{
    return hd_format("%s/snapshots/%016" PRIx64, place->kept, number);
}

static int list_folder(const char *url, hd_fs_listing *listing, hd_error *err)
{
    return hd_fs_list(url, listing, err) < 0 && err->cause != ENOENT ? -1 : 0;
}

static int list_snapshots(const hd_kept_place *place, hd_fs_listing *listing, hd_error *err)
{
    HD_AUTO(text) char *url = hd_format("%s/snapshots", place->kept);
    return list_folder(url, listing, err);
}

static int64_t number_of(const hd_fs_entry *entry)
{
    return strtoll(entry->name, NULL, 16);
}

static int load_numbered(const hd_kept_place *place, int64_t number, hd_snapshot *snapshot,
                         hd_error *err)
{
    HD_AUTO(text) char *url = snapshot_url(place, number);
    size_t len;
    HD_AUTO(text) char *text = hd_fs_load(url, LARGEST_SNAPSHOT, &len, err);
    hd_drop_snapshot(snapshot);
    if (!text)
        return -1;
    if (!(snapshot->header = hd_kept_tree_read(text, len, place->run, &snapshot->tree, err)))
        return hd_wrap(err, "reading the list of kept files %s", url);
    snapshot->number = number;
    hd_kept_tree_sort(&snapshot->tree);
    return 0;
}

int hd_snapshot_load(const hd_kept_place *place, hd_snapshot *snapshot, hd_error *err)
{
    hd_drop_snapshot(snapshot);
    for (int loads = 1;; loads++) {
        HD_AUTO(listing) hd_fs_listing all = {0};
        if (list_snapshots(place, &all, err) < 0)
            return -1;
        int result = 0;
        /* A power cut can leave the latest damaged, and the one before it is then still there. */
        for (size_t i = all.count; i-- > 0;)
            if ((result = load_numbered(place, number_of(&all.entries[i]), snapshot, err)) == 0 ||
                err->cause != EBADMSG)
                break;
        /* ENOENT means that a later snapshot has just replaced this one, so list them again. */
        if (result == 0 || err->cause != ENOENT || loads == MOST_LOADS)
            return result;
    }
}

static int write_next(const hd_kept_place *place, hd_snapshot *snapshot, int64_t epoch,
                      hd_error *err)
{
    snapshot->number = HD_MAX(snapshot->number + 1, HD_FIRST_OF_EPOCH(epoch));
    HD_AUTO(text) char *url = snapshot_url(place, snapshot->number), *text = NULL;
    size_t len = 0;
    FILE *memory = hd_must(open_memstream(&text, &len));
    hd_kept_tree_write(&snapshot->tree, snapshot->header, place->run, memory);
    fclose(memory);
    return hd_fs_save(url, text, len, 0600, err) < 0 ? -1 : hd_kept_sync(url, err);
}

static int refuse_deposed(hd_error *err)
{
    hd_fail(err, 0, NULL, "another coordinator has taken the run's files over");
    err->cause = ESTALE;
    return -1;
}

static int check_epoch(const hd_fs_listing *all, const hd_snapshot *snapshot, hd_error *err)
{
    int64_t next_epoch = HD_FIRST_OF_EPOCH((snapshot->number >> 32) + 1);
    return all->count && number_of(&all->entries[all->count - 1]) >= next_epoch
               ? refuse_deposed(err)
               : 0;
}

int hd_snapshot_check_epoch(const hd_kept_place *place, const hd_snapshot *snapshot, hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing all = {0};
    return list_snapshots(place, &all, err) < 0 ? -1 : check_epoch(&all, snapshot, err);
}

int hd_snapshot_commit(const hd_kept_place *place, hd_snapshot *snapshot, int64_t epoch,
                       hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing all = {0};
    if (write_next(place, snapshot, epoch, err) < 0 || list_snapshots(place, &all, err) < 0 ||
        check_epoch(&all, snapshot, err) < 0)
        return -1;
    for (size_t i = 0; i < all.count; i++) {
        HD_AUTO(text) char *url = snapshot_url(place, number_of(&all.entries[i]));
        hd_error ignored; /* the next commit tries again */
        if (number_of(&all.entries[i]) < snapshot->number)
            hd_fs_remove(url, false, &ignored);
    }
    return 0;
}

int hd_snapshot_take_over(const hd_kept_place *place, int64_t epoch, hd_snapshot *snapshot,
                          hd_error *err)
{
    if (hd_snapshot_load(place, snapshot, err) < 0)
        return -1;
    epoch = epoch ?: (snapshot->number >> 32) + 1;
    if (snapshot->number >= HD_FIRST_OF_EPOCH(epoch + 1))
        return refuse_deposed(err);
    for (int64_t loaded = snapshot->number;;) {
        HD_AUTO(listing) hd_fs_listing all = {0};
        if (write_next(place, snapshot, epoch, err) < 0 || list_snapshots(place, &all, err) < 0)
            return -1;
        /* The earlier writer may have committed once more, before it could see ours. */
        int64_t theirs = 0, ours = snapshot->number;
        for (size_t i = 0; i < all.count; i++)
            if (number_of(&all.entries[i]) < HD_FIRST_OF_EPOCH(epoch))
                theirs = number_of(&all.entries[i]);
        if (theirs <= loaded)
            return 0;
        if (load_numbered(place, loaded = theirs, snapshot, err) < 0)
            return -1;
        snapshot->number = ours;
    }
}

void hd_kept_list_objects(const hd_kept_tree *tree, json_t *digests)
{
    EACH_KEPT (tree, file) {
        const char *rest = file->kind == HD_KEPT_FILE && !file->stored ? file->content : "";
        for (hd_piece piece = {0}; hd_piece_next(&rest, &piece);)
            json_object_set_new(digests, piece.digest.hex, json_true());
    }
}

int hd_kept_find_objects(const hd_kept_place *place, json_t *digests, hd_error *err)
{
    HD_AUTO(text) char *url = hd_kept_object_url(place, "");
    HD_AUTO(listing) hd_fs_listing all = {0};
    if (list_folder(url, &all, err) < 0)
        return -1;
    for (size_t i = 0; i < all.count; i++)
        json_object_set_new(digests, all.entries[i].name, json_true());
    return 0;
}

static int remove_listed(void *urls, size_t index, hd_error *err)
{
    const char *url = ((const hd_strings *)urls)->items[index];
    return hd_fs_remove(url, false, err) < 0 && err->cause != ENOENT ? -1 : 0;
}

int hd_kept_sweep(const hd_kept_place *place, const hd_kept_tree *tree, const hd_kept_tree *earlier,
                  hd_error *err)
{
    HD_AUTO(json) json_t *used = hd_must(json_object()), *known = hd_must(json_object());
    HD_AUTO(text) char *folder = hd_kept_object_url(place, "");
    HD_AUTO(listing) hd_fs_listing all = {0};
    hd_kept_list_objects(tree, used);
    if (earlier)
        hd_kept_list_objects(earlier, known);
    /* Include the drafts that lost nodes left. */
    else if (hd_fs_list_with_drafts(folder, &all, err) < 0 && err->cause != ENOENT)
        return -1;
    for (size_t i = 0; i < all.count; i++)
        json_object_set_new(known, all.entries[i].name, json_true());
    HD_AUTO(strings) hd_strings unused = {0};
    for (void *at = json_object_iter(known); at; at = json_object_iter_next(known, at))
        if (!json_object_get(used, json_object_iter_key(at)))
            hd_strings_take(&unused, hd_kept_object_url(place, json_object_iter_key(at)));
    return hd_pool_run(unused.count, HD_FS_STREAMS, remove_listed, &unused, err);
}

typedef struct {
    int fd;
    int64_t size;
} appending;

static int append(void *context, const void *bytes, size_t len, hd_error *err)
{
    appending *to = context;
    to->size += (int64_t)len;
    return hd_write_all(to->fd, bytes, len) < 0 ? hd_fail(err, errno, NULL, "writing a copy") : 0;
}

static int check_size(const char *url, int64_t found, int64_t size, hd_error *err)
{
    return found == size
               ? 0
               : hd_fail(err, 0, NULL, "%s has %" PRId64 " bytes, and should have %" PRId64, url,
                         found, size);
}

int hd_kept_read_piece(const hd_kept_place *place, const hd_piece *piece, int fd, hd_error *err)
{
    HD_AUTO(text) char *url = hd_kept_object_url(place, piece->digest.hex);
    appending to = {fd};
    return hd_fs_read(url, 0, -1, append, &to, err) < 0
               ? -1
               : check_size(url, to.size, piece->size, err);
}

int hd_kept_read(const hd_kept_place *place, const hd_kept_file *file, int fd, hd_error *err)
{
    if (file->stored)
        return hd_fs_read(file->stored, 0, -1, append, &(appending){fd}, err);
    const char *rest = file->content;
    for (hd_piece piece = {0}; hd_piece_next(&rest, &piece);)
        if (hd_kept_read_piece(place, &piece, fd, err) < 0)
            return -1;
    return 0;
}

int hd_kept_set_attributes(const hd_kept_file *file, const char *path, hd_error *err)
{
    struct stat info;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {file->mtime_ns / 1000000000, file->mtime_ns % 1000000000}};
    if (stat(path, &info) < 0 ||
        chmod(path, (info.st_mode & 0666) |
                        (file->flags & HD_KEPT_EXECUTABLE ? (info.st_mode & 0444) >> 2 : 0)) < 0 ||
        (file->mtime_ns > 0 && utimensat(AT_FDCWD, path, times, 0) < 0))
        return hd_fail(err, errno, NULL, "writing %s", path);
    return 0;
}

static int download_content(const hd_kept_place *place, const hd_kept_file *file, const char *path,
                            hd_error *err)
{
    const char *rest = file->content;
    hd_piece piece = {0};
    bool is_one_piece = hd_piece_next(&rest, &piece) && !*rest;
    /* A large file is worth the request for its size, which lets it come in several streams. */
    if (file->size >= 16 * HD_MIB && (file->stored || is_one_piece)) {
        HD_AUTO(text)
        char *url = hd_copy(file->stored) ?: hd_kept_object_url(place, piece.digest.hex);
        struct stat info = {0};
        if (hd_fs_download(url, path, err) < 0)
            return -1;
        stat(path, &info);
        return file->stored ? 0 : check_size(url, info.st_size, file->size, err);
    }
    HD_AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return fd < 0 ? hd_fail(err, errno, NULL, "writing %s", path)
                  : hd_kept_read(place, file, fd, err);
}

int hd_kept_download(const hd_kept_place *place, const hd_kept_file *file, const char *path,
                     hd_error *err)
{
    return download_content(place, file, path, err) < 0 ? -1
                                                        : hd_kept_set_attributes(file, path, err);
}

bool hd_kept_is_full(const hd_error *err)
{
    return err->cause == EDQUOT || err->cause == ENOSPC;
}

int hd_kept_write_all(size_t count, int streams, hd_pool_work *work, void *context, hd_error *err)
{
    int result = hd_pool_run(count, streams, work, context, err);
    return result < 0 && count > 1 && err->cause == EDQUOT
               ? hd_pool_run(count, 1, work, context, err)
               : result;
}

/* The record's folder is private. A file that moves on to a checkpoint folder outside it is to be
 * as readable as one that the script wrote there. */
int hd_kept_mode(const char *url)
{
    return hd_fs_local_path(url) || hd_url_is_served(url) ? 0600 : 0666;
}

int hd_kept_sync(const char *url, hd_error *err)
{
    HD_AUTO(text) char *path = hd_copy(hd_fs_local_path(url));
    /* The folders up to the store's may be as new as the file. */
    for (bool is_last = !path; !is_last;) {
        HD_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
        /* Some filesystems cannot sync a folder. */
        if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL && errno != EROFS)
            return hd_fail(err, errno, NULL, "syncing %s", path);
        is_last = hd_equal(hd_path_name(path), "runs") || !strchr(path + 1, '/');
        char *parent = hd_path_parent(path);
        free(path);
        path = parent;
    }
    return 0;
}

int hd_kept_temporary_file(const char *folder, hd_error *err)
{
    HD_AUTO(text) char *path = hd_format("%s/.copy-XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return hd_fail(err, errno, NULL, "making a file in %s", folder);
    unlink(path);
    return fd;
}

int hd_kept_copy_range(int from, int64_t offset, int64_t size, int to, hd_error *err)
{
    /* The first shares the blocks where the filesystem can, but does not cross filesystems. */
    for (off_t at = offset; at < offset + size;) {
        size_t len = HD_MIN(offset + size - at, HD_GIB);
        ssize_t copied = copy_file_range(from, &at, to, NULL, len, 0);
        if (copied < 0 && errno != ENOSPC && errno != EDQUOT)
            copied = sendfile(to, from, &at, len);
        if (copied <= 0 && (copied == 0 || errno != EINTR))
            return hd_fail(err, copied ? errno : ESTALE, NULL, "making a copy");
    }
    return 0;
}
