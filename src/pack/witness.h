#ifndef HD_PACK_WITNESS_H
#define HD_PACK_WITNESS_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

/* How some files and directories looked, to tell later, without reading them, that none has
 * changed. A new file shows in its directory's time, so the check lists no directory. */
typedef struct {
    struct hd_sighting {
        const char *path;
        uint64_t stamp;
        mode_t mode;
    } * seen;
    size_t count;
    /* For the cache, whose files gain links: compares only size, mode and modification time. */
    bool lenient;
    bool unsure;      /* something changed so lately that a further change might not show */
    const char *note; /* in a loaded witness, what was saved with it */
    char *loaded;
} hd_witness;

void hd_drop_witness(hd_witness *witness);

/* Returns the file's stamp, which changes whenever the file does, or 0 if that is not certain. */
uint64_t hd_witness_add(hd_witness *witness, const char *path, const struct stat *info);
/* The same for a path that may be missing, and for what it links to. */
void hd_witness_watch(hd_witness *witness, const char *path);

/* An unsure witness is saved with its note, but never holds. */
int hd_witness_save(const hd_witness *witness, const char *note, const char *file, hd_error *err);
/* False if the file is missing or damaged. */
bool hd_witness_load(hd_witness *witness, const char *file);
/* Whether everything still looks the same. Relative paths start at root. */
bool hd_witness_holds(const hd_witness *witness, const char *root);

#endif
