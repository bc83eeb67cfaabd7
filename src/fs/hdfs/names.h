#ifndef HD_FS_HDFS_NAMES_H
#define HD_FS_HDFS_NAMES_H
#include "fs/driver.h"
#include "fs/hdfs/cluster.h"

/* The driver's operations on names, which only the NameNode takes part in. */

hd_fs_entry hd_hdfs_entry_of(const Hd__Hdfs__Status *status);

int hd_hdfs_stat(hd_hdfs *hdfs, const char *path, hd_fs_entry *entry, hd_error *err);
int hd_hdfs_list(hd_hdfs *hdfs, const char *path, hd_fs_listing *listing, hd_error *err);
int hd_hdfs_mkdir(hd_hdfs *hdfs, const char *path, int mode, hd_error *err);
int hd_hdfs_remove(hd_hdfs *hdfs, const char *path, bool recursive, hd_error *err);
int hd_hdfs_rename(hd_hdfs *hdfs, const char *from, const char *to, hd_error *err);
int hd_hdfs_chmod(hd_hdfs *hdfs, const char *path, int mode, hd_error *err);

/* Renames the file of this version, in place of any file. The new parent must exist. */
int hd_hdfs_move_over(hd_hdfs *hdfs, const char *from, uint64_t version, const char *to,
                      hd_error *err);

/* Tries once and briefly to remove a file, even after hd_fs_interrupt. */
void hd_hdfs_discard(hd_hdfs *hdfs, const char *path);

#endif
