#ifndef HD_FS_HDFS_EXCEPTION_H
#define HD_FS_HDFS_EXCEPTION_H
#include "base/error.h"

#define HD_HDFS_TOKEN_HINT                                                                         \
    "the token in HADOOP_TOKEN_FILE_LOCATION is no longer good: get a new one, or unset it and "   \
    "run kinit"

/* Sets the error that one of HDFS's exceptions stands for, over RPC and WebHDFS alike. The class is
 * named without its package. `otherwise` is the cause for a class that means nothing to us. */
void hd_hdfs_explain(const char *exception, const char *message, int otherwise, hd_error *err);

#endif
