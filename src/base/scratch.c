#include "base/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/file.h"
#include "base/memory.h"

#define PREFIX "howdah-scratch-"

/* A younger one may have been made, and not yet locked. */
enum { ABANDONED_S = 60 };

static int take_lock(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
        hd_drop_fd(&fd);
    return fd;
}

static void remove_abandoned(const char *parent)
{
    hd_error ignored;
    HD_AUTO(strings) hd_strings names = {0};
    hd_dir_list(parent, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        HD_AUTO(text) char *path = hd_format("%s/%s", parent, names.items[i]);
        struct stat info;
        if (!hd_starts_with(names.items[i], PREFIX) || lstat(path, &info) < 0 ||
            info.st_uid != geteuid() || time(NULL) - info.st_mtime < ABANDONED_S)
            continue;
        HD_AUTO(fd) int lock = take_lock(path);
        if (lock >= 0)
            hd_tree_remove(path, &ignored);
    }
}

int hd_scratch_make(hd_scratch *scratch, const char *run_id, hd_error *err)
{
    const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : hd_getenv("TMPDIR") ?: "/tmp";
    return hd_scratch_make_in(scratch, parent, run_id, err);
}

int hd_scratch_make_in(hd_scratch *scratch, const char *parent, const char *run_id, hd_error *err)
{
    remove_abandoned(parent);
    HD_AUTO(text) char *path = hd_format("%s/" PREFIX "%s-XXXXXX", parent, run_id);
    if (!mkdtemp(path))
        return hd_fail(err, errno, NULL, "making a folder in %s", parent);
    /* Where there are no locks, nothing is taken for abandoned either. */
    scratch->lock = take_lock(path);
    scratch->path = HD_TAKE(path);
    return 0;
}

void hd_scratch_remove(hd_scratch *scratch)
{
    if (!scratch->path)
        return;
    hd_error ignored;
    hd_tree_remove(scratch->path, &ignored);
    hd_drop_fd(&scratch->lock);
    hd_replace(&scratch->path, NULL);
}
