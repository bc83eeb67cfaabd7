#include "base/late.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static int load(hd_late_library *library, hd_error *err)
{
    void *handle = NULL;
    for (size_t i = 0; !handle && library->sonames[i]; i++)
        handle = dlopen(library->sonames[i], RTLD_LAZY | RTLD_LOCAL);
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
