#include "fs/http/spnego.h"

#include <string.h>
#include <strings.h>

/* The last such header's value, borrowed, or NULL. */
static const char *header_starting(const hd_reply *reply, const char *name, const char *start)
{
    const char *found = NULL;
    for (size_t i = 0; i < reply->headers.count; i += 2)
        if (strcasecmp(reply->headers.items[i], name) == 0 &&
            hd_starts_with(reply->headers.items[i + 1], start))
            found = reply->headers.items[i + 1];
    return found;
}

bool hd_reply_wants_ticket(const hd_reply *reply)
{
    return reply->status == 401 && header_starting(reply, "WWW-Authenticate", "Negotiate");
}

char *hd_reply_login_cookie(const hd_reply *reply)
{
    const char *value = header_starting(reply, "Set-Cookie", "hadoop.auth=");
    return value ? hd_copy_part(value, strcspn(value, ";")) : NULL;
}
