#ifndef HD_FS_FS_H
#define HD_FS_FS_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/progress.h"

/* One interface over local paths, HDFS, S3 and HTTP.
 *
 * A `url` is a local path or SCHEME://AUTHORITY/PATH, where PATH is literal (never
 * percent-decoded, except over http), so callers join names with "/". Calls block, retry what
 * is worth retrying for a bounded time, and may be made from several threads or after a fork.
 *
 * On every filesystem err->cause is ENOENT for a missing file, EACCES for a refusal, EISDIR or
 * ENOTDIR for the wrong kind of file, and EAGAIN if the server stayed away, so that the same call
 * may succeed later. The mode of a new file or directory is reduced by the filesystem's umask. */

typedef struct {
    char *name; /* in a listing, the last component; otherwise NULL */
    bool is_dir;
    int64_t size;
    int64_t mtime_ms;
    int mode;          /* permission bits, or -1 where there are none */
    bool is_link;      /* a local symbolic link; the other fields describe its target */
    bool is_special;   /* a local device, pipe, socket or broken link */
    bool lacks_ranges; /* its server can only send it from the start */
    uint64_t version;  /* changes when the file is replaced; 0 where that cannot be told */
} hd_fs_entry;

typedef struct {
    hd_fs_entry *entries; /* sorted by name */
    size_t count;
} hd_fs_listing;

void hd_fs_listing_clear(hd_fs_listing *listing);

static inline void hd_drop_listing(hd_fs_listing *listing)
{
    hd_fs_listing_clear(listing);
}

/* The path on this machine, borrowed from url; NULL if the URL is remote. */
const char *hd_fs_local_path(const char *url);

/* Refuses a malformed URL or an unknown scheme, without asking any server. */
int hd_fs_check(const char *url, hd_error *err);

int hd_fs_stat(const char *url, hd_fs_entry *entry, hd_error *err);
/* Leaves out drafts: the files of writes that are under way, or whose writer was killed. */
int hd_fs_list(const char *url, hd_fs_listing *listing, hd_error *err);
int hd_fs_list_with_drafts(const char *url, hd_fs_listing *listing, hd_error *err);
bool hd_fs_is_draft(const char *name);
/* Everything below a directory but drafts, named by relative paths. Links are not entered. */
int hd_fs_walk(const char *url, hd_fs_listing *listing, hd_error *err);
/* Makes missing parents too. An existing directory is fine. */
int hd_fs_mkdir(const char *url, int mode, hd_error *err);
/* Refuses a root, and any directory unless recursive. A missing file is an error. */
int hd_fs_remove(const char *url, bool recursive, hd_error *err);
/* The same, but it goes to the trash where `hdfs dfs -rm` would put it there. *kept is then its new
 * URL, which the caller frees, and is otherwise left NULL. */
int hd_fs_remove_to_trash(const char *url, bool recursive, char **kept, hd_error *err);
/* Within one filesystem. Replaces a file and makes missing parents. S3 copies, then removes. */
int hd_fs_rename(const char *from, const char *to, hd_error *err);
/* The cause is ENOTSUP where files have no mode. */
int hd_fs_chmod(const char *url, int mode, hd_error *err);

/* Takes the next bytes of a read. -1, with err set, ends it. */
typedef int hd_fs_sink(void *context, const void *bytes, size_t len, hd_error *err);

/* Gives each byte to the sink once and in order, also across retries. Length -1 is to the end.
 * The cause is ESTALE if a retry finds that the file was replaced. */
int hd_fs_read(const char *url, int64_t offset, int64_t length, hd_fs_sink *sink, void *context,
               hd_error *err);
/* The whole file with a NUL after it; the caller frees. Past the limit, cause is EFBIG. */
char *hd_fs_load(const char *url, size_t limit, size_t *len, hd_error *err);

/* Writes make missing parents and replace any old file. The file appears whole or not at all. */
int hd_fs_save(const char *url, const void *bytes, size_t len, int mode, hd_error *err);
int hd_fs_upload(const char *path, const char *url, int mode, hd_error *err);
/* Keeps the executable bit. */
int hd_fs_download(const char *url, const char *path, hd_error *err);

/* How many connections a transfer uses, unless it is told. */
enum { HD_FS_STREAMS = 8 };

/* What a write takes its content from. Borrowed. */
typedef struct {
    const void *bytes;     /* or NULL, to read fd */
    int fd;                /* a regular file is read from its start; a stream from where it is */
    int64_t size;          /* -1 for a stream, which is read to its end */
    int streams;           /* how many connections one large file may use; 0 for the default */
    hd_progress *progress; /* may be NULL */
    /* Called after each read of fd, from any thread; -1 fails the write. May be NULL. */
    int (*check)(void *context, hd_error *err);
    void *context;
} hd_fs_source;

/* A source for what is left to read of an open file of any kind. */
hd_fs_source hd_fs_source_of(int fd);

/* The general form of save and upload. */
int hd_fs_write(const char *url, const hd_fs_source *source, int mode, hd_error *err);

/* Makes transfers in all threads, now and later, clean up and fail with cause EINTR. May be
 * called from a signal handler. */
void hd_fs_interrupt(void);

/* Adds an entry's size to a sum, and saturates at INT64_MAX, since a server may claim any size. */
static inline int64_t hd_fs_add_size(int64_t sum, const hd_fs_entry *entry)
{
    return entry->size <= 0 ? sum : sum > INT64_MAX - entry->size ? INT64_MAX : sum + entry->size;
}

#endif
