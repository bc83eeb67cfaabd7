#ifndef HD_FS_HDFS_ZONE_H
#define HD_FS_HDFS_ZONE_H
#include "base/ctr.h"
#include "fs/hdfs/cluster.h"

/* Encryption zones. DataNodes hold a file's ciphertext, and the NameNode its key, encrypted with
 * the zone's key, which only the KMS has. */

/* Gives the key provider of the URL's HDFS, or NULL if it has none. The caller frees. */
int hd_zone_provider(const hd_url *url, char **provider, hd_error *err);

/* The cipher for a file's bytes from this offset on. The cause is ENOTSUP if it is not AES. */
hd_ctr *hd_zone_cipher(hd_hdfs *hdfs, const Hd__Hdfs__Encryption *encryption, int64_t offset,
                       hd_error *err);

#endif
