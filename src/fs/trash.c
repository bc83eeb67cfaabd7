#include "fs/trash.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"

#define SKIP_HINT "add --skip-trash to delete it for good"
/* Another process may take a name, and the NameNode renames Current now and then. */
enum { MOST_TRIES = 8 };

static int stat_at(const hd_fs_driver *driver, const hd_url *url, char *path, hd_fs_entry *entry,
                   hd_error *err)
{
    return driver->stat(&(hd_url){url->scheme, url->authority, path}, entry, err);
}

/* Hadoop puts the time after a name that is taken. */
static void add_time(char **path, size_t name_end)
{
    HD_AUTO(text) char *old = *path;
    *path = hd_format("%.*s%" PRId64 "%s", (int)name_end, old, hd_clock_wall_ms(), old + name_end);
}

/* Changes the path so that it leads through no file. */
static void avoid_files(const hd_fs_driver *driver, const hd_url *url, char **path)
{
    for (size_t end = strlen(*path) - strlen(url->path); (*path)[end];) {
        end += 1 + strcspn(*path + end + 1, "/");
        HD_AUTO(text) char *ancestor = hd_copy_part(*path, end);
        hd_fs_entry entry;
        if (stat_at(driver, url, ancestor, &entry, &(hd_error){0}) == 0 && !entry.is_dir) {
            add_time(path, end);
            return;
        }
    }
}

static int try_move(const hd_fs_driver *driver, const hd_url *url, const hd_fs_entry *source,
                    char **path, hd_error *err)
{
    HD_AUTO(text) char *parent = hd_path_parent(*path);
    if (driver->mkdir(&(hd_url){url->scheme, url->authority, parent}, 0700, err) < 0) {
        if (err->cause == ENOTDIR)
            avoid_files(driver, url, path);
        return -1;
    }
    hd_fs_entry there;
    while (stat_at(driver, url, *path, &there, err) == 0)
        add_time(path, strlen(*path));
    if (err->cause != ENOENT)
        return -1;
    if (driver->move_to_trash(url, *path, err) == 0)
        return 0;
    /* Only the reply may have been lost. */
    bool arrived = stat_at(driver, url, *path, &there, &(hd_error){0}) == 0 &&
                   there.version == source->version;
    return arrived ? 0 : -1;
}

int hd_trash_move(const hd_fs_driver *driver, const hd_url *url, bool recursive, char **kept,
                  hd_error *err)
{
    HD_AUTO(text) char *root = NULL;
    if (driver->find_trash && driver->find_trash(url, &root, err) < 0)
        return -1;
    if (!root || hd_url_path_within(url->path, root))
        return 0;
    hd_fs_entry source;
    if (driver->stat(url, &source, err) < 0)
        return -1;
    if (source.is_dir && !recursive)
        return hd_fs_refuse_directory(err);
    if (hd_url_path_within(root, url->path))
        return hd_refuse(err, SKIP_HINT, "it holds the trash, so it cannot go there");
    HD_AUTO(text) char *path = hd_format("%s/Current%s", root, url->path);
    for (int tries = 1; try_move(driver, url, &source, &path, err) < 0; tries++) {
        bool is_race = err->cause == ENOENT || err->cause == ENOTDIR || err->cause == EEXIST;
        if (is_race && tries < MOST_TRIES)
            continue;
        /* It is the trash that is missing, which -f must not forgive. */
        err->cause = is_race ? EIO : err->cause;
        if (err->cause != EAGAIN && err->cause != EINTR)
            hd_hint(err, SKIP_HINT);
        return hd_wrap(err, "moving it to the trash");
    }
    *kept = hd_format("%s://%s%s", url->scheme, url->authority, path);
    return 0;
}
