#include "client/submit/cluster_run.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "client/follow/interrupts.h"
#include "client/follow/watch.h"
#include "client/query/describe.h"
#include "client/query/kept.h"
#include "client/query/reconcile.h"
#include "client/query/stores.h"
#include "client/stop.h"
#include "fs/fs.h"

enum { INTERRUPTS_TO_LEAVE = 3 };

static void on_interrupt(int signal)
{
    hd_interrupts_note(signal);
    if (hd_interrupts_count() >= INTERRUPTS_TO_LEAVE)
        _exit(HD_EXIT_STOPPED);
}

typedef struct {
    const hd_job *job;
    const hd_run *run;
    int64_t start_ms;
    int heeded, told; /* of the interrupts */
    hd_error problem; /* why the run could not be stopped; empty if it could */
} submitter;

/* Also called when output is blocked, so it prints nothing. */
static bool heed_interrupts(void *context)
{
    submitter *self = context;
    if (self->heeded == hd_interrupts_count())
        return false;
    self->heeded = hd_interrupts_count();
    const char *message = hd_interrupts_reason();
    HD_AUTO(connection)
    hd_connection *connection =
        hd_client_ask_stop(self->run, self->heeded > 1, message, &self->problem);
    if (connection || hd_client_kill(self->run, message, &self->problem) == 0)
        self->problem.text[0] = '\0';
    return false;
}

/* 0 for none. */
static int64_t queue_limit_ms(const hd_job *job)
{
    return job->queue_timeout_ms == HD_UNSET ? job->start_timeout_ms : job->queue_timeout_ms;
}

static int give_up_waiting(const submitter *self, const json_t *queued, hd_error *err)
{
    HD_AUTO(text)
    char *message = hd_format("the cluster had not started the coordinator after %s: %s",
                              hd_show_duration(queue_limit_ms(self->job)).text,
                              hd_json_text(queued, "diagnostics", "it gives no reason"));
    if (hd_client_kill(self->run, message, err) < 0)
        return -1;
    hd_reconcile_as(self->run, HD_FAULT_START_TIMEOUT, message,
                    "choose another --queue, or raise --queue-timeout");
    return 0;
}

static int tend(void *context, hd_follower *follower, const json_t *queued, hd_error *err)
{
    submitter *self = context;
    heed_interrupts(self);
    if (self->problem.text[0]) {
        *err = self->problem;
        hd_wrap(err, "the run could not be stopped");
        HD_AUTO(text) char *words = hd_stores_words_for(self->run);
        return hd_hint(err, "try again with `howdah stop %s`", words);
    }
    if (self->heeded != self->told && !queued)
        hd_interrupts_announce(follower, self->job->grace_ms);
    self->told = self->heeded;
    int64_t limit_ms = hd_json_int(queued, "attempts", 0) ? 0 : queue_limit_ms(self->job);
    bool is_late = limit_ms && hd_clock_steady_ms() - self->start_ms > limit_ms;
    return queued && is_late && !self->heeded ? give_up_waiting(self, queued, err) : 0;
}

static int follow(const hd_job *job, hd_run *run, bool json, hd_error *err)
{
    submitter self = {job, run, hd_clock_steady_ms()};
    hd_follow_options options = {.attempt = -1,
                                 .narrate = true,
                                 .muted = &job->muted,
                                 .all_to_stderr = json,
                                 .give_up = heed_interrupts,
                                 .context = &self,
                                 .takes_breakpoints = true,
                                 .gives_input = job->stdin_task,
                                 .sends_input = job->stdin_task};
    HD_AUTO(json) json_t *summary = hd_watch_run(run, &options, tend, err);
    if (summary && hd_summary_is_final(summary)) {
        hd_reconcile_with_cluster(run, summary);
        hd_client_try_publishing(run, summary);
        return hd_describe_outcome(run, summary, json);
    }
    HD_AUTO(text) char *words = hd_stores_words_for(run);
    hd_say("the run may still be going: see `howdah attach %s` and `howdah stop %s`", words, words);
    return summary ? HD_EXIT_FAILURE : -1;
}

int hd_submit(const hd_engine *engine, const hd_job *job, hd_run *run, hd_start_options options,
              hd_error *err)
{
    signal(SIGPIPE, SIG_IGN);
    struct sigaction action = {.sa_handler = on_interrupt};
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (engine->submit(job, run, err) < 0) {
        hd_error ignored;
        /* If the answer was only lost, the run may yet start, and needs its record. */
        if (err->cause != EAGAIN)
            hd_fs_remove(run->url, true, &ignored);
        return -1;
    }
    hd_stores_remember(run);
    if (!options.detach || hd_interrupts_count())
        return follow(job, run, options.json, err);
    return hd_describe_detached(run, options.json, err);
}
