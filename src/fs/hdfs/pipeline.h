#ifndef HD_FS_HDFS_PIPELINE_H
#define HD_FS_HDFS_PIPELINE_H
#include "fs/hdfs/lease.h"

/* Writes the blocks of one file, each through a chain of DataNodes. When one of those fails, the
 * block goes on with the others, and the NameNode makes up the replica afterwards.
 *
 * After a failure it can only be freed. The cause is then HD_PIPELINE_BROKEN if its DataNodes
 * failed, ETIMEDOUT if they were silent, and otherwise one of namenode.h's. */
typedef struct hd_pipeline hd_pipeline;

enum { HD_PIPELINE_BROKEN = ECOMM };

/* Borrows the lease, whose file is open. */
hd_pipeline *hd_pipeline_new(hd_hdfs_lease *lease, hd_error *err);
void hd_pipeline_free(hd_pipeline *pipeline);
HD_DEFINE_DROP(pipeline, hd_pipeline, hd_pipeline_free)

/* Goes on at the end of the file's last block, and takes over that message. */
int hd_pipeline_resume(hd_pipeline *pipeline, Hd__Hdfs__Located *last, hd_error *err);

/* Returns room for the next *len bytes, and adds a block if need be, so there must be some to
 * write. `left` is how many there are in all, or -1. */
unsigned char *hd_pipeline_room(hd_pipeline *pipeline, int64_t left, size_t *len, hd_error *err);
/* Sends what was put there. Only the file's last bytes may leave some of the room unused. */
int hd_pipeline_send(hd_pipeline *pipeline, size_t len, hd_error *err);

/* Keeps the lease and the DataNodes from timing out. While there is nothing to send, call it as
 * often as hd_hdfs_lease_period_ms says. */
int hd_pipeline_keep_alive(hd_pipeline *pipeline, hd_error *err);

/* Waits until the DataNodes have it all, and closes the file. */
int hd_pipeline_finish(hd_pipeline *pipeline, hd_error *err);

#endif
