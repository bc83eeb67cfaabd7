#ifndef HD_FS_HDFS_TRASH_H
#define HD_FS_HDFS_TRASH_H
#include "fs/url.h"

/* The driver's operations for the trash, over RPC or WebHDFS: see fs/driver.h. */
int hd_hdfs_find_trash(const hd_url *url, char **root, hd_error *err);
int hd_hdfs_move_to_trash(const hd_url *url, const char *path, hd_error *err);

#endif
