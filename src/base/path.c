#include "base/path.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

char *hd_path_join(const char *dir, const char *name)
{
    char *path = hd_alloc(strlen(dir) + strlen(name) + 2, 1), *end = stpcpy(path, dir);
    if (*dir && *name && end[-1] != '/')
        *end++ = '/';
    stpcpy(end, name);
    return path;
}

char *hd_path_tidy(const char *path)
{
    HD_AUTO(text) char *tidy = hd_alloc(strlen(path) + 1, 1);
    char *start = *path == '/' ? stpcpy(tidy, "/") : tidy, *end = start;
    for (size_t len; *path; path += len + (path[len] == '/')) {
        len = strcspn(path, "/");
        if (len == 2 && path[0] == '.' && path[1] == '.') {
            if (end == start)
                return NULL;
            char *slash = memrchr(start, '/', end - start);
            end = slash ? slash : start;
        } else if (len > 1 || (len == 1 && path[0] != '.')) {
            if (end != start)
                *end++ = '/';
            end = mempcpy(end, path, len);
        }
    }
    *end = '\0';
    return HD_TAKE(tidy);
}

const char *hd_path_below(const char *path, const char *dir)
{
    if (!hd_starts_with(path, dir))
        return NULL;
    const char *rest = path + strlen(dir);
    if (!*rest || !*dir || hd_ends_with(dir, "/"))
        return rest;
    return *rest == '/' ? rest + 1 : NULL;
}

char *hd_path_between(const char *from, const char *to)
{
    for (const char *slash; (slash = strchr(from, '/')); from = slash + 1) {
        size_t len = slash - from;
        if (strncmp(from, to, len) != 0 || (to[len] && to[len] != '/'))
            break;
        to += len + (to[len] == '/');
    }
    char *way = hd_alloc(3 * strlen(from) + strlen(to) + 2, 1), *end = way;
    for (; (from = strchr(from, '/')); from++)
        end = stpcpy(end, "../");
    stpcpy(end, *to ? to : ".");
    return way;
}
