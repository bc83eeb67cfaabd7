#ifndef HD_COORDINATOR_TALLY_H
#define HD_COORDINATOR_TALLY_H
#include "coordinator/state.h"
#include "search/search.h"

/* What becomes of a sweep's trials: it asks the search for them, judges how they ended, and keeps
 * trials.jsonl, the summary's `sweep` and the log named "sweep". An entry is a trial's line. */
typedef struct hd_tally hd_tally;

/* Starts from the trials that the record has: a resumed sweep's, or an earlier coordinator's. */
hd_tally *hd_tally_open(hd_coordinator *self, hd_error *err);
void hd_tally_close(hd_tally *tally);

/* The entry of the next trial, which the caller owns; NULL if none can start now. */
json_t *hd_tally_begin(hd_tally *tally);

/* Takes the values at the rungs that a trial has reached; may be NULL. False if it should stop. */
bool hd_tally_climb(hd_tally *tally, json_t *entry, const json_t *rungs);

/* The entry has its `metrics` and any `result`. The cause is null for success, and NULL if the
 * sweep cut the trial short. */
void hd_tally_end(hd_tally *tally, json_t *entry, json_t *cause, bool is_pruned);

/* The run's cause if no trial has succeeded, else null. The caller owns it. */
json_t *hd_tally_cause(const hd_tally *tally);

#endif
