#ifndef HD_CLIENT_QUERY_DESCRIBE_H
#define HD_CLIENT_QUERY_DESCRIBE_H
#include "base/units.h"
#include "record/run.h"

/* Jobs and runs, for people to read. */

/* Prints the job's JSON as a job file, with a comment on each value that says where it was given.
 */
void hd_describe_job(const hd_job *job, json_t *description);

/* Why a run did not succeed: who failed first, where, how, its last lines, and where the logs
 * are. Prints nothing for a run with no cause. */
void hd_describe_cause(FILE *out, const hd_run *run, const json_t *summary);

/* How a run ended, on stderr; with `json`, also its summary on stdout. Returns its exit status. */
int hd_describe_outcome(const hd_run *run, json_t *summary, bool json);
/* The same for a run whose record another machine has. */
int hd_describe_outcome_elsewhere(const json_t *summary, const char *host, bool json);

/* On stdout, for a run that is left going: its id, or with `json` its summary. */
int hd_describe_detached(const hd_run *run, bool json, hd_error *err);

/* How long it ran, or has run so far. */
int64_t hd_run_duration_ms(const json_t *summary);
hd_short_text hd_run_duration(const json_t *summary);

/* In local time. */
hd_short_text hd_show_time(int64_t wall_ms);

/* A value of a metric or a result, on one line of bounded length. The caller frees. */
char *hd_show_value(const json_t *value);

/* Groups as in record/stacks.h. In brief, only the first few, and their innermost frames. */
void hd_describe_stacks(FILE *out, const json_t *groups, bool with_threads, bool in_brief);

#endif
