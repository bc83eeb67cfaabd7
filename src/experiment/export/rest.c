#include "experiment/export/rest.h"

#include <errno.h>
#include <string.h>

#include "fs/http/request.h"
#include "fs/url.h"
#include "record/report.h"

bool hd_rest_is_url(const char *text)
{
    return hd_starts_with(text, "http://") || hd_starts_with(text, "https://");
}

int hd_rest_open(hd_rest *rest, const char *url, const char *login_hint, hd_error *err)
{
    size_t len = strlen(url);
    while (len && url[len - 1] == '/')
        len--;
    *rest = (hd_rest){hd_copy_part(url, len), .login_hint = login_hint};
    hd_strings_add(&rest->headers, "Content-Type: application/json");
    if (hd_rest_is_url(rest->url) && !strpbrk(url, "?# "))
        return 0;
    HD_AUTO(text) char *shown = hd_url_shown(url);
    return hd_refuse(err, "give the server's http:// or https:// address, with no query",
                     "cannot export to %.200s", shown);
}

void hd_drop_rest(hd_rest *rest)
{
    hd_replace(&rest->url, NULL);
    hd_strings_clear(&rest->headers);
}

char *hd_rest_public_url(const hd_rest *rest)
{
    const char *authority = strstr(rest->url, "://") + 3;
    HD_AUTO(text) char *host = hd_request_host(rest->url);
    return hd_format("%.*s%s%s", (int)(authority - rest->url), rest->url, host,
                     strchrnul(authority, '/'));
}

int hd_rest_authorize(hd_rest *rest, const char *scheme, const char *variable, hd_error *err)
{
    HD_AUTO(text) char *secret = hd_text_trimmed(hd_getenv(variable) ?: "");
    if (strpbrk(secret, "\r\n"))
        return hd_refuse(err, "put it on one line", "%s has several lines", variable);
    if (*secret)
        hd_strings_take(&rest->headers, hd_format("Authorization: %s %s", scheme, secret));
    return 0;
}

static void explain(const hd_rest *rest, const hd_reply *reply, const json_t *answer, hd_error *err)
{
    /* MLflow's words, or Elasticsearch's. */
    const json_t *error = json_object_get(answer, "error");
    const char *code = hd_json_text(answer, "error_code", hd_json_text(error, "type", NULL));
    const char *said = hd_json_text(answer, "message", hd_json_text(error, "reason", ""));
    HD_AUTO(text) char *words = code ? hd_format(": %s: %s", code, said) : hd_copy("");
    HD_AUTO(text) char *shown = hd_text_printable(words, strnlen(words, 500));
    HD_AUTO(text) char *host = hd_request_host(rest->url);
    int cause = hd_reply_ok(reply) ? EPROTO : hd_reply_cause(reply);
    hd_fail(err, 0,
            cause == EACCES           ? rest->login_hint
            : cause == EAGAIN || code ? NULL
                                      : "check that the URL is the tracker's own",
            "%s answered HTTP %ld%s%s", host, reply->status,
            cause == EPROTO ? ", but not in JSON" : "", shown);
    err->cause = cause;
}

json_t *hd_rest_call(const hd_rest *rest, const char *method, const char *path, json_t *body,
                     hd_error *err)
{
    HD_AUTO(text) char *url = hd_format("%s%s", rest->url, path);
    HD_AUTO(text) char *text = body ? hd_json_line(body) : NULL;
    json_decref(body);
    hd_fs_source source = {.bytes = text, .size = text ? (int64_t)strlen(text) : 0};
    /* libcurl would send it again by itself if the reply were lost on a kept connection. */
    hd_body content = {&source, .length = source.size, .spent = true};
    hd_request request = {method, url, &rest->headers, text ? &content : NULL,
                          .ca_bundle = rest->ca_bundle};
    HD_AUTO(reply) hd_reply reply = {0};
    if (hd_request_send(&request, &reply, err) < 0)
        return NULL;
    /* MLflow may write NaN as Python does. */
    HD_AUTO(json) json_t *answer = hd_report_parse(reply.body, reply.body_len, err);
    if (hd_reply_ok(&reply) && json_is_object(answer))
        return HD_TAKE(answer);
    explain(rest, &reply, answer, err);
    return NULL;
}

int hd_rest_send(const hd_rest *rest, const char *method, const char *path, json_t *body,
                 hd_error *err)
{
    HD_AUTO(json) json_t *answer = hd_rest_call(rest, method, path, body, err);
    return answer ? 0 : -1;
}
