#ifndef HD_FS_SERVED_SERVER_H
#define HD_FS_SERVED_SERVER_H
#include "base/text.h"

/* The part of this machine's files that nodes may use: these clean absolute paths, and all that is
 * below them. */
typedef struct {
    hd_strings readable, writable; /* what can be written can be read */
    hd_strings fixed; /* exceptions to what can be written, with the folders above them */
    /* Makes a file that was written survive a power cut. */
    int (*sync)(const char *path, hd_error *err);
} hd_fs_scope;

void hd_drop_fs_scope(hd_fs_scope *scope);

/* Answers the one call that a howdah:// URL makes on this connection. It blocks, and does not ask
 * who the peer is. */
void hd_fs_serve(int socket, const hd_fs_scope *scope);

#endif
