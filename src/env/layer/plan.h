#ifndef HD_ENV_LAYER_PLAN_H
#define HD_ENV_LAYER_PLAN_H
#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"
#include "env/layer/stat_cache.h"

/* The values are part of a layer's digest. */
typedef enum { HD_FILE = 'f', HD_PROGRAM = 'x', HD_LINK = 'l', HD_EMPTY_DIR = 'd' } hd_item_kind;

/* Bytes that are packed in place of a file's own, or after its end. Where two overlap, the one that
 * was made first holds. */
typedef struct hd_patch {
    struct hd_patch *next;
    int64_t offset;
    size_t len;
    char bytes[];
} hd_patch;

/* One thing to pack. Its source and its group belong to the plan. */
typedef struct {
    char *path;         /* in the unpacked tree */
    const char *source; /* on this machine; may be NULL if there is text */
    char *text;         /* a link's target, or what a file holds instead of the source's bytes */
    const char *group;  /* the name of its layer; NULL until a package claims it */
    hd_patch *patches;
    int64_t size, mtime_ms;
    int64_t changed_ms; /* when the source was last written; 0 if links to it hide that */
    uint64_t stamp;
    hd_item_kind kind;
    bool relocates; /* the environment's own path is looked for in it */
    /* It belongs to a conda package or a manylinux wheel, which were built to run on other
     * machines. */
    bool is_portable;
    bool dropped;
} hd_item;

/* Everything that one reference stands for, before any of it is read. {0} is empty. */
typedef struct {
    hd_item *items;
    size_t count, sorted_count;
    int64_t size;
    hd_strings kept;
    hd_strings prefixes;   /* the spellings of an environment's path; the first is the real one */
    bool relocates_binary; /* as conda does */
    /* Where the program has its libraries look for theirs, which ldd cannot know. Kept, or NULL. */
    const char *inherited_rpath;
    char bytecode_tag[24]; /* "cpython-312", or empty to ship no bytecode */
    hd_strings warnings;
    hd_stat_cache stat_cache; /* all that the plan was made from */
} hd_plan;

void hd_drop_plan(hd_plan *plan);

/* An item is borrowed until the next is added. */
hd_item *hd_plan_add_file(hd_plan *plan, const char *path, const char *source,
                          const struct stat *info);
hd_item *hd_plan_add_text(hd_plan *plan, const char *path, hd_item_kind kind, const char *text);

/* Takes ownership of the text. */
void hd_item_set_text(hd_item *item, char *text);
void hd_item_patch(hd_item *item, int64_t offset, const void *bytes, size_t len);

/* A copy that lives as long as the plan. */
const char *hd_plan_keep(hd_plan *plan, const char *text);

/* Removes what was dropped, and sorts the rest by path. */
void hd_plan_sort(hd_plan *plan);
/* Finds an item among those that were there at the last sort. Returns NULL if there is none. */
hd_item *hd_plan_find(const hd_plan *plan, const char *path);

#endif
