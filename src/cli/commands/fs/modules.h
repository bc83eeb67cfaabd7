#ifndef HD_CLI_COMMANDS_FS_MODULES_H
#define HD_CLI_COMMANDS_FS_MODULES_H
#include "base/json.h"

/* The source of the Python package's filesystem, by the names of its modules, for a task whose
 * Python lacks the package: see agent/fsspec_hooks.py. The caller releases it. */
json_t *hd_fs_python_modules(void);

#endif
