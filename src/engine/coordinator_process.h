#ifndef HD_ENGINE_COORDINATOR_PROCESS_H
#define HD_ENGINE_COORDINATOR_PROCESS_H
#include "engine/job_state.h"
#include "record/run.h"

/* A submitted run whose coordinator is a process on the client's machine. */

/* Starts it as `howdah node ENGINE RUN`, and returns a socket to its standard input. */
int hd_coordinator_process_start(const char *engine, const char *run_id, pid_t *pid, hd_error *err);
/* Sends its launch context. A failure shows as a socket that closes with no answer. */
void hd_coordinator_process_send(int socket, const json_t *launch_context);

/* The run's handle, which the caller owns. */
json_t *hd_coordinator_process_handle(pid_t pid, const char *application, const char *scratch);

/* The engine's `job_state`, `kill` and `clean_up`. */
hd_job_state hd_coordinator_process_state(const json_t *handle, char **news);
int hd_coordinator_process_kill(const json_t *handle, const char *why, hd_error *err);
void hd_coordinator_process_clean_up(const hd_run *run, const json_t *handle);

#endif
