#include "base/late.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>

#include "base/text.h"

/* The linker marks the ends of the section that HD_LATE_DEFINE adds to. */
extern hd_late_library *const hd_late_first[] __asm__("__start_hd_late") __attribute__((weak));
extern hd_late_library *const hd_late_end[] __asm__("__stop_hd_late") __attribute__((weak));

hd_late_library *const *hd_late_libraries(size_t *count)
{
    *count = hd_late_end - hd_late_first;
    return hd_late_first;
}

static void *open_library(const hd_late_library *library, const char **soname)
{
    void *handle = NULL;
    for (size_t i = 0; !handle && library->sonames[i]; i++)
        handle = dlopen(*soname = library->sonames[i], RTLD_LAZY | RTLD_LOCAL);
    return handle;
}

char *hd_late_locate(const hd_late_library *library, const char **soname)
{
    void *handle = open_library(library, soname);
    struct link_map *map;
    return handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? hd_copy(map->l_name) : NULL;
}

static int load(hd_late_library *library, hd_error *err)
{
    const char *soname;
    void *handle = open_library(library, &soname);
    if (!handle)
        return hd_fail(err, 0, "install that library, or add its directory to LD_LIBRARY_PATH",
                       "loading %s: %s", library->sonames[0], dlerror());
    for (size_t i = 0; library->symbols[i]; i++) {
        void *function = dlsym(handle, library->symbols[i]);
        if (!function)
            return hd_fail(err, 0, "install a newer release of that library", "%s has no %s",
                           library->sonames[0], library->symbols[i]);
        memcpy((char *)library->table + i * sizeof function, &function, sizeof function);
    }
    library->loaded = true;
    return 0;
}

int hd_late_load(hd_late_library *library, hd_error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int result = library->loaded ? 0 : load(library, err);
    pthread_mutex_unlock(&lock);
    return result;
}
