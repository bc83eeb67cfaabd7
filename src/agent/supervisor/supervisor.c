#include "agent/supervisor/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/supervisor/link.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/thread.h"
#include "env/gc.h"
#include "fs/fs.h"
#include "record/lease.h"
#include "record/upload/mirror.h"

enum { SHORTEST_INTERVAL_MS = 2000, FETCH_MS = 250, FETCH_MS_FOR_EACH_SLOT = 5 };
enum { LAST_MIRROR_S = 3 };
/* A Unix socket's path has 107 bytes, and Python's multiprocessing adds 32 to TMPDIR. */
enum { LONGEST_TMPDIR = 50 };

typedef struct {
    const hd_agent_setup *setup;
    int agent; /* a socket */
    sem_t flush;
    sem_t fetch;
    atomic_bool is_ending;
} supervisor;

static void *send_logdir(void *context)
{
    supervisor *self = context;
    HD_AUTO(logdir) hd_logdir *logdir = hd_logdir_new(self->setup->run);
    for (int64_t start_ms = hd_clock_steady_ms();;) {
        int64_t due_ms = hd_clock_wall_ms() + SHORTEST_INTERVAL_MS +
                         hd_mirror_interval_ms(hd_clock_steady_ms() - start_ms);
        bool asked = sem_timedwait(&self->flush,
                                   &(struct timespec){due_ms / 1000, due_ms % 1000 * 1000000}) == 0;
        bool is_last = self->is_ending;
        hd_error err;
        /* A slot that is ending has little time, and leaves any parts for the uploader to join. */
        const char *problem = hd_logdir_send(logdir, asked && !is_last, &err) < 0 ? err.text : "";
        if (is_last)
            break;
        if (asked)
            send(self->agent, problem, strlen(problem) + 1, 0);
    }
    return NULL;
}

static void *fetch_leases(void *context)
{
    supervisor *self = context;
    while (sem_wait(&self->fetch) == 0 || errno == EINTR) {
        HD_AUTO(lease) hd_lease lease = {0};
        hd_error ignored; /* the agent asks again */
        if (hd_lease_fetch(self->setup->run, &lease, &ignored) == 0)
            hd_lease_save(self->setup->run, &lease, &ignored);
        /* All agents lose their coordinator at once, and must not swamp the store. */
        hd_clock_sleep_ms(FETCH_MS + FETCH_MS_FOR_EACH_SLOT * self->setup->job->slot_count);
        while (sem_trywait(&self->fetch) == 0)
            continue;
    }
    return NULL;
}

static void *trim_cache(void *unused)
{
    hd_cache_trim();
    return unused;
}

static int make_folder(const char *scratch, const char *name, const char *variable, hd_error *err)
{
    HD_AUTO(text) char *path = hd_format("%s/%s", scratch, name);
    HD_AUTO(text) char *short_path = hd_format("/proc/%d/cwd/%s", getpid(), name);
    if (variable)
        setenv(variable,
               hd_equal(variable, "TMPDIR") && strlen(path) > LONGEST_TMPDIR ? short_path : path,
               1);
    return hd_dir_make(path, 0700, err);
}

static void remove_scratch(const hd_remote *remote)
{
    hd_error ignored;
    if (remote->owns_scratch)
        hd_tree_remove(remote->scratch, &ignored);
}

static int be_agent(hd_supervised *run_agent, const hd_agent_setup *setup, pid_t parent, int socket)
{
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    int status = getppid() == parent ? run_agent(setup, socket) : HD_EXIT_FAILURE;
    /* A supervisor that was killed stays our parent until the last of its threads is gone. */
    hd_proc_stat stat;
    if (getppid() != parent || !hd_proc_read_stat(parent, &stat) || stat.zombie)
        remove_scratch(setup->remote);
    return status;
}

/* Returns the agent's wait status, and sets any signal that was passed on to it. */
static int wait_for_agent(supervisor *self, pid_t agent, int *passed_on)
{
    HD_AUTO(fd) int signals = hd_process_signal_fd();
    HD_AUTO(fd) int for_tasks = hd_process_user_signal_fd();
    struct pollfd watched[] = {{signals, POLLIN}, {self->agent, POLLIN}, {for_tasks, POLLIN}};
    int status = 0;
    while (waitpid(agent, &status, WNOHANG) == 0) {
        poll(watched, HD_COUNT(watched), -1);
        for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;)
            /* A suspended agent would outlive us, and so would its processes. */
            if (info.ssi_signo != SIGCHLD && kill(agent, SIGTERM) == 0 && kill(agent, SIGCONT) == 0)
                *passed_on = (int)info.ssi_signo;
        for (int signal; (signal = hd_process_next_signal(for_tasks));)
            kill(agent, signal);
        char request;
        ssize_t got = recv(self->agent, &request, 1, MSG_DONTWAIT);
        pthread_t thread;
        if (got == 1 && request == HD_SUPERVISOR_TRIM_CACHE)
            hd_thread_start(&thread, trim_cache, NULL); /* if not, a later run does it */
        else if (got == 1)
            sem_post(request == HD_SUPERVISOR_FLUSH ? &self->flush : &self->fetch);
        else if (got == 0)
            watched[1].fd = -1;
    }
    return status;
}

static int supervise(supervisor *self, hd_supervised *run_agent, hd_error *err)
{
    const char *scratch = self->setup->remote->scratch;
    bool has_home = self->setup->remote->shares_files || self->setup->remote->keeps_home;
    if ((!has_home && make_folder(scratch, "home", "HOME", err) < 0) ||
        (!self->setup->remote->is_started_by_hand &&
         make_folder(scratch, "tmp", "TMPDIR", err) < 0) ||
        make_folder(self->setup->run->dir, "logdir", NULL, err) < 0)
        return -1;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return hd_fail(err, errno, "check `ulimit -n`", "starting howdah-agent");
    pid_t own = getpid(),
          agent = hd_process_fork_role("howdah-agent", self->setup->run->id, ends[1], err);
    if (agent == 0)
        hd_process_exit(be_agent(run_agent, self->setup, own, ends[1]));
    close(ends[1]);
    self->agent = ends[0];
    if (agent < 0)
        return -1;
    pthread_t mirror, fetcher;
    int cause = hd_thread_start(&mirror, send_logdir, self)
                    ?: hd_thread_start(&fetcher, fetch_leases, self);
    if (cause)
        return hd_fail(err, cause, "check `ulimit -u`", "starting a thread");
    int signal = 0, status = wait_for_agent(self, agent, &signal);
    hd_process_end_descendants(0, NULL, NULL, NULL);
    /* With any other status, YARN would report that rather than its own reason for the signal. */
    if (signal && !self->setup->remote->warned)
        _exit(128 + signal);
    /* A slot that is given back before the run ends gets no order to save. */
    self->is_ending = true;
    sem_post(&self->flush);
    pthread_timedjoin_np(mirror, NULL, &(struct timespec){time(NULL) + LAST_MIRROR_S});
    if (WIFSIGNALED(status))
        return hd_fail(err, 0, NULL, "its agent was killed by %s",
                       hd_show_signal(WTERMSIG(status)).text);
    if (WEXITSTATUS(status) == HD_EXIT_UNHEARD)
        return hd_fail(err, 0, NULL,
                       "its agent could not reach the coordinator at %s; see --interface and "
                       "--port-range",
                       self->setup->address);
    return status ? hd_fail(err, 0, NULL, "its agent exited with status %d", WEXITSTATUS(status))
                  : 0;
}

void hd_supervisor_run(const hd_agent_setup *setup, hd_supervised *agent)
{
    supervisor self = {setup};
    sem_init(&self.flush, 0, 0);
    sem_init(&self.fetch, 0, 0);
    hd_error err;
    int status = supervise(&self, agent, &err) < 0 ? hd_error_print(&err) : 0;
    hd_fs_interrupt(); /* or the files that go now would be removed from the store too */
    remove_scratch(setup->remote);
    /* Its threads may be in the middle of a call, and borrow all that its callers would free. */
    _exit(status);
}
