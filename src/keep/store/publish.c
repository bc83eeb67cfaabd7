#include "keep/store/publish.h"

#include <errno.h>
#include <string.h>

#include "base/path.h"
#include "base/units.h"
#include "fs/fs.h"
#include "fs/url.h"
#include "keep/store/escape.h"

enum { FILES_AT_ONCE = 256 };

static char *task_of(const hd_snapshot *snapshot, int slot)
{
    const json_t *tasks = json_object_get(snapshot->header, "tasks");
    const char *name = json_string_value(json_array_get(tasks, slot));
    return name && *name && *name != '.' && !strchr(name, '/') ? hd_copy(name)
                                                               : hd_format("task-%d", slot);
}

/* A script may have a folder that is named like a task. */
static char *under_task(const hd_snapshot *snapshot, const hd_kept_file *file)
{
    const char *rest = file->path;
    for (int parts = hd_kept_is_live(file) ? 1 : 3; parts > 0 && strchr(rest, '/'); parts--)
        rest = strchr(rest, '/') + 1;
    for (HD_AUTO(text) char *task = task_of(snapshot, file->slot);;) {
        char *path = hd_format("%.*s%s/%s", (int)(rest - file->path), file->path, task, rest);
        HD_AUTO(text) char *folder = hd_copy_part(path, strlen(path) - strlen(rest) - 1);
        if (!hd_kept_tree_at(&snapshot->tree, folder).count &&
            !hd_kept_tree_below(&snapshot->tree, folder).count)
            return path;
        free(path);
        char *longer = hd_format("%s~", task);
        free(task);
        task = longer;
    }
}

void hd_kept_list_plain_paths(const hd_snapshot *snapshot, hd_strings *paths)
{
    const hd_kept_tree *tree = &snapshot->tree;
    EACH_KEPT (tree, file) {
        bool is_first = file == tree->files || !hd_equal(file[-1].path, file->path);
        if (file->kind == HD_KEPT_DELETED)
            hd_strings_add(paths, "");
        else if (is_first &&
                 (file->kind == HD_KEPT_FOLDER || !hd_kept_tree_below(tree, file->path).count))
            hd_strings_add(paths, file->path);
        else
            hd_strings_take(paths, under_task(snapshot, file));
    }
}

char *hd_kept_plain_url(const hd_kept_place *place, const char *plain_path)
{
    const char *root = hd_path_below(plain_path, HD_KEPT_OUTPUTS)       ? place->outputs
                       : hd_path_below(plain_path, HD_KEPT_CHECKPOINTS) ? place->checkpoints
                                                                        : place->aside;
    const char *name = plain_path + strcspn(plain_path, "/");
    name += *name == '/';
    HD_AUTO(text) char *escaped = hd_kept_escape(root, name);
    return hd_url_join(root, escaped);
}

static bool is_ours(const hd_kept_place *place, const char *url)
{
    return url && (hd_path_below(url, place->outputs) || hd_path_below(url, place->checkpoints) ||
                   hd_path_below(url, place->aside));
}

void hd_kept_note_stale(const hd_kept_place *place, const hd_kept_tree *last, hd_kept_tree *next)
{
    HD_AUTO(json) json_t *used = hd_must(json_object());
    EACH_KEPT (next, file)
        if (file->stored)
            json_object_set_new_nocheck(used, file->stored, json_true());
    size_t count = next->count;
    EACH_KEPT (last, file) {
        if (!is_ours(place, file->stored) || json_object_get(used, file->stored))
            continue;
        char *path = hd_format(HD_KEPT_STALE "/%016llx",
                               (unsigned long long)hd_hash(file->stored, strlen(file->stored)));
        hd_kept_tree_add(next,
                         (hd_kept_file){path, HD_KEPT_DELETED, .stored = hd_copy(file->stored)});
    }
    if (next->count > count)
        hd_kept_tree_sort(next);
}

typedef struct {
    hd_kept_file *file;
    char *target;
    char *source; /* an object that no other file needs, which is renamed; or NULL to copy */
    bool is_placed;
} placement;

typedef struct {
    const hd_kept_place *place;
    hd_publisher publisher;
    placement *items;
    size_t count;
    size_t first; /* of those that are being placed */
    bool renames; /* in this pass */
} publishing;

static void hd_drop_publishing(publishing *self)
{
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i].target);
        free(self->items[i].source);
    }
    free(self->items);
}

static int copy_to(const publishing *self, const hd_kept_file *file, const char *url, hd_error *err)
{
    HD_AUTO(fd) int fd = hd_kept_temporary_file(self->publisher.scratch, err);
    if (fd < 0 || hd_kept_read(self->place, file, fd, err) < 0)
        return -1;
    return hd_fs_write(url, &(hd_fs_source){.fd = fd, .size = lseek(fd, 0, SEEK_CUR)},
                       hd_kept_mode(url), err);
}

static bool exists(const char *url, int64_t size)
{
    hd_fs_entry entry;
    hd_error ignored;
    return hd_fs_stat(url, &entry, &ignored) == 0 && !entry.is_dir && entry.size == size;
}

static int place_file(void *context, size_t index, hd_error *err)
{
    const publishing *self = context;
    placement *item = &self->items[self->first + index];
    if (item->file->kind != HD_KEPT_FILE || hd_equal(item->file->stored, item->target) ||
        item->is_placed || self->renames != (item->source != NULL))
        return 0;
    int result = item->source ? hd_fs_rename(item->source, item->target, err) : -1;
    if (!item->source || (result < 0 && err->cause == EXDEV)) {
        hd_kept_file from = *item->file;
        from.stored = item->source ?: from.stored;
        result = copy_to(self, &from, item->target, err);
    }
    /* An earlier call may have got this far. */
    if (result < 0 && !(err->cause == ENOENT && exists(item->target, item->file->size)))
        return hd_wrap(err, "%s", hd_kept_own_path(item->file->path));
    item->is_placed = true;
    hd_error ignored; /* S3 has no modes */
    if (item->file->flags & HD_KEPT_EXECUTABLE)
        hd_fs_chmod(item->target, hd_kept_mode(item->target) == 0600 ? 0700 : 0755, &ignored);
    return hd_kept_sync(item->target, err);
}

static int place_files(publishing *self, hd_error *err)
{
    for (self->first = 0; self->first < self->count; self->first += FILES_AT_ONCE) {
        size_t count = HD_MIN(self->count - self->first, FILES_AT_ONCE);
        if (hd_kept_write_all(count, HD_FS_STREAMS, place_file, self, err) < 0)
            return -1;
        if (self->publisher.progress)
            self->publisher.progress(self->publisher.context);
    }
    return 0;
}

static char *staging_url(const hd_kept_place *place)
{
    return hd_url_join(place->kept, "staged");
}

/* A plain file whose folder was renamed is copied out of the way, since another may replace it. */
static int stage_displaced(const publishing *self, placement *item, hd_error *err)
{
    hd_digest name;
    if (hd_digest_of(item->target, strlen(item->target), &name, err) < 0)
        return -1;
    HD_AUTO(text) char *folder = staging_url(self->place);
    item->source = hd_url_join(folder, name.hex);
    return exists(item->source, item->file->size) ? 0
                                                  : copy_to(self, item->file, item->source, err);
}

static int choose_sources(publishing *self, hd_strings *stale, hd_error *err)
{
    HD_AUTO(json) json_t *taken = hd_must(json_object());
    for (placement *item = self->items; item < self->items + self->count; item++) {
        const hd_kept_file *file = item->file;
        const char *rest = file->kind == HD_KEPT_FILE ? file->content : "";
        hd_piece piece = {0};
        if (is_ours(self->place, file->stored) && !hd_equal(file->stored, item->target)) {
            hd_strings_add(stale, file->stored);
            if (file->kind == HD_KEPT_FILE && stage_displaced(self, item, err) < 0)
                return -1;
        } else if (!file->stored && hd_piece_next(&rest, &piece) && !*rest &&
                   !json_object_get(taken, piece.digest.hex)) {
            json_object_set_new(taken, piece.digest.hex, json_true());
            item->source = hd_kept_object_url(self->place, piece.digest.hex);
        }
    }
    return 0;
}

/* A folder stays if a script has written straight into it. */
static int remove_stale(const publishing *self, hd_strings *stale, hd_error *err)
{
    HD_AUTO(json) json_t *targets = hd_must(json_object());
    for (size_t i = 0; i < self->count; i++)
        json_object_set_new_nocheck(targets, self->items[i].target,
                                    json_boolean(self->items[i].file->kind == HD_KEPT_FOLDER));
    hd_strings_sort(stale);
    for (size_t i = stale->count; i-- > 0;) {
        const char *url = stale->items[i];
        HD_AUTO(listing) hd_fs_listing inside = {0};
        hd_fs_entry entry;
        if (hd_fs_stat(url, &entry, err) < 0) {
            if (err->cause == ENOENT || err->cause == ENOTDIR)
                continue;
            return -1;
        }
        if (json_equal(json_object_get(targets, url), json_boolean(entry.is_dir)))
            continue;
        if ((entry.is_dir && hd_fs_list(url, &inside, err) < 0) ||
            (!inside.count && hd_fs_remove(url, entry.is_dir, err) < 0))
            return -1;
    }
    return 0;
}

static int make_empty_folders(const publishing *self, const hd_kept_tree *tree, hd_error *err)
{
    for (const placement *item = self->items; item < self->items + self->count; item++)
        if (item->file->kind == HD_KEPT_FOLDER && !hd_equal(item->file->stored, item->target) &&
            !hd_kept_tree_below(tree, item->file->path).count &&
            hd_fs_mkdir(item->target, hd_kept_mode(item->target) == 0600 ? 0700 : 0777, err) < 0)
            return -1;
    return 0;
}

static int place_all(publishing *self, hd_snapshot *snapshot, hd_error *err)
{
    HD_AUTO(strings) hd_strings paths = {0}, stale = {0};
    hd_kept_list_plain_paths(snapshot, &paths);
    self->items = hd_alloc(paths.count + 1, sizeof(placement));
    for (size_t i = 0; i < paths.count; i++) {
        hd_kept_file *file = &snapshot->tree.files[i];
        const char *path = paths.items[i];
        if (*path && file->kind != HD_KEPT_LINK)
            self->items[self->count++] = (placement){file, hd_kept_plain_url(self->place, path)};
        else if (hd_path_below(file->path, HD_KEPT_STALE) && is_ours(self->place, file->stored))
            hd_strings_add(&stale, file->stored);
    }
    /* Copies go first, since they read the objects that are then renamed. */
    if (choose_sources(self, &stale, err) < 0 || remove_stale(self, &stale, err) < 0 ||
        place_files(self, err) < 0)
        return -1;
    self->renames = true;
    if (place_files(self, err) < 0)
        return -1;
    return make_empty_folders(self, &snapshot->tree, err);
}

static int remove_objects(const hd_kept_place *place, hd_error *err)
{
    HD_AUTO(text) char *objects = hd_kept_object_url(place, ""), *staged = staging_url(place);
    return (hd_fs_remove(objects, true, err) < 0 && err->cause != ENOENT) ||
                   (hd_fs_remove(staged, true, err) < 0 && err->cause != ENOENT)
               ? -1
               : 0;
}

int hd_kept_publish(const hd_kept_place *place, hd_snapshot *snapshot, int64_t epoch,
                    hd_publisher publisher, hd_error *err)
{
    HD_AUTO(publishing) publishing self = {place, publisher};
    if (!snapshot->number)
        return 0;
    if (hd_snapshot_check_epoch(place, snapshot, err) < 0)
        return -1;
    if (place_all(&self, snapshot, err) < 0) {
        /* Part of a data set may have filled the store. */
        if (!hd_kept_is_full(err) || hd_kept_sweep(place, &snapshot->tree, NULL, err) < 0)
            return -1;
        hd_drop_publishing(&self);
        self = (publishing){place, publisher};
        if (place_all(&self, snapshot, err) < 0)
            return -1;
    }
    for (placement *item = self.items; item < self.items + self.count; item++)
        hd_replace(&item->file->stored, item->target);
    EACH_KEPT (&snapshot->tree, file)
        if (hd_path_below(file->path, HD_KEPT_STALE))
            hd_kept_file_clear(file);
    hd_kept_tree_sort(&snapshot->tree);
    snapshot->header = snapshot->header ?: hd_must(json_object());
    json_object_set_new(snapshot->header, "published", json_true());
    /* The commit tells a coordinator that was replaced to leave its successor's objects alone. */
    if (hd_snapshot_commit(place, snapshot, epoch, err) == 0)
        return remove_objects(place, err);
    return hd_kept_is_full(err) && remove_objects(place, err) == 0
               ? hd_snapshot_commit(place, snapshot, epoch, err)
               : -1;
}

static int publish_tree(const hd_run *run, const hd_job *job, int trial, hd_error *err)
{
    HD_AUTO(kept_place) hd_kept_place place = hd_kept_place_of(run, job, trial);
    HD_AUTO(snapshot) hd_snapshot snapshot = {0};
    if (hd_snapshot_load(&place, &snapshot, err) < 0)
        return -1;
    if (!snapshot.number || hd_json_flag(snapshot.header, "published"))
        return 0;
    return hd_snapshot_take_over(&place, 0, &snapshot, err) < 0
               ? -1
               : hd_kept_publish(&place, &snapshot, 0,
                                 (hd_publisher){hd_getenv("TMPDIR") ?: "/tmp"}, err);
}

int hd_kept_publish_run(const hd_run *run, hd_error *err)
{
    HD_AUTO(text) char *url = hd_url_join(run->url, "kept");
    HD_AUTO(listing) hd_fs_listing trees = {0};
    if (hd_fs_list(url, &trees, err) < 0)
        return err->cause == ENOENT ? 0 : -1;
    HD_AUTO(job) hd_job *job = hd_run_load_job(run, err);
    if (!job)
        return -1;
    for (size_t i = 0; i < trees.count; i++) {
        const char *name = trees.entries[i].name;
        int trial =
            hd_starts_with(name, "trial-") ? (int)strtol(strchr(name, '-') + 1, NULL, 10) : -1;
        if ((trial >= 0 || hd_equal(name, "snapshots")) && publish_tree(run, job, trial, err) < 0)
            return hd_wrap(err, "putting the files of %s in place", run->id);
    }
    hd_kept_disown(run, job);
    return 0;
}

void hd_kept_disown(const hd_run *run, const hd_job *job)
{
    if (!job->checkpoint_dir || hd_fs_local_path(job->checkpoint_dir))
        return;
    HD_AUTO(text) char *url = hd_url_join(job->checkpoint_dir, HD_KEPT_OWNER_FILE);
    hd_error ignored; /* the next run to use the folder finds that there is nothing to do */
    HD_AUTO(text) char *owner = hd_fs_load(url, 64 * HD_KIB, NULL, &ignored);
    if (owner && hd_ends_with(owner, run->id))
        hd_fs_remove(url, false, &ignored);
}
