#include "record/restore.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "fs/fs.h"
#include "record/append.h"
#include "record/lease.h"
#include "record/stream.h"

int hd_spool_fetch(const hd_run *run, const char *name, hd_error *err)
{
    enum { CHUNK = 1 << 20 };
    hd_run stored = {run->id, run->url};
    HD_AUTO(stream) hd_stream *file = hd_stream_new(&stored, name);
    HD_AUTO(text) char *bytes = hd_resize(NULL, CHUNK, 1);
    hd_appender copy = hd_appender_at(run, name);
    ssize_t got;
    do {
        got = hd_stream_read(file, copy.size, bytes, CHUNK, err);
        if (got > 0 && hd_appender_add(&copy, bytes, got) < 0)
            got = hd_fail(err, errno, NULL, "writing %s", copy.path);
    } while (got > 0);
    hd_appender_close(&copy);
    return (int)got;
}

static int measure_logs(hd_run *run, hd_error *err)
{
    HD_AUTO(text) char *url = hd_format("%s/logs", run->url);
    HD_AUTO(listing) hd_fs_listing found = {0};
    if (hd_fs_walk(url, &found, err) < 0)
        return err->cause == ENOENT ? 0 : -1;
    for (const hd_fs_entry *entry = found.entries; entry < found.entries + found.count; entry++) {
        if (entry->is_dir)
            continue;
        HD_AUTO(text) char *log = hd_path_parent(entry->name), *name = hd_format("logs/%s", log);
        int64_t end = strtoll(hd_path_name(entry->name), NULL, 10) + entry->size;
        hd_json_set_int(run->restored, name, HD_MAX(end, hd_json_int(run->restored, name, 0)));
    }
    return 0;
}

static int make_hole(const char *path, int64_t size, hd_error *err)
{
    if (hd_dir_make_parent(path, 0700, err) < 0)
        return -1;
    HD_AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || ftruncate(fd, size) < 0 ? hd_fail(err, errno, NULL, "making %s", path) : 0;
}

int hd_spool_restore(hd_run *run, hd_error *err)
{
    HD_AUTO(lease) hd_lease lease = {0};
    run->restored = hd_must(json_object());
    if (hd_lease_fetch(run, &lease, err) < 0 || hd_lease_save(run, &lease, err) < 0 ||
        hd_spool_fetch(run, HD_EVENTS_FILE, err) < 0 || measure_logs(run, err) < 0)
        return hd_wrap(err, "taking the run over");
    const char *name;
    const json_t *size;
    json_object_foreach (run->restored, name, size) {
        HD_AUTO(text) char *path = hd_format("%s/%s", run->dir, name);
        if (make_hole(path, json_integer_value(size), err) < 0)
            return -1;
    }
    return 0;
}
