#include "fs/http/request.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/units.h"
#include "fs/driver.h"
#include "fs/http/curl.h"
#include "fs/http/retry.h"

enum { CONNECT_MS = 10000, TIDYING_MS = 5000, BUFFER_SIZE = 256 * 1024 };
/* Replies that are kept in memory are pages of a listing, or errors. */
#define LARGEST_REPLY (32 * HD_MIB)
/* From this size on, it pays to let the server refuse a body before it is sent. */
#define ASK_FIRST_SIZE HD_MIB

typedef struct {
    const hd_request *request;
    hd_reply *reply;
    const char *host;
    int64_t sent;            /* of the body */
    int64_t moved, moved_ms; /* bytes both ways, and when that count last grew */
    int64_t patience_ms;
    hd_error *err;
    bool failed; /* a callback has set err */
} exchange;

char *hd_request_host(const char *url)
{
    const char *start = strstr(url, "://") ? strstr(url, "://") + 3 : url;
    size_t len = strcspn(start, "/?#");
    const char *at = memrchr(start, '@', len);
    return at ? hd_copy_part(at + 1, start + len - at - 1) : hd_copy_part(start, len);
}

static size_t on_header(char *line, size_t unit, size_t len, void *context)
{
    hd_reply *reply = ((exchange *)context)->reply;
    HD_AUTO(text) char *text = hd_copy_part(line, unit * len);
    char *colon = strchr(text, ':');
    /* An interim reply or a redirect may have come before this one. */
    if (hd_starts_with(text, "HTTP/")) {
        hd_strings_clear(&reply->headers);
        reply->status = strtol(text + strcspn(text, " "), NULL, 10);
        reply->body[reply->body_len = 0] = '\0';
    } else if (colon) {
        hd_strings_take(&reply->headers, hd_copy_part(text, colon - text));
        hd_strings_take(&reply->headers, hd_text_trimmed(colon + 1));
    }
    return len;
}

static size_t on_receive(char *bytes, size_t unit, size_t len, void *context)
{
    exchange *x = context;
    hd_reply *reply = x->reply;
    const hd_receiver *receiver = x->request->receiver;
    len *= unit;
    if (receiver && hd_reply_ok(reply)) {
        x->failed = receiver->take(receiver->context, reply, bytes, len, x->err) < 0;
        /* A slow reader at our end is not the server's silence. */
        x->moved_ms = hd_clock_steady_ms();
    } else if (reply->body_len + len > LARGEST_REPLY) {
        x->failed = hd_fail(x->err, 0, NULL, "%s sent a reply of over %s", x->host,
                            hd_show_size(LARGEST_REPLY).text);
    } else {
        reply->body = hd_resize(reply->body, reply->body_len + len + 1, 1);
        *(char *)mempcpy(reply->body + reply->body_len, bytes, len) = '\0';
        reply->body_len += len;
    }
    return x->failed ? 0 : len;
}

static size_t on_send(char *buffer, size_t unit, size_t capacity, void *context)
{
    exchange *x = context;
    hd_body *body = x->request->body;
    capacity *= unit;
    ssize_t got = 0;
    if (x->sent < body->length) {
        got = hd_fs_source_read(body->source, body->offset + x->sent, buffer,
                                HD_MIN((int64_t)capacity, body->length - x->sent), x->err);
    } else if (body->stream) {
        body->spent = true;
        got = hd_fs_source_read(body->stream, 0, buffer, capacity, x->err);
    }
    if ((x->failed = got < 0))
        return CURL_READFUNC_ABORT;
    x->sent += got;
    x->moved_ms = hd_clock_steady_ms();
    hd_progress_add(body->source->progress, got);
    return got;
}

/* libcurl starts again by itself if a kept connection turns out to be dead. */
static int on_rewind(void *context, curl_off_t offset, int whence)
{
    exchange *x = context;
    if (x->request->body->spent || whence != SEEK_SET)
        return CURL_SEEKFUNC_FAIL;
    hd_progress_add(x->request->body->source->progress, offset - x->sent);
    x->sent = offset;
    return CURL_SEEKFUNC_OK;
}

/* Called at least once a second. */
static int on_tick(void *context, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                   curl_off_t sent)
{
    (void)to_receive, (void)to_send;
    exchange *x = context;
    int64_t now_ms = hd_clock_steady_ms();
    if (received + sent != x->moved) {
        x->moved = received + sent;
        x->moved_ms = now_ms;
    }
    if (!x->failed && !x->request->tidying)
        x->failed = hd_fs_check_interrupt(x->err) < 0;
    if (!x->failed && now_ms - x->moved_ms > x->patience_ms)
        x->failed = hd_fs_fail_as(x->err, ETIMEDOUT, NULL, "%s was silent for %s", x->host,
                                  hd_show_duration(x->patience_ms).text);
    return x->failed;
}

/* libcurl tells only its trace why Kerberos failed, and goes on without a ticket. */
static int on_trace(CURL *handle, curl_infotype kind, char *text, size_t len, void *context)
{
    (void)handle;
    hd_reply *reply = ((exchange *)context)->reply;
    HD_AUTO(text) char *line = kind == CURLINFO_TEXT ? hd_copy_part(text, len) : NULL;
    if (line && hd_starts_with(line, "gss_") && strstr(line, ": ") && !reply->kerberos_failure)
        reply->kerberos_failure = hd_text_trimmed(strstr(line, ": ") + 1);
    return 0;
}

/* libcurl's own sockets would stay open in the programs that we start. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)context, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

#define SET(option, value) hd_curl.curl_easy_setopt(handle, CURLOPT_##option, value)

static void set_connection(CURL *handle, const hd_request *request, int64_t patience_ms)
{
    SET(URL, request->url);
    SET(USERAGENT, "howdah/" HD_VERSION);
    SET(NOSIGNAL, 1L);
    SET(TCP_KEEPALIVE, 1L);
    SET(OPENSOCKETFUNCTION, open_socket);
    SET(CONNECTTIMEOUT_MS, (long)HD_MIN(patience_ms, CONNECT_MS));
    SET(SUPPRESS_CONNECT_HEADERS, 1L);
    SET(PATH_AS_IS, (long)!request->follow);
    SET(FOLLOWLOCATION, (long)request->follow);
    SET(MAXREDIRS, 10L);
    /* What was asked for over TLS never continues without it. */
    bool tls = hd_starts_with(request->url, "https:");
#if LIBCURL_VERSION_NUM >= 0x075500
    SET(PROTOCOLS_STR, tls ? "https" : "http,https");
#else
    SET(PROTOCOLS, (long)(tls ? CURLPROTO_HTTPS : CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    if (request->direct)
        SET(PROXY, "");
    const char *bundle = hd_getenv("HOWDAH_CA_BUNDLE") ?: request->ca_bundle ?: hd_getenv("SSL_CERT_FILE") ?: hd_curl_authorities();
    if (bundle)
        SET(CAINFO, bundle);
}

/* Returns a list that must outlive the transfer, or NULL. */
static struct curl_slist *set_access(CURL *handle, const hd_server_access *access)
{
    if (!access)
        return NULL;
    if (access->authorities) {
        SET(CAINFO, access->authorities);
        SET(CAPATH, NULL);
    }
    SET(SSLCERT, access->certificate);
    SET(SSLKEY, access->key);
    SET(SSL_VERIFYPEER, (long)!access->skips_verification);
    SET(SSL_VERIFYHOST, access->skips_verification ? 0L : 2L);
    if (access->proxy)
        SET(PROXY, access->proxy);
    if (!access->endpoint)
        return NULL;
    HD_AUTO(text) char *rule = hd_format("::%s", access->endpoint);
    struct curl_slist *rules = hd_must(hd_curl.curl_slist_append(NULL, rule));
    SET(CONNECT_TO, rules);
    return rules;
}

static void set_exchange(CURL *handle, exchange *x)
{
    const hd_request *request = x->request;
    SET(CUSTOMREQUEST, request->method);
    SET(NOBODY, (long)hd_equal(request->method, "HEAD"));
    SET(HEADERFUNCTION, on_header);
    SET(HEADERDATA, x);
    SET(WRITEFUNCTION, on_receive);
    SET(WRITEDATA, x);
    SET(BUFFERSIZE, (long)BUFFER_SIZE);
    SET(NOPROGRESS, 0L);
    SET(XFERINFOFUNCTION, on_tick);
    SET(XFERINFODATA, x);
    if (request->negotiate) {
        SET(HTTPAUTH, CURLAUTH_NEGOTIATE);
        SET(USERPWD, ":");
        SET(VERBOSE, 1L);
        SET(DEBUGFUNCTION, on_trace);
        SET(DEBUGDATA, x);
    }
    if (request->body) {
        SET(UPLOAD, 1L);
        SET(INFILESIZE_LARGE, (curl_off_t)(request->body->stream ? -1 : request->body->length));
        SET(READFUNCTION, on_send);
        SET(READDATA, x);
        SET(SEEKFUNCTION, on_rewind);
        SET(SEEKDATA, x);
#if LIBCURL_VERSION_NUM >= 0x073e00
        SET(UPLOAD_BUFFERSIZE, (long)BUFFER_SIZE);
#endif
    }
}

static struct curl_slist *header_list(const hd_request *request)
{
    struct curl_slist *list = NULL;
    for (size_t i = 0; request->headers && i < request->headers->count; i++)
        list = hd_must(hd_curl.curl_slist_append(list, request->headers->items[i]));
    bool ask_first = request->body && request->body->length >= ASK_FIRST_SIZE;
    list = hd_must(hd_curl.curl_slist_append(list, ask_first ? "Expect: 100-continue" : "Expect:"));
    if (!request->body && (hd_equal(request->method, "PUT") || hd_equal(request->method, "POST")))
        list = hd_must(hd_curl.curl_slist_append(list, "Content-Length: 0"));
    return list;
}

/* OpenSSL writes to its socket in a way that raises SIGPIPE, which must not end the process. */
static CURLcode perform(CURL *handle)
{
    sigset_t pipe_only, before;
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_only, &before);
    CURLcode code = hd_curl.curl_easy_perform(handle);
    sigtimedwait(&pipe_only, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

static int explain(const exchange *x, CURLcode code, const char *detail)
{
    const char *hint = NULL;
    int cause = EIO;
    switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
        cause = hd_curl_has_reached(x->host) ? EAGAIN : ECONNREFUSED;
        break;
    case CURLE_OPERATION_TIMEDOUT:
        cause = ETIMEDOUT;
        break;
    case CURLE_SSL_CONNECT_ERROR:
        cause = hd_curl_has_reached(x->host) ? EAGAIN : ECONNREFUSED;
        hint = "check that this port speaks TLS";
        break;
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        cause = EAGAIN;
        break;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
        hint = "check the port; if it speaks TLS, write swebhdfs:// or https://";
        break;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        hint = "set HOWDAH_CA_BUNDLE to a PEM file with the certificate of the server's authority";
        break;
    default:
        break;
    }
    return hd_fs_fail_as(x->err, cause, hint, "%s: %s", x->host,
                         *detail ? detail : hd_curl.curl_easy_strerror(code));
}

int hd_request_send(const hd_request *request, hd_reply *reply, hd_error *err)
{
    hd_drop_reply(reply);
    reply->body = hd_copy("");
    HD_AUTO(text) char *host = hd_request_host(request->url);
    exchange x = {request, reply, host, .moved_ms = hd_clock_steady_ms(), .err = err};
    if (hd_retry_patience(&x.patience_ms, err) < 0 ||
        (!request->tidying && hd_fs_check_interrupt(err) < 0))
        return -1;
    if (request->tidying)
        x.patience_ms = HD_MIN(x.patience_ms, TIDYING_MS);
    CURL *handle = hd_curl_borrow(err);
    if (!handle)
        return -1;
    char detail[CURL_ERROR_SIZE] = "";
    struct curl_slist *headers = header_list(request);
    set_connection(handle, request, x.patience_ms);
    struct curl_slist *rules = set_access(handle, request->access);
    set_exchange(handle, &x);
    SET(HTTPHEADER, headers);
    SET(ERRORBUFFER, detail);
    CURLcode code = perform(handle);
    hd_curl_return(handle);
    hd_curl.curl_slist_free_all(headers);
    hd_curl.curl_slist_free_all(rules);

    if (reply->status)
        hd_curl_note_reached(host);
    if (request->body && (code != CURLE_OK || !hd_reply_ok(reply)))
        hd_progress_add(request->body->source->progress, -x.sent);
    if (x.failed)
        return -1;
    /* A server may refuse an upload and hang up while we still send. The refusal counts. */
    return code == CURLE_OK || reply->status >= 400 ? 0 : explain(&x, code, detail);
}

void *hd_request_connect(const hd_request *request, hd_error *err)
{
    CURL *idle = hd_curl_borrow(err); /* which starts the library */
    if (!idle)
        return NULL;
    hd_curl_return(idle);
    CURL *handle = hd_must(hd_curl.curl_easy_init());
    set_connection(handle, request, CONNECT_MS);
    struct curl_slist *rules = set_access(handle, request->access);
    SET(CONNECT_ONLY, 1L);
    SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(HTTPPROXYTUNNEL, 1L);
    CURLcode code = perform(handle);
    SET(CONNECT_TO, NULL);
    hd_curl.curl_slist_free_all(rules);
    if (code == CURLE_OK)
        return handle;
    hd_curl.curl_easy_cleanup(handle);
    HD_AUTO(text) char *host = hd_request_host(request->url);
    explain(&(exchange){.host = host, .err = err}, code, "");
    return NULL;
}
