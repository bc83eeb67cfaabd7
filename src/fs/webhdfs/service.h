#ifndef HD_FS_WEBHDFS_SERVICE_H
#define HD_FS_WEBHDFS_SERVICE_H
#include <stdint.h>

#include "fs/url.h"
#include "hadoop/namenodes.h"

/* What this process knows of one HDFS. It lives as long as the process, and threads share it. */
typedef struct hd_hdfs_service {
    char *name; /* the scheme and the authority that lead to it */
    hd_namenodes namenodes;
    _Atomic size_t active; /* the NameNode that answered last */
    char *user;            /* percent-encoded; NULL if this process has no name */
    int umask;
    char *create_options; /* the client's replication and block size, as "&name=value..." */

    /* Only for the functions below. */
    char *cookie, *cookie_web, *token;
    int64_t token_read_ms;
    struct hd_hdfs_service *next;
} hd_hdfs_service;

hd_hdfs_service *hd_hdfs_service_of(const hd_url *url, hd_error *err);

/* The delegation token, or NULL if there is none. The caller frees. */
int hd_hdfs_service_token(hd_hdfs_service *service, char **token, hd_error *err);

/* The cookie that a NameNode gave for a Kerberos ticket, or NULL. The caller frees. */
char *hd_hdfs_service_cookie(hd_hdfs_service *service, const char *web);
void hd_hdfs_service_set_cookie(hd_hdfs_service *service, const char *web, const char *cookie);

#endif
