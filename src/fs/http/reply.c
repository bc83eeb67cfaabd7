#include <errno.h>
#include <strings.h>

#include "fs/http/curl.h"
#include "fs/http/request.h"

void hd_drop_reply(hd_reply *reply)
{
    hd_strings_clear(&reply->headers);
    free(reply->body);
    free(reply->kerberos_failure);
    *reply = (hd_reply){0};
}

bool hd_reply_ok(const hd_reply *reply)
{
    return reply->status / 100 == 2;
}

const char *hd_reply_header(const hd_reply *reply, const char *name)
{
    for (size_t i = 0; i < reply->headers.count; i += 2)
        if (strcasecmp(reply->headers.items[i], name) == 0)
            return reply->headers.items[i + 1];
    return NULL;
}

int64_t hd_reply_time_ms(const hd_reply *reply, const char *name)
{
    const char *date = hd_reply_header(reply, name);
    time_t seconds = date ? hd_curl.curl_getdate(date, NULL) : 0;
    return HD_MAX(seconds, 0) * INT64_C(1000);
}

int hd_reply_cause(const hd_reply *reply)
{
    switch (reply->status) {
    case 401:
    case 403:
        return EACCES;
    case 404:
    case 410:
        return ENOENT;
    case 408:
    case 429:
    case 500:
    case 502:
    case 503:
    case 504:
        return EAGAIN;
    default:
        return EIO;
    }
}
