#include "fs/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/units.h"
#include "fs/driver.h"

/* A file without a name costs more calls, but a killed writer leaves nothing of it. That is
 * worth it for a large one, where the filesystem can; NFS cannot. */
static int create(hd_draft *draft, int mode, int64_t size)
{
    if (size < 0 || size > HD_MIB) {
        HD_AUTO(text) char *parent = hd_path_parent(draft->target);
        draft->fd = open(parent, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
        if (draft->fd >= 0)
            return 0;
    }
    HD_AUTO(text) char *path = hd_fs_draft_path(draft->target);
    draft->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (draft->fd < 0)
        return -1;
    draft->path = HD_TAKE(path);
    return 0;
}

int hd_draft_open(hd_draft *draft, const char *path, int mode, int64_t size, hd_error *err)
{
    *draft = HD_NO_DRAFT;
    struct stat info;
    bool exists = stat(path, &info) == 0;
    if (exists && !S_ISREG(info.st_mode)) {
        draft->fd = open(path, O_WRONLY | O_CLOEXEC);
        return draft->fd < 0 ? hd_fs_fail(err, errno, NULL) : 0;
    }
    /* A link stays a link, and its target is replaced. */
    draft->target = (exists ? realpath(path, NULL) : NULL) ?: hd_copy(path);
    if (create(draft, mode, size) == 0)
        return 0;
    if (errno != ENOENT)
        return hd_fs_fail(err, errno, NULL);
    if (hd_dir_make_parent(path, hd_fs_parent_mode(mode), err) < 0)
        return -1;
    return create(draft, mode, size) < 0 ? hd_fs_fail(err, errno, NULL) : 0;
}

int hd_draft_commit(hd_draft *draft, hd_error *err)
{
    if (draft->target && !draft->path) {
        HD_AUTO(text) char *open_file = hd_format("/proc/self/fd/%d", draft->fd);
        draft->path = hd_fs_draft_path(draft->target);
        if (linkat(AT_FDCWD, open_file, AT_FDCWD, draft->path, AT_SYMLINK_FOLLOW) < 0)
            return hd_fs_fail(err, errno, NULL);
    }
    int fd = draft->fd;
    draft->fd = -1;
    /* NFS reports a full disk only at close. */
    if (close(fd) < 0 || (draft->target && rename(draft->path, draft->target) < 0))
        return hd_fs_fail(err, errno, NULL);
    hd_replace(&draft->path, NULL);
    return 0;
}

void hd_drop_draft(hd_draft *draft)
{
    hd_drop_fd(&draft->fd);
    if (draft->path)
        unlink(draft->path);
    hd_replace(&draft->path, NULL);
    hd_replace(&draft->target, NULL);
}
