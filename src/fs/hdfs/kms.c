#include "fs/hdfs/kms.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/json.h"
#include "base/lock.h"
#include "fs/driver.h"
#include "fs/http/retry.h"
#include "fs/http/spnego.h"
#include "hadoop/config/namenodes.h"
#include "hadoop/rpc/socket.h"

#define TOKEN_FILE "HADOOP_TOKEN_FILE_LOCATION"

typedef struct {
    const char *provider, *method;
    const char *resource; /* below /v1/, with its query */
    const char *body;     /* JSON, or NULL */
    bool by_ticket;       /* no delegation token will do */
} kms_call;

/* Adds the URL of each server. */
static int list_servers(const char *provider, hd_strings *servers, hd_error *err)
{
    const char *scheme = hd_starts_with(provider, "kms://https@")  ? "https"
                         : hd_starts_with(provider, "kms://http@") ? "http"
                                                                   : NULL;
    const char *start = scheme ? strchr(provider, '@') + 1 : "", *path = strchrnul(start, '/');
    HD_AUTO(text) char *authority = hd_copy_part(start, path - start);
    HD_AUTO(text) char *hosts = hd_address_host(authority);
    const char *port = authority + strlen(hosts);
    for (char *rest = hosts, *host; (host = strsep(&rest, ";"));)
        if (*host)
            hd_strings_take(servers,
                            hd_format("%s://%s%s%.*s", scheme, host, port,
                                      (int)(strlen(path) - hd_ends_with(path, "/")), path));
    if (!servers->count)
        return hd_fs_fail_as(err, ENOTSUP, "use WebHDFS, as in webhdfs://HOST:9870/path",
                             "the cluster's key provider is not a KMS at a kms:// address");
    return 0;
}

/* A token names its provider, or in an older form one server's address. */
static const hd_token *pick_token(const hd_credentials *tokens, const char *provider,
                                  const char *server)
{
    HD_AUTO(text) char *address = server ? hd_request_host(server) : NULL;
    const hd_token *token;
    for (size_t i = 0; (token = hd_credentials_token_at(tokens, i)); i++) {
        if (!hd_bytes_are(token->kind, HD_KMS_TOKEN))
            continue;
        if (hd_bytes_are(token->service, provider))
            break;
        HD_AUTO(text) char *numeric = address ? hd_address_numeric(address) : NULL;
        if (numeric &&
            (hd_bytes_are(token->service, address) || hd_bytes_are(token->service, numeric)))
            break;
    }
    return token;
}

/* The file is read for each call, so that a renewed one takes effect. */
static int find_token(const kms_call *call, const char *server, char **text, hd_error *err)
{
    if (call->by_ticket || !hd_getenv(TOKEN_FILE))
        return 0;
    HD_AUTO(credentials) hd_credentials *file = hd_credentials_load(hd_getenv(TOKEN_FILE), err);
    if (!file)
        return hd_wrap(err, TOKEN_FILE);
    const hd_token *token = pick_token(file, call->provider, server);
    return token && !(*text = hd_token_for_url(token, err)) ? -1 : 0;
}

/* The cookie that each server gave for a Kerberos ticket. */
static hd_lock cookies_lock;
static json_t *cookies;

static char *cookie_of(const char *server)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&cookies_lock);
    return hd_copy(hd_json_text(cookies, server, NULL));
}

/* The old object is freed only once the new one is in place: see base/lock.h. */
static void keep_cookie(const char *server, const char *cookie)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&cookies_lock);
    json_t *changed = hd_must(cookies ? json_deep_copy(cookies) : json_object());
    hd_json_set_text(changed, server, cookie);
    json_t *old = cookies;
    cookies = changed;
    json_decref(old);
}

static void add_parameter(hd_strings *parts, const char *name, const char *value)
{
    HD_AUTO(text) char *encoded = value ? hd_url_encode(value, false) : NULL;
    if (encoded)
        hd_strings_take(parts, hd_format("%s=%s", name, encoded));
}

static int send_call(const kms_call *call, const char *server, const char *token, hd_reply *reply,
                     hd_error *err)
{
    HD_AUTO(text) char *cookie = token ? NULL : cookie_of(server);
    HD_AUTO(text) char *user = token || cookie ? NULL : hd_hadoop_user();
    HD_AUTO(strings) hd_strings parts = {0}, headers = {0};
    hd_strings_take(&parts, hd_format("%s/v1/%s", server, call->resource));
    add_parameter(&parts, "user.name", user);
    add_parameter(&parts, "doAs", token ? NULL : hd_getenv("HADOOP_PROXY_USER"));
    HD_AUTO(text) char *url = hd_strings_join(&parts, "&");
    hd_strings_add(&headers, "Content-Type: application/json");
    if (token)
        hd_strings_take(&headers, hd_format("X-Hadoop-Delegation-Token: %s", token));
    if (cookie)
        hd_strings_take(&headers, hd_format("Cookie: %s", cookie));
    hd_fs_source source = {.bytes = call->body, .size = (int64_t)strlen(call->body ?: "")};
    hd_body body = {&source, 0, source.size};
    hd_request request = {call->method, url, &headers, call->body ? &body : NULL, .direct = true};
    return hd_request_send(&request, reply, err);
}

/* A request of its own buys the cookie, so that no body is sent before the login. Returns 1 if it
 * did, and 0 if the reply says why not. */
static int log_in(const char *server, hd_reply *reply, hd_error *err)
{
    HD_AUTO(text) char *url = hd_format("%s/v1/keys/names", server);
    hd_request request = {"OPTIONS", url, .negotiate = true, .direct = true};
    if (hd_request_send(&request, reply, err) < 0)
        return reply->kerberos_failure ? 0 : -1;
    HD_AUTO(text) char *cookie = hd_reply_ok(reply) ? hd_reply_login_cookie(reply) : NULL;
    if (cookie)
        keep_cookie(server, cookie);
    return cookie != NULL;
}

static void explain(const hd_reply *reply, const char *server, const char *token, hd_error *err)
{
    HD_AUTO(json) json_t *body = json_loadb(reply->body, reply->body_len, 0, NULL);
    HD_AUTO(text) char *host = hd_request_host(server);
    const char *message = hd_json_text(json_object_get(body, "RemoteException"), "message", NULL);
    bool is_refusal = reply->status == 401 || reply->status == 403;
    /* Its own exceptions come as 500 too, and a second try does not mend those. */
    int cause = is_refusal ? EACCES : hd_reply_cause(reply) == EAGAIN && !message ? EAGAIN : EIO;
    if (reply->kerberos_failure)
        hd_fs_fail_as(err, EACCES,
                      "run kinit; in a task, name this HDFS with --filesystem, so that the run "
                      "gets a token for its KMS",
                      "the KMS at %s wants a Kerberos ticket: %s", host, reply->kerberos_failure);
    else if (token && is_refusal && (!message || strcasestr(message, "token")))
        hd_fs_fail_as(err, EACCES,
                      "the token in " TOKEN_FILE " is no longer good: get a new one, or unset it "
                      "and run kinit",
                      "the KMS at %s did not accept its delegation token", host);
    else if (message)
        hd_fs_fail_as(err, cause,
                      is_refusal ? "ask the KMS's administrator for the right to use the key"
                                 : NULL,
                      "the KMS at %s says: %.*s", host, (int)strcspn(message, "\n"), message);
    else
        hd_fs_fail_as(err, cause, NULL, "the KMS at %s answered HTTP %ld without a result", host,
                      reply->status);
    hd_fs_hide(err, token);
}

static json_t *ask_server(const kms_call *call, const char *server, hd_error *err)
{
    HD_AUTO(text) char *token = NULL;
    HD_AUTO(reply) hd_reply reply = {0};
    if (find_token(call, server, &token, err) < 0 ||
        send_call(call, server, token, &reply, err) < 0)
        return NULL;
    int logged_in = !token && hd_reply_wants_ticket(&reply) ? log_in(server, &reply, err) : 0;
    if (logged_in < 0 || (logged_in && send_call(call, server, NULL, &reply, err) < 0))
        return NULL;
    json_t *answer = hd_reply_ok(&reply) ? json_loadb(reply.body, reply.body_len, 0, NULL) : NULL;
    if (!answer)
        explain(&reply, server, token, err);
    if (reply.body)
        explicit_bzero(reply.body, reply.body_len);
    return answer;
}

static json_t *ask(const kms_call *call, hd_error *err)
{
    static _Atomic size_t answered_last;
    HD_AUTO(strings) hd_strings servers = {0};
    if (list_servers(call->provider, &servers, err) < 0)
        return NULL;
    hd_retry retry = {0};
    do {
        for (size_t turn = 0, first = answered_last; turn < servers.count; turn++) {
            size_t index = (first + turn) % servers.count;
            json_t *answer = ask_server(call, servers.items[index], err);
            if (answer)
                answered_last = index;
            if (answer || !hd_retry_may_pass(err))
                return answer;
        }
        /* The cluster named it, so it is no mistake of the user's. */
        err->cause = err->cause == ECONNREFUSED && !call->by_ticket ? EAGAIN : err->cause;
    } while (hd_retry_again(&retry, err));
    return NULL;
}

int hd_kms_decrypt(const char *provider, const Hd__Hdfs__Encryption *encryption, hd_file_key *key,
                   hd_error *err)
{
    if (hd_crypto_load(err) < 0)
        return -1;
    const ProtobufCBinaryData *sealed = &encryption->encrypted_key;
    HD_AUTO(text) char *iv = hd_base64(encryption->iv.data, encryption->iv.len);
    HD_AUTO(text) char *material = hd_base64(sealed->data, sealed->len);
    HD_AUTO(json)
    json_t *fields = json_pack("{so ss ss}", "name", hd_json_string(encryption->key_name), "iv", iv,
                               "material", material);
    HD_AUTO(text) char *body = hd_json_line(fields);
    HD_AUTO(text) char *version = hd_url_encode(encryption->key_version, false);
    HD_AUTO(text) char *resource = hd_format("keyversion/%s/_eek?eek_op=decrypt", version);
    HD_AUTO(json) json_t *answer = ask(&(kms_call){provider, "POST", resource, body}, err);
    if (!answer)
        return -1;
    HD_AUTO(memory)
    unsigned char *plain = hd_base64url_decode(hd_json_text(answer, "material", ""), &key->len);
    /* Both are encrypted in counter mode, which keeps the length. */
    if (!plain || key->len != sealed->len || key->len > sizeof key->bytes)
        return hd_fs_fail_as(err, EPROTO, NULL, "the KMS's answer holds no key");
    memcpy(key->bytes, plain, key->len);
    explicit_bzero(plain, key->len);
    return 0;
}

int hd_kms_add_token(const char *provider, const char *renewer, hd_credentials *into, hd_error *err)
{
    if (pick_token(into, provider, NULL))
        return 0;
    HD_AUTO(text) char *encoded = hd_url_encode(renewer, false);
    HD_AUTO(text) char *resource = hd_format("?op=GETDELEGATIONTOKEN&renewer=%s", encoded);
    HD_AUTO(json)
    json_t *answer = ask(&(kms_call){provider, "GET", resource, .by_ticket = true}, err);
    const char *text = hd_json_text(json_object_get(answer, "Token"), "urlString", "");
    HD_AUTO(memory) hd_token *token = answer ? hd_token_from_url(text, err) : NULL;
    if (!token)
        return -1;
    /* By this a ResourceManager finds the KMS, to renew the token. */
    token->service = hd_bytes_of(provider);
    hd_credentials_put_token(into, provider, token);
    return 0;
}

int hd_kms_replace_tokens(const hd_credentials *old, const char *renewer, hd_credentials *into,
                          hd_error *err)
{
    const hd_token *token;
    for (size_t i = 0; (token = hd_credentials_token_at(old, i)); i++) {
        HD_AUTO(text) char *provider = hd_bytes_copy(token->service);
        if (hd_bytes_are(token->kind, HD_KMS_TOKEN) &&
            hd_kms_add_token(provider, renewer, into, err) < 0)
            return hd_wrap(err, "getting a delegation token for %s", provider);
    }
    return 0;
}

static int renew(const hd_token *token, int64_t *expires_ms, hd_error *err)
{
    HD_AUTO(text) char *provider = hd_bytes_copy(token->service);
    HD_AUTO(text) char *text = hd_token_for_url(token, err);
    if (!text)
        return -1;
    HD_AUTO(text) char *resource = hd_format("?op=RENEWDELEGATIONTOKEN&token=%s", text);
    HD_AUTO(json)
    json_t *answer = ask(&(kms_call){provider, "PUT", resource, .by_ticket = true}, err);
    if (!answer) {
        hd_fs_hide(err, text);
        return -1;
    }
    *expires_ms = hd_json_int(answer, "long", 0);
    return *expires_ms ? 0 : hd_fail(err, 0, NULL, "the KMS's answer does not say until when");
}

int hd_kms_renew_tokens(const hd_credentials *tokens, int64_t *expires_ms, hd_error *err)
{
    int result = 0;
    const hd_token *token;
    for (size_t i = 0; (token = hd_credentials_token_at(tokens, i)); i++) {
        int64_t issued_ms, max_ms, until_ms;
        if (!hd_bytes_are(token->kind, HD_KMS_TOKEN) ||
            !hd_token_life(token, &issued_ms, &max_ms) || max_ms <= hd_clock_wall_ms())
            continue;
        if (renew(token, &until_ms, err) < 0)
            result = hd_wrap(err, "renewing a delegation token for a KMS");
        else if (until_ms < max_ms)
            *expires_ms = HD_MIN(*expires_ms, until_ms);
    }
    return result;
}
