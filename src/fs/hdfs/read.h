#ifndef HD_FS_HDFS_READ_H
#define HD_FS_HDFS_READ_H
#include "fs/driver.h"
#include "fs/hdfs/cluster.h"

/* If the cause is HD_HDFS_USE_WEB, the sink has been given nothing. */
int hd_hdfs_read(hd_hdfs *hdfs, const char *path, const hd_fs_reading *reading, hd_error *err);

#endif
