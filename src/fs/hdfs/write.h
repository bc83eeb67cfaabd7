#ifndef HD_FS_HDFS_WRITE_H
#define HD_FS_HDFS_WRITE_H
#include "fs/hdfs/cluster.h"
#include "fs/http/request.h"

/* Both may fail with the cause HD_HDFS_USE_WEB, and have then taken nothing from a stream. */

/* Writes a draft, and renames it. */
int hd_hdfs_write(hd_hdfs *hdfs, const char *path, hd_body *body, int mode, hd_error *err);

int hd_hdfs_append(hd_hdfs *hdfs, const char *path, const void *bytes, size_t len, hd_error *err);

#endif
