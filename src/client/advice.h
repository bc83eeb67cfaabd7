#ifndef HD_CLIENT_ADVICE_H
#define HD_CLIENT_ADVICE_H
#include "job/job.h"

/* Adds a sentence for each size that a role asked for and that fits its use badly. The job is the
 * record's, as hd_run_load_job gives it. Only a run that succeeded says what it needs. */
void hd_advise(const hd_job *job, const json_t *summary, hd_strings *advice);

#endif
