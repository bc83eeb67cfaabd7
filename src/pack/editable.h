#ifndef HD_PACK_EDITABLE_H
#define HD_PACK_EDITABLE_H
#include "pack/plan.h"

#define HD_EDITABLE_DIR "howdah-editable"
/* Lists the site directories of the Python that a venv was made from. */
#define HD_SYSTEM_SITE_LIST "zz-system.pth"

/* Adds the sources outside the environment that its .pth files and the import hooks of editable
 * installs name, and points those at the copies. `own_dirs` are left out of the copies. */
int hd_editable_add(hd_plan *plan, const hd_strings *own_dirs, hd_error *err);

#endif
