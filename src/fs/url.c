#include "fs/url.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

/* The length of the scheme, or 0 for a plain path. Hadoop also writes "hdfs:/path". */
static size_t scheme_length(const char *text)
{
    size_t len = isalpha((unsigned char)text[0]) ? strspn(text, LETTERS DIGITS "+-.") : 0;
    return hd_starts_with(text + len, ":/") ? len : 0;
}

static const char *authority_of(const char *text, size_t *len)
{
    const char *rest = text + scheme_length(text) + 1;
    if (!hd_starts_with(rest, "//")) {
        *len = 0;
        return rest;
    }
    *len = strcspn(rest + 2, "/");
    return rest + 2;
}

static bool is_http(const char *text)
{
    return strncasecmp(text, "http:", 5) == 0 || strncasecmp(text, "https:", 6) == 0;
}

const char *hd_url_local_path(const char *text)
{
    if (scheme_length(text) == 0)
        return text;
    if (strncasecmp(text, "file:", 5) != 0)
        return NULL;
    size_t len;
    const char *authority = authority_of(text, &len);
    return len == 0 || hd_starts_with(authority, "localhost/") ? authority + len : NULL;
}

bool hd_url_is_served(const char *text)
{
    return hd_starts_with(text, HD_SERVED_SCHEME "://");
}

static char *clean_path(const char *path)
{
    HD_AUTO(text) char *parts = hd_copy(path);
    char *clean = hd_alloc(strlen(path) + 2, 1), *out = clean, *rest = NULL;
    for (char *part = strtok_r(parts, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (hd_equal(part, ".."))
            *(out = strrchr(clean, '/') ?: clean) = '\0';
        else if (!hd_equal(part, "."))
            out = stpcpy(stpcpy(out, "/"), part);
    }
    if (out == clean)
        stpcpy(clean, "/");
    return clean;
}

/* Where the credentials before a host end, or NULL. An AWS secret key may hold a slash, so a
 * colon that no port follows starts a password too. */
static const char *credentials_end(const char *authority, size_t len)
{
    const char *at = memrchr(authority, '@', len), *colon = memchr(authority, ':', len);
    if (at || !colon || authority[0] == '[')
        return at;
    return colon + 1 + strspn(colon + 1, DIGITS) == authority + len ? NULL : strchr(colon, '@');
}

int hd_url_parse(const char *text, hd_url *url, hd_error *err)
{
    const char *local = hd_url_local_path(text);
    if (local && !*local)
        return hd_refuse(err, "give a path or a URL", "the path is empty");
    if (local) {
        *url = (hd_url){hd_copy("file"), hd_copy(""), hd_copy(local)};
        return 0;
    }
    if (strncasecmp(text, "file:", 5) == 0)
        return hd_refuse(err, "write file:///path, with three slashes", "a file URL has no host");
    size_t len;
    const char *authority = authority_of(text, &len);
    if (!is_http(text) && credentials_end(authority, len))
        return hd_refuse(err, "use HADOOP_USER_NAME, or the AWS_* variables or a profile",
                         "a user or a password cannot be part of this URL");
    /* The start of such a password would be taken for the host's port, and shown in errors. */
    size_t host_len = strcspn(authority, "/?#");
    const char *secret_end = is_http(text) ? credentials_end(authority, host_len) : NULL;
    if (secret_end && secret_end > authority + host_len)
        return hd_refuse(err, "in a password, write / as %2F, ? as %3F and # as %23",
                         "that is not a host and a port");
    if (!is_http(text) && strspn(authority, LETTERS DIGITS "-._:[]") < len)
        return hd_refuse(err, "write SCHEME://HOST/path", "that is not a host's or bucket's name");
    if (!hd_url_is_served(text) && !hd_text_is_utf8(text, strlen(text)))
        return hd_refuse(err, "rename the file", "a remote name must be UTF-8");
    url->scheme = hd_copy_part(text, scheme_length(text));
    for (char *at = url->scheme; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    url->authority = hd_copy_part(authority, len);
    url->path = is_http(text) ? hd_copy(authority + len) : clean_path(authority + len);
    return 0;
}

int hd_url_replace(hd_url *url, const char *text, hd_error *err)
{
    hd_url parsed;
    if (hd_url_parse(text, &parsed, err) < 0)
        return -1;
    hd_url_clear(url);
    *url = parsed;
    return 0;
}

void hd_url_clear(hd_url *url)
{
    free(url->scheme);
    free(url->authority);
    free(url->path);
    *url = (hd_url){0};
}

char *hd_url_public(const char *text)
{
    if (scheme_length(text) == 0)
        return hd_copy(text);
    size_t len;
    const char *authority = authority_of(text, &len);
    const char *secret_end = credentials_end(authority, len), *rest = secret_end ?: authority;
    size_t kept = is_http(text) ? strcspn(rest, "?") : strlen(rest);
    return hd_format("%.*s%s%.*s%s", (int)(authority - text), text, secret_end ? "***" : "",
                     (int)kept, rest, rest[kept] ? "?***" : "");
}

char *hd_url_shown(const char *text)
{
    HD_AUTO(text) char *public_url = hd_url_public(text);
    return hd_text_printable(public_url, strlen(public_url));
}

char *hd_url_join(const char *directory, const char *name)
{
    /* The slashes that end "hdfs://" come before the path. */
    bool has_slash = hd_ends_with(directory, "/") && !hd_ends_with(directory, "://");
    return hd_format("%s%s%s", directory, has_slash ? "" : "/", name);
}

char *hd_url_encode(const char *text, bool keep_slashes)
{
    char *encoded = hd_alloc(strlen(text) * 3 + 1, 1), *out = encoded;
    for (const char *at = text; *at; at++) {
        if (strchr(LETTERS DIGITS "-._~", *at) || (keep_slashes && *at == '/'))
            *out++ = *at;
        else
            out += snprintf(out, 4, "%%%02X", (unsigned char)*at);
    }
    return encoded;
}

char *hd_url_decode(const char *text, bool is_form)
{
    char *decoded = hd_alloc(strlen(text) + 1, 1), *out = decoded;
    for (const char *at = text; *at; at++) {
        if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            *out++ = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else {
            *out++ = *at == '+' && is_form ? ' ' : *at;
        }
    }
    return decoded;
}

bool hd_url_path_within(const char *path, const char *directory)
{
    size_t len = hd_equal(directory, "/") ? 0 : strlen(directory);
    return strncmp(path, directory, len) == 0 && (path[len] == '/' || !path[len]);
}

bool hd_url_ends_in_dots(const char *text)
{
    size_t end = strlen(text), dots = 0;
    while (end && text[end - 1] == '/')
        end--;
    for (; end && text[end - 1] == '.'; end--)
        dots++;
    return (dots == 1 || dots == 2) && (!end || text[end - 1] == '/');
}
