#include "fs/hdfs/names.h"

#include <string.h>

#include "base/file.h"
#include "fs/hdfs/namenode.h"

hd_fs_entry hd_hdfs_entry_of(const Hd__Hdfs__Status *status)
{
    /* A file only ever grows at its end, so while its id stays, what was read of it holds. WebHDFS
     * gives the same version. */
    int64_t id = status->id ?: status->mtime_ms;
    return (hd_fs_entry){
        .is_dir = status->type == HD_HDFS_DIRECTORY,
        .size = status->size,
        .mtime_ms = status->mtime_ms,
        .mode = (int)(status->permission->bits & 01777),
        .version = hd_hash(&id, sizeof id),
    };
}

int hd_hdfs_stat(hd_hdfs *hdfs, const char *path, hd_fs_entry *entry, hd_error *err)
{
    HD_AUTO(proto) Hd__Hdfs__Status *status = hd_namenode_status(hdfs, path, err);
    if (!status)
        return -1;
    *entry = hd_hdfs_entry_of(status);
    return 0;
}

/* Returns 1 if more pages follow. */
static int list_page(hd_hdfs *hdfs, const char *path, hd_fs_listing *listing, hd_error *err)
{
    size_t known = listing->count;
    const char *last = known ? listing->entries[known - 1].name : "";
    Hd__Namenode__List request = HD__NAMENODE__LIST__INIT;
    request.path = (char *)path;
    request.after = hd_bytes_to_proto(hd_bytes_of(last));
    HD_AUTO(proto)
    Hd__Namenode__Listed *listed = hd_namenode_call(hdfs, "getListing", &request.base,
                                                    &hd__namenode__listed__descriptor, 0, err);
    if (!listed)
        return -1;
    if (!listed->page)
        return hd_fs_fail(err, ENOENT, NULL);
    for (size_t i = 0; i < listed->page->n_entries; i++) {
        const Hd__Hdfs__Status *status = listed->page->entries[i];
        /* A file is listed as itself, without a name. */
        if (!status->name.len)
            return hd_fs_fail(err, ENOTDIR, NULL);
        /* A router repeats the last name if that is a mount point. */
        if (hd_bytes_are(hd_bytes_from_proto(status->name), last))
            continue;
        hd_fs_entry entry = hd_hdfs_entry_of(status);
        entry.name = hd_bytes_copy(hd_bytes_from_proto(status->name));
        hd_fs_listing_add(listing, entry);
    }
    return listed->page->remaining > 0 && listing->count > known;
}

int hd_hdfs_list(hd_hdfs *hdfs, const char *path, hd_fs_listing *listing, hd_error *err)
{
    int more;
    while ((more = list_page(hdfs, path, listing, err)) > 0) {
    }
    return more;
}

int hd_hdfs_mkdir(hd_hdfs *hdfs, const char *path, int mode, hd_error *err)
{
    /* Below a default ACL, the NameNode goes by the mode before the umask. */
    Hd__Hdfs__Permission unmasked = HD__HDFS__PERMISSION__INIT, masked = unmasked;
    unmasked.bits = mode & 01777;
    masked.bits = unmasked.bits & ~hdfs->service->umask;
    Hd__Namenode__Mkdirs request = HD__NAMENODE__MKDIRS__INIT;
    request.path = (char *)path;
    request.masked = &masked;
    request.unmasked = &unmasked;
    request.with_parents = true;
    if (hd_namenode_do(hdfs, "mkdirs", &request.base, 0, err) == 0)
        return 0;
    err->cause = err->cause == EEXIST ? ENOTDIR : err->cause;
    return -1;
}

static int delete_path(hd_hdfs *hdfs, const char *path, bool recursive, hd_call_flags flags,
                       hd_error *err)
{
    Hd__Namenode__Delete request = HD__NAMENODE__DELETE__INIT;
    request.path = (char *)path;
    request.recursive = recursive;
    return hd_namenode_do(hdfs, "delete", &request.base, flags, err);
}

int hd_hdfs_remove(hd_hdfs *hdfs, const char *path, bool recursive, hd_error *err)
{
    hd_fs_entry entry;
    if (hd_hdfs_stat(hdfs, path, &entry, err) < 0)
        return -1;
    if (entry.is_dir && !recursive)
        return hd_fs_refuse_directory(err);
    return delete_path(hdfs, path, recursive, 0, err);
}

void hd_hdfs_discard(hd_hdfs *hdfs, const char *path)
{
    hd_error ignored;
    delete_path(hdfs, path, false, HD_CALL_TIDYING, &ignored);
}

int hd_hdfs_move_over(hd_hdfs *hdfs, const char *from, uint64_t version, const char *to,
                      hd_error *err)
{
    Hd__Namenode__Rename request = HD__NAMENODE__RENAME__INIT;
    request.from = (char *)from;
    request.to = (char *)to;
    request.overwrite = true;
    if (hd_namenode_do(hdfs, "rename2", &request.base, 0, err) == 0)
        return 0;
    /* Only a reply may have been lost, by a server that does not remember calls. */
    hd_fs_entry there;
    hd_error ignored;
    return err->cause == ENOENT && hd_hdfs_stat(hdfs, to, &there, &ignored) == 0 &&
                   there.version == version
               ? 0
               : -1;
}

int hd_hdfs_rename(hd_hdfs *hdfs, const char *from, const char *to, hd_error *err)
{
    hd_fs_entry source, target;
    if (hd_hdfs_stat(hdfs, from, &source, err) < 0)
        return -1;
    if (hd_equal(from, to))
        return 0;
    if (hd_url_path_within(to, from))
        return hd_fs_refuse_nesting(err);
    if (hd_hdfs_stat(hdfs, to, &target, err) < 0) {
        HD_AUTO(text) char *parent = hd_path_parent(to);
        if (err->cause != ENOENT ||
            hd_hdfs_mkdir(hdfs, parent, hd_fs_parent_mode(source.mode), err) < 0)
            return -1;
    } else if (source.is_dir || target.is_dir) {
        return hd_fs_refuse_occupied(err, target.is_dir);
    }
    return hd_hdfs_move_over(hdfs, from, source.version, to, err);
}

int hd_hdfs_chmod(hd_hdfs *hdfs, const char *path, int mode, hd_error *err)
{
    Hd__Hdfs__Permission permission = HD__HDFS__PERMISSION__INIT;
    permission.bits = mode;
    Hd__Namenode__Chmod request = HD__NAMENODE__CHMOD__INIT;
    request.path = (char *)path;
    request.permission = &permission;
    if (mode & ~01777)
        return hd_fs_fail_as(err, EINVAL, NULL, "HDFS has no set-user-ID or set-group-ID bit");
    return hd_namenode_do(hdfs, "setPermission", &request.base, 0, err);
}
