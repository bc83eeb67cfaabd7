#ifndef HD_FS_MODE_H
#define HD_FS_MODE_H
#include <stdbool.h>

#include "base/error.h"

/* What chmod's argument, "640" or "u+x,go-w", makes of a mode; -1 if it is neither. */
int hd_mode_apply(const char *text, int mode, bool is_dir, hd_error *err);

#endif
