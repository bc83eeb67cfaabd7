#include "base/memory.h"

#include "base/error.h"

void *hd_must(void *allocated)
{
    if (allocated)
        return allocated;
    hd_say("out of memory");
    _exit(HD_EXIT_FAILURE);
}

void *hd_alloc(size_t count, size_t size)
{
    return hd_must(calloc(count ? count : 1, size ? size : 1));
}

void *hd_resize(void *items, size_t count, size_t size)
{
    return hd_must(reallocarray(items, count ? count : 1, size ? size : 1));
}
