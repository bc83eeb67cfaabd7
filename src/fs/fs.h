#ifndef HD_FS_FS_H
#define HD_FS_FS_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* One interface over local paths, HDFS, S3 and HTTP.
 *
 * A `url` is a local path or SCHEME://AUTHORITY/PATH, where PATH is literal (never
 * percent-decoded, except over http), so callers join names with "/". Calls block, retry what
 * is worth retrying for a bounded time, and may be made from several threads. err->cause is
 * ENOENT for a missing file on every filesystem. */

typedef struct {
    char *name; /* in a listing, the last component; otherwise NULL */
    bool is_dir;
    int64_t size;
    int64_t mtime_ms;
    int mode; /* permission bits, or -1 where there are none */
} hd_fs_entry;

typedef struct {
    hd_fs_entry *entries; /* sorted by name */
    size_t count;
} hd_fs_listing;

void hd_fs_listing_clear(hd_fs_listing *listing);

/* The path on this machine, borrowed from url; NULL if the URL is remote. */
const char *hd_fs_local_path(const char *url);

int hd_fs_stat(const char *url, hd_fs_entry *entry, hd_error *err);
int hd_fs_list(const char *url, hd_fs_listing *listing, hd_error *err);
/* With parents. An existing directory is fine. */
int hd_fs_mkdir(const char *url, int mode, hd_error *err);
int hd_fs_remove(const char *url, bool recursive, hd_error *err);
/* Within one filesystem. Replaces a file. */
int hd_fs_rename(const char *from, const char *to, hd_error *err);

/* Takes the next bytes of a read. -1, with err set, ends it. */
typedef int hd_fs_sink(void *context, const void *bytes, size_t len, hd_error *err);

/* Gives each byte to the sink once and in order, also across retries. Length -1 is to the end. */
int hd_fs_read(const char *url, int64_t offset, int64_t length, hd_fs_sink *sink, void *context,
               hd_error *err);
/* The whole file with a NUL after it; the caller frees. Past the limit, cause is EFBIG. */
char *hd_fs_load(const char *url, size_t limit, size_t *len, hd_error *err);

/* Writes make missing parents and replace any old file. The file appears whole or not at all. */
int hd_fs_save(const char *url, const void *bytes, size_t len, int mode, hd_error *err);
int hd_fs_upload(const char *path, const char *url, int mode, hd_error *err);
int hd_fs_download(const char *url, const char *path, hd_error *err);

#endif
