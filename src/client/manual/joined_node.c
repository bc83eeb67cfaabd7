#include "client/manual/joined_node.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/agent.h"
#include "base/clock.h"
#include "client/follow/follow.h"
#include "client/follow/interrupts.h"
#include "client/query/describe.h"
#include "engine/own_slot.h"
#include "engine/rendezvous.h"
#include "fs/fs.h"
#include "keep/plan.h"

enum {
    BACKLOG_MS = 1000, /* for printing, once a run that was interrupted has ended */
    ENDING_PAUSE_MS = 5,
};

/* Shared with the signal handler. */
static volatile sig_atomic_t supervisor;

typedef struct {
    hd_meeting *meeting;
    const hd_job *job;
    int heeded;        /* of the interrupts */
    int64_t ending_ms; /* when the slot or the run ended, whichever was first */
} node;

static void on_interrupt(int signal)
{
    hd_interrupts_note(signal);
    alarm(1); /* from now on no write blocks for good */
}

static void on_user_signal(int signal)
{
    if (supervisor)
        kill(supervisor, signal);
}

static void catch_signals(void)
{
    hd_process_catch_interrupts(on_interrupt);
    struct sigaction pass_on = {.sa_handler = on_user_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &pass_on, NULL);
    sigaction(SIGUSR2, &pass_on, NULL);
    signal(SIGCHLD, SIG_DFL);
}

static void ask_to_stop(const node *self, bool force, const char *message)
{
    hd_link_send(self->meeting->link,
                 HD_MESSAGE(HD_MSG_STOP, .fault.message = message, .fault.force = force));
}

static void reap_slot(const node *self)
{
    int status;
    if (!supervisor || waitpid(supervisor, &status, WNOHANG) <= 0)
        return;
    supervisor = 0;
    HD_AUTO(text)
    char *end = hd_process_describe_end(status),
         *message = hd_format("was lost: its supervisor %s", end);
    if (status)
        hd_link_send(self->meeting->link,
                     HD_MESSAGE(HD_MSG_LOST, .fault = {HD_FAULT_LOST, message}));
}

/* Also called when output is blocked, so it prints nothing. */
static void tend(node *self, int wait_ms)
{
    if (self->heeded != hd_interrupts_count()) {
        self->heeded = hd_interrupts_count();
        ask_to_stop(self, self->heeded > 1, hd_interrupts_reason());
    }
    reap_slot(self);
    hd_meeting_listen(self->meeting, wait_ms);
    if (!self->ending_ms && (!supervisor || !self->meeting->link || self->meeting->end))
        self->ending_ms = hd_clock_steady_ms();
}

static bool is_over(const node *self)
{
    if (!supervisor && (self->meeting->end || !self->meeting->link))
        return true;
    int64_t patience_ms =
        self->heeded > 1 ? HD_KILL_MS : self->job->grace_ms + (int64_t)HD_BEAT_MS * HD_SILENT_BEATS;
    return self->ending_ms && hd_clock_steady_ms() - self->ending_ms > patience_ms;
}

static bool is_impatient(void *context)
{
    node *self = context;
    if (!hd_interrupts_count())
        return false;
    tend(self, 0);
    return is_over(self) && hd_clock_steady_ms() - self->ending_ms > BACKLOG_MS;
}

static void tell_news(const node *self, hd_follower *follower)
{
    HD_AUTO(strings) hd_strings news = self->meeting->news;
    self->meeting->news = (hd_strings){0};
    for (size_t i = 0; i < news.count; i++)
        hd_follower_say(follower, "%s", news.items[i]);
}

/* False if output could not be read or written. */
static bool follow_to_the_end(node *self, const hd_run *view, bool json)
{
    hd_follow_options options = {.attempt = -1,
                                 .narrate = true,
                                 .muted = &self->job->muted,
                                 .all_to_stderr = json,
                                 .give_up = is_impatient,
                                 .context = self,
                                 .takes_breakpoints = true,
                                 .gives_input = hd_process_kept_input() >= 0};
    HD_AUTO(follower) hd_follower *follower = hd_follower_new(view, &options);
    hd_error err;
    for (int wait_ms = 0; !is_over(self);) {
        wait_ms = hd_follower_step(follower, &err) > 0 ? 0
                  : self->ending_ms                    ? ENDING_PAUSE_MS
                                                       : hd_follow_pause_ms(wait_ms);
        if (wait_ms) /* a restart is told after the lines that led to it */
            tell_news(self, follower);
        hd_interrupts_announce(follower, self->job->grace_ms);
        if (hd_interrupts_take_closed_reader(follower))
            ask_to_stop(self, false, "stopped because its output was closed");
        tend(self, hd_follower_converse(follower, wait_ms) ? 0 : wait_ms);
    }
    if (supervisor) /* its agent then ends the processes */
        kill(supervisor, SIGKILL);
    int result = hd_follower_finish(follower, &err);
    tell_news(self, follower);
    if (result < 0)
        hd_error_print(&err);
    return result == 0;
}

static int conclude(const hd_meeting *meeting, const hd_job *job, bool json, hd_error *err)
{
    const hd_message *end = meeting->end;
    if (!end || (end->kind == HD_MSG_OUTCOME && !end->outcome.summary))
        return hd_fail(err, 0, NULL,
                       "the node that holds the rendezvous was killed, or cannot be reached");
    if (end->kind == HD_MSG_OUTCOME)
        return hd_describe_outcome_elsewhere(end->outcome.summary, hd_rendezvous_of(job)->host,
                                             json);
    const char *hint = end->fault.hint ?: "";
    HD_AUTO(text) char *shown = hd_text_printable(end->fault.message, strlen(end->fault.message));
    HD_AUTO(text) char *shown_hint = hd_text_printable(hint, strlen(hint));
    hd_error_set(err, end->fault.status ?: HD_EXIT_FAILURE, 0, shown_hint, "%s", shown);
    return -1;
}

/* The id becomes part of paths. */
static int check_admission(const hd_message *admission, const hd_job *job, hd_error *err)
{
    const char *id = admission->node_admitted.run;
    if (!hd_is_run_id(id) || id[strspn(id, "0123456789abcdefghijklmnopqrstuvwxyz-")] ||
        admission->slot >= job->slot_count)
        return hd_fail(err, 0, "use one release of Howdah on all nodes",
                       "the rendezvous gave this node a place that makes no sense");
    return 0;
}

static int prepare_store(const hd_run *run, const hd_job *job, hd_error *err)
{
    hd_keep_plan plan = hd_keep_plan_for(job, run, true, true);
    HD_AUTO(json) json_t *summary = hd_run_load(run, HD_SUMMARY_FILE, err);
    if (summary && hd_summary_is_final(summary))
        return hd_fail(err, 0, "start the nodes again", "the run %s has ended", run->id);
    if (!summary && hd_keep_has_tree(plan))
        return hd_refuse(err, "give all nodes a --store that they share",
                         "the job's files are kept in the run's record, which is not in %s",
                         job->store);
    HD_AUTO(text) char *checkpoints = hd_run_checkpoint_dir(run, job);
    if (hd_fs_mkdir(checkpoints, 0700, err) < 0)
        return hd_refuse(err, "check --checkpoint-dir and --store", "%s", err->text);
    return 0;
}

/* In a store that the host does not share, the run has only what this node's processes wrote. */
static void remove_empty_folders(const hd_run *run)
{
    const char *dir = hd_fs_local_path(run->url);
    HD_AUTO(text) char *summary = hd_format("%s/" HD_SUMMARY_FILE, run->url);
    HD_AUTO(text) char *checkpoints = hd_format("%s/checkpoints", run->url);
    if (dir && access(summary, F_OK) < 0 && rmdir(checkpoints) == 0)
        rmdir(dir);
}

static pid_t start_slot(const hd_meeting *meeting, hd_job *job, const hd_run *run,
                        hd_scratch *scratch, hd_error *err)
{
    const hd_message *admission = meeting->admission;
    if (prepare_store(run, job, err) < 0)
        return -1;
    hd_rendezvous_wire(job, admission->node_admitted.is_host_first);
    job->stdin_task = job->stdin_task ?: hd_copy(hd_job_task_name(job, admission->slot).text);
    hd_process_keep_input();
    HD_AUTO(text) char *address = hd_format("tls:%s", meeting->endpoint);
    return hd_own_slot_start(&(hd_own_slot){job,
                                            run->id,
                                            admission->node_admitted.place,
                                            {admission->slot, admission->grant},
                                            address,
                                            meeting->key,
                                            hd_agents_supervise},
                             scratch, err);
}

int hd_joined_node_run(hd_meeting *meeting, hd_job *job, bool json, hd_error *err)
{
    if (meeting->end)
        return conclude(meeting, job, json, err);
    if (check_admission(meeting->admission, job, err) < 0)
        return -1;
    HD_AUTO(run) hd_run *run = hd_run_at(job->store, meeting->admission->node_admitted.run);
    hd_say("run %s: this node is %s", run->id,
           hd_job_task_name(job, meeting->admission->slot).text);
    catch_signals();
    hd_scratch scratch = {0};
    pid_t pid = start_slot(meeting, job, run, &scratch, err);
    bool is_shown = false;
    if (pid < 0) {
        HD_AUTO(text) char *message = hd_format("could not be started: %s", err->text);
        hd_link_send(meeting->link, HD_MESSAGE(HD_MSG_LOST, .fault = {HD_FAULT_LOST, message}));
    } else {
        supervisor = pid;
        HD_AUTO(run) hd_run *view = hd_run_at(scratch.path, run->id);
        is_shown = follow_to_the_end(&(node){meeting, job}, view, json);
    }
    hd_scratch_remove(&scratch);
    remove_empty_folders(run);
    int status = pid < 0 ? -1 : conclude(meeting, job, json, err);
    return status == 0 && !is_shown ? HD_EXIT_FAILURE : status;
}
