#ifndef HD_CLI_RUNS_H
#define HD_CLI_RUNS_H
#include "cli/command.h"
#include "client/submit/start.h"
#include "record/run.h"

/* What the commands about runs share. */

#define HD_PROFILE_FLAG                                                                            \
    {                                                                                              \
        "profile", 0, "NAME", "use this profile of your settings"                                  \
    }
#define HD_STORE_FLAG                                                                              \
    {"store", 0, "URL", "look only here (default: every store that you use)"},                     \
    {                                                                                              \
        "profile", 0, "NAME", "look only in this profile's store"                                  \
    }
#define HD_JOB_FILE_FLAGS                                                                          \
    {"job", 'f', "JOB_FILE", "a job in YAML or JSON; - for stdin; repeatable"},                    \
        {"no-settings", 0, NULL, "take only the store from your settings"}, HD_PROFILE_FLAG
#define HD_JSON_FLAG                                                                               \
    {                                                                                              \
        "json", 0, NULL, "print JSON"                                                              \
    }
#define HD_START_FLAGS                                                                             \
    {"detach", 'd', NULL, "print the run's id and leave it running"},                              \
        {"dry-run", 0, NULL, "check the job and print it as resolved"},                            \
        {"objects", 0, NULL, "a dry run that prints the Kubernetes objects"},                      \
    {                                                                                              \
        "json", 0, NULL, "print the summary as JSON; task lines go to stderr"                      \
    }
#define HD_ABOUT_RUN "RUN is an id, a unique prefix of one, an application id, or \"last\"."

/* Finds a run in the store that the flags name. A NULL name means the last. */
hd_run *hd_cli_find_run(const hd_args *args, const char *name, hd_error *err);

/* A flag for each option of a job. */
const hd_flag *hd_cli_job_flags(void);
/* The flags for sweeps, followed by those for a job. */
const hd_flag *hd_cli_sweep_flags(void);

/* Fills a new job from the settings, the files of HD_JOB_FILE_FLAGS, and the command's words. */
int hd_cli_read_job(const hd_args *args, hd_job *job, hd_error *err);

/* The options that were given with HD_START_FLAGS. */
hd_start_options hd_cli_start_options(const hd_args *args);

/* Applies those flags to the job and starts it. Returns the exit status, or -1. */
int hd_cli_start(const hd_args *args, hd_job *job, hd_error *err);
/* The two steps of hd_cli_start. `resumed` is a sweep to continue, or NULL. */
int hd_cli_apply_flags(const hd_args *args, hd_job *job, hd_error *err);
int hd_cli_launch(const hd_args *args, hd_job *job, const hd_run *resumed, hd_error *err);

/* Writes over the secrets in this process's command line, which other users can read. Call it once
 * the job has its copies. */
void hd_cli_hide_secrets(const hd_args *args);

/* Starts a recorded job again. The flags override its settings. */
int hd_cli_rerun(const hd_args *args, const hd_run *old, hd_job *job, hd_error *err);

#endif
