#ifndef HD_TESTS_FOLDER_H
#define HD_TESTS_FOLDER_H
/* IN_FOLDER(test) runs a test in an empty directory of its own. */
#include "unit.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"

static inline int enter_folder(void **state)
{
    *state = hd_format("%s/howdah-test-XXXXXX", hd_getenv("TMPDIR") ?: "/tmp");
    umask(022);
    return mkdtemp(*state) ? chdir(*state) : -1;
}

static inline int remove_folder(void **state)
{
    HD_AUTO(text) char *folder = *state;
    hd_error ignored;
    return chdir("/") < 0 ? -1 : hd_tree_remove(folder, &ignored);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

#endif
