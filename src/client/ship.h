#ifndef HD_CLIENT_SHIP_H
#define HD_CLIENT_SHIP_H
#include "job/job.h"

/* Makes sure that a resolved job's tasks will find their programs, and writes into the job
 * whatever a rerun needs in order to find the same ones. A dry run changes no store. */
int hd_ship_job(hd_job *job, bool dry_run, hd_error *err);

#endif
