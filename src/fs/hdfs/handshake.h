#ifndef HD_FS_HDFS_HANDSHAKE_H
#define HD_FS_HDFS_HANDSHAKE_H
#include "fs/hdfs/data_link.h"

/* SASL with a DataNode, on a new connection. It frees the mechanism, or makes it the connection's
 * layer. For privacy it takes AES where the DataNode offers that. */
int hd_handshake(hd_data_link *link, hd_mechanism *mechanism, hd_error *err);

#endif
