#ifndef HD_FS_HDFS_DELEGATION_H
#define HD_FS_HDFS_DELEGATION_H
#include "fs/hdfs/cluster.h"

/* One HDFS's calls about delegation tokens, over RPC or WebHDFS. Each takes a ticket or a keytab.
 */

/* *token is NULL if the NameNode has no Kerberos, and so needs none. The caller frees. */
int hd_hdfs_issue_token(const hd_url *url, const char *renewer, hd_token **token, hd_error *err);

int hd_hdfs_extend_token(const hd_url *url, const hd_token *token, int64_t *expires_ms,
                         hd_error *err);

/* The user's name that the NameNode's rules map a principal to. The caller frees. */
char *hd_hdfs_map_principal(hd_hdfs *hdfs, const char *principal, hd_error *err);

#endif
