#include "client/submit/local_run.h"

#include <errno.h>
#include <event2/buffer.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/proc.h"
#include "base/process.h"
#include "client/follow/follow.h"
#include "client/follow/interrupts.h"
#include "client/follow/signals.h"
#include "client/query/describe.h"
#include "client/query/reconcile.h"
#include "client/query/stores.h"
#include "protocol/link.h"

enum {
    BACKLOG_MS = 1000, /* for printing, once a run that was interrupted has ended */
    STORE_NEWS_MS = 2000,
    SILENCE_MS = 2 * HD_BEAT_MS * HD_SILENT_BEATS,
    FORCED_SILENCE_MS = 2 * HD_KILL_MS,
};

/* Shared with the signal handler, which must reach the coordinator even while we are blocked on
 * a reader that has stopped reading. */
static int coordinator = -1;

static void say_to_coordinator(const char *line)
{
    send(coordinator, line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void ask_to_stop(bool force, const char *reason)
{
    char line[128], *end = stpcpy(line, "{\"event\":\"stop\",\"force\":");
    end = stpcpy(end, force ? "true" : "false");
    stpcpy(stpcpy(stpcpy(end, ",\"message\":\""), reason), "\"}\n");
    say_to_coordinator(line);
}

static void on_interrupt(int signal)
{
    int saved = errno;
    if (hd_interrupts_note(signal))
        ask_to_stop(hd_interrupts_count() > 1, hd_interrupts_reason());
    alarm(1); /* from now on no write blocks for good */
    errno = saved;
}

typedef struct {
    struct evbuffer *heard;
    bool begun, hung_up;
    hd_message *outcome;
    int64_t silent_ms, ended_ms;
    hd_relatives inherited; /* children that we had before the run, as after `exec` */
} owner;

static void listen_for(owner *self, int wait_ms)
{
    if (self->hung_up)
        return;
    /* Only time spent listening counts, so a client that was suspended blames nobody. */
    if (poll(&(struct pollfd){coordinator, POLLIN}, 1, wait_ms) <= 0) {
        self->silent_ms += wait_ms;
        return;
    }
    self->silent_ms = 0;
    int got = evbuffer_read(self->heard, coordinator, -1);
    self->hung_up = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    for (char *line; (line = evbuffer_readln(self->heard, NULL, EVBUFFER_EOL_LF)); free(line)) {
        HD_AUTO(json) json_t *json = json_loads(line, JSON_ALLOW_NUL, NULL);
        hd_error ignored; /* the record has the outcome too */
        HD_AUTO(message)
        hd_message *message = hd_message_decode(json, HD_COORDINATOR_TO_CLIENT, &ignored);
        self->begun = self->begun || (message && message->kind == HD_MSG_BEGUN);
        if (message && message->kind == HD_MSG_OUTCOME && !self->outcome)
            self->outcome = HD_TAKE(message);
    }
}

static bool is_hurried(void)
{
    return hd_interrupts_count() > 1;
}

static bool is_over(const owner *self)
{
    return self->outcome || self->hung_up ||
           self->silent_ms > (is_hurried() ? FORCED_SILENCE_MS : SILENCE_MS);
}

static bool is_impatient(void *context)
{
    owner *self = context;
    if (!hd_interrupts_count())
        return false;
    listen_for(self, 0);
    if (is_over(self) && !self->ended_ms)
        self->ended_ms = hd_clock_steady_ms();
    return self->ended_ms && (is_hurried() || hd_clock_steady_ms() - self->ended_ms > BACKLOG_MS);
}

static bool was_inherited(void *context, pid_t child)
{
    const owner *self = context;
    for (size_t i = 0; i < self->inherited.count; i++)
        if (self->inherited.items[i].top == child)
            return true;
    return false;
}

static void wait_for_store(owner *self, const hd_run *run)
{
    int64_t since_ms = hd_clock_steady_ms();
    bool told = false;
    for (int before = hd_interrupts_count(); !self->hung_up && hd_interrupts_count() == before;
         listen_for(self, 100)) {
        if (!told && hd_clock_steady_ms() - since_ms > STORE_NEWS_MS) {
            hd_say("waiting for the store to take the rest of the record; Ctrl-C leaves that to "
                   "go on in the background from %s",
                   run->dir);
            told = true;
        }
    }
}

/* False if output could not be read or written. */
static bool follow_to_the_end(owner *self, const hd_launch *launch, bool json)
{
    hd_follow_options options = {.task = launch->shown_task,
                                 .attempt = -1,
                                 .narrate = true,
                                 .muted = &launch->job->muted,
                                 .all_to_stderr = json,
                                 .give_up = is_impatient,
                                 .context = self,
                                 .takes_breakpoints = true,
                                 .gives_input = launch->job->stdin_task};
    HD_AUTO(follower) hd_follower *follower = hd_follower_new(launch->run, &options);
    hd_error err;
    int wait_ms = 0;
    for (listen_for(self, 2); !is_over(self);
         listen_for(self, hd_follower_converse(follower, wait_ms) ? 0 : wait_ms)) {
        /* A record that cannot be read is no reason to stop training. */
        wait_ms = hd_follower_step(follower, &err) > 0 ? 0 : hd_follow_pause_ms(wait_ms);
        hd_interrupts_announce(follower, launch->job->grace_ms);
        if (hd_interrupts_take_closed_reader(follower))
            ask_to_stop(false, "stopped because its output was closed (see --detach)");
        hd_client_pass_signals_on(launch->run);
    }
    /* With no outcome the coordinator is dead, and its agents' processes have become ours. */
    if (!self->outcome)
        hd_process_end_descendants(self->hung_up ? launch->job->grace_ms + 1000 : 0, was_inherited,
                                   is_hurried, self);
    int result = hd_follower_finish(follower, &err);
    HD_AUTO(text)
    char *words = hd_follower_gave_up(follower) ? hd_stores_words_for(launch->run) : NULL;
    if (result < 0)
        hd_error_print(&err);
    else if (words)
        hd_say("not all output was shown; `howdah logs %s` has it", words);
    return result == 0;
}

static int conclude(owner *self, const hd_run *run, bool json, hd_error *err)
{
    const char *unsaved = self->outcome ? self->outcome->outcome.unsaved : NULL;
    if (self->outcome && hd_run_is_spooled(run))
        wait_for_store(self, run);
    /* Only the coordinator is left, and it is on its way out. */
    if (self->outcome && (self->hung_up || !hd_run_is_spooled(run)))
        hd_process_end_descendants(HD_KILL_MS, was_inherited, NULL, self);
    HD_AUTO(json)
    json_t *summary = self->outcome ? json_incref(self->outcome->outcome.summary) : NULL;
    if (!summary || (!unsaved && (json || hd_run_is_spooled(run)))) {
        json_t *settled = hd_reconcile(run, err);
        if (!settled && !summary)
            return -1;
        if (settled) {
            json_decref(summary);
            summary = settled;
        }
    }
    if (unsaved)
        hd_say("the record is not complete: %s", unsaved);
    return hd_describe_outcome(run, summary, json);
}

static int launch_run(owner *self, const hd_engine *engine, const hd_launch *launch, hd_error *err)
{
    signal(SIGPIPE, SIG_IGN);
    self->heard = hd_must(evbuffer_new());
    if ((coordinator = engine->launch(launch, err)) >= 0)
        return 0;
    hd_reconcile_as(launch->run, HD_FAULT_LOST, err->text, NULL);
    return -1;
}

static void hd_drop_owner(owner *self)
{
    evbuffer_free(self->heard);
    hd_message_free(self->outcome);
    free(self->inherited.items);
}

int hd_local_run_attached(const hd_engine *engine, const hd_launch *launch, bool json,
                          hd_error *err)
{
    hd_process_adopt_orphans();
    HD_AUTO(owner) owner self = {0};
    if (hd_process_has_children())
        self.inherited = hd_proc_descendants();
    if (launch_run(&self, engine, launch, err) < 0)
        return -1;
    hd_process_catch_interrupts(on_interrupt);
    hd_client_catch_signals();
    bool shown = follow_to_the_end(&self, launch, json);
    int status = conclude(&self, launch->run, json, err);
    return status == 0 && !shown ? HD_EXIT_FAILURE : status;
}

int hd_local_run_detached(const hd_engine *engine, const hd_launch *launch, bool json,
                          hd_error *err)
{
    HD_AUTO(owner) owner self = {0};
    if (launch_run(&self, engine, launch, err) < 0)
        return -1;
    while (!self.begun && !is_over(&self))
        listen_for(&self, 100);
    if (!self.begun)
        return conclude(&self, launch->run, json, err);
    say_to_coordinator("{\"event\":\"detach\"}\n");
    return hd_describe_detached(launch->run, json, err);
}
