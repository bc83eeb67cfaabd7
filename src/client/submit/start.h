#ifndef HD_CLIENT_SUBMIT_START_H
#define HD_CLIENT_SUBMIT_START_H
#include "record/run.h"

/* Hooks that are called before a run starts and when its client leaves. Neither can fail the run.
 */
typedef struct {
    /* The job has already been recorded, so variables that this adds to it stay out of the record.
     */
    void *(*begin)(hd_job *job, const hd_run *run);
    void (*end)(void *state, const hd_run *run, bool detached);
} hd_start_observer;

typedef struct {
    bool dry_run;  /* check the job and print it */
    bool detach;   /* print the id and leave */
    bool json;     /* stdout gets the summary alone, so the tasks' lines all go to stderr */
    char **run_id; /* if not NULL, gets a copy of the id once there is a run */
    const hd_start_observer *observer; /* may be NULL */
    const hd_run *resumed;             /* a sweep whose search this job carries on; may be NULL */
    bool offers_input; /* on this machine, the first task gets our input unless --stdin names one */
    bool lists_objects; /* a dry run prints what the engine would create, in place of the job */
} hd_start_options;

/* Resolves and checks the job, starts it, and unless detached follows it to its end. Returns
 * the exit status, or -1 if nothing was started. */
int hd_client_start(hd_job *job, hd_start_options options, hd_error *err);

#endif
