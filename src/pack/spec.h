#ifndef HD_PACK_SPEC_H
#define HD_PACK_SPEC_H
#include "base/digest.h"
#include "base/text.h"

/* What decides the result of installing from a requirements.txt or an environment.yml: its text,
 * the files that it includes, and the local wheels and projects that it names. Nothing is resolved
 * here. The caller sets the first two fields, which are borrowed. */
typedef struct {
    hd_hasher *hasher;
    const hd_strings *own_dirs;
    bool has_local_packages;
    hd_strings leftovers; /* the build folders that installing its projects would newly make */
} hd_spec;

static inline void hd_drop_spec(hd_spec *spec)
{
    hd_strings_clear(&spec->leftovers);
}

int hd_spec_hash_file(hd_spec *spec, const char *file, hd_error *err);
/* One requirement, whose paths start at the current directory. */
int hd_spec_hash_line(hd_spec *spec, const char *line, hd_error *err);

#endif
