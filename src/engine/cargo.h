#ifndef HD_ENGINE_CARGO_H
#define HD_ENGINE_CARGO_H
#include "record/run.h"

/* All that a role on a cluster's node must know of its run. It holds the job's secrets and the
 * run's, so it must travel privately. */

/* Refuses a store that no node could reach, and adds the caller's variables for one that it can. */
int hd_cargo_check(hd_job *job, hd_error *err);

/* In the client. The caller owns the result, and may add members. */
json_t *hd_cargo_pack(const hd_job *job, const hd_run *run, hd_error *err);

/* On a node. The run's spool and the job's working directory are made in `scratch`, and the job's
 * variables that concern Howdah itself are exported. The caller frees both, even after a failure.
 */
int hd_cargo_unpack(const json_t *cargo, const char *scratch, hd_job **job, hd_run **run,
                    hd_error *err);

#endif
