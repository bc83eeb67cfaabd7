/* The part of run.h that finds a store, and the runs in it. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/units.h"
#include "fs/fs.h"
#include "record/run.h"

char *hd_store_url(const char *asked, hd_error *err)
{
    const char *named = asked ? asked : hd_getenv("HOWDAH_STORE");
    if (!named) {
        char *path = hd_path_xdg("XDG_DATA_HOME", ".local/share");
        if (!path)
            hd_refuse(err, HD_STORE_HINT, "HOME is not set, so there is no default store");
        return path;
    }
    if (hd_fs_check(named, err) < 0)
        return NULL;
    if (hd_fs_local_path(named))
        return hd_path_absolute(hd_fs_local_path(named), NULL);
    size_t len = strlen(named);
    while (named[len - 1] == '/' && named[len - 2] != '/')
        len--;
    return hd_copy_part(named, len);
}

int hd_store_check(const char *store, hd_error *err)
{
    if (!hd_fs_local_path(store))
        return 0;
    HD_AUTO(text) char *dir = hd_format("%s/runs", store);
    while (access(dir, F_OK) < 0 && errno == ENOENT && strrchr(dir, '/') > dir)
        *strrchr(dir, '/') = '\0';
    if (access(access(dir, F_OK) < 0 && errno == ENOENT ? "/" : dir, W_OK | X_OK) == 0)
        return 0;
    return hd_refuse(err, HD_STORE_HINT, "cannot write to the store %s: %s", store,
                     strerror(errno));
}

/* A listing would stat each run, which is most of the time that a large store takes. */
static bool list_quickly(const char *path, hd_strings *ids)
{
    HD_AUTO(dir) DIR *dir = opendir(path);
    HD_AUTO(strings) hd_strings found = {0};
    const struct dirent *entry;
    while (dir && (errno = 0, entry = readdir(dir))) {
        if (!hd_is_run_id(entry->d_name))
            continue;
        if (entry->d_type != DT_DIR)
            return false;
        hd_strings_add(&found, entry->d_name);
    }
    if (!dir || errno)
        return false;
    hd_strings_sort(&found);
    for (size_t i = 0; i < found.count; i++)
        hd_strings_take(ids, HD_TAKE(found.items[i]));
    return true;
}

int hd_store_list(const char *store, hd_strings *ids, hd_error *err)
{
    HD_AUTO(text) char *url = hd_format("%s/runs", store);
    if (hd_fs_local_path(url) && list_quickly(hd_fs_local_path(url), ids))
        return 0;
    HD_AUTO(listing) hd_fs_listing listing = {0};
    if (hd_fs_list(url, &listing, err) < 0)
        return err->cause == ENOENT ? 0 : -1;
    for (size_t i = 0; i < listing.count; i++)
        if (listing.entries[i].is_dir && hd_is_run_id(listing.entries[i].name))
            hd_strings_add(ids, listing.entries[i].name);
    return 0;
}

static bool has_summary(const char *store, const char *id)
{
    HD_AUTO(text) char *url = hd_format("%s/runs/%s/" HD_SUMMARY_FILE, store, id);
    hd_fs_entry entry;
    hd_error err;
    return hd_fs_stat(url, &entry, &err) == 0 || err.cause != ENOENT;
}

/* NULL for what cannot be an alias, which starts with a letter or is a number. */
static char *alias_url(const char *store, const char *alias)
{
    bool is_number = *alias && !alias[strspn(alias, "0123456789")];
    bool fits = (isalpha((unsigned char)*alias) || is_number) && !strchr(alias, '/') &&
                !hd_equal(alias, "last");
    return fits ? hd_format("%s/aliases/%s", store, alias) : NULL;
}

int hd_run_add_alias(const hd_run *run, const char *alias, hd_error *err)
{
    HD_AUTO(text) char *store = hd_run_store(run), *url = alias_url(store, alias);
    return hd_fs_save(url, run->id, strlen(run->id), 0600, err);
}

int hd_run_remove_alias(const hd_run *run, const char *alias, hd_error *err)
{
    HD_AUTO(text) char *store = hd_run_store(run), *url = alias_url(store, alias);
    size_t len;
    HD_AUTO(text) char *meant = url ? hd_fs_load(url, HD_KIB, &len, err) : NULL;
    /* An engine may give one name to several runs. */
    return hd_equal(meant, run->id) && hd_fs_remove(url, false, err) < 0 && err->cause != ENOENT
               ? -1
               : 0;
}

hd_run *hd_run_find(const char *store, const char *name, hd_error *err)
{
    size_t len;
    HD_AUTO(text) char *alias = alias_url(store, name);
    HD_AUTO(text) char *meant = alias ? hd_fs_load(alias, HD_KIB, &len, err) : NULL;
    if (alias && !meant && err->cause != ENOENT)
        return NULL;
    name = meant ?: name;
    if (hd_is_run_id(name) && !strchr(name, '/') && has_summary(store, name))
        return hd_run_at(store, name);
    HD_AUTO(strings) hd_strings ids = {0};
    if (hd_store_list(store, &ids, err) < 0)
        return NULL;
    bool last = hd_equal(name, "last");
    const char *found = NULL;
    for (size_t i = ids.count; i-- > 0 && !(last && found);) {
        if (last ? !has_summary(store, ids.items[i])
                 : !*name || !hd_starts_with(ids.items[i], name))
            continue;
        if (found) {
            hd_refuse(err, "give more of the id", "\"%s\" could mean %s or %s", name, found,
                      ids.items[i]);
            return NULL;
        }
        found = ids.items[i];
    }
    if (found)
        return hd_run_at(store, found);
    if (last)
        hd_refuse(err, "start one with `howdah run`, or check --store", "%s has no runs", store);
    else
        hd_refuse(err, "give an id from `howdah ls`, the start of one, or \"last\"",
                  "%s has no run \"%.60s\"", store, name);
    err->cause = ENOENT;
    return NULL;
}
