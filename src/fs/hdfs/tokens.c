#include "fs/hdfs/tokens.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "fs/driver.h"
#include "fs/hdfs/delegation.h"
#include "fs/hdfs/kms.h"
#include "fs/hdfs/zone.h"
#include "fs/http/request.h"
#include "fs/webhdfs/service.h"
#include "hadoop/config/mounts.h"
#include "hadoop/rpc/socket.h"
#include "hadoop/security/delegation.h"
#include "hadoop/security/kerberos.h"

static const char *kind_for(const hd_url *url)
{
    return hd_equal(url->scheme, "hdfs")      ? "HDFS_DELEGATION_TOKEN"
           : hd_equal(url->scheme, "webhdfs") ? "WEBHDFS delegation"
                                              : "SWEBHDFS delegation";
}

static char *service_for(const hd_hadoop_config *config, const hd_url *url,
                         const hd_namenodes *namenodes)
{
    HD_AUTO(text) char *host = hd_address_host(url->authority);
    if (namenodes->logical)
        return hd_format("ha-%s:%s", url->scheme, host);
    HD_AUTO(text) char *web = hd_request_host(namenodes->webs.items[0]);
    const char *address =
        hd_equal(url->scheme, "hdfs") && namenodes->rpcs.count ? namenodes->rpcs.items[0] : web;
    return hd_hadoop_is(config, "hadoop.security.token.service.use_ip", "false")
               ? hd_copy(address)
               : hd_address_numeric(address);
}

static const hd_token *token_for(const hd_credentials *credentials, const char *service)
{
    const hd_token *token;
    for (size_t i = 0; (token = hd_credentials_token_at(credentials, i)); i++)
        if (hd_bytes_are(token->service, service))
            break;
    return token;
}

/* Something to do for each HDFS that a URL leads to. */
typedef struct token_request {
    int (*act)(struct token_request *self, const hd_url *url, const char *service, hd_error *err);
    const char *doing;
    hd_credentials *tokens;
    const char *renewer;
    int64_t expires_ms;
} token_request;

static int obtain(token_request *self, const hd_url *url, const char *service, hd_error *err)
{
    if (token_for(self->tokens, service))
        return 0;
    HD_AUTO(memory) hd_token *token = NULL;
    if (hd_hdfs_issue_token(url, self->renewer, &token, err) < 0)
        return -1;
    if (!token)
        return 0;
    /* The kind and the service are only labels for clients: the password covers neither. */
    token->kind = hd_bytes_of(kind_for(url));
    token->service = hd_bytes_of(service);
    hd_credentials_put_token(self->tokens, service, token);
    return 0;
}

static int obtain_for_kms(token_request *self, const hd_url *url, const char *service,
                          hd_error *err)
{
    (void)service;
    HD_AUTO(text) char *provider = NULL;
    if (hd_zone_provider(url, &provider, err) < 0)
        return -1;
    bool has_kms = provider && hd_starts_with(provider, "kms://");
    return has_kms ? hd_kms_add_token(provider, self->renewer, self->tokens, err) : 0;
}

static int renew(token_request *self, const hd_url *url, const char *service, hd_error *err)
{
    const hd_token *token = token_for(self->tokens, service);
    int64_t issued_ms, max_ms;
    if (!token || !hd_token_life(token, &issued_ms, &max_ms) || max_ms <= hd_clock_wall_ms())
        return 0;
    int64_t expires_ms;
    if (hd_hdfs_extend_token(url, token, &expires_ms, err) < 0)
        return -1;
    if (expires_ms < max_ms)
        self->expires_ms = HD_MIN(self->expires_ms, expires_ms);
    return 0;
}

static int visit_one(const hd_hadoop_config *config, const hd_url *url, token_request *todo,
                     hd_error *err)
{
    const hd_hdfs_service *hdfs = hd_hdfs_service_of(url, err);
    if (!hdfs)
        return -1;
    HD_AUTO(text) char *service = service_for(config, url, &hdfs->namenodes);
    /* Our client takes any kind, and a ResourceManager may be unable to renew one over the web. */
    if (!hd_equal(url->scheme, "hdfs") && !token_for(todo->tokens, service) &&
        hd_delegation_pick(todo->tokens, &hdfs->namenodes))
        return 0;
    return todo->act(todo, url, service, err) < 0
               ? hd_wrap(err, "%s a delegation token for %s", todo->doing, hdfs->name)
               : 0;
}

static int visit(const char *text, bool is_target, token_request *todo, hd_error *err)
{
    /* Hadoop has filesystems whose URLs we cannot even read. */
    if (!strcasestr(text, "hdfs:") && !strcasestr(text, "viewfs:"))
        return 0;
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    HD_AUTO(url) hd_url url = {0};
    if (!config || hd_hdfs_parse(text, &url, err) < 0)
        return -1;
    if (hd_url_is_hdfs(&url))
        return visit_one(config, &url, todo, err);
    /* A table that leads back to itself is refused by whoever uses it. */
    if (!hd_equal(url.scheme, "viewfs") || is_target)
        return 0;
    HD_AUTO(mount) hd_mount mount = {0};
    if (hd_mount_find(config, url.authority, url.path, &mount, err) < 0 ||
        (mount.target && visit(mount.target, true, todo, err) < 0))
        return -1;
    for (size_t i = 0; i < mount.children.count; i++) {
        HD_AUTO(text)
        char *below =
            hd_format("viewfs://%s%s/%s", url.authority, url.path, mount.children.items[i]);
        if (visit(below, false, todo, err) < 0)
            return -1;
    }
    return 0;
}

int hd_hdfs_add_token(const char *url, const char *renewer, hd_credentials *into, hd_error *err)
{
    token_request todo = {obtain, "getting", into, renewer};
    return hd_kerberos_is_required() ? visit(url, false, &todo, err) : 0;
}

int hd_hdfs_add_kms_token(const char *url, const char *renewer, hd_credentials *into, hd_error *err)
{
    token_request todo = {obtain_for_kms, "getting from its KMS", into, renewer};
    return hd_kerberos_is_required() ? visit(url, false, &todo, err) : 0;
}

int hd_hdfs_renew_token(const char *url, hd_credentials *tokens, int64_t *expires_ms, hd_error *err)
{
    token_request todo = {renew, "renewing", tokens, .expires_ms = *expires_ms};
    int result = visit(url, false, &todo, err);
    *expires_ms = todo.expires_ms;
    return result;
}
