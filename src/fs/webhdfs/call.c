#include "fs/webhdfs/call.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "fs/driver.h"
#include "fs/http/retry.h"
#include "fs/http/spnego.h"
#include "fs/webhdfs/refusal.h"
#include "fs/webhdfs/service.h"

#define API "/webhdfs/v1"
/* Making an observer of the active NameNode takes an administrator two commands, and longer. */
enum { CONFIRMED_MS = 2000 };

/* The state of one call to one NameNode. */
typedef struct {
    hd_webhdfs_call *call;
    hd_hdfs_service *service;
    const char *web;
    const char *path;  /* encoded */
    const char *token; /* may be NULL */
    hd_reply *reply;
} visit;

void hd_drop_webhdfs_call(hd_webhdfs_call *call)
{
    json_decref(call->answer);
    call->answer = NULL;
    hd_strings_clear(&call->excluded);
}

static int send_to(const visit *at, hd_request request, const char *cookie, hd_error *err)
{
    HD_AUTO(strings) hd_strings headers = {0};
    /* Any value satisfies a cluster that guards against cross-site requests. */
    hd_strings_add(&headers, "X-XSRF-HEADER: howdah");
    /* HttpFS takes no other type. */
    if (request.body)
        hd_strings_add(&headers, "Content-Type: application/octet-stream");
    if (cookie)
        hd_strings_take(&headers, hd_format("Cookie: %s", cookie));
    request.method = at->call->method;
    request.headers = &headers;
    request.receiver = at->call->receiver;
    request.tidying = at->call->tidying;
    /* Like Hadoop's own client: a proxy for the internet does not reach the cluster's nodes. */
    request.direct = true;
    return hd_request_send(&request, at->reply, err);
}

static char *namenode_url(const visit *at, const char *user)
{
    HD_AUTO(text) char *hosts = hd_strings_join(&at->call->excluded, ",");
    HD_AUTO(text) char *excluded = *hosts ? hd_url_encode(hosts, false) : NULL;
    /* A token says by itself who we are. */
    const char *const parameters[][2] = {
        {"delegation", at->token},
        {"user.name", at->token ? NULL : user},
        {"doas", at->token ? NULL : at->service->proxy_user},
        {"excludedatanodes", excluded},
    };
    HD_AUTO(strings) hd_strings parts = {0};
    hd_strings_take(&parts, hd_format("%s" API "%s?%s", at->web, at->path, at->call->query));
    for (size_t i = 0; i < HD_COUNT(parameters); i++)
        if (parameters[i][1])
            hd_strings_take(&parts, hd_format("%s=%s", parameters[i][0], parameters[i][1]));
    return hd_strings_join(&parts, "&");
}

/* A ticket is offered only when asked for, and buys a cookie that serves until it is refused. */
static int ask_namenode(const visit *at, hd_error *err)
{
    HD_AUTO(text) char *cookie = hd_hdfs_service_cookie(at->service, at->web);
    HD_AUTO(text) char *url = namenode_url(at, cookie ? NULL : at->service->user);
    if (send_to(at, (hd_request){.url = url}, cookie, err) < 0)
        return -1;
    if (at->token || !hd_reply_wants_ticket(at->reply))
        return 0;
    HD_AUTO(text) char *nameless_url = namenode_url(at, NULL);
    if (send_to(at, (hd_request){.url = nameless_url, .negotiate = true}, NULL, err) < 0)
        return at->reply->kerberos_failure ? 0 : -1;
    HD_AUTO(text) char *given = hd_reply_login_cookie(at->reply);
    if (given && at->reply->status != 401)
        hd_hdfs_service_set_cookie(at->service, at->web, given);
    return 0;
}

/* Where the path starts, if it is WebHDFS's own; otherwise NULL. */
static const char *api_path_of(const char *location)
{
    const char *host = strstr(location, "://");
    const char *path = host ? strchr(host + 3, '/') : NULL;
    return path && hd_starts_with(path, API "/") ? path : NULL;
}

/* The NameNode spoils some names in a redirect: it composes accents, and leaves a "%" before two
 * digits as it is. So the path is put back as we spelled it, unless a gateway has its own. */
static char *mend_location(const visit *at, const char *location)
{
    const char *path = api_path_of(location);
    if (!path)
        return hd_copy(location);
    return hd_format("%.*s" API "%s%s", (int)(path - location), location, at->path,
                     strchrnul(path, '?'));
}

static int ask_datanode(const visit *at, const char *location, hd_error *err)
{
    hd_webhdfs_call *call = at->call;
    HD_AUTO(text) char *url = mend_location(at, location);
    HD_AUTO(text) char *address = hd_request_host(url);
    if (hd_starts_with(at->web, "https:") && !hd_starts_with(url, "https:"))
        return hd_fs_fail_as(err, EPROTO, "check the cluster's dfs.http.policy",
                             "the NameNode sent us to %s without TLS", address);
    HD_AUTO(text) char *namenode = hd_request_host(at->web);
    call->redirected = true;
    call->via_gateway = hd_equal(address, namenode) || strstr(url, "data=true");
    HD_AUTO(text)
    char *cookie =
        hd_equal(address, namenode) ? hd_hdfs_service_cookie(at->service, at->web) : NULL;
    if (send_to(at, (hd_request){.url = url, .body = call->body}, cookie, err) == 0) {
        if (hd_reply_ok(at->reply))
            return 0;
        /* The redirect holds a token of the NameNode's making, if we sent none. */
        const char *given = strstr(url, "delegation=");
        given = given ? given + strlen("delegation=") : NULL;
        HD_AUTO(text) char *token = given ? hd_copy_part(given, strcspn(given, "&")) : NULL;
        hd_webhdfs_explain(at->reply, url, token, err);
        /* EIO is the DataNode's own trouble with the NameNode or with other DataNodes, so it may
         * pass. */
        err->cause = err->cause == EIO ? EAGAIN : err->cause;
    } else if (err->cause == ECONNREFUSED) {
        /* The cluster named it, so it is no mistake of the user's. */
        err->cause = EAGAIN;
        hd_hint(err, "if this machine cannot reach the DataNodes, use an HttpFS gateway, as in "
                     "webhdfs://GATEWAY:14000/path");
    }
    if (hd_retry_may_pass(err) && !call->via_gateway)
        hd_strings_take(&call->excluded, hd_address_host(address));
    return -1;
}

static int follow_redirect(const visit *at, hd_error *err)
{
    hd_webhdfs_call *call = at->call;
    HD_AUTO(text) char *location = hd_copy(hd_reply_header(at->reply, "Location"));
    if (ask_datanode(at, location, err) < 0)
        return -1;
    if (call->small_file && !call->via_gateway && api_path_of(location))
        hd_hdfs_service_keep(at->service, call->query, location, call->date_ms);
    return 0;
}

/* An observer answers reads as the active NameNode does, although it may lag. Only a write tells
 * them apart, so this makes the root directory, which changes nothing. */
static int confirm_active(const visit *at, size_t index, hd_error *err)
{
    hd_hdfs_service *service = at->service;
    if (service->namenodes.webs.count == 1 || !hd_equal(at->call->method, "GET") ||
        (service->confirmed == index && service->confirmed_ms &&
         hd_clock_steady_ms() - service->confirmed_ms < CONFIRMED_MS))
        return 0;
    hd_webhdfs_call call = {at->call->url, "PUT", "/", "op=MKDIRS", .tidying = at->call->tidying};
    const hd_reply *reply = at->reply;
    if (ask_namenode(&(visit){&call, service, at->web, "/", at->token, at->reply}, err) < 0)
        return -1;
    /* Its state is checked before anything else that could refuse a write, such as safe mode. */
    if (hd_reply_cause(reply) == EAGAIN || strstr(reply->body, "StandbyException") ||
        strstr(reply->body, "ObserverRetryOnActiveException")) {
        hd_webhdfs_explain(reply, at->web, at->token, err);
        return -1;
    }
    service->confirmed = index;
    service->confirmed_ms = hd_clock_steady_ms();
    return 0;
}

/* Gives 1 for a redirect, which is then still to be followed. */
static int try_namenode(const visit *at, hd_error *err)
{
    hd_webhdfs_call *call = at->call;
    const hd_reply *reply = at->reply;
    if (ask_namenode(at, err) < 0) {
        if (err->cause == ECONNREFUSED && at->service->namenodes.guessed)
            hd_hint(err, "set HADOOP_CONF_DIR to the cluster's configuration, so that its name "
                         "service or dfs.namenode.http-address is known, or write "
                         "webhdfs://HOST:PORT/path");
        return -1;
    }
    call->date_ms = hd_reply_time_ms(reply, "Date");
    if (reply->status == 307 && hd_reply_header(reply, "Location"))
        return 1;
    call->answer = json_loadb(reply->body, reply->body_len, 0, NULL);
    if (hd_reply_ok(reply) && !call->body && (call->answer || !reply->body_len))
        return 0;
    /* The DataNodes that we avoid may be the only ones. */
    if (call->excluded.count) {
        hd_strings_clear(&call->excluded);
        json_decref(HD_TAKE(call->answer));
        return try_namenode(at, err);
    }
    hd_webhdfs_explain(reply, at->web, at->token, err);
    return -1;
}

static int try_namenodes(visit *at, hd_error *err)
{
    hd_hdfs_service *service = at->service;
    const hd_strings *webs = &service->namenodes.webs;
    hd_error failure = {0};
    for (size_t turn = 0, first = service->active; turn < webs->count; turn++) {
        size_t index = (first + turn) % webs->count;
        at->web = webs->items[index];
        json_decref(HD_TAKE(at->call->answer));
        int result = confirm_active(at, index, err) < 0 ? -1 : try_namenode(at, err);
        /* A gateway that has begun to send a file cannot hand over in the middle. */
        bool begun = at->call->receiver && hd_reply_ok(at->reply);
        if (result >= 0 || !hd_retry_may_pass(err) || begun) {
            service->active = index;
            return result == 1 ? follow_redirect(at, err) : result;
        }
        /* A standby's answer promises a failover, which is worth a longer wait than the rest. */
        if (turn > 0)
            hd_fs_fail_as(err, failure.cause == EAGAIN ? EAGAIN : err->cause,
                          err->hint[0] ? err->hint : failure.hint, "%s; %s", failure.text,
                          err->text);
        failure = *err;
    }
    return -1;
}

int hd_webhdfs_try(hd_webhdfs_call *call, hd_error *err)
{
    hd_hdfs_service *service = hd_hdfs_service_of(call->url, err);
    HD_AUTO(text) char *token = NULL;
    if (!service || (!call->by_ticket && hd_hdfs_service_token(service, &token, err) < 0))
        return -1;
    HD_AUTO(text) char *path = hd_url_encode(call->path, true);
    HD_AUTO(reply) hd_reply reply = {0};
    visit at = {call, service, service->namenodes.webs.items[service->active], path, token, &reply};
    call->redirected = false;
    bool may_reuse = call->small_file && !call->excluded.count;
    HD_AUTO(text)
    char *location = may_reuse ? hd_hdfs_service_reuse(service, call->query, &call->date_ms) : NULL;
    if (!location)
        return try_namenodes(&at, err);
    if (ask_datanode(&at, location, err) == 0)
        return 0;
    hd_hdfs_service_keep(service, call->query, NULL, 0);
    return -1;
}

int hd_webhdfs_retry(hd_webhdfs_call *call, hd_error *err)
{
    for (hd_retry retry = {0}; hd_webhdfs_try(call, err) < 0;)
        if (!hd_retry_again(&retry, err))
            return -1;
    return 0;
}

int hd_webhdfs_do(const hd_url *url, const char *method, const char *path, const char *query,
                  json_t **answer, hd_error *err)
{
    HD_AUTO(webhdfs_call) hd_webhdfs_call call = {url, method, path, query};
    if (hd_webhdfs_retry(&call, err) < 0)
        return -1;
    if (answer)
        *answer = HD_TAKE(call.answer);
    return 0;
}
