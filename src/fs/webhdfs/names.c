#include "fs/webhdfs/names.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "fs/webhdfs/call.h"
#include "fs/webhdfs/refusal.h"
#include "fs/webhdfs/service.h"

static int refuse_answer(hd_error *err)
{
    return hd_fs_fail_as(err, EPROTO, HD_WEBHDFS_OFF_HINT, "the answer is not one of WebHDFS");
}

static hd_fs_entry entry_of(const json_t *status)
{
    /* A file only ever grows at its end, so while its id stays, what was read of it holds. */
    int64_t id = hd_json_int(status, "fileId", 0) ?: hd_json_int(status, "modificationTime", 0);
    return (hd_fs_entry){
        .is_dir = hd_equal(hd_json_text(status, "type", NULL), "DIRECTORY"),
        .size = hd_json_int(status, "length", 0),
        .mtime_ms = hd_json_int(status, "modificationTime", 0),
        .mode = (int)strtol(hd_json_text(status, "permission", "0"), NULL, 8) & 07777,
        .version = hd_hash(&id, sizeof id),
    };
}

static int stat_path(const hd_url *url, const char *path, hd_fs_entry *entry, hd_error *err)
{
    HD_AUTO(json) json_t *answer = NULL;
    if (hd_webhdfs_do(url, "GET", path, "op=GETFILESTATUS", &answer, err) < 0)
        return -1;
    const json_t *status = json_object_get(answer, "FileStatus");
    *entry = entry_of(status);
    return status ? 0 : refuse_answer(err);
}

int hd_webhdfs_stat(const hd_url *url, hd_fs_entry *entry, hd_error *err)
{
    return stat_path(url, url->path, entry, err);
}

static int add_entries(const json_t *statuses, const char *last, hd_fs_listing *listing,
                       hd_error *err)
{
    json_t *page = json_object_get(json_object_get(statuses, "FileStatuses"), "FileStatus"),
           *status;
    if (!page)
        return refuse_answer(err);
    size_t index;
    json_array_foreach (page, index, status) {
        /* A file is listed as itself, without a name. */
        const char *name = hd_json_text(status, "pathSuffix", "");
        if (!*name)
            return hd_fs_fail(err, ENOTDIR, NULL);
        /* After a name that ends in a space, HttpFS starts the next page one entry too early. */
        if (hd_equal(name, last))
            continue;
        hd_fs_entry entry = entry_of(status);
        entry.name = hd_copy(name);
        hd_fs_listing_add(listing, entry);
    }
    return 0;
}

/* Returns 1 if more pages follow. */
static int list_page(const hd_url *url, hd_fs_listing *listing, hd_error *err)
{
    size_t known = listing->count;
    const char *last = known ? listing->entries[known - 1].name : "";
    HD_AUTO(text) char *after = hd_url_encode(last, false);
    HD_AUTO(text)
    char *query = hd_format("op=LISTSTATUS_BATCH%s%s", *after ? "&startAfter=" : "", after);
    HD_AUTO(json) json_t *answer = NULL;
    json_t *statuses = NULL;
    json_int_t remaining = 0;
    if (hd_webhdfs_do(url, "GET", url->path, query, &answer, err) < 0)
        return -1;
    if (json_unpack(answer, "{s{sosI}}", "DirectoryListing", "partialListing", &statuses,
                    "remainingEntries", &remaining) < 0)
        return refuse_answer(err);
    if (add_entries(statuses, last, listing, err) < 0)
        return -1;
    return remaining > 0 && listing->count > known;
}

int hd_webhdfs_list(const hd_url *url, hd_fs_listing *listing, hd_error *err)
{
    int more;
    while ((more = list_page(url, listing, err)) > 0) {
    }
    if (more == 0 || err->cause != ENOTSUP || listing->count)
        return more;
    /* A router lists a directory only as a whole. */
    HD_AUTO(json) json_t *answer = NULL;
    if (hd_webhdfs_do(url, "GET", url->path, "op=LISTSTATUS", &answer, err) < 0)
        return -1;
    return add_entries(answer, "", listing, err);
}

static int make_directory(const hd_url *url, const char *path, int mode, hd_error *err)
{
    const hd_hdfs_service *service = hd_hdfs_service_of(url, err);
    if (!service)
        return -1;
    HD_AUTO(text)
    char *query = hd_format("op=MKDIRS&permission=%o&unmaskedpermission=%o",
                            mode & 01777 & ~service->umask, mode & 01777);
    if (hd_webhdfs_do(url, "PUT", path, query, NULL, err) == 0)
        return 0;
    err->cause = err->cause == EEXIST ? ENOTDIR : err->cause;
    return -1;
}

int hd_webhdfs_mkdir(const hd_url *url, int mode, hd_error *err)
{
    return make_directory(url, url->path, mode, err);
}

int hd_webhdfs_remove(const hd_url *url, bool recursive, hd_error *err)
{
    /* DELETE's own "false" cannot tell a missing file from one that an earlier try removed. */
    hd_fs_entry entry;
    if (hd_webhdfs_stat(url, &entry, err) < 0)
        return -1;
    if (entry.is_dir && !recursive)
        return hd_fs_refuse_directory(err);
    const char *query = recursive ? "op=DELETE&recursive=true" : "op=DELETE&recursive=false";
    return hd_webhdfs_do(url, "DELETE", url->path, query, NULL, err);
}

static char *rename_query(const char *to, const char *option)
{
    /* HttpFS trims a parameter, so a slash shields any space at the end of the name. */
    HD_AUTO(text)
    char *shielded = hd_format("%s%s", to, (unsigned char)to[strlen(to) - 1] <= ' ' ? "/" : "");
    HD_AUTO(text) char *destination = hd_url_encode(shielded, false);
    return hd_format("op=RENAME&renameoptions=%s&destination=%s", option, destination);
}

/* Returns 1 if the name changed, and 0 if a gateway says only that it did not. */
static int rename_path(const hd_url *url, const char *from, const char *to, hd_error *err)
{
    HD_AUTO(text) char *query = rename_query(to, "OVERWRITE");
    HD_AUTO(json) json_t *answer = NULL;
    if (hd_webhdfs_do(url, "PUT", from, query, &answer, err) < 0)
        return -1;
    return !answer || hd_json_flag(answer, "boolean");
}

/* Gives the old file its name again, even after Ctrl-C. Failing that, the error says where it is.
 */
static void put_back(const hd_url *url, const char *aside, hd_error *err)
{
    hd_error problem;
    if (rename_path(url, aside, url->path, &problem) >= 0)
        return;
    HD_AUTO(text) char *query = rename_query(url->path, "OVERWRITE");
    HD_AUTO(webhdfs_call) hd_webhdfs_call call = {url, "PUT", aside, query, .tidying = true};
    if (hd_webhdfs_try(&call, &problem) < 0)
        hd_hint(err, "if the old file is missing, it is now called %s", hd_path_name(aside));
}

int hd_webhdfs_move_over(const char *path, const hd_url *url, hd_error *err)
{
    int renamed = rename_path(url, path, url->path, err);
    if (renamed != 0)
        return renamed < 0 ? -1 : 0;
    /* HttpFS ignores OVERWRITE. The old file steps aside, and comes back if the new one fails. */
    hd_fs_entry entry;
    HD_AUTO(text) char *aside = hd_fs_draft_path(url->path);
    if (stat_path(url, path, &entry, err) < 0)
        return -1;
    hd_error ignored;
    /* A rename that seems to have failed may still have happened. */
    renamed =
        rename_path(url, url->path, aside, err) < 0 ? -1 : rename_path(url, path, url->path, err);
    if (renamed > 0 ||
        (renamed == 0 && stat_path(url, path, &entry, err) < 0 && err->cause == ENOENT)) {
        hd_webhdfs_do(url, "DELETE", aside, "op=DELETE", NULL, &ignored);
        return 0;
    }
    if (renamed == 0)
        hd_fs_fail_as(err, EIO, NULL, "the gateway would not rename it");
    put_back(url, aside, err);
    return -1;
}

int hd_webhdfs_move_to_trash(const hd_url *url, const char *path, hd_error *err)
{
    HD_AUTO(text) char *query = rename_query(path, "TO_TRASH");
    HD_AUTO(json) json_t *answer = NULL;
    if (hd_webhdfs_do(url, "PUT", url->path, query, &answer, err) < 0)
        return -1;
    if (answer && !hd_json_flag(answer, "boolean"))
        return hd_fs_fail_as(err, EEXIST, NULL, "the gateway would not rename it");
    return 0;
}

static int check_same_cluster(const hd_url *from, const hd_url *to, hd_error *err)
{
    const hd_hdfs_service *one = hd_hdfs_service_of(from, err);
    const hd_hdfs_service *other = one ? hd_hdfs_service_of(to, err) : NULL;
    if (!other)
        return -1;
    for (size_t i = 0; i < one->namenodes.webs.count; i++)
        if (hd_strings_has(&other->namenodes.webs, one->namenodes.webs.items[i]))
            return 0;
    return hd_fs_refuse_crossing(err);
}

int hd_webhdfs_rename(const hd_url *from, const hd_url *to, hd_error *err)
{
    hd_fs_entry source, target;
    if (check_same_cluster(from, to, err) < 0 || hd_webhdfs_stat(from, &source, err) < 0)
        return -1;
    if (hd_equal(from->path, to->path))
        return 0;
    if (hd_url_path_within(to->path, from->path))
        return hd_fs_refuse_nesting(err);
    if (hd_webhdfs_stat(to, &target, err) < 0) {
        HD_AUTO(text) char *parent = hd_path_parent(to->path);
        if (err->cause != ENOENT ||
            make_directory(to, parent, hd_fs_parent_mode(source.mode), err) < 0)
            return -1;
    } else if (source.is_dir || target.is_dir) {
        return hd_fs_refuse_occupied(err, target.is_dir);
    }
    if (hd_webhdfs_move_over(from->path, to, err) == 0)
        return 0;
    hd_error ignored;
    bool arrived = err->cause == ENOENT && hd_webhdfs_stat(to, &target, &ignored) == 0 &&
                   target.version == source.version;
    return arrived ? 0 : -1;
}

int hd_webhdfs_chmod(const hd_url *url, int mode, hd_error *err)
{
    HD_AUTO(text) char *query = hd_format("op=SETPERMISSION&permission=%o", mode);
    return hd_webhdfs_do(url, "PUT", url->path, query, NULL, err);
}
