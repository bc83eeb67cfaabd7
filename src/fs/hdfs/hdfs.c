/* The driver for HDFS. An hdfs:// URL takes HDFS's own protocols, and WebHDFS where they fail in a
 * way that it does not. The other schemes take only WebHDFS. */
#include "base/clock.h"
#include "base/units.h"
#include "fs/hdfs/names.h"
#include "fs/hdfs/read.h"
#include "fs/hdfs/trash.h"
#include "fs/hdfs/write.h"
#include "fs/webhdfs/content.h"
#include "fs/webhdfs/names.h"

/* A stream up to this size is held in memory, so that it can be sent again. */
#define HELD_SIZE (32 * HD_MIB)

static hd_hdfs *native_for_content(const hd_url *url, hd_error *err)
{
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    if (!hdfs || hd_clock_steady_ms() >= hdfs->content_by_web_ms)
        return hdfs;
    err->cause = HD_HDFS_USE_WEB;
    return NULL;
}

static bool needs_web(const hd_error *err)
{
    return err->cause == HD_HDFS_USE_WEB;
}

static int hdfs_stat(const hd_url *url, hd_fs_entry *entry, hd_error *err)
{
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    if (hdfs && hd_hdfs_stat(hdfs, url->path, entry, err) == 0)
        return 0;
    return needs_web(err) ? hd_webhdfs_stat(url, entry, err) : -1;
}

static int hdfs_list(const hd_url *url, hd_fs_listing *listing, hd_error *err)
{
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    if (hdfs && hd_hdfs_list(hdfs, url->path, listing, err) == 0)
        return 0;
    return needs_web(err) ? hd_webhdfs_list(url, listing, err) : -1;
}

static int hdfs_mkdir(const hd_url *url, int mode, hd_error *err)
{
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    if (hdfs && hd_hdfs_mkdir(hdfs, url->path, mode, err) == 0)
        return 0;
    return needs_web(err) ? hd_webhdfs_mkdir(url, mode, err) : -1;
}

static int hdfs_remove(const hd_url *url, bool recursive, hd_error *err)
{
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    if (hdfs && hd_hdfs_remove(hdfs, url->path, recursive, err) == 0)
        return 0;
    return needs_web(err) ? hd_webhdfs_remove(url, recursive, err) : -1;
}

static int hdfs_chmod(const hd_url *url, int mode, hd_error *err)
{
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    if (hdfs && hd_hdfs_chmod(hdfs, url->path, mode, err) == 0)
        return 0;
    return needs_web(err) ? hd_webhdfs_chmod(url, mode, err) : -1;
}

static bool share_namenode(const hd_hdfs *one, const hd_hdfs *other)
{
    const hd_strings *addresses = &one->service->namenodes.rpcs;
    for (size_t i = 0; i < addresses->count; i++)
        if (hd_strings_has(&other->service->namenodes.rpcs, addresses->items[i]))
            return true;
    return false;
}

static int hdfs_rename(const hd_url *from, const hd_url *to, hd_error *err)
{
    hd_hdfs *hdfs = hd_hdfs_native(from, err), *other = hdfs ? hd_hdfs_native(to, err) : NULL;
    if (other && !share_namenode(hdfs, other))
        return hd_fs_refuse_crossing(err);
    if (other && hd_hdfs_rename(hdfs, from->path, to->path, err) == 0)
        return 0;
    return needs_web(err) ? hd_webhdfs_rename(from, to, err) : -1;
}

static int hdfs_read(const hd_url *url, const hd_fs_reading *reading, hd_error *err)
{
    hd_hdfs *hdfs = native_for_content(url, err);
    if (hdfs && hd_hdfs_read(hdfs, url->path, reading, err) == 0)
        return 0;
    return needs_web(err) ? hd_webhdfs_read(url, reading, err) : -1;
}

static int write_body(const hd_url *url, hd_body *body, int mode, hd_error *err)
{
    hd_hdfs *hdfs = native_for_content(url, err);
    if (hdfs && hd_hdfs_write(hdfs, url->path, body, mode, err) == 0)
        return 0;
    return needs_web(err) ? hd_webhdfs_write(url, body, mode, err) : -1;
}

static int hdfs_write(const hd_url *url, const hd_fs_source *source, int mode, hd_error *err)
{
    if (source->size >= 0)
        return write_body(url, &(hd_body){source, 0, source->size}, mode, err);
    HD_AUTO(text) char *held = hd_resize(NULL, HELD_SIZE, 1);
    ssize_t len = hd_fs_source_read(source, 0, held, HELD_SIZE, err);
    if (len < 0)
        return -1;
    hd_fs_source head = {.bytes = held, .size = len, .progress = source->progress};
    return write_body(url, &(hd_body){&head, 0, len, len == HELD_SIZE ? source : NULL}, mode, err);
}

static int hdfs_append(const hd_url *url, const void *bytes, size_t len, hd_error *err)
{
    hd_hdfs *hdfs = native_for_content(url, err);
    if (hdfs && hd_hdfs_append(hdfs, url->path, bytes, len, err) == 0)
        return 0;
    return needs_web(err) ? hd_webhdfs_append(url, bytes, len, err) : -1;
}

const hd_fs_driver hd_fs_hdfs = {
    .schemes = (const char *const[]){"hdfs", "webhdfs", "swebhdfs", NULL},
    .configure = hd_hdfs_configure,
    .stat = hdfs_stat,
    .list = hdfs_list,
    .read = hdfs_read,
    .write = hdfs_write,
    .mkdir = hdfs_mkdir,
    .remove = hdfs_remove,
    .rename = hdfs_rename,
    .chmod = hdfs_chmod,
    .append = hdfs_append,
    .find_trash = hd_hdfs_find_trash,
    .move_to_trash = hd_hdfs_move_to_trash,
};
