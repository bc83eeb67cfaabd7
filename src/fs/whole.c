/* Whole files: to and from memory, and from this machine's disk. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "fs/driver.h"

typedef struct {
    FILE *memory;
    size_t room;
} loading;

static int keep_bytes(void *context, const void *bytes, size_t len, hd_error *err)
{
    loading *load = context;
    if (len > load->room)
        return hd_fs_fail(err, EFBIG, NULL);
    load->room -= len;
    return fwrite(bytes, 1, len, load->memory) == len ? 0 : hd_fs_fail(err, ENOMEM, NULL);
}

char *hd_fs_load(const char *url, size_t limit, size_t *len, hd_error *err)
{
    for (int tries = 1;; tries++) {
        HD_AUTO(text) char *bytes = NULL;
        size_t size = 0;
        loading load = {hd_must(open_memstream(&bytes, &size)), limit};
        int result = hd_fs_read(url, 0, -1, keep_bytes, &load, err);
        fclose(load.memory);
        if (len)
            *len = size;
        if (result == 0 || err->cause != ESTALE || tries == HD_FS_FRESH_STARTS)
            return result < 0 ? NULL : HD_TAKE(bytes);
    }
}

int hd_fs_save(const char *url, const void *bytes, size_t len, int mode, hd_error *err)
{
    return hd_fs_write(url, &(hd_fs_source){.bytes = bytes ?: "", .size = len}, mode, err);
}

hd_fs_source hd_fs_source_of(int fd)
{
    struct stat info;
    char byte;
    /* The files of /proc only claim to be empty. */
    bool sized = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && lseek(fd, 0, SEEK_CUR) == 0 &&
                 (info.st_size > 0 || pread(fd, &byte, 1, 0) == 0);
    return (hd_fs_source){.fd = fd, .size = sized ? info.st_size : -1};
}

int hd_fs_upload(const char *path, const char *url, int mode, hd_error *err)
{
    HD_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return hd_fail(err, errno, NULL, "reading %s", path);
    hd_fs_source source = hd_fs_source_of(fd);
    return hd_fs_write(url, &source, mode, err);
}
