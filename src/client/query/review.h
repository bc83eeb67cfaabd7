#ifndef HD_CLIENT_QUERY_REVIEW_H
#define HD_CLIENT_QUERY_REVIEW_H
#include "record/run.h"

/* Where a coordinator cannot ask its cluster, the first reader that can do so completes the causes
 * in a finished run's summary, stores it, and has the engine remove what is left of the run. For
 * any other run, this does nothing. */
void hd_review(const hd_run *run, json_t *summary);

#endif
