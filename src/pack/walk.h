#ifndef HD_PACK_WALK_H
#define HD_PACK_WALK_H
#include "pack/plan.h"

/* What .gitignore does not hide. Builds make modules, which are .py and .so files. */
typedef enum { HD_SPARE_NOTHING, HD_SPARE_MODULES, HD_SPARE_ALL } hd_spared;

/* What a walk leaves out, besides sockets, pipes and devices. */
typedef struct {
    bool bytecode; /* __pycache__ */
    /* What .gitignore and .howdahignore name, version control's folders, and environments. */
    bool clutter;
    hd_spared spares;
    const char *const *names; /* patterns for names at the top; ends with NULL; may be NULL */
    const hd_strings *dirs;   /* real paths; may be NULL */
} hd_leave_out;

/* Adds a file or a directory to the plan, at `path` ("" for the root). A link that stays inside
 * the source is packed as a link. Any other is followed, so that what it names travels. */
int hd_walk(hd_plan *plan, const char *source, const char *path, const hd_leave_out *leave_out,
            hd_error *err);

/* Walks a project's source, without its clutter, and warns if it is huge. */
int hd_walk_project(hd_plan *plan, const char *source, const char *path, hd_leave_out leave_out,
                    hd_error *err);

/* Whether the directory is a venv or a conda environment. */
bool hd_is_environment(const char *dir);

#endif
