#ifndef HD_FS_HDFS_TOKENS_H
#define HD_FS_HDFS_TOKENS_H
#include "hadoop/security/credentials.h"

/* Adds a new delegation token for each HDFS at or, with viewfs, under the URL, unless one is there
 * already. Its kind and service are those that Hadoop's own client looks for, given that URL.
 * Adds nothing for another filesystem, or without Kerberos. It takes a ticket or a keytab. */
int hd_hdfs_add_token(const char *url, const char *renewer, hd_credentials *into, hd_error *err);

/* The same for the KMS of each such HDFS that has one. */
int hd_hdfs_add_kms_token(const char *url, const char *renewer, hd_credentials *into,
                          hd_error *err);

/* Renews the tokens for that URL, whose renewer must be this process's principal. Lowers
 * *expires_ms to when the first of them must be renewed again, unless none can be. */
int hd_hdfs_renew_token(const char *url, hd_credentials *tokens, int64_t *expires_ms,
                        hd_error *err);

#endif
