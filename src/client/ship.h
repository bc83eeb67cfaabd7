#ifndef HD_CLIENT_SHIP_H
#define HD_CLIENT_SHIP_H
#include "job/job.h"
#include "pack/packer.h"

/* Makes sure that a resolved job's tasks will find their programs, and writes into the job
 * whatever a rerun needs in order to find the same ones. A dry run changes no store. To a cluster,
 * the active environment and the project go unless the job says otherwise.
 *
 * If anything was shipped, *packer keeps gc from it. Free that once the run's job.json is in the
 * store, and before any fork. */
int hd_ship_job(hd_job *job, bool to_cluster, bool dry_run, hd_packer **packer, hd_error *err);

/* After a run, says where any files are that its tasks wrote beside what was shipped. */
void hd_ship_tell_leftovers(const hd_job *job, const char *run_id);

#endif
