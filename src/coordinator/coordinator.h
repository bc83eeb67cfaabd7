#ifndef HD_COORDINATOR_COORDINATOR_H
#define HD_COORDINATOR_COORDINATOR_H
#include "record/run.h"

/* The main function of a coordinator: a run's first, or a successor, which carries on from the
 * run's events. The process must have been set up as by hd_process_fork_role.
 *
 * `client` is a socket, or -1. The run is stopped if it closes before the client has said
 * `detach`. The client hears `begun`, and then `finished`, with the outcome even if the record
 * could not be written. Returns the exit status. */
int hd_coordinator_run(const hd_job *job, const hd_run *run, int client);

#endif
