#ifndef HD_FS_WEBHDFS_SERVICE_H
#define HD_FS_WEBHDFS_SERVICE_H
#include <stdint.h>

#include "fs/url.h"
#include "hadoop/config/namenodes.h"

/* A NameNode's redirect, kept for the next small files: see hd_hdfs_service_reuse. */
typedef struct {
    char *query, *location;
    int64_t date_ms; /* by the NameNode's clock */
    int64_t made_ms;
    int uses;
} hd_hdfs_redirect;

/* What this process knows of one HDFS. It lives as long as the process, and threads share it. */
typedef struct hd_hdfs_service {
    char *name; /* the scheme and the authority that lead to it */
    hd_namenodes namenodes;
    _Atomic size_t active; /* the NameNode that answered last */
    /* The NameNode that was last found to be no observer, and when. */
    _Atomic size_t confirmed;
    _Atomic int64_t confirmed_ms;
    char *user;       /* percent-encoded; NULL if this process has no name */
    char *proxy_user; /* whom that user acts for, percent-encoded; or NULL */
    int umask;
    int64_t replication, block_size; /* the client's; 0 leaves one to the cluster */
    char *create_options;            /* those two, as "&name=value..." */

    /* Only for the functions below. */
    char *cookie, *cookie_web, *token;
    int64_t token_read_ms;
    hd_hdfs_redirect redirect;
    struct hd_hdfs_service *next;
} hd_hdfs_service;

bool hd_url_is_hdfs(const hd_url *url);
/* Puts the default filesystem in place of a missing authority, and checks the rest. */
int hd_hdfs_configure(hd_url *url, hd_error *err);
/* As hd_url_parse, and then that for a URL of HDFS. */
int hd_hdfs_parse(const char *text, hd_url *url, hd_error *err);

hd_hdfs_service *hd_hdfs_service_of(const hd_url *url, hd_error *err);

/* The delegation token, or NULL if there is none. The caller frees. */
int hd_hdfs_service_token(hd_hdfs_service *service, char **token, hd_error *err);

/* The cookie that a NameNode gave for a Kerberos ticket, or NULL. The caller frees. */
char *hd_hdfs_service_cookie(hd_hdfs_service *service, const char *web);
void hd_hdfs_service_set_cookie(hd_hdfs_service *service, const char *web, const char *cookie);

/* A redirect names a DataNode and carries our identity, and any DataNode serves any path. For a
 * small file the choice matters less than the request that it costs, which on a secure cluster
 * also makes a token. So a redirect serves a few more such files. This gives the location that
 * was kept for the same query, or NULL. The caller frees. */
char *hd_hdfs_service_reuse(hd_hdfs_service *service, const char *query, int64_t *date_ms);
/* Keeps a redirect's location for reuse. A NULL location forgets the kept one. */
void hd_hdfs_service_keep(hd_hdfs_service *service, const char *query, const char *location,
                          int64_t date_ms);

#endif
