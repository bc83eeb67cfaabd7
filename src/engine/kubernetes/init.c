#include "engine/kubernetes/init.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/process.h"
#include "engine/kubernetes/log_echo.h"
#include "record/lease.h"

#define NAME "howdah-init"

enum { TICK_MS = 250, LOOK_MS = 5000 };
/* For a coordinator's uploader to send the journal, and for a run's end to reach the store. */
enum { LAST_UPLOAD_MS = 5000, END_MS = 5000 };
/* Longer than Kubernetes takes to replace a coordinator. */
enum { ABANDONED_MS = 720000 };

typedef struct {
    pid_t child; /* 0 once it has ended */
    int status;  /* as a shell gives it */
    int signals, user_signals;
    bool was_told_to_end;
} init;

/* Returns 0 in the child. */
static pid_t start(init *self, const hd_run *run, hd_error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    pid_t child = hd_process_fork(NAME, err);
    if (child > 0) {
        hd_process_become_role(NAME, run->id);
        *self = (init){child, 0, hd_process_signal_fd(), hd_process_user_signal_fd()};
    } else {
        sigprocmask(SIG_SETMASK, &before, NULL);
    }
    return child;
}

static void wait_a_tick(init *self, int limit_ms)
{
    struct pollfd watched[] = {{self->signals, POLLIN}, {self->user_signals, POLLIN}};
    poll(watched, HD_COUNT(watched), limit_ms);
    for (size_t i = 0; i < HD_COUNT(watched); i++) {
        for (int signal; (signal = hd_process_next_signal(watched[i].fd));) {
            self->was_told_to_end = self->was_told_to_end || signal == SIGTERM;
            if (signal != SIGCHLD && self->child)
                kill(self->child, signal);
        }
    }
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended != self->child)
            continue;
        self->child = 0;
        self->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
}

int hd_kube_init_coordinator(const hd_run *run, hd_error *err)
{
    init self;
    pid_t child = start(&self, run, err);
    if (child <= 0)
        return child;
    while (self.child)
        wait_a_tick(&self, -1);
    for (int64_t until_ms = hd_clock_steady_ms() + LAST_UPLOAD_MS;
         self.status && hd_process_has_children() && hd_clock_steady_ms() < until_ms;)
        wait_a_tick(&self, TICK_MS);
    _exit(self.status);
}

bool hd_kube_run_has_ended(const hd_run *run)
{
    hd_error ignored;
    HD_AUTO(json)
    json_t *summary = hd_run_load(&(hd_run){run->id, run->url}, HD_SUMMARY_FILE, &ignored);
    return summary && hd_summary_is_final(summary);
}

/* The supervisor fetches the lease again and again while its agent has no coordinator. */
static bool seeks_coordinator(const hd_run *run)
{
    HD_AUTO(text) char *path = hd_format("%s/" HD_LEASE_FILE, run->dir);
    struct stat info;
    return stat(path, &info) == 0 && hd_clock_wall_ms() - hd_time_ms(info.st_mtim) < LOOK_MS;
}

static bool is_abandoned(const hd_run *run)
{
    hd_error ignored;
    HD_AUTO(lease) hd_lease lease = {0};
    return hd_lease_fetch(run, &lease, &ignored) == 0 && lease.epoch &&
           hd_clock_wall_ms() - ABANDONED_MS > lease.expires_ms;
}

/* A slot is given back in the same way at the run's end as when another pod is to take its place.
 */
static bool needs_replacement(init *self, const hd_run *run)
{
    int64_t until_ms = hd_clock_steady_ms() + (self->status ? 0 : END_MS);
    while (!hd_kube_run_has_ended(run)) {
        if (self->was_told_to_end || hd_clock_steady_ms() >= until_ms)
            return !is_abandoned(run);
        wait_a_tick(self, TICK_MS);
    }
    return false;
}

int hd_kube_init_slot(const hd_run *run, const char *log_dir, hd_error *err)
{
    init self;
    pid_t child = start(&self, run, err);
    if (child <= 0)
        return child;
    hd_log_echo *echo = hd_log_echo_new(log_dir);
    for (int64_t look_ms = hd_clock_steady_ms() + LOOK_MS; self.child;
         wait_a_tick(&self, TICK_MS)) {
        hd_log_echo_step(echo, false);
        if (hd_clock_steady_ms() < look_ms || !seeks_coordinator(run))
            continue;
        if (hd_kube_run_has_ended(run))
            break;
        look_ms = hd_clock_steady_ms() + LOOK_MS;
    }
    hd_log_echo_step(echo, true);
    hd_log_echo_free(echo);
    _exit(self.child || !needs_replacement(&self, run) ? 0 : self.status ?: HD_EXIT_FAILURE);
}
