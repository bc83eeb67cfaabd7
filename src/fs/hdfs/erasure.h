#ifndef HD_FS_HDFS_ERASURE_H
#define HD_FS_HDFS_ERASURE_H
#include <stdbool.h>

#include "base/error.h"
#include "fs/hdfs/hdfs.pb-c.h"

/* HDFS's erasure codes. A block group has data units and then parity units, each a block on its own
 * DataNode. The content goes round the data units, one cell at a time. */

enum { HD_ERASURE_MOST_UNITS = 16 };

typedef struct {
    char codec[32]; /* "rs", "xor" or "rs-legacy" */
    int data_units, parity_units;
    int64_t cell_size;
} hd_erasure_policy;

/* Refuses a policy that is unknown or impossible. */
int hd_erasure_policy_of(const Hd__Hdfs__Striping *striping, hd_erasure_policy *policy,
                         hd_error *err);

/* How many of a group's first `size` bytes a unit holds. A parity unit is as long as the first. */
int64_t hd_erasure_unit_size(const hd_erasure_policy *policy, int unit, int64_t size);

/* Computes the cells of the data units that are not present. Exactly data_units units are present.
 * The cause is ENOTSUP for a codec that is not known here. */
int hd_erasure_decode(const hd_erasure_policy *policy, const bool *is_present,
                      unsigned char *const *cells, size_t len, hd_error *err);

#endif
