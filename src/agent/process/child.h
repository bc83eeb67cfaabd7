#ifndef HD_AGENT_PROCESS_CHILD_H
#define HD_AGENT_PROCESS_CHILD_H
#include "agent/context.h"
#include "agent/process/output.h"
#include "agent/process/scan.h"
#include "agent/process/step_rate.h"

/* One of the user's processes, from its start to its exit, with its logs and reports. */
typedef struct hd_child hd_child;

typedef struct {
    int proc; /* its number in the slot */
    hd_name name;
    pid_t pid; /* 0 if it never started. Also its group's id, so it is kept after the exit */
    bool running;
    bool is_external;        /* it is not our descendant, and is never signalled */
    bool terminated, killed; /* we sent it SIGTERM; SIGKILL */
    int64_t term_after_ms;   /* it is finishing by itself, so SIGTERM waits until then */
    int finished_with;       /* the status that it was to exit with, if it need not; or 0 */
    int64_t peak_bytes, cpu_ms;
} hd_child_status;

/* Called for a process that we started, before the coordinator is told of its exit. */
typedef void hd_child_exit_handler(void *context, hd_child *child, int wait_status, int64_t at_us);

hd_child *hd_child_new(const hd_agent_context *agent, int proc, hd_child_exit_handler *exited,
                       void *context);
/* Stores what its pipes still hold. */
void hd_child_free(hd_child *child);

/* Starts it by the first method of start.h that can. The error's status is for hd_child_end. */
int hd_child_start(hd_child *child, const hd_env *env, hd_error *err);

/* Tells the coordinator that it has ended with this status, where no exit says so: it could not be
 * started, or it is external and goes on outside the run. */
void hd_child_end(hd_child *child, int status);

/* Borrowed, and always current. */
const hd_child_status *hd_child_status_of(const hd_child *child);
const hd_step_rate *hd_child_step_rate(const hd_child *child);
/* NULL if it has no logs. */
hd_output *hd_child_stdout(const hd_child *child);
hd_output *hd_child_stderr(const hd_child *child);
/* It and its descendants. Empty for an external process. */
hd_process_tree hd_child_tree(const hd_child *child, const hd_process_scan *scan);

/* Notes that we sent it SIGTERM or SIGKILL, so that its exit is not taken for a failure. */
void hd_child_note_signal(hd_child *child, int signal);
/* Sets term_after_ms this far from now, or with 0 clears it. */
void hd_child_delay_sigterm(hd_child *child, int64_t delay_ms);

/* It has nothing left to do but exit with this status, which is not 0. Unless it has descendants,
 * SIGTERM then waits no longer, and its death by that signal counts as that exit. */
void hd_child_note_finish(hd_child *child, int status);

/* It has done some training. A metric that it reports says so too. */
void hd_child_note_progress(hd_child *child);

/* Raises its peak memory and its CPU time to these. */
void hd_child_note_usage(hd_child *child, int64_t bytes, int64_t cpu_ms);
/* Does so for an external process, and returns its memory now. */
int64_t hd_child_measure_external(hd_child *child);

/* Sends what it has reported since the last time, and with that or `with_usage`, its usage. */
void hd_child_poll(hd_child *child, bool with_usage);
/* Has the next poll send all of its reports again, for a new coordinator. */
void hd_child_rewind_reports(hd_child *child);

#endif
