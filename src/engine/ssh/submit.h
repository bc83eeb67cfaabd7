#ifndef HD_ENGINE_SSH_SUBMIT_H
#define HD_ENGINE_SSH_SUBMIT_H
#include "record/run.h"

/* The engine's part in the client: see engine.h. */

/* Also replaces a hostfile with its hosts, so that the record has them. */
int hd_ssh_check(hd_job *job, hd_error *err);

/* Starts the coordinator on this machine, and returns when the hosts that it needs have answered.
 */
int hd_ssh_submit(const hd_job *job, const hd_run *run, hd_error *err);

/* The handle of a run with this coordinator. The caller owns it. */
json_t *hd_ssh_handle(pid_t pid, const char *scratch);

#endif
