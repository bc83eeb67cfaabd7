#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/memory.h"

int hd_write_all(int fd, const void *bytes, size_t len)
{
    for (const char *at = bytes; len > 0;) {
        ssize_t written = write(fd, at, len);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return -1;
        at += written;
        len -= written;
    }
    return 0;
}

char *hd_file_read(const char *path, size_t limit, size_t *len, hd_error *err)
{
    HD_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        hd_fail(err, errno, NULL, "opening %s", path);
        return NULL;
    }
    size_t capacity = 4096, used = 0;
    HD_AUTO(text) char *bytes = hd_resize(NULL, capacity, 1);
    for (ssize_t got; (got = read(fd, bytes + used, capacity - used - 1)) != 0;) {
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0 || (used += got) > limit) {
            hd_fail(err, got < 0 ? errno : EFBIG, NULL, "reading %s", path);
            return NULL;
        }
        if (used + 1 == capacity)
            bytes = hd_resize(bytes, capacity *= 2, 1);
    }
    bytes[used] = '\0';
    if (len)
        *len = used;
    return HD_TAKE(bytes);
}

int hd_file_replace(const char *path, const void *bytes, size_t len, mode_t mode, hd_error *err)
{
    char suffix[9];
    hd_random_name(suffix, sizeof suffix);
    HD_AUTO(text) char *draft = hd_format("%s.%s.tmp", path, suffix);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return hd_fail(err, errno, NULL, "writing %s", path);
    int cause = hd_write_all(fd, bytes, len) < 0 ? errno : 0;
    /* NFS reports a full disk only at close. */
    if (close(fd) < 0 && !cause)
        cause = errno;
    if (!cause && rename(draft, path) < 0)
        cause = errno;
    if (!cause)
        return 0;
    unlink(draft);
    return hd_fail(err, cause, NULL, "writing %s", path);
}

int hd_dir_make(const char *path, mode_t mode, hd_error *err)
{
    if (mkdir(path, mode) == 0)
        return 0;
    if (errno == ENOENT && strchr(path, '/')) {
        if (hd_dir_make_parent(path, mode, err) < 0)
            return -1;
        if (mkdir(path, mode) == 0)
            return 0;
    }
    int cause = errno == EEXIST ? ENOTDIR : errno;
    return hd_is_dir(path) ? 0 : hd_fail(err, cause, NULL, "making the directory %s", path);
}

int hd_dir_make_parent(const char *path, mode_t mode, hd_error *err)
{
    HD_AUTO(text) char *parent = hd_path_parent(path);
    return hd_dir_make(parent, mode, err);
}

int hd_dir_list(const char *path, hd_strings *names, hd_error *err)
{
    HD_AUTO(dir) DIR *dir = opendir(path);
    if (!dir)
        return hd_fail(err, errno, NULL, "listing %s", path);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            return errno ? hd_fail(err, errno, NULL, "listing %s", path) : 0;
        if (!hd_equal(entry->d_name, ".") && !hd_equal(entry->d_name, ".."))
            hd_strings_add(names, entry->d_name);
    }
}

int hd_tree_remove(const char *path, hd_error *err)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return errno == ENOENT ? 0 : hd_fail(err, errno, NULL, "removing %s", path);
    if (S_ISDIR(info.st_mode)) {
        /* If this fails, so does the listing or a removal, with the better message. */
        if ((info.st_mode & S_IRWXU) != S_IRWXU)
            chmod(path, info.st_mode | S_IRWXU);
        HD_AUTO(strings) hd_strings names = {0};
        if (hd_dir_list(path, &names, err) < 0)
            return err->cause == ENOENT ? 0 : -1;
        for (size_t i = 0; i < names.count; i++) {
            HD_AUTO(text) char *child = hd_format("%s/%s", path, names.items[i]);
            if (hd_tree_remove(child, err) < 0)
                return -1;
        }
    }
    if ((S_ISDIR(info.st_mode) ? rmdir(path) : unlink(path)) < 0 && errno != ENOENT)
        return hd_fail(err, errno, NULL, "removing %s", path);
    return 0;
}

bool hd_is_dir(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool hd_is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

char *hd_path_absolute(const char *path, const char *base)
{
    HD_AUTO(text) char *current = NULL;
    if (path[0] == '~' && (path[1] == '/' || !path[1]) && hd_getenv("HOME")) {
        base = hd_getenv("HOME");
        path++;
    } else if (path[0] == '/') {
        base = "";
    } else if (!base && !(base = current = getcwd(NULL, 0))) {
        return hd_copy(path); /* the directory was deleted; using the path will say so */
    }
    HD_AUTO(text) char *joined = hd_format("%s/%s", base, path);
    char *clean = hd_alloc(strlen(joined) + 2, 1), *out = clean, *rest = NULL;
    for (char *part = strtok_r(joined, "/", &rest); part; part = strtok_r(NULL, "/", &rest))
        if (!hd_equal(part, "."))
            out = stpcpy(stpcpy(out, "/"), part);
    clean[0] = '/';
    return clean;
}

char *hd_path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? hd_copy_part(path, slash == path ? 1 : slash - path) : hd_copy(".");
}

const char *hd_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *hd_path_xdg(const char *variable, const char *under_home)
{
    const char *base = hd_getenv(variable), *home = hd_getenv("HOME");
    if (base && base[0] == '/')
        return hd_format("%s/howdah", base);
    return home ? hd_format("%s/%s/howdah", home, under_home) : NULL;
}

char *hd_path_cache(void)
{
    const char *chosen = hd_getenv("HOWDAH_CACHE");
    return chosen ? hd_path_absolute(chosen, NULL) : hd_path_xdg("XDG_CACHE_HOME", ".cache");
}

void hd_random_name(char *text, size_t size)
{
    /* Up to 256 bytes come whole once the kernel's pool is ready. */
    while (getrandom(text, size, 0) != (ssize_t)size)
        if (errno != EINTR)
            abort();
    for (size_t i = 0; i + 1 < size; i++)
        text[i] = "0123456789abcdefghjkmnpqrstvwxyz"[text[i] & 31];
    text[size - 1] = '\0';
}
