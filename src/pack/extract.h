#ifndef HD_PACK_EXTRACT_H
#define HD_PACK_EXTRACT_H
#include "base/digest.h"
#include "base/progress.h"
#include "base/text.h"
#include "pack/limit.h"

typedef struct {
    const char *dir; /* exists; NULL only checks the archive */
    const char *top; /* the folder in the archive to take as its root; may be NULL */
    hd_limit limit;
    bool read_only;
    hd_hasher *hasher;     /* for a layer: takes what its digest covers; otherwise NULL */
    hd_strings *shallow;   /* takes the paths of up to three names; may be NULL */
    hd_progress *progress; /* may be NULL */
} hd_extraction;

/* Unpacks any tar or zip, writing nothing outside the directory. Of a file's mode only the
 * executable bit is kept. Devices and pipes are left out. The fd is borrowed. */
int hd_extract(int fd, const hd_extraction *how, hd_error *err);

#endif
