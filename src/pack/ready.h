#ifndef HD_PACK_READY_H
#define HD_PACK_READY_H
#include "pack/publish.h"

/* Archives that the user made. One is stored as it is, as the only file of a layer, and a node
 * unpacks it. The client reads it through first, so that a bad one fails before a job queues. */

/* A source's make_plan for any archive, and for one that holds an environment or a pex. */
int hd_ready_plan_archive(const hd_source *source, const hd_packer *packer, hd_plan *plan,
                          json_t *manifest, hd_error *err);
int hd_ready_plan_environment(const hd_source *source, const hd_packer *packer, hd_plan *plan,
                              json_t *manifest, hd_error *err);

/* Whether the manifest is of such an archive. */
bool hd_ready_is(const json_t *manifest);

/* Unpacks the archive in an unpacked layer into an empty directory, to be used at `prefix`. With
 * a NULL prefix, the paths in it stay as they are. */
int hd_ready_unpack(const json_t *manifest, const char *layer, const char *dir, const char *prefix,
                    hd_error *err);

#endif
