#ifndef HD_FS_TRANSFER_H
#define HD_FS_TRANSFER_H
#include "fs/fs.h"

/* Copies of files and trees between this machine and any filesystem. They are planned first, so
 * that the total is known and a mistake shows before anything is written. {0} is an empty plan. */
typedef struct {
    struct hd_fs_copy {
        char *from, *to;
        hd_fs_entry entry; /* of the original, without a name */
    } * copies;
    size_t count;
    size_t files;
    int64_t bytes; /* -1 if the size of any is unknown */
} hd_fs_transfer;

/* Plans for `to` to become a copy of `from`, whose entry is given. One of the two is local. Links
 * are followed. Inside a tree, what has no content, such as a socket, is left out with a warning.
 */
int hd_fs_transfer_add(hd_fs_transfer *transfer, const char *from, const hd_fs_entry *entry,
                       const char *to, hd_error *err);

/* Stops at the first failure. Each file is then whole or absent. The progress may be NULL. */
int hd_fs_transfer_run(const hd_fs_transfer *transfer, int streams, hd_progress *progress,
                       hd_error *err);

void hd_drop_transfer(hd_fs_transfer *transfer);

#endif
