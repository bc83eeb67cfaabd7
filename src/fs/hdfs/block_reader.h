#ifndef HD_FS_HDFS_BLOCK_READER_H
#define HD_FS_HDFS_BLOCK_READER_H
#include "fs/hdfs/cluster.h"

/* Reads a range of one replica from one DataNode, and verifies its checksums.
 *
 * The cause of a failure is EBADMSG if the replica is corrupt, and EINTR after hd_fs_interrupt.
 * After any other, another replica or fresh locations may help. */
typedef struct hd_block_reader hd_block_reader;

/* The range must not be empty, and must lie inside the block. Nothing is borrowed. */
hd_block_reader *hd_block_reader_open(hd_hdfs *hdfs, const Hd__Hdfs__Node *node,
                                      const Hd__Hdfs__Block *block, const Hd__Hdfs__Token *token,
                                      int64_t offset, int64_t length, hd_error *err);

/* Gives the next bytes and returns their count, or 0 after the range's last. The caller may change
 * them, and they last until the next call. */
ssize_t hd_block_reader_next(hd_block_reader *reader, unsigned char **bytes, hd_error *err);

/* If the whole range was read, the connection is kept for another reader. */
void hd_block_reader_free(hd_block_reader *reader);
HD_DEFINE_DROP(block_reader, hd_block_reader, hd_block_reader_free)

#endif
