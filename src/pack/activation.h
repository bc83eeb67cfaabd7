#ifndef HD_PACK_ACTIVATION_H
#define HD_PACK_ACTIVATION_H
#include "pack/plan.h"

/* Replaces an environment's activation scripts, which hold its old name and path, with ones that
 * need neither those nor conda. The plan must be sorted. */
int hd_activation_add(hd_plan *plan, bool is_conda, hd_error *err);

#endif
