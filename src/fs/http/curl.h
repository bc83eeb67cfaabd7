#ifndef HD_FS_HTTP_CURL_H
#define HD_FS_HTTP_CURL_H
/* libcurl's type checks are macros, which work only on the functions' own names. */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/late.h"

#undef curl_easy_setopt
#undef curl_easy_getinfo
/* clang-format off */
#define HD_CURL_SYMBOLS(X) \
    X(curl_global_init) X(curl_easy_init) X(curl_easy_reset) X(curl_easy_setopt) \
    X(curl_easy_perform) X(curl_easy_strerror) X(curl_slist_append) X(curl_slist_free_all) \
    X(curl_getdate) X(curl_easy_send) X(curl_easy_recv) X(curl_easy_getinfo) X(curl_easy_cleanup)
/* clang-format on */
HD_LATE_DECLARE(curl, HD_CURL_SYMBOLS)

/* Returns an idle handle, with its open connections, or a new one. Loads the library. */
CURL *hd_curl_borrow(hd_error *err);
void hd_curl_return(CURL *handle);

/* This machine's file of certificate authorities; NULL if libcurl knows where they are. */
const char *hd_curl_authorities(void);

/* Whether this process has had an answer from "host:port". */
bool hd_curl_has_reached(const char *host);
void hd_curl_note_reached(const char *host);

#endif
