#include "env/self.h"

#include <errno.h>

#include "base/file.h"
#include "base/late.h"
#include "base/memory.h"
#include "base/path.h"
#include "env/project/walk.h"
#include "env/scan/binary.h"
#include "env/scan/libraries.h"

#define PROGRAM "bin/howdah"
#define LIBRARIES "lib"
#define RPATH "$ORIGIN/../" LIBRARIES

char *hd_self_path(hd_error *err)
{
    char *path = realpath("/proc/self/exe", NULL);
    if (!path)
        hd_fail(err, errno, "if Howdah was just reinstalled, run the command again",
                "finding this program's own file");
    return path;
}

/* A library that this machine lacks is left to the node, which reports it if it needs the library
 * and has none. */
static int add_late_libraries(hd_plan *plan, hd_error *err)
{
    size_t count;
    hd_late_library *const *libraries = hd_late_libraries(&count);
    for (size_t i = 0; i < count; i++) {
        const char *soname = libraries[i]->sonames[0];
        HD_AUTO(text)
        char *file =
            hd_library_is_of_the_node(soname) ? NULL : hd_late_locate(libraries[i], &soname);
        HD_AUTO(text) char *path = hd_path_join(LIBRARIES, soname);
        if (file && !hd_plan_find(plan, path) &&
            hd_walk(plan, file, path, &(hd_leave_out){0}, err) < 0)
            return -1;
        hd_plan_sort(plan);
    }
    return 0;
}

static void keep_with_needs(hd_plan *plan, hd_item *item)
{
    HD_AUTO(elf) hd_elf elf = {0};
    item->dropped = false;
    hd_elf_read(item->source, &elf);
    for (size_t i = 0; i < elf.needed.count; i++) {
        HD_AUTO(text) char *path = hd_path_join(LIBRARIES, elf.needed.items[i]);
        hd_item *needed = hd_plan_find(plan, path);
        bool is_exempt = hd_equal(item->path, LIBRARIES "/libarchive.so.13") &&
                         hd_starts_with(elf.needed.items[i], "libxml2.") &&
                         hd_elf_do_without(item, elf.needed.items[i]);
        if (needed && needed->dropped && !is_exempt)
            keep_with_needs(plan, needed);
    }
}

/* libarchive links libxml2 for xar archives, which Howdah neither reads nor writes. On Debian and
 * Ubuntu that brings ICU, which is larger than all the rest. */
static void leave_out_unused(hd_plan *plan, const hd_strings *roots)
{
    hd_plan_sort(plan);
    for (size_t i = 0; i < plan->count; i++)
        plan->items[i].dropped = true;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->items[i].dropped && hd_strings_has(roots, plan->items[i].path))
            keep_with_needs(plan, &plan->items[i]);
    hd_plan_sort(plan);
}

/* A copy that was shipped to a node passes on the libraries that came with it. */
static void note_own_libraries(hd_plan *plan, const char *self)
{
    HD_AUTO(elf) hd_elf elf = {0};
    if (!hd_elf_read(self, &elf) || !hd_equal(elf.run_path, RPATH))
        return;
    HD_AUTO(text) char *bin = hd_path_parent(self), *dir = hd_format("%s/../" LIBRARIES, bin);
    plan->inherited_rpath = hd_plan_keep(plan, dir);
}

int hd_self_plan(hd_plan *plan, hd_error *err)
{
    HD_AUTO(text) char *self = hd_self_path(err);
    if (!self || hd_walk(plan, self, PROGRAM, &(hd_leave_out){0}, err) < 0 ||
        hd_elf_set_rpath(&plan->items[0], RPATH, err) < 0 || add_late_libraries(plan, err) < 0)
        return -1;
    /* Libraries below the prefix are taken to be in the plan already, so it covers no others. */
    hd_strings_add(&plan->prefixes, self);
    note_own_libraries(plan, self);
    HD_AUTO(strings) hd_strings roots = {0};
    for (size_t i = 0; i < plan->count; i++) {
        plan->items[i].group = "howdah";
        hd_strings_add(&roots, plan->items[i].path);
    }
    if (hd_libraries_add(plan, PROGRAM, LIBRARIES, err) < 0)
        return -1;
    leave_out_unused(plan, &roots);
    return 0;
}
