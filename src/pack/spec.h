#ifndef HD_PACK_SPEC_H
#define HD_PACK_SPEC_H
#include "base/digest.h"
#include "base/text.h"

/* What decides the result of installing from a requirements.txt or an environment.yml: its text,
 * the files that it includes, and the local wheels and projects that it names. Nothing is resolved
 * here. Both add that to the hasher. */
int hd_spec_hash_file(hd_hasher *hasher, const char *file, const hd_strings *own_dirs,
                      hd_error *err);
/* One requirement, whose paths start at the current directory. */
int hd_spec_hash_line(hd_hasher *hasher, const char *line, const hd_strings *own_dirs,
                      hd_error *err);

#endif
