#ifndef HD_ENGINE_YARN_LIBHDFS_H
#define HD_ENGINE_YARN_LIBHDFS_H
#include "base/env.h"

/* If the variables lead to a Hadoop on this node, adds those that pyarrow and TensorFlow need to
 * use its libhdfs. One that has a value keeps it; a list is only added to, at its end. Call it
 * after the job's own are set. It reads a few directories and starts nothing. */
void hd_libhdfs_wire(hd_env *env);

#endif
