#ifndef HD_FS_DRAFT_H
#define HD_FS_DRAFT_H
#include <stdint.h>

#include "base/error.h"

/* A local file that is being written, and takes its name only when it is whole. */
typedef struct {
    int fd;       /* for writing */
    char *target; /* NULL if fd is a device or a pipe, which is written directly */
    char *path;   /* the draft's own name, if it has one */
} hd_draft;

#define HD_NO_DRAFT ((hd_draft){.fd = -1})

/* Makes missing parents. The size is what is expected, or -1. */
int hd_draft_open(hd_draft *draft, const char *path, int mode, int64_t size, hd_error *err);
int hd_draft_commit(hd_draft *draft, hd_error *err);

/* Removes the draft unless it was committed. */
void hd_drop_draft(hd_draft *draft);

#endif
