#ifndef HD_FS_HTTP_SPNEGO_H
#define HD_FS_HTTP_SPNEGO_H
#include "fs/http/request.h"

/* Hadoop's web servers ask for a Kerberos ticket, and give a cookie for it. */

bool hd_reply_wants_ticket(const hd_reply *reply);

/* The value for a Cookie header, or NULL if the reply set none. The caller frees. */
char *hd_reply_login_cookie(const hd_reply *reply);

#endif
