#include "engine/ssh/tasks.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "base/scratch.h"
#include "base/thread_job.h"
#include "env/self.h"

enum { EXIT_MS = 5000, KILL_POLL_MS = 2, LAST_WORDS = 1000 };

typedef struct task {
    hd_ssh_tasks *tasks;
    int slot, grant;
    pid_t pid;  /* 0 once it has been reaped */
    int errors; /* a file with the supervisor's output */
    hd_scratch scratch;
    char *problem;
    struct event *deadline; /* to kill it; once it has ended, to look for its orphans again */
    int64_t ended_ms;
    LIST_ENTRY(task) others;
} task;

struct hd_ssh_tasks {
    struct event_base *loop;
    const char *run_id;
    hd_ssh_tasks_owner owner;
    LIST_HEAD(, task) all;
};

#define EACH_TASK(one)                                                                             \
    for (task * (one) = LIST_FIRST(&self->all); (one); (one) = LIST_NEXT((one), others))

hd_ssh_tasks *hd_ssh_tasks_new(struct event_base *loop, const char *run_id,
                               const hd_ssh_tasks_owner *owner)
{
    hd_ssh_tasks *self = HD_NEW(hd_ssh_tasks);
    *self = (hd_ssh_tasks){loop, run_id, *owner};
    return self;
}

void hd_ssh_tasks_free(hd_ssh_tasks *self)
{
    free(self);
}

bool hd_ssh_tasks_are_gone(const hd_ssh_tasks *self)
{
    return LIST_EMPTY(&self->all);
}

static bool is_supervisor(void *context, pid_t child)
{
    const hd_ssh_tasks *self = context;
    EACH_TASK (one)
        if (one->pid == child)
            return true;
    return false;
}

static void remove_scratch(void *context)
{
    task *one = context;
    hd_scratch_remove(&one->scratch);
}

static void forget(void *context)
{
    task *one = context;
    LIST_REMOVE(one, others);
    event_free(one->deadline);
    hd_drop_fd(&one->errors);
    free(one->problem);
    free(one);
}

HD_CALLBACK(on_deadline)
{
    task *one = context;
    hd_ssh_tasks *self = one->tasks;
    if (one->pid) {
        kill(one->pid, SIGKILL);
    } else if (hd_process_kill_descendants(is_supervisor, self) &&
               hd_clock_steady_ms() - one->ended_ms < EXIT_MS) {
        hd_loop_after(one->deadline, KILL_POLL_MS);
    } else {
        self->owner.ended(self->owner.context, one->slot, one->grant, one->problem);
        hd_thread_job_start(self->loop, remove_scratch, forget, one);
    }
}

static void note_end(task *one, const char *why)
{
    one->pid = 0;
    one->problem = hd_format("was lost: %s", why);
    one->ended_ms = hd_clock_steady_ms();
    hd_loop_after(one->deadline, 0);
}

/* The error that the supervisor printed, with its hint, or else its status. The caller frees. */
static char *explain(const task *one, int status)
{
    char said[LAST_WORDS + 1] = "";
    off_t size = lseek(one->errors, 0, SEEK_END);
    ssize_t len = pread(one->errors, said, LAST_WORDS, HD_MAX(size - LAST_WORDS, 0));
    const char *words = len > 0 && WIFEXITED(status) ? strstr(said, "howdah: ") : NULL;
    if (words && WEXITSTATUS(status) <= 128) {
        HD_AUTO(text) char *trimmed = hd_text_trimmed(words + strlen("howdah: "));
        return hd_text_printable(trimmed, strlen(trimmed));
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) > 128)
        return hd_format("its supervisor got %s", hd_show_signal(WEXITSTATUS(status) - 128).text);
    HD_AUTO(text) char *end = hd_process_describe_end(status);
    return hd_format("its supervisor %s", end);
}

void hd_ssh_tasks_reap(hd_ssh_tasks *self)
{
    int status;
    EACH_TASK (one) {
        if (one->pid && waitpid(one->pid, &status, WNOHANG) == one->pid) {
            HD_AUTO(text) char *why = explain(one, status);
            note_end(one, why);
        }
    }
}

/* The launch context holds secrets, so it goes in a file in memory. */
static int spawn(task *one, const json_t *launch_context, const char *disk, hd_error *err)
{
    const char *run_id = one->tasks->run_id;
    HD_AUTO(text) char *program = hd_self_path(err);
    if (!program)
        return -1;
    if (hd_dir_make(disk, 0700, err) < 0 ||
        hd_scratch_make_in(&one->scratch, disk, run_id, err) < 0)
        return hd_fail(err, 0, NULL, "%s; name another disk with -e TMPDIR=DIR", err->text);
    HD_AUTO(json) json_t *own = hd_must(json_copy((json_t *)launch_context));
    hd_json_set_text(own, "scratch", one->scratch.path);
    hd_json_set_int(own, "slot", one->slot);
    hd_json_set_int(own, "grant", one->grant);
    HD_AUTO(text) char *text = hd_json_line(own);
    HD_AUTO(fd) int input = memfd_create("launch context", MFD_CLOEXEC);
    one->errors = memfd_create("stderr", MFD_CLOEXEC);
    char *argv[] = {"howdah", "node", "ssh", (char *)run_id, NULL};
    if (input < 0 || one->errors < 0 || hd_write_all(input, text, strlen(text)) < 0 ||
        lseek(input, 0, SEEK_SET) < 0 ||
        (one->pid = hd_process_spawn(&(hd_spawn){program, argv, environ, .stdout_fd = one->errors,
                                                 .stderr_fd = one->errors, .stdin_fd = input})) < 0)
        return hd_fail(err, errno, NULL, "starting its supervisor");
    return 0;
}

void hd_ssh_tasks_start(hd_ssh_tasks *self, const hd_message *order, const char *disk)
{
    task *one = HD_NEW(task);
    *one = (task){self, order->slot, order->grant, .errors = -1,
                  .deadline = hd_loop_timer(self->loop, on_deadline, one)};
    LIST_INSERT_HEAD(&self->all, one, others);
    hd_error err;
    if (spawn(one, order->ssh.launch_context, disk, &err) < 0)
        note_end(one, err.text);
}

static void end_soon(task *one, int signal)
{
    if (!one->pid || evtimer_pending(one->deadline, NULL))
        return;
    kill(one->pid, signal);
    hd_loop_after(one->deadline, EXIT_MS);
}

void hd_ssh_tasks_release(hd_ssh_tasks *self, int slot, int grant)
{
    EACH_TASK (one)
        if (one->slot == slot && one->grant == grant)
            end_soon(one, SIGCONT);
}

void hd_ssh_tasks_terminate(hd_ssh_tasks *self)
{
    EACH_TASK (one)
        end_soon(one, SIGTERM);
}
