#ifndef HD_FS_HDFS_KMS_H
#define HD_FS_HDFS_KMS_H
#include "fs/hdfs/hdfs.pb-c.h"
#include "hadoop/security/credentials.h"

/* A client of Hadoop's key management server. A provider is a URI such as
 * kms://https@HOST1;HOST2:9600/kms. Calls are retried, and may be made from any thread. */

#define HD_KMS_TOKEN "kms-dt"

typedef struct {
    unsigned char bytes[32];
    size_t len;
} hd_file_key;

/* Has the KMS decrypt the key of one file. */
int hd_kms_decrypt(const char *provider, const Hd__Hdfs__Encryption *encryption, hd_file_key *key,
                   hd_error *err);

/* Adds a new delegation token as Hadoop's own client would, unless one is there already. It takes a
 * ticket or a keytab. */
int hd_kms_add_token(const char *provider, const char *renewer, hd_credentials *into,
                     hd_error *err);

/* Adds a new token from each KMS that one of the old tokens is for. */
int hd_kms_replace_tokens(const hd_credentials *old, const char *renewer, hd_credentials *into,
                          hd_error *err);

/* Renews those that these two gave, whose renewer must be this process's principal. Lowers
 * *expires_ms to when the first of them must be renewed again, unless none can be. */
int hd_kms_renew_tokens(const hd_credentials *tokens, int64_t *expires_ms, hd_error *err);

#endif
