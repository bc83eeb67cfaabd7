#include "fs/fs.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "fs/driver.h"
#include "fs/trash.h"

static const hd_fs_driver *const drivers[] = {&hd_fs_local, &hd_fs_hdfs, &hd_fs_viewfs,
                                              &hd_fs_s3,    &hd_fs_http, &hd_fs_served};

static const hd_fs_driver *find_driver(const hd_url *url, hd_error *err)
{
    HD_AUTO(strings) hd_strings known = {0};
    for (size_t i = 0; i < HD_COUNT(drivers); i++) {
        for (const char *const *scheme = drivers[i]->schemes; *scheme; scheme++) {
            if (hd_equal(*scheme, url->scheme))
                return drivers[i];
            hd_strings_add(&known, *scheme);
        }
    }
    hd_refuse_unknown(err, "scheme", url->scheme, &known);
    return NULL;
}

const hd_fs_driver *hd_fs_resolve(const char *text, hd_url *url, hd_error *err)
{
    if (hd_url_parse(text, url, err) < 0)
        return NULL;
    /* hdfs:///path can lead to viewfs, and that to a name service. */
    const hd_fs_driver *driver = NULL, *next;
    for (int turns = 0; (next = find_driver(url, err)) && next != driver; turns++) {
        driver = next;
        if (turns > 3)
            hd_refuse(err, "give each link's target a host or a name service",
                      "the viewfs mount table leads back to itself");
        if (turns > 3 || (driver->configure && driver->configure(url, err) < 0))
            return NULL;
    }
    return next;
}

static int refuse_change(const hd_url *url, hd_error *err)
{
    return hd_fs_fail_as(err, EROFS, "use a local path, HDFS or S3", "%s is read-only",
                         url->scheme);
}

const char *hd_fs_local_path(const char *url)
{
    return hd_url_local_path(url);
}

int hd_fs_check(const char *url, hd_error *err)
{
    HD_AUTO(url) hd_url parsed = {0};
    return hd_fs_resolve(url, &parsed, err) ? 0 : hd_fs_wrap(err, "using", url);
}

int hd_fs_stat(const char *url, hd_fs_entry *entry, hd_error *err)
{
    HD_AUTO(url) hd_url parsed = {0};
    const hd_fs_driver *driver = hd_fs_resolve(url, &parsed, err);
    if (!driver || driver->stat(&parsed, entry, err) < 0)
        return hd_fs_wrap(err, "looking up", url);
    return 0;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const hd_fs_entry *)a)->name, ((const hd_fs_entry *)b)->name);
}

static void sort(hd_fs_listing *listing)
{
    if (listing->count)
        qsort(listing->entries, listing->count, sizeof(hd_fs_entry), compare_entries);
}

int hd_fs_list_with_drafts(const char *url, hd_fs_listing *listing, hd_error *err)
{
    *listing = (hd_fs_listing){0};
    HD_AUTO(url) hd_url parsed = {0};
    const hd_fs_driver *driver = hd_fs_resolve(url, &parsed, err);
    if (driver && !driver->list)
        hd_fs_fail_as(err, ENOTSUP, "name a file", "%s has no directories", parsed.scheme);
    if (!driver || !driver->list || driver->list(&parsed, listing, err) < 0) {
        hd_fs_listing_clear(listing);
        return hd_fs_wrap(err, "listing", url);
    }
    sort(listing);
    return 0;
}

int hd_fs_list(const char *url, hd_fs_listing *listing, hd_error *err)
{
    if (hd_fs_list_with_drafts(url, listing, err) < 0)
        return -1;
    size_t kept = 0;
    for (size_t i = 0; i < listing->count; i++) {
        if (hd_fs_is_draft(listing->entries[i].name))
            free(listing->entries[i].name);
        else
            listing->entries[kept++] = listing->entries[i];
    }
    listing->count = kept;
    return 0;
}

/* An S3 key can be anything, and would lead a copy of the tree out of its directory. */
static int check_names(const char *url, const hd_fs_listing *listing, hd_error *err)
{
    for (size_t i = 0; i < listing->count; i++) {
        HD_AUTO(text) char *path = hd_format("/%s/", listing->entries[i].name);
        if (strstr(path, "//") || strstr(path, "/./") || strstr(path, "/../")) {
            hd_fs_fail_as(err, EINVAL, "rename that file with the tool that wrote it",
                          "the name \"%s\" has an empty, \".\" or \"..\" part",
                          listing->entries[i].name);
            return hd_fs_wrap(err, "listing", url);
        }
    }
    return 0;
}

static int walk_by_listing(const char *url, hd_fs_listing *found, hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing top = {0};
    if (hd_fs_list(url, &top, err) < 0 || check_names(url, &top, err) < 0)
        return -1;
    for (size_t i = 0; i < top.count; i++) {
        hd_fs_listing_add(found, top.entries[i]);
        top.entries[i].name = NULL;
    }
    /* The list of entries found is also the queue of directories to list. */
    for (size_t next = 0; next < found->count; next++) {
        const hd_fs_entry parent = found->entries[next];
        if (!parent.is_dir || parent.is_link)
            continue;
        HD_AUTO(text) char *parent_url = hd_url_join(url, parent.name);
        HD_AUTO(listing) hd_fs_listing children = {0};
        if (hd_fs_list(parent_url, &children, err) < 0 && err->cause != ENOENT)
            return -1;
        if (check_names(parent_url, &children, err) < 0)
            return -1;
        for (size_t i = 0; i < children.count; i++) {
            hd_fs_entry child = children.entries[i];
            child.name = hd_format("%s/%s", parent.name, child.name);
            hd_fs_listing_add(found, child);
        }
    }
    return 0;
}

int hd_fs_walk(const char *url, hd_fs_listing *listing, hd_error *err)
{
    *listing = (hd_fs_listing){0};
    HD_AUTO(url) hd_url parsed = {0};
    const hd_fs_driver *driver = hd_fs_resolve(url, &parsed, err);
    int result = 0;
    if (driver && !driver->walk)
        result = walk_by_listing(url, listing, err);
    else if (!driver || driver->walk(&parsed, listing, err) < 0)
        result = hd_fs_wrap(err, "listing", url);
    else
        result = check_names(url, listing, err);
    if (result < 0)
        hd_fs_listing_clear(listing);
    sort(listing);
    return result;
}

int hd_fs_mkdir(const char *url, int mode, hd_error *err)
{
    HD_AUTO(url) hd_url parsed = {0};
    const hd_fs_driver *driver = hd_fs_resolve(url, &parsed, err);
    if (!driver ||
        (driver->mkdir ? driver->mkdir(&parsed, mode, err) : refuse_change(&parsed, err)) < 0)
        return hd_fs_wrap(err, "making the directory", url);
    return 0;
}

static bool is_file(const hd_fs_driver *driver, const hd_url *url)
{
    hd_fs_entry entry;
    hd_error problem;
    return driver->stat(url, &entry, &problem) == 0 ? !entry.is_dir : problem.cause == ENOTDIR;
}

static int remove_or_move(const hd_fs_driver *driver, const hd_url *url, bool recursive,
                          char **kept, hd_error *err)
{
    if (kept && hd_trash_move(driver, url, recursive, kept, err) < 0)
        return -1;
    return kept && *kept ? 0 : driver->remove(url, recursive, err);
}

/* With `kept` NULL, the trash is not used. */
int hd_fs_remove_to_trash(const char *url, bool recursive, char **kept, hd_error *err)
{
    HD_AUTO(url) hd_url parsed = {0};
    const hd_fs_driver *driver = hd_fs_resolve(url, &parsed, err);
    if (driver && !driver->remove)
        refuse_change(&parsed, err);
    else if (driver && hd_equal(parsed.path, "/"))
        hd_fs_refuse_root(err);
    /* Parsing has resolved a remote path's dots, so its driver cannot see them. */
    else if (driver && !hd_url_local_path(url) && hd_url_ends_in_dots(url))
        hd_fs_refuse_dots(err);
    /* On S3, a file may have the same name as the directory that is meant. */
    else if (driver && hd_ends_with(url, "/") && is_file(driver, &parsed))
        hd_fs_fail(err, ENOTDIR, "to remove the file, leave out the final slash");
    else if (driver && remove_or_move(driver, &parsed, recursive, kept, err) == 0)
        return 0;
    return hd_fs_wrap(err, "removing", url);
}

int hd_fs_remove(const char *url, bool recursive, hd_error *err)
{
    return hd_fs_remove_to_trash(url, recursive, NULL, err);
}

int hd_fs_rename(const char *from, const char *to, hd_error *err)
{
    HD_AUTO(url) hd_url old = {0};
    HD_AUTO(url) hd_url new = {0};
    const hd_fs_driver *driver = hd_fs_resolve(from, &old, err);
    const hd_fs_driver *other = driver ? hd_fs_resolve(to, &new, err) : NULL;
    if (other && other != driver)
        hd_fs_refuse_crossing(err);
    else if (other && !driver->rename)
        refuse_change(&old, err);
    else if (other && hd_equal(old.path, "/"))
        hd_fs_refuse_root(err);
    else if (other && driver->rename(&old, &new, err) == 0)
        return 0;
    HD_AUTO(text) char *shown = hd_url_shown(from);
    HD_AUTO(text) char *doing = hd_format("moving %s to", shown);
    return hd_fs_wrap(err, doing, to);
}

int hd_fs_chmod(const char *url, int mode, hd_error *err)
{
    HD_AUTO(url) hd_url parsed = {0};
    const hd_fs_driver *driver = hd_fs_resolve(url, &parsed, err);
    if (driver && !driver->chmod)
        hd_fs_fail_as(err, ENOTSUP, NULL, "files on %s have no mode", parsed.scheme);
    else if (driver && driver->chmod(&parsed, mode, err) == 0)
        return 0;
    return hd_fs_wrap(err, "changing the mode of", url);
}

int hd_fs_read_version(const char *url, const hd_fs_reading *reading, hd_error *err)
{
    HD_AUTO(url) hd_url parsed = {0};
    const hd_fs_driver *driver = hd_fs_resolve(url, &parsed, err);
    hd_fs_entry entry;
    /* HTTP cannot ask for no bytes, but a missing file is still an error. */
    if (!driver || (reading->length ? driver->read(&parsed, reading, err)
                                    : driver->stat(&parsed, &entry, err)) < 0)
        return hd_fs_wrap(err, "reading", url);
    return 0;
}

int hd_fs_read(const char *url, int64_t offset, int64_t length, hd_fs_sink *sink, void *context,
               hd_error *err)
{
    return hd_fs_read_version(url, &(hd_fs_reading){offset, length, 0, sink, context}, err);
}

int hd_fs_write(const char *url, const hd_fs_source *source, int mode, hd_error *err)
{
    HD_AUTO(url) hd_url parsed = {0};
    const hd_fs_driver *driver = hd_fs_resolve(url, &parsed, err);
    if (driver && !driver->write)
        refuse_change(&parsed, err);
    else if (driver && hd_equal(parsed.path, "/"))
        hd_fs_fail(err, EISDIR, NULL);
    else if (driver && driver->write(&parsed, source, mode, err) == 0)
        return 0;
    return hd_fs_wrap(err, "writing", url);
}
