#ifndef HD_FS_WEBHDFS_REFUSAL_H
#define HD_FS_WEBHDFS_REFUSAL_H
#include "fs/http/request.h"

/* The hint for an address that does not serve WebHDFS. */
#define HD_WEBHDFS_OFF_HINT                                                                        \
    "write hdfs:// for HDFS's own protocols, check dfs.webhdfs.enabled and "                       \
    "dfs.namenode.http-address, or use an HttpFS gateway, as in webhdfs://GATEWAY:14000/path"

/* Sets the error that a reply from this address stands for. The token, which may be NULL, is the
 * one that was sent. */
void hd_webhdfs_explain(const hd_reply *reply, const char *address, const char *token,
                        hd_error *err);

#endif
