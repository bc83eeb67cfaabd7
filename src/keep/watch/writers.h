#ifndef HD_KEEP_WATCH_WRITERS_H
#define HD_KEEP_WATCH_WRITERS_H
#include "keep/watch/watch.h"

/* Files that are open for writing: whether they are, and whether a snapshot must wait for them. */

/* Whether a process has the file open for writing. Where the filesystem cannot say, this goes by
 * the inotify events. */
bool hd_writer_has_open(const hd_index *index, const hd_indexed *file);

/* Whether the file has been open for so long that snapshots go on without it. */
bool hd_writer_lingers(const hd_indexed *file, int64_t now_ms);

/* Decides whether a file that has stayed open is a log. */
void hd_writer_review(hd_watch *watch, hd_indexed *file, int64_t now_ms);

/* Reviews all that are open. True if one of them is part of a save. */
bool hd_writers_are_saving(hd_watch *watch, int64_t now_ms);

/* The kernel changes a file before it sends the event, and a busy disk can stall a truncation in
 * between. So a file may seem closed and yet show the start of its next write. This asks about
 * those that may, and is true if it finds one open. */
bool hd_writers_find_reopened(hd_watch *watch, int64_t now_ms);

/* earlier.c: the watch's copies of small files. */

/* Call it when the file has just been written whole. */
void hd_earlier_note(hd_watch *watch, const hd_indexed *file);
/* Makes the copies that are due. False if there were none. */
bool hd_earlier_copy(hd_watch *watch);
/* Returns the newest copy that differs from the file's current version, borrowed, or NULL. */
const struct hd_earlier_copy *hd_earlier_find(const hd_watch *watch, const hd_indexed *file);
/* Drops this path's copy unless it is from a later write than `writes`. With a NULL path, drops all
 * copies. */
void hd_earlier_forget(hd_watch *watch, const char *path, int writes);

#endif
