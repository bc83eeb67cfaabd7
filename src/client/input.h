#ifndef HD_CLIENT_INPUT_H
#define HD_CLIENT_INPUT_H
#include "record/run.h"

/* A job's --input is a file that is kept in the record, where tasks read it. Unlike --file it
 * costs no packing, and leaves the working directory alone. */

#define HD_INPUT_FILE "input"

int hd_input_check(const hd_job *job, hd_error *err);

/* Makes the job name the copy, which lies beside job.json. Returns what it named before, which the
 * caller frees; NULL if the job has none. */
char *hd_input_take(hd_job *job);

/* Makes that copy. If it cannot, the new run is removed. */
int hd_input_keep(const hd_run *run, const char *source, hd_error *err);

/* Makes a job that was loaded from this run name its copy. */
void hd_input_recall(hd_job *job, const hd_run *run);

#endif
