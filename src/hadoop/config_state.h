#ifndef HD_HADOOP_CONFIG_STATE_H
#define HD_HADOOP_CONFIG_STATE_H
#include "base/json.h"
#include "base/units.h"
#include "hadoop/config.h"

/* What the files that implement config.h share. */

#define HD_LARGEST_HADOOP_CONFIG (16 * HD_MIB)

struct hd_hadoop_config {
    char *dir;
    json_t *values, *finals; /* both by key */
    int includes;
};

#endif
