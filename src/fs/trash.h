#ifndef HD_FS_TRASH_H
#define HD_FS_TRASH_H
#include "fs/driver.h"

/* Moves a file or a directory to where `hdfs dfs -rm` would, and gives its new URL, which the
 * caller frees. Does nothing if the trash is off, or if it is in the trash already. */
int hd_trash_move(const hd_fs_driver *driver, const hd_url *url, bool recursive, char **kept,
                  hd_error *err);

#endif
