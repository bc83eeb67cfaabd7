#ifndef HD_CLIENT_SWEEPS_H
#define HD_CLIENT_SWEEPS_H
#include "record/run.h"

/* What the client does for a sweep before it starts. */

/* For a job, not yet resolved, that is to resume a run: gives it that run's seed and checkpoints.
 * The caller owns the run's job and its trials. */
int hd_sweeps_recall(const hd_run *run, hd_job *job, hd_job **earlier, json_t **trials,
                     hd_error *err);

/* Refuses a resolved job in which a trial's number would not mean what it did. */
int hd_sweeps_check_same(const hd_job *earlier, const hd_job *job, hd_error *err);

/* Tells how parameters reach a program if its command has no place for any. Accepts any job. */
void hd_sweeps_check_use(const hd_job *job);

/* "12 trials (grid), 4 at a time, each with ". The caller frees. */
char *hd_sweeps_introduce(const hd_job *job);

#endif
