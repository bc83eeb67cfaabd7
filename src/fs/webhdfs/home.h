#ifndef HD_FS_WEBHDFS_HOME_H
#define HD_FS_WEBHDFS_HOME_H
#include "base/error.h"

/* The URL of the user's home on the default filesystem, which must be HDFS or viewfs. It may not
 * exist. The caller frees. */
char *hd_hdfs_home(hd_error *err);

#endif
