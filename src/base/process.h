#ifndef HD_BASE_PROCESS_H
#define HD_BASE_PROCESS_H
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/units.h"

/* This process and its children. */

/* Lets forked roles show under their own titles. Call it first in main. */
void hd_process_keep_arguments(int argc, char **argv);

/* The only fork in Howdah. It fails while a thread runs, since the child could find a lock held
 * for ever. A process that may have threads starts its children with helper.h or hd_process_spawn.
 * `name` is the child's, for an error. */
pid_t hd_process_fork(const char *name, hd_error *err);

/* Forks one of Howdah's background roles. The child leaves the caller's terminal and group, so
 * no signal for those reaches it; adopts its orphaned descendants; has /dev/null for
 * its standard streams and no other descriptor than `keep` (or -1); and has the signals of
 * hd_process_signal_fd blocked. It must leave by hd_process_exit. */
pid_t hd_process_fork_role(const char *role, const char *run_id, int keep, hd_error *err);
/* What that does in the child. */
void hd_process_detach_role(const char *role, const char *run_id, int keep);
/* The same for a role that an engine has started, which keeps its group and its descriptors. */
void hd_process_become_role(const char *role, const char *run_id);

/* Keeps a copy of our standard input, which forked roles inherit too, for the user's processes. */
void hd_process_keep_input(void);
/* That descriptor, or -1. */
int hd_process_kept_input(void);

void hd_process_exit(int status) __attribute__((noreturn));

/* Orphaned descendants become our children rather than init's, and SIGCHLD is blocked. */
void hd_process_adopt_orphans(void);

/* A descriptor that reads SIGCHLD, SIGTERM, SIGINT and SIGHUP, in a forked role. */
int hd_process_signal_fd(void);
/* The same for SIGUSR1 and SIGUSR2, which are for the user's processes and never end a role. */
int hd_process_user_signal_fd(void);
/* The next signal from such a descriptor, or 0. */
int hd_process_next_signal(int fd);

/* Raises the open-file limit as far as allowed, and returns it. */
int64_t hd_process_raise_file_limit(void);

/* The cores that this process may use. */
int hd_process_cores(void);

typedef struct {
    const char *program; /* a path */
    char *const *argv;
    char *const *envp;
    const char *workdir; /* NULL for ours */
    int stdout_fd, stderr_fd;
    bool own_session; /* which gives it its own share of the scheduler's time */
    bool keeps_group; /* it stays in our process group, and so can use our terminal */
    bool keeps_ignored_signals;
    unsigned limit_s;    /* SIGALRM ends it after this long; 0 for no limit */
    int stdin_fd;        /* 0 for ours */
    bool takes_terminal; /* it leads a new session, which its standard input controls */
} hd_spawn;

/* Starts a user's program in a group of its own, with default signals and the caller's
 * original file limit. The kernel kills it if we die. -1 with errno if it could not start. */
pid_t hd_process_spawn(const hd_spawn *spawn);

/* Where a shell would find the program, or NULL with errno ENOENT or EACCES. `access_mode` is
 * X_OK, or R_OK for a script. Relative paths are taken from workdir. The caller frees. */
char *hd_process_find(const char *name, const char *search_path, const char *workdir,
                      int access_mode);

bool hd_process_has_children(void);

/* Waits for a child for at most this long. Returns false if it is still running. */
bool hd_process_wait(pid_t pid, int64_t timeout_ms, int *status);

/* Whether to leave this child, and all below it, alone. */
typedef bool hd_is_exempt(void *context, pid_t child);

/* Ends every descendant that is not exempt: SIGTERM to our children, and after grace_ms, or as
 * soon as `hurry` says so, SIGKILL to all. Blocks until they are reaped, but gives up after some
 * seconds on one that the kernel cannot kill. Both functions may be NULL. */
void hd_process_end_descendants(int64_t grace_ms, hd_is_exempt *is_exempt, bool (*hurry)(void),
                                void *context);

/* For a caller that must not block: sends those descendants SIGKILL, and reaps the ones that have
 * ended. Returns true if it found any, in which case it is to be called again a little later. */
bool hd_process_kill_descendants(hd_is_exempt *is_exempt, void *context);

/* Such as "exited with status 3" or "was killed by SIGKILL". The caller frees. */
char *hd_process_describe_end(int wait_status);

/* "SIGKILL", or "signal 40". */
hd_short_text hd_show_signal(int signal);

/* Has the handler take SIGINT, SIGTERM, SIGALRM, and SIGHUP unless that is ignored. It runs with
 * all signals blocked, and interrupts system calls. */
void hd_process_catch_interrupts(void (*handler)(int signal));

#endif
