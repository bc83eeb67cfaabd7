#include "engine/kubernetes/api.h"

#include <errno.h>
#include <string.h>

#include "base/lock.h"
#include "engine/kubernetes/credentials.h"
#include "engine/kubernetes/manifest.h"
#include "fs/http/retry.h"
#include "fs/url.h"

typedef struct hd_kube_server {
    struct hd_kube_server *next;
    pid_t owner; /* a forked role has lost the descriptors that hold the certificates */
    char *asked; /* the context's name as it was given */
    hd_kube_context context;
    hd_kube_credentials *credentials;
    char *url;      /* as kubeconfig has it */
    char *origin;   /* the same with the name in the server's certificate */
    char *endpoint; /* NULL unless the two differ */
} server;

static void locate(server *self)
{
    const char *given = hd_kube_text(self->context.cluster, "server");
    self->url = hd_format("%s%.*s", strstr(given, "://") ? "" : "https://",
                          (int)strlen(given) - hd_ends_with(given, "/"), given);
    const char *name = hd_kube_text(self->context.cluster, "tls-server-name");
    if (!name || !hd_starts_with(self->url, "https://")) {
        self->origin = hd_copy(self->url);
        return;
    }
    HD_AUTO(text) char *host = hd_request_host(self->url);
    bool has_port = strchr(host, ':') && !hd_ends_with(host, "]");
    self->endpoint = hd_format("%s%s", host, has_port ? "" : ":443");
    self->origin = hd_format("https://%s%s", name, strchrnul(self->url + strlen("https://"), '/'));
}

int hd_kube_api_open(hd_kube_api *api, const char *context, bool falls_back, const char *namespace,
                     hd_error *err)
{
    static hd_lock lock;
    static server *known;
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    server *found = known;
    while (found && (found->owner != getpid() ||
                     !(hd_equal(found->context.name, context) ||
                       (hd_equal(found->asked, context) && (falls_back || !context)))))
        found = found->next;
    if (!found) {
        HD_AUTO(kube_context) hd_kube_context loaded = {0};
        if (hd_kube_context_load(context, falls_back, &loaded, err) < 0)
            return -1;
        found = HD_NEW(server);
        *found = (server){known, getpid(), hd_copy(context), loaded};
        loaded = (hd_kube_context){0};
        found->credentials = hd_kube_credentials_new(&found->context);
        locate(found);
        known = found;
    }
    *api = (hd_kube_api){found, found->url, found->context.name,
                         namespace ?: found->context.namespace};
    return 0;
}

static char *url_of(const hd_kube_api *api, const hd_kube_call *call)
{
    HD_AUTO(text) char *namespace = hd_url_encode(api->namespace, false);
    HD_AUTO(text) char *name = hd_url_encode(call->name ?: "", true);
    HD_AUTO(text)
    char *path = *call->resource == '/'
                     ? hd_copy(call->resource)
                     : hd_format("/%s/v1/namespaces/%s/%s",
                                 hd_equal(call->resource, "jobs") ? "apis/batch" : "api", namespace,
                                 call->resource);
    return hd_format("%s%s%s%s%s%s", api->server->origin, path, *name ? "/" : "", name,
                     call->query ? "?" : "", call->query ?: "");
}

static int prepare(const server *self, hd_strings *headers, hd_server_access *access, hd_error *err)
{
    *access = (hd_server_access){
        .proxy = hd_kube_text(self->context.cluster, "proxy-url"),
        .endpoint = self->endpoint,
        .skips_verification = hd_json_flag(self->context.cluster, "insecure-skip-tls-verify"),
    };
    return hd_kube_credentials_apply(self->credentials, headers, access, err);
}

static int explain_silence(hd_error *err)
{
    if (err->cause == EIO && err->hint[0])
        hd_hint(err, "check the cluster's server and certificate-authority in kubeconfig");
    return hd_wrap(err, "reaching Kubernetes");
}

static int send_once(const hd_kube_api *api, const hd_kube_call *call, const char *text,
                     hd_reply *reply, hd_error *err)
{
    HD_AUTO(strings) hd_strings headers = {0};
    hd_server_access access;
    if (prepare(api->server, &headers, &access, err) < 0)
        return -1;
    hd_strings_add(&headers, call->is_brief ? "Accept: application/json;as=PartialObjectMetadata;"
                                              "g=meta.k8s.io;v=v1, application/json"
                                            : "Accept: application/json");
    if (text)
        hd_strings_add(&headers, hd_equal(call->method, "PATCH")
                                     ? "Content-Type: application/merge-patch+json"
                                     : "Content-Type: application/json");
    hd_fs_source source = {text, .size = text ? (int64_t)strlen(text) : 0};
    hd_body body = {&source, 0, source.size};
    HD_AUTO(text) char *url = url_of(api, call);
    hd_request request = {call->method, url, &headers, text ? &body : NULL, .access = &access};
    return hd_request_send(&request, reply, err) < 0 ? explain_silence(err) : 0;
}

static int explain_refusal(const hd_kube_api *api, const hd_reply *reply, const json_t *status,
                           hd_error *err)
{
    const char *message = hd_kube_text(status, "message");
    HD_AUTO(text) char *shown = hd_text_printable(message ?: "", strlen(message ?: ""));
    if (reply->status == 401)
        hd_fail(err, 0, "log in again, as you would for kubectl",
                "Kubernetes at %s does not accept your credentials", api->url);
    else if (message)
        hd_fail(err, 0,
                strstr(message, " cannot ") && reply->status == 403
                    ? "check --namespace and --context; Howdah needs the `edit` role there"
                    : NULL,
                "Kubernetes says: %s", shown);
    else
        hd_fail(err, 0, "check the cluster's server in kubeconfig",
                "%s answered HTTP %ld, and not as Kubernetes does", api->url, reply->status);
    bool is_taken = hd_equal(hd_kube_text(status, "reason"), "AlreadyExists");
    err->cause = is_taken                                       ? EEXIST
                 : reply->status == 409                         ? EAGAIN
                 : reply->status == 400 || reply->status == 422 ? EINVAL
                 : !message && hd_reply_cause(reply) == ENOENT  ? EIO
                                                                : hd_reply_cause(reply);
    return -1;
}

json_t *hd_kube_api_call(const hd_kube_api *api, const hd_kube_call *call, hd_error *err)
{
    HD_AUTO(text) char *text = call->body ? hd_json_line(call->body) : NULL;
    HD_AUTO(reply) hd_reply reply = {0};
    hd_retry retry = {0};
    for (bool has_renewed = false;;) {
        if (send_once(api, call, text, &reply, err) == 0) {
            HD_AUTO(json)
            json_t *answer = json_loadb(reply.body, reply.body_len, JSON_ALLOW_NUL, NULL);
            if (hd_reply_ok(&reply) && json_is_object(answer))
                return HD_TAKE(answer);
            explain_refusal(api, &reply, answer, err);
        }
        if (reply.status == 401 && !has_renewed &&
            hd_kube_credentials_expire(api->server->credentials))
            has_renewed = true;
        else if (call->is_tried_once || !hd_retry_again(&retry, err))
            return NULL;
    }
}

void *hd_kube_api_connect(const hd_kube_api *api, const hd_kube_call *call, hd_strings *lines,
                          hd_error *err)
{
    HD_AUTO(text) char *url = url_of(api, call), *host = hd_request_host(url);
    hd_strings_take(lines,
                    hd_format("%s %s HTTP/1.1", call->method, strchr(strstr(url, "://") + 3, '/')));
    hd_strings_take(lines, hd_format("Host: %s", host));
    hd_server_access access;
    if (prepare(api->server, lines, &access, err) < 0)
        return NULL;
    void *connection = hd_request_connect(&(hd_request){call->method, url, .access = &access}, err);
    if (!connection)
        explain_silence(err);
    return connection;
}
