#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "base/file.h"
#include "base/memory.h"
#include "base/thread.h"

enum { CLOSE_RANGE_CALL = 436 };

static char *title;
static size_t title_size;
static struct rlimit original_file_limit;
static int kept_input = -1;

void hd_process_keep_arguments(int argc, char **argv)
{
    title = argv[0];
    title_size = argv[argc - 1] + strlen(argv[argc - 1]) + 1 - argv[0];
}

/* Without this, `pkill -f train.py` would kill every role at once, and none could clean up. */
static void set_title(const char *role, const char *run_id)
{
    prctl(PR_SET_NAME, role);
    if (!title)
        return;
    HD_AUTO(text) char *text = hd_format("%s %s", role, run_id);
    strncpy(title, text, title_size - 1); /* which also blanks the rest */
}

static sigset_t role_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    return set;
}

static sigset_t with_user_signals(sigset_t set)
{
    sigaddset(&set, SIGUSR1);
    sigaddset(&set, SIGUSR2);
    return set;
}

void hd_process_keep_input(void)
{
    if (kept_input < 0)
        kept_input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

int hd_process_kept_input(void)
{
    return kept_input;
}

/* close_range came with Linux 5.9. */
static bool close_between(int after, unsigned before)
{
    unsigned first = HD_MAX(after, STDERR_FILENO) + 1;
    return first >= before || syscall(CLOSE_RANGE_CALL, first, before - 1, 0) == 0;
}

static void close_all_but(int keep)
{
    int low = HD_MAX(HD_MIN(keep, kept_input), 0), high = HD_MAX(HD_MAX(keep, kept_input), 0);
    if (close_between(0, low) && close_between(low, high) && close_between(high, ~0U))
        return;
    HD_AUTO(strings) hd_strings names = {0};
    hd_error ignored;
    hd_dir_list("/proc/self/fd", &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        int fd = (int)strtol(names.items[i], NULL, 10);
        if (fd > STDERR_FILENO && fd != keep && fd != kept_input)
            close(fd);
    }
}

void hd_process_become_role(const char *role, const char *run_id)
{
    sigset_t blocked = with_user_signals(role_signals());
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    hd_process_adopt_orphans();
    /* A closed socket or a file at its size limit is an error to handle, not a death. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Ignoring these protects a role that unblocks its signals. While they are blocked, they can
     * still be read. */
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    set_title(role, run_id);
}

void hd_process_detach_role(const char *role, const char *run_id, int keep)
{
    /* One session for all roles: the scheduler shares the machine out between sessions. */
    static bool has_session;
    if (has_session)
        setpgid(0, 0);
    else
        setsid();
    has_session = true;
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO && null >= 0; fd++)
        dup2(null, fd);
    close_all_but(keep);
    hd_process_become_role(role, run_id);
}

pid_t hd_process_fork(const char *name, hd_error *err)
{
    if (hd_threads_are_running())
        return hd_fail(err, EDEADLK, "this is a bug in Howdah; please report it",
                       "forking %s while threads run", name);
    pid_t pid = fork();
    return pid >= 0 ? pid : hd_fail(err, errno, "check `ulimit -u`", "starting %s", name);
}

pid_t hd_process_fork_role(const char *role, const char *run_id, int keep, hd_error *err)
{
    sigset_t blocked = with_user_signals(role_signals()), before;
    sigprocmask(SIG_BLOCK, &blocked, &before);
    pid_t pid = hd_process_fork(role, err);
    if (pid == 0)
        hd_process_detach_role(role, run_id, keep);
    else
        sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

void hd_process_exit(int status)
{
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    /* Use _exit, since stdio's buffers and the exit handlers belong to the parent. */
    _exit(status);
}

int hd_process_signal_fd(void)
{
    sigset_t set = role_signals();
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

int hd_process_user_signal_fd(void)
{
    sigset_t set;
    sigemptyset(&set);
    set = with_user_signals(set);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

int hd_process_next_signal(int fd)
{
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

int64_t hd_process_raise_file_limit(void)
{
    if (!original_file_limit.rlim_max) {
        getrlimit(RLIMIT_NOFILE, &original_file_limit);
        rlim_t most = original_file_limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    }
    return (int64_t)HD_MIN(original_file_limit.rlim_max, (rlim_t)INT32_MAX);
}

int hd_process_cores(void)
{
    cpu_set_t allowed[8];
    int cores = sched_getaffinity(0, sizeof allowed, allowed) == 0
                    ? CPU_COUNT_S(sizeof allowed, allowed)
                    : 1;
    /* In a container, the quota is often far below the cores that can be seen. */
    hd_error ignored;
    HD_AUTO(text) char *quota = hd_file_read("/sys/fs/cgroup/cpu.max", 100, NULL, &ignored);
    char *rest = NULL;
    int64_t time = quota ? strtoll(quota, &rest, 10) : 0;
    int64_t period = time > 0 ? strtoll(rest, NULL, 10) : 0;
    return period > 0 ? (int)HD_MIN(cores, (time + period - 1) / period) : cores;
}

typedef struct {
    const hd_spawn *spawn;
    char *stack; /* the top of the program's */
    pid_t parent, pid;
    int failure;
} spawning;

/* Shares the parent's memory until exec, so it only makes system calls. */
__attribute__((no_sanitize("address"))) static int become_program(void *argument)
{
    spawning *state = argument;
    const hd_spawn *spawn = state->spawn;
    static const int reset[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE,
                                SIGTERM, SIGXFSZ, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < HD_COUNT(reset) && !spawn->keeps_ignored_signals; i++)
        signal(reset[i], SIG_DFL);
    if (spawn->takes_terminal && setsid() >= 0)
        ioctl(spawn->stdin_fd, TIOCSCTTY, 0);
    else if (!spawn->keeps_group)
        setpgid(0, 0);
    if (spawn->limit_s) {
        signal(SIGALRM, SIG_DFL);
        alarm(spawn->limit_s);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A high limit breaks programs that use select or close every descriptor in turn. */
    if (original_file_limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &original_file_limit);
    sigset_t none;
    sigemptyset(&none);
    if (getppid() == state->parent &&
        (!spawn->stdin_fd || dup2(spawn->stdin_fd, STDIN_FILENO) >= 0) &&
        dup2(spawn->stdout_fd, STDOUT_FILENO) >= 0 && dup2(spawn->stderr_fd, STDERR_FILENO) >= 0 &&
        (!spawn->workdir || chdir(spawn->workdir) == 0) &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        /* Given a path, this differs from execve only in running a script that has no #!. */
        execvpe(spawn->program, spawn->argv, spawn->envp);
    state->failure = errno ? errno : ESRCH;
    return HD_EXIT_NOT_FOUND;
}

/* posix_spawn does the same, but cannot set the death signal or a limit. */
enum { AS_VFORK = CLONE_VM | CLONE_VFORK | SIGCHLD };

/* Starts the program as its own sibling, and ends. Had the program called setsid itself, it would
 * lead the session, and its calls to setpgid would fail. */
__attribute__((no_sanitize("address"))) static int open_session(void *argument)
{
    spawning *state = argument;
    setsid();
    clone(become_program, state->stack, AS_VFORK | CLONE_PARENT | CLONE_PARENT_SETTID, state,
          &state->pid);
    return 0;
}

pid_t hd_process_spawn(const hd_spawn *spawn)
{
    size_t stack_size = 64 * HD_KIB;
    for (size_t i = 0; spawn->argv[i]; i++)
        stack_size += 16; /* execvpe copies the argument list onto the stack for a script */
    HD_AUTO(text) char *stacks = hd_resize(NULL, stack_size, 2);
    spawning state = {spawn, stacks + stack_size, getpid(), -1, 0};
    pid_t opener =
        spawn->own_session ? clone(open_session, state.stack + stack_size, AS_VFORK, &state) : -1;
    if (opener > 0)
        waitpid(opener, NULL, 0);
    if (state.pid < 0) /* also if there was no room for two processes: a session only adds speed */
        state.pid = clone(become_program, state.stack, AS_VFORK, &state);
    if (state.pid < 0 || !state.failure)
        return state.pid;
    waitpid(state.pid, NULL, 0);
    errno = state.failure;
    return -1;
}

/* 0, or why the file will not do. */
static int examine(const char *path, int access_mode)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return ENOENT;
    return !S_ISDIR(info.st_mode) && access(path, access_mode) == 0 ? 0 : EACCES;
}

char *hd_process_find(const char *name, const char *search_path, const char *workdir,
                      int access_mode)
{
    const char *at = strchr(name, '/') ? "" : search_path ? search_path : "/usr/bin:/bin";
    int cause = ENOENT;
    for (size_t len; *name; at += len + 1) {
        len = strcspn(at, ":");
        HD_AUTO(text) char *named = hd_format("%.*s%s%s", (int)len, at, len ? "/" : "", name);
        HD_AUTO(text) char *path = hd_path_absolute(named, workdir);
        int problem = examine(path, access_mode);
        if (!problem)
            return HD_TAKE(path);
        if (problem == EACCES)
            cause = EACCES;
        if (!at[len])
            break;
    }
    errno = cause;
    return NULL;
}

hd_short_text hd_show_signal(int signal)
{
#define NAMED(name) [name] = #name
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM),
        NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS),
    };
    hd_short_text shown;
    if (signal > 0 && (size_t)signal < HD_COUNT(names) && names[signal])
        snprintf(shown.text, sizeof shown.text, "%s", names[signal]);
    else
        snprintf(shown.text, sizeof shown.text, "signal %d", signal);
    return shown;
}

char *hd_process_describe_end(int wait_status)
{
    return WIFSIGNALED(wait_status)
               ? hd_format("was killed by %s", hd_show_signal(WTERMSIG(wait_status)).text)
               : hd_format("exited with status %d", WEXITSTATUS(wait_status));
}

void hd_process_catch_interrupts(void (*handler)(int signal))
{
    struct sigaction action = {.sa_handler = handler}, hangup;
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaction(SIGHUP, &action, NULL);
}
