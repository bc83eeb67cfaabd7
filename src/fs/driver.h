#ifndef HD_FS_DRIVER_H
#define HD_FS_DRIVER_H
#include "fs/fs.h"
#include "fs/url.h"

/* What to read, and where it goes. */
typedef struct {
    int64_t offset, length; /* as in hd_fs_read, but the length is never 0 */
    uint64_t version;       /* from an earlier stat or listing, or 0; may save a request */
    hd_fs_sink *sink;
    void *context;
    int64_t file_size; /* from the same stat or listing, if there was one */
} hd_fs_reading;

/* A filesystem: one of these, and one row in fs.c. The functions keep the promises of fs.h.
 * Their errors give only the reason, since fs.c adds the operation and the URL. Those that a
 * filesystem cannot offer are NULL. */
typedef struct {
    const char *const *schemes; /* ends with NULL */
    /* Applies the configuration, which may put another filesystem's URL in this one's place. */
    int (*configure)(hd_url *url, hd_error *err);
    int (*stat)(const hd_url *url, hd_fs_entry *entry, hd_error *err);
    /* May list in any order, and includes drafts. */
    int (*list)(const hd_url *url, hd_fs_listing *listing, hd_error *err);
    /* Set only where it is cheaper than listing each directory. */
    int (*walk)(const hd_url *url, hd_fs_listing *listing, hd_error *err);
    int (*read)(const hd_url *url, const hd_fs_reading *reading, hd_error *err);
    int (*write)(const hd_url *url, const hd_fs_source *source, int mode, hd_error *err);
    int (*mkdir)(const hd_url *url, int mode, hd_error *err);
    int (*remove)(const hd_url *url, bool recursive, hd_error *err);
    int (*rename)(const hd_url *from, const hd_url *to, hd_error *err);
    int (*chmod)(const hd_url *url, int mode, hd_error *err);
    /* Tried once, since a second try could add the bytes twice. */
    int (*append)(const hd_url *url, const void *bytes, size_t len, hd_error *err);
    /* Gives the path of the user's trash for this URL, or leaves it NULL if the trash is off. */
    int (*find_trash)(const hd_url *url, char **root, hd_error *err);
    /* A rename that replaces nothing, and needs the right to remove all that it moves. */
    int (*move_to_trash)(const hd_url *url, const char *path, hd_error *err);
} hd_fs_driver;

/* Parses the URL and finds its filesystem. */
const hd_fs_driver *hd_fs_resolve(const char *text, hd_url *url, hd_error *err);

extern const hd_fs_driver hd_fs_local, hd_fs_hdfs, hd_fs_viewfs, hd_fs_s3, hd_fs_http, hd_fs_served;

/* How often a whole file is read from its start, if it keeps being replaced (cause ESTALE). */
enum { HD_FS_FRESH_STARTS = 3 };

/* Like hd_fs_read, for a caller that knows the file's version. */
int hd_fs_read_version(const char *url, const hd_fs_reading *reading, hd_error *err);

/* Puts "DOING URL: " before the error, without the URL's secrets, and gives -1. */
#define hd_fs_wrap(err, doing, url) (hd_fs_error_wrap(err, doing, url), hd_failed())
void hd_fs_error_wrap(hd_error *err, const char *doing, const char *url);

/* What drivers share. */

/* The listing takes over the entry's name. */
void hd_fs_listing_add(hd_fs_listing *listing, hd_fs_entry entry);

/* A fresh name for a draft in the same directory as the path. The caller frees. */
char *hd_fs_draft_path(const char *path);

/* Whoever may read a file may enter the directories that are made for it. */
int hd_fs_parent_mode(int file_mode);

/* Fills the buffer from the source, at this offset unless it is a stream. Returns the count,
 * which is less than len only at the source's end. */
ssize_t hd_fs_source_read(const hd_fs_source *source, int64_t offset, void *buffer, size_t len,
                          hd_error *err);

/* Hands bytes to the sink, and moves the reading past them. */
int hd_fs_reading_give(hd_fs_reading *reading, const void *bytes, size_t len, hd_error *err);

/* -1, with cause EINTR, once hd_fs_interrupt has been called. */
int hd_fs_check_interrupt(hd_error *err);

/* Both give -1. */
/* The error's text is strerror(cause). */
#define hd_fs_fail(err, cause, hint) (hd_fs_error(err, cause, hint, NULL), hd_failed())
/* The error has this cause but its own text, which is usually the server's. */
#define hd_fs_fail_as(err, cause, hint, ...)                                                       \
    (hd_fs_error(err, cause, hint, __VA_ARGS__), hd_failed())
void hd_fs_error(hd_error *err, int cause, const char *hint, const char *fmt, ...) HD_PRINTF(4);

/* Blanks a secret, which may be NULL, that a server has repeated in an error. */
void hd_fs_hide(hd_error *err, const char *secret);

#define hd_fs_refuse_root(err)                                                                     \
    hd_refuse(err, "name what is in it instead", "it is the root of its filesystem")
#define hd_fs_refuse_dots(err)                                                                     \
    hd_refuse(err, "give the directory's own name", "it ends in \".\" or \"..\"")
#define hd_fs_refuse_crossing(err)                                                                 \
    hd_fs_fail_as(err, EXDEV, "copy it with get and put, then rm it",                              \
                  "they are on different filesystems")
#define hd_fs_refuse_changed(err)                                                                  \
    hd_fs_fail_as(err, ESTALE, "try again", "it was replaced while it was being read")
#define hd_fs_refuse_nesting(err) hd_fs_fail_as(err, EINVAL, NULL, "it cannot move into itself")
#define hd_fs_refuse_occupied(err, by_directory)                                                   \
    hd_fs_fail_as(err, (by_directory) ? EISDIR : ENOTDIR, "remove that first",                     \
                  "a %s is in the way", (by_directory) ? "directory" : "file")
#define hd_fs_refuse_directory(err) hd_fs_fail(err, EISDIR, "add -r to take all that is in it")

/* Ties the reading to this version of a file. Refuses a directory, and a version other than the one
 * that it is tied to. */
int hd_fs_reading_pin(hd_fs_reading *rest, const hd_fs_entry *entry, hd_error *err);

#endif
