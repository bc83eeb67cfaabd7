#ifndef HD_FS_HDFS_HOME_H
#define HD_FS_HDFS_HOME_H
#include "fs/url.h"

/* The name by which the filesystem at this configured URL knows the user. The caller frees. */
char *hd_hdfs_user(const hd_url *url, hd_error *err);

/* The URL of the user's home on the default filesystem, which must be HDFS or viewfs. It may not
 * exist. The caller frees. */
char *hd_hdfs_home(hd_error *err);

#endif
