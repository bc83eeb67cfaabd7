#ifndef HD_FS_URL_H
#define HD_FS_URL_H
#include <stdbool.h>

#include "base/error.h"

/* A URL taken apart. It owns its strings. */
typedef struct {
    char *scheme;    /* lower case; "file" for a plain path */
    char *authority; /* may be empty */
    /* Local and http paths are as given. Any other starts with a slash, and has no empty, "." or
     * ".." component. */
    char *path;
} hd_url;

int hd_url_parse(const char *text, hd_url *url, hd_error *err);
/* Puts the URL that the text spells in this one's place. */
int hd_url_replace(hd_url *url, const char *text, hd_error *err);
void hd_url_clear(hd_url *url);

static inline void hd_drop_url(hd_url *url)
{
    hd_url_clear(url);
}

/* The path of a plain path or a file: URL, borrowed from the text; otherwise NULL. */
const char *hd_url_local_path(const char *text);

/* howdah://SOCKET/PATH is a path on a coordinator's machine, as the run's nodes see it. */
#define HD_SERVED_SCHEME "howdah"
bool hd_url_is_served(const char *text);

/* The URL without a password or an http query, which may be a signature. The caller frees. */
char *hd_url_public(const char *text);
/* The same, made safe for a terminal. */
char *hd_url_shown(const char *text);

/* The URL of a name in a directory, with one slash between them. The caller frees. */
char *hd_url_join(const char *directory, const char *name);

/* Percent-encodes all but RFC 3986's unreserved characters, and slashes if they are kept, which
 * is the one form that S3 signs. The caller frees. */
char *hd_url_encode(const char *text, bool keep_slashes);

/* The reverse. In a form, as in S3's listings, "+" is a space too. The caller frees. */
char *hd_url_decode(const char *text, bool is_form);

/* Whether the path is the directory, or below it. Both are clean absolute paths. */
bool hd_url_path_within(const char *path, const char *directory);

/* Whether the last part is "." or "..", before any final slashes. */
bool hd_url_ends_in_dots(const char *text);

#endif
