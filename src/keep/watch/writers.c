#include "keep/watch/writers.h"

#include <errno.h>
#include <fcntl.h>

#include "base/path.h"
#include "base/proc.h"
#include "base/units.h"
#include "keep/snapshot/names.h"

enum {
    OPEN_FOR_LOG_MS = 1000,
    SEEN_OPEN_MS = 20,
    SLOW_LOG_MS = 30000, /* a file of any name is a log once it has grown slowly for so long */
    SLOW_LOG_GROWTHS = 5,
    LINGER_MS = 10000,
    CHECKPOINT_LINGER_MS = 120000,
    GROWING_MS = 5000,
    CUT_MS = 10000, /* if the task goes on after this, the writer's death was no fault */
};

/* The kernel grants a lease for reading only while nobody has the file open for writing. */
bool hd_writer_has_open(const hd_index *index, const hd_indexed *file)
{
    HD_AUTO(text) char *path = hd_index_local_path(index, file->path);
    HD_AUTO(fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        return false;
    return fd >= 0 && errno == EAGAIN ? true : file->opened_ms != 0;
}

static bool is_fast(const hd_indexed *file, int64_t now_ms)
{
    return file->size / (HD_MIB / 1000) > now_ms - file->opened_ms;
}

static bool is_checkpoint(const hd_indexed *file)
{
    return hd_name_suggests_checkpoint(file->path);
}

bool hd_writer_lingers(const hd_indexed *file, int64_t now_ms)
{
    if (!file->opened_ms || (now_ms - file->grew_ms < GROWING_MS && is_fast(file, now_ms)))
        return false;
    return now_ms - file->opened_ms > (is_checkpoint(file) ? CHECKPOINT_LINGER_MS : LINGER_MS);
}

static bool is_open_to_append(const hd_index *index, const hd_indexed *file)
{
    HD_AUTO(text) char *path = hd_index_local_path(index, file->path);
    hd_relatives all = hd_proc_all();
    int flags = -1;
    for (size_t i = 0; i < all.count && flags < 0; i++)
        flags = hd_proc_writing_flags(all.items[i].pid, path);
    free(all.items);
    return flags >= 0 && flags & O_APPEND;
}

void hd_writer_review(hd_watch *watch, hd_indexed *file, int64_t now_ms)
{
    int64_t open_ms = now_ms - file->opened_ms;
    if (!file->opened_ms || file->is_log || open_ms < OPEN_FOR_LOG_MS)
        return;
    bool is_slow_log = open_ms > SLOW_LOG_MS && file->growths >= SLOW_LOG_GROWTHS &&
                       !is_fast(file, now_ms) &&
                       !hd_name_suggests_checkpoint(hd_kept_own_path(file->path));
    file->is_log = is_slow_log || hd_name_guess_log(file->path) != HD_NO_LOG ||
                   (!file->was_asked_for_flags && is_open_to_append(&watch->index, file));
    file->was_asked_for_flags = true;
    watch->log_changes += file->is_log;
}

bool hd_writers_are_saving(hd_watch *watch, int64_t now_ms)
{
    bool is_saving = false;
    EACH_INDEXED (watch->index.dirty, file) {
        if ((!file->opened_ms && !file->cut_ms) || file->is_log)
            continue;
        /* A new link to a file, and a truncation, come with no event for a close. */
        if (file->opened_ms && !hd_writer_has_open(&watch->index, file))
            file->opened_ms = 0;
        file->was_seen_open |= file->opened_ms && now_ms - file->opened_ms >= SEEN_OPEN_MS;
        hd_writer_review(watch, file, now_ms);
        bool is_unfinished = file->opened_ms ? !file->is_log && !hd_writer_lingers(file, now_ms)
                                             : file->cut_ms && now_ms - file->cut_ms < CUT_MS;
        is_saving = is_saving || (is_unfinished && !hd_path_is_held(watch->held, file->path));
    }
    return is_saving;
}

bool hd_writers_find_reopened(hd_watch *watch, int64_t now_ms)
{
    bool found = false;
    EACH_INDEXED (watch->index.dirty, file) {
        bool is_suspect = !file->size || now_ms - file->closed_ms < HD_SHORTEST_PAUSE_MS;
        if (!S_ISREG(file->mode) || file->opened_ms || file->is_log || !is_suspect ||
            !hd_writer_has_open(&watch->index, file))
            continue;
        file->is_overwritten = found = true;
        file->opened_ms = now_ms;
    }
    return found;
}
