#ifndef HD_PACK_BINARY_H
#define HD_PACK_BINARY_H
#include "pack/plan.h"

/* What a program or a shared library asks of the machine. */
typedef struct {
    int machine;     /* an EM_ value */
    int glibc_minor; /* it needs glibc 2.this or later */
    hd_strings needed;
    int64_t runpath_offset; /* of its DT_RUNPATH entry in the file, or 0 */
} hd_elf;

/* False unless it is a 64-bit little-endian ELF file that is linked dynamically. */
bool hd_elf_read(const char *path, hd_elf *elf);

static inline void hd_drop_elf(hd_elf *elf)
{
    hd_strings_clear(&elf->needed);
}

/* Makes a program look in `rpath` for its libraries, and for those of all that it loads. Unlike
 * LD_LIBRARY_PATH, that needs no wrapper and does not reach other programs that it starts. */
int hd_elf_set_rpath(hd_item *program, const char *rpath, hd_error *err);

/* A library with a DT_RUNPATH ignores the program's path. This makes it a DT_RPATH. */
void hd_elf_heed_rpath(hd_item *library, const hd_elf *elf);

/* Lets a library load without another that it needs. A call into that one would crash. Does
 * nothing, and gives false, unless symbol versions say which symbols are that one's. */
bool hd_elf_do_without(hd_item *library, const char *soname);

#endif
