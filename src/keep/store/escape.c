#include "keep/store/escape.h"

#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "fs/fs.h"
#include "fs/url.h"

enum { LONGEST_S3_KEY = 1024, CUT_BYTES = 200 };

static bool is_on_hdfs(const char *root)
{
    HD_AUTO(text) char *url = hd_url_join(root, ":");
    hd_error ignored;
    return hd_fs_check(url, &ignored) < 0;
}

static bool is_reserved(const char *name, bool is_hdfs)
{
    if (is_hdfs)
        return hd_equal(name, ".snapshot");
    const char *spaces = " \t\n\v\f\r", *dots = name + strspn(name, spaces);
    size_t count = strspn(dots, ".");
    return (count == 1 || count == 2) && strlen(name) > count &&
           !dots[count + strspn(dots + count, spaces)];
}

static char *encode(const char *name, bool is_hdfs)
{
    bool is_utf8 = hd_text_is_utf8(name, strlen(name));
    char *encoded = hd_alloc(strlen(name) * 3 + 1, 1), *out = encoded;
    for (const char *at = name; *at; at++) {
        if (*at == '%' || (*at == ':' && is_hdfs) || (*at & 0x80 && !is_utf8) ||
            (at == name && is_reserved(name, is_hdfs)))
            out += snprintf(out, 4, "%%%02X", (unsigned char)*at);
        else
            *out++ = *at;
    }
    return encoded;
}

static bool needs_encoding(const char *name, bool is_hdfs);

/* The name that is stored as this one, or NULL. */
static char *original_of(const char *name, bool is_hdfs)
{
    if (!strchr(name, '%'))
        return NULL;
    HD_AUTO(text) char *decoded = hd_url_decode(name, false), *again = encode(decoded, is_hdfs);
    return hd_equal(again, name) && needs_encoding(decoded, is_hdfs) ? HD_TAKE(decoded) : NULL;
}

static bool needs_encoding(const char *name, bool is_hdfs)
{
    HD_AUTO(text) char *original = original_of(name, is_hdfs);
    return original || is_reserved(name, is_hdfs) || (is_hdfs && strchr(name, ':')) ||
           !hd_text_is_utf8(name, strlen(name));
}

static char *cut(const char *name, const char *whole)
{
    size_t len = strnlen(name, CUT_BYTES);
    while (!hd_text_is_utf8(name, len))
        len--;
    return hd_format("%.*s~%016llx", (int)len, name,
                     (unsigned long long)hd_hash(whole, strlen(whole)));
}

static char *escape_name(const char *name, bool is_hdfs)
{
    if (!needs_encoding(name, is_hdfs))
        return hd_copy(name);
    HD_AUTO(text) char *encoded = encode(name, is_hdfs);
    return strlen(encoded) > NAME_MAX ? cut(encoded, name) : HD_TAKE(encoded);
}

static char *unescape_name(const char *name, bool is_hdfs)
{
    return original_of(name, is_hdfs) ?: hd_copy(name);
}

static char *convert(const char *path, bool is_hdfs, char *(*convert_name)(const char *, bool))
{
    HD_AUTO(strings) hd_strings names = {0};
    HD_AUTO(text) char *parts = hd_copy(path);
    for (char *rest = parts; rest;)
        hd_strings_take(&names, convert_name(strsep(&rest, "/"), is_hdfs));
    return hd_strings_join(&names, "/");
}

char *hd_kept_escape(const char *root, const char *path)
{
    if (hd_fs_local_path(root) || hd_url_is_served(root))
        return hd_copy(path);
    bool is_hdfs = is_on_hdfs(root);
    HD_AUTO(text) char *escaped = convert(path, is_hdfs, escape_name);
    /* The root's scheme and bucket are no part of a key, and make up for the slashes. */
    bool is_too_long = !is_hdfs && strlen(root) + strlen(escaped) > LONGEST_S3_KEY;
    return is_too_long ? cut(hd_path_name(escaped), path) : HD_TAKE(escaped);
}

char *hd_kept_unescape(const char *root, const char *path)
{
    return hd_fs_local_path(root) || hd_url_is_served(root) || !strchr(path, '%')
               ? hd_copy(path)
               : convert(path, is_on_hdfs(root), unescape_name);
}
