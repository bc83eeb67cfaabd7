#ifndef HD_FS_HDFS_LEASE_H
#define HD_FS_HDFS_LEASE_H
#include "fs/hdfs/cluster.h"

/* The right to write one file. Each has a holder's name of its own, so that a file which was given
 * up is not kept open by this process's other writes. No thread renews it: its writer does. */
typedef struct {
    hd_hdfs *hdfs;
    const char *path; /* borrowed */
    char holder[32];
    int64_t renewed_ms;
    /* From the NameNode, once the file is open. */
    int64_t file_id, block_size;
} hd_hdfs_lease;

hd_hdfs_lease hd_hdfs_lease_for(hd_hdfs *hdfs, const char *path);

/* A writer must show a sign of life this often, to the NameNode and to its DataNodes. */
int hd_hdfs_lease_period_ms(const hd_hdfs_lease *lease);

/* Renews it if that is due. If it is lost, the next call about the file says so. */
void hd_hdfs_lease_keep(hd_hdfs_lease *lease);

/* Closes the file, whose last block may be NULL. */
int hd_hdfs_lease_complete(hd_hdfs_lease *lease, Hd__Hdfs__Block *last, hd_error *err);

/* Asks the NameNode to close the file with what its DataNodes have. */
void hd_hdfs_lease_abandon(hd_hdfs_lease *lease);

#endif
