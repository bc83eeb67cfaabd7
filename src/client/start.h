#ifndef HD_CLIENT_START_H
#define HD_CLIENT_START_H
#include "job/job.h"

typedef struct {
    bool dry_run;  /* check the job and print it */
    bool detach;   /* print the id and leave */
    bool json;     /* stdout gets the summary alone, so the tasks' lines all go to stderr */
    char **run_id; /* if not NULL, gets a copy of the id once there is a run */
} hd_start_options;

/* Resolves and checks the job, starts it, and unless detached follows it to its end. Returns
 * the exit status, or -1 if nothing was started. */
int hd_client_start(hd_job *job, hd_start_options options, hd_error *err);

#endif
