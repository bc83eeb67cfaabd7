#ifndef HD_FS_WEBHDFS_NAMES_H
#define HD_FS_WEBHDFS_NAMES_H
#include "fs/driver.h"

/* The driver's operations on names, which only the NameNode takes part in. */
int hd_webhdfs_stat(const hd_url *url, hd_fs_entry *entry, hd_error *err);
int hd_webhdfs_list(const hd_url *url, hd_fs_listing *listing, hd_error *err);
int hd_webhdfs_mkdir(const hd_url *url, int mode, hd_error *err);
int hd_webhdfs_remove(const hd_url *url, bool recursive, hd_error *err);
int hd_webhdfs_rename(const hd_url *from, const hd_url *to, hd_error *err);
int hd_webhdfs_chmod(const hd_url *url, int mode, hd_error *err);
int hd_webhdfs_move_to_trash(const hd_url *url, const char *path, hd_error *err);

/* Renames a path onto the URL, in place of any file. The cause is ENOENT if the path is gone,
 * which may be the work of an earlier try whose reply was lost. */
int hd_webhdfs_move_over(const char *path, const hd_url *url, hd_error *err);

#endif
