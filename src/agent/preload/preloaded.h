#ifndef HD_AGENT_PRELOAD_PRELOADED_H
#define HD_AGENT_PRELOAD_PRELOADED_H
#include "agent/process/start.h"

/* Starts a process with its packages already imported, in a run that may restart and in a sweep.
 * docs/warm-starts.md has the promise, and how it is kept. */
extern const hd_start_method hd_start_preloaded;

/* A node's preloaders, one for each command and directory. */
typedef struct hd_preloaders hd_preloaders;

/* NULL if the job has no warm starts. The others accept that. */
hd_preloaders *hd_preloaders_new(const hd_job *job);
/* Before the agents are freed. */
void hd_preloaders_free(hd_preloaders *preloaders);

/* A slot's processes have this much resident memory now. */
void hd_preloaders_check_memory(hd_preloaders *preloaders, const hd_agent_context *agent,
                                int64_t resident_bytes);

/* The node's processes have used this much CPU time since the last call, and this many of them run
 * or wait for a core now. */
void hd_preloaders_pace(hd_preloaders *preloaders, int64_t cpu_ms, int runnable);

/* For a spare: preloads what a worker's import log names. `env` is like that of the process which
 * it may come to start, and `log` has bytes. */
void hd_preloaders_stand_by(hd_preloaders *preloaders, const hd_agent_context *agent,
                            const hd_env *env, const json_t *log);
/* Sends the import log for the spares again, since the coordinator may be a new one. */
void hd_preloaders_repeat_log(hd_preloaders *preloaders);

#endif
