#ifndef HD_FS_HDFS_STRIPED_READER_H
#define HD_FS_HDFS_STRIPED_READER_H
#include "fs/hdfs/cluster.h"

/* Reads a range of an erasure-coded block group. What a dead DataNode or a corrupt block held is
 * computed from the rest.
 *
 * The cause of a failure is ENOTSUP for a policy that is not known here, and otherwise that of the
 * last block that failed, as in block_reader.h. */
typedef struct hd_striped_reader hd_striped_reader;

/* The range must not be empty, and must lie inside the group, which is borrowed. */
hd_striped_reader *hd_striped_reader_open(hd_hdfs *hdfs, const Hd__Hdfs__Striping *striping,
                                          const Hd__Hdfs__Located *group, int64_t offset,
                                          int64_t length, hd_error *err);

/* As hd_block_reader_next. */
ssize_t hd_striped_reader_next(hd_striped_reader *reader, unsigned char **bytes, hd_error *err);

void hd_striped_reader_free(hd_striped_reader *reader);
HD_DEFINE_DROP(striped_reader, hd_striped_reader, hd_striped_reader_free)

#endif
