#ifndef HD_CLI_TRIALS_H
#define HD_CLI_TRIALS_H
#include "record/run.h"

/* On stdout: a table of at most so many trials, the best first, and then where the best is. */
void hd_trials_print(const json_t *summary, const json_t *trials, size_t most);

/* The last words of a sweep that was followed to its end. */
void hd_trials_conclude(const hd_run *run);

#endif
