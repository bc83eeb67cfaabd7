#ifndef HD_FS_HTTP_REQUEST_H
#define HD_FS_HTTP_REQUEST_H
#include "base/text.h"
#include "fs/fs.h"

/* One HTTP exchange, over libcurl. Connections are kept for the next, from any thread. */

typedef struct {
    long status;
    hd_strings headers; /* a name, then its value */
    char *body;         /* with a NUL after it; empty if a receiver took it */
    size_t body_len;
    char *kerberos_failure; /* why no ticket was offered, if that was tried; or NULL */
} hd_reply;

void hd_drop_reply(hd_reply *reply);
bool hd_reply_ok(const hd_reply *reply);
/* Borrowed; NULL if there is none. */
const char *hd_reply_header(const hd_reply *reply, const char *name);
/* A header's date in ms since 1970, or 0. */
int64_t hd_reply_time_ms(const hd_reply *reply, const char *name);
/* Returns the errno value for a failure's status, which is EAGAIN if a retry may succeed. */
int hd_reply_cause(const hd_reply *reply);

/* What a request sends: bytes from a source, then perhaps the rest of a stream. */
typedef struct {
    const hd_fs_source *source;
    int64_t offset, length;
    const hd_fs_source *stream; /* may be NULL */
    bool spent;                 /* some of the stream has gone, so this cannot be sent again */
} hd_body;

/* Takes the body of a 2xx reply as it arrives. */
typedef struct {
    int (*take)(void *context, const hd_reply *reply, const void *bytes, size_t len, hd_error *err);
    void *context;
} hd_receiver;

/* How to reach a server that has settings of its own, in place of the machine's. Any may be NULL.
 */
typedef struct {
    const char *authorities;       /* a PEM file; no others are then trusted */
    const char *certificate, *key; /* the client's, as PEM files */
    const char *proxy;
    const char *endpoint; /* the "host:port" to connect to, whatever the URL names */
    bool skips_verification;
} hd_server_access;

typedef struct {
    const char *method, *url;
    const hd_strings *headers; /* "Name: value"; may be NULL, as may the next three */
    hd_body *body;
    const hd_receiver *receiver;
    const char *ca_bundle;
    bool negotiate; /* offer a Kerberos ticket */
    bool follow;    /* follow redirects */
    bool direct;    /* ignore the proxy variables */
    bool tidying;   /* clears up after a failure: goes on after an interrupt, but not for long */
    const hd_server_access *access; /* may be NULL */
} hd_request;

/* Sends the request. Any reply counts as a success here. If there is none, the error names the host
 * but nothing else of the URL, and its cause tells the kind: see hd_retry_again. The caller drops
 * the reply. */
int hd_request_send(const hd_request *request, hd_reply *reply, hd_error *err);

/* Only connects to the request's server, for a protocol that takes over from HTTP/1.1. Returns a
 * handle for curl_easy_send and curl_easy_recv, which the caller cleans up. */
void *hd_request_connect(const hd_request *request, hd_error *err);

/* "host:port" of a URL. The caller frees. */
char *hd_request_host(const char *url);

#endif
