#include "agent/process/diagnosis.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/process/frames.h"
#include "agent/process/left_out.h"
#include "agent/uplink/uplink.h"
#include "base/clock.h"
#include "framework/hints.h"
#include "framework/phrases.h"

enum { SHOWN_LINES = 10, TRACEBACK_LINES = 30, CRASH_FRAMES = 20, SAME_MOMENT_MS = 20 };
enum {
    EXIT_PATIENCE_MS = 2000, /* for a process that raised to exit, before its peers are stopped */
    STUCK_MS = 10000,
    CARRY_ON_MS = 1000, /* a wrapper that outlives the Python that raised by this much is cleared */
    REVIEW_MS = 100,
};

/* The last Python of a process's tree to end with an exception or a failing sys.exit. */
typedef struct {
    pid_t pid; /* 0 if there was none, or the process was cleared of it */
    int64_t at_us;
    int64_t ended_ms; /* when that Python was seen to have exited, or 0 */
    int status;
    /* After a plain sys.exit, the summary is empty, and the traceback is what it had said by then.
     */
    char *summary, *traceback;
    char *first_summary;
    bool is_suspect; /* the coordinator was told */
    bool warned;
} raised;

struct hd_diagnosis {
    const hd_agent_context *agent;
    hd_child *child;
    const hd_child_status *status;
    raised raise;
    hd_diagnosis_facts facts;
    bool blamed; /* a fault that is more than a suspicion was sent */
    struct event *review;
};

hd_diagnosis *hd_diagnosis_new(const hd_agent_context *agent, hd_child *child)
{
    hd_diagnosis *self = HD_NEW(hd_diagnosis);
    *self = (hd_diagnosis){agent, child, hd_child_status_of(child)};
    return self;
}

void hd_diagnosis_free(hd_diagnosis *self)
{
    hd_loop_drop(&self->review);
    free(self->raise.summary);
    free(self->raise.traceback);
    free(self->raise.first_summary);
    free(self->facts.complaint);
    free(self->facts.crash);
    free(self);
}

const hd_diagnosis_facts *hd_diagnosis_facts_of(const hd_diagnosis *self)
{
    return &self->facts;
}

static bool mentions_number(const char *text, int number)
{
    for (char *at = (char *)text; (at = strpbrk(at, "0123456789"));)
        if (strtoll(at, &at, 10) == number)
            return true;
    return false;
}

/* The port must be the one that we handed out: the user's own servers may clash too. While the
 * process lives, it may well be the port's holder itself. */
static bool lost_its_port(const hd_diagnosis *self, const char *words)
{
    const hd_agent_context *agent = self->agent;
    if (hd_phrases_match(words, HD_PHRASE_OWN_PORT_TAKEN))
        return hd_port_is_taken(agent->node->address.text, agent->port);
    return hd_phrases_match(words, HD_PHRASE_PORT_TAKEN) &&
           (mentions_number(words, agent->port) ||
            (!self->status->running && hd_port_is_taken(agent->node->address.text, agent->port)));
}

/* The last lines of stderr, or of stdout if it wrote no others. */
static char *last_words(const hd_diagnosis *self, int lines)
{
    HD_AUTO(text) char *errors = hd_output_tail(hd_child_stderr(self->child), lines);
    return *errors ? HD_TAKE(errors) : hd_output_tail(hd_child_stdout(self->child), lines);
}

/* Torch follows a fatal message with a stack of C++, which would crowd the message out. */
static char *last_errors(const hd_diagnosis *self)
{
    HD_AUTO(text) char *errors = hd_output_tail(hd_child_stderr(self->child), INT32_MAX);
    HD_AUTO(strings) hd_strings lines = {0};
    for (char *rest = errors, *line; (line = strsep(&rest, "\n"));)
        if (!hd_starts_with(line, "frame #"))
            hd_strings_add(&lines, line);
    HD_AUTO(text) char *kept = hd_strings_join(&lines, "\n");
    return hd_last_lines(kept, strlen(kept), SHOWN_LINES);
}

/* Many programs give their reason on stdout, long after some warning on stderr. */
char *hd_diagnosis_last_lines(const hd_diagnosis *self)
{
    HD_AUTO(text) char *errors = last_errors(self);
    HD_AUTO(text)
    char *output =
        hd_output_tail(hd_child_stdout(self->child), *errors ? SHOWN_LINES / 2 : SHOWN_LINES);
    int64_t lead_ms = hd_output_last_ms(hd_child_stdout(self->child)) -
                      hd_output_last_ms(hd_child_stderr(self->child));
    if (!*errors || !*output || lead_ms < -SAME_MOMENT_MS)
        return *errors ? HD_TAKE(errors) : HD_TAKE(output);
    return lead_ms > SAME_MOMENT_MS ? hd_format("%s\n%s", errors, output)
                                    : hd_format("%s\n%s", output, errors);
}

typedef struct {
    hd_fault_kind kind;
    int status;
    const char *message, *hint;
    const char *lines;
    /* Its own account, which may tell more than the kind, and the part of that which is surely
     * about this failure and not some earlier warning. Both may be NULL. */
    const char *words, *last_word;
    int64_t at_us;
    bool suspect;
} finding;

static char *find_left_out(const hd_diagnosis *self, const finding *found)
{
    if (!found->words || (found->kind != HD_FAULT_EXCEPTION && found->kind != HD_FAULT_EXIT))
        return NULL;
    /* Hydra lists its search path after the line that names what is missing. */
    HD_AUTO(text)
    char *tail = found->kind == HD_FAULT_EXIT ? last_words(self, TRACEBACK_LINES) : NULL;
    return hd_left_out_hint(&self->agent->node->job->left_out, self->agent->workdir,
                            tail ?: found->words);
}

hd_secondary hd_diagnosis_grade(const char *words, const char *last_word)
{
    if (hd_phrases_match(words, HD_PHRASE_TIMED_OUT))
        return HD_SECONDARY_TIMEOUT;
    bool lost_peer = hd_phrases_match(words, HD_PHRASE_LOST_PEER);
    if ((lost_peer && hd_phrases_match(words, HD_PHRASE_COLLECTIVE)) ||
        hd_phrases_match(words, HD_PHRASE_MISMATCH))
        return HD_SECONDARY;
    return lost_peer && hd_phrases_match(last_word, HD_PHRASE_LOST_PEER) ? HD_MAYBE_SECONDARY
                                                                         : HD_PRIMARY;
}

/* The message, with the line of its output that complains if the message does not. */
static char *complaint_in(const finding *found)
{
    HD_AUTO(text) char *words = hd_copy(found->words);
    const char *last = NULL;
    for (char *rest = words, *line; (line = strsep(&rest, "\n"));)
        if (hd_diagnosis_grade(line, line) != HD_PRIMARY)
            last = line + strspn(line, " ");
    return last && found->kind != HD_FAULT_EXCEPTION ? hd_format("%s: %.500s", found->message, last)
                                                     : hd_copy(found->message);
}

static void note_facts(hd_diagnosis *self, const finding *found, hd_secondary secondary)
{
    hd_diagnosis_facts *facts = &self->facts;
    facts->has_failed = true;
    facts->secondary = secondary;
    facts->saw_mismatch = secondary && hd_phrases_match(found->words, HD_PHRASE_MISMATCH);
    free(facts->complaint);
    facts->complaint = secondary ? complaint_in(found) : NULL;
}

static void send_finding(hd_diagnosis *self, finding found)
{
    hd_secondary secondary = HD_PRIMARY;
    const char *known = hd_hint_for(found.words ?: found.message);
    if (found.words && lost_its_port(self, found.words)) {
        found.kind = HD_FAULT_PORT;
        known = "another program took the port; choose a quiet --port-range";
    } else if (found.words && hd_phrases_match(found.last_word, HD_PHRASE_OUT_OF_MEMORY)) {
        found.kind = HD_FAULT_OOM;
    } else if (found.words) {
        secondary = hd_diagnosis_grade(found.words, found.last_word);
    }
    note_facts(self, &found, secondary);
    HD_AUTO(text) char *left_out = find_left_out(self, &found);
    const char *hint = left_out ?: known ?: found.hint;
    hd_message *fault = HD_MESSAGE(HD_MSG_FAULT, .proc = self->status->proc,
                                   .fault = {.kind = found.kind,
                                             .message = found.message,
                                             .hint = hint && *hint ? hint : NULL,
                                             .lines = found.lines,
                                             .status = found.status,
                                             .suspect = found.suspect,
                                             .secondary = secondary,
                                             .host_us = found.at_us});
    self->blamed = !found.suspect;
    hd_uplink_send_durable(self->agent->uplink, fault);
}

static void blame(hd_diagnosis *self, hd_fault_kind kind, int status, const char *message,
                  const char *hint)
{
    HD_AUTO(text) char *lines = hd_diagnosis_last_lines(self);
    send_finding(self,
                 (finding){kind, status, message, hint, lines, .at_us = hd_clock_steady_us()});
}

void hd_diagnosis_blame(hd_diagnosis *self, hd_fault_kind kind, int status, const char *message,
                        const char *hint)
{
    if (!self->blamed)
        blame(self, kind, status, message, hint);
}

static char *headline(const raised *raise)
{
    return hd_last_lines(raise->summary, strcspn(raise->summary, "\n"), 1);
}

static void drain_output(const hd_diagnosis *self)
{
    hd_output_drain(hd_child_stdout(self->child));
    hd_output_drain(hd_child_stderr(self->child));
}

/* `words` are those that tell why it failed. */
static void blame_plain_exit(hd_diagnosis *self, finding found, const char *words)
{
    drain_output(self);
    HD_AUTO(text) char *lines = hd_diagnosis_last_lines(self);
    HD_AUTO(text) char *last_word = hd_last_lines(words, strlen(words), 1);
    found.lines = lines;
    found.words = words;
    found.last_word = last_word;
    send_finding(self, found);
}

static void blame_raise(hd_diagnosis *self, int status, bool is_suspect)
{
    const raised *raise = &self->raise;
    if (!*raise->summary) {
        HD_AUTO(text) char *message = hd_format("exited with status %d", status);
        blame_plain_exit(
            self, (finding){HD_FAULT_EXIT, status, message, .at_us = raise->at_us, is_suspect},
            raise->traceback);
        return;
    }
    HD_AUTO(text) char *summary = headline(raise);
    HD_AUTO(text) char *message = hd_format("raised %s", summary);
    HD_AUTO(text)
    char *lines = hd_last_lines(raise->traceback, strlen(raise->traceback), TRACEBACK_LINES);
    /* A rank that has given up on a peer may wrap that error, or fail in its clean-up. */
    const char *first = raise->first_summary;
    const char *words = hd_diagnosis_grade(first, first) >= HD_SECONDARY ? first : raise->summary;
    send_finding(self, (finding){HD_FAULT_EXCEPTION, status, message, NULL, lines, words, words,
                                 raise->at_us, is_suspect});
}

static void suspect(hd_diagnosis *self)
{
    self->raise.is_suspect = true;
    /* Its exit handlers may be saving a checkpoint, which SIGTERM would cut short. */
    hd_child_delay_sigterm(self->child,
                           HD_MAX(EXIT_PATIENCE_MS, self->agent->node->job->grace_ms / 2));
    blame_raise(self, self->raise.status, true);
}

/* False once it has exited or been blamed. Also false after our signal, since what it does then is
 * only its answer to that. */
static bool is_undecided(const hd_diagnosis *self)
{
    return self->status->running && !self->blamed && !self->status->terminated &&
           !self->status->killed;
}

static void review_wrapper(hd_diagnosis *self, int64_t now_ms)
{
    raised *raise = &self->raise;
    hd_proc_stat python;
    if (!raise->ended_ms && (!hd_proc_read_stat(raise->pid, &python) || python.zombie))
        raise->ended_ms = now_ms;
    if (!raise->is_suspect) {
        if (raise->ended_ms)
            raise->pid = 0;
        else if (now_ms - raise->at_us / 1000 >= EXIT_PATIENCE_MS)
            suspect(self);
        return;
    }
    if (!raise->ended_ms && !raise->warned && now_ms - raise->at_us / 1000 >= STUCK_MS) {
        raise->warned = true;
        hd_uplink_warn(
            self->agent->uplink,
            "%s: the Python with pid %d failed, and has not exited; if it is the "
            "program itself, start it with `exec` so that this fails the attempt: %.300s",
            self->status->name.text, raise->pid, *raise->summary ? raise->summary : "sys.exit");
    }
    if (raise->ended_ms && now_ms - raise->ended_ms >= CARRY_ON_MS) {
        raise->pid = 0;
        self->facts.has_failed = false;
        hd_child_delay_sigterm(self->child, 0);
        hd_uplink_send_durable(self->agent->uplink,
                               HD_MESSAGE(HD_MSG_CLEARED, .proc = self->status->proc));
    }
}

HD_CALLBACK(on_review)
{
    hd_diagnosis *self = context;
    int64_t now_ms = hd_clock_steady_ms();
    if (!self->raise.pid || !is_undecided(self))
        return;
    if (self->raise.pid != self->status->pid)
        review_wrapper(self, now_ms);
    else if (now_ms - self->raise.at_us / 1000 >= EXIT_PATIENCE_MS)
        blame_raise(self, self->raise.status, false);
    hd_loop_after(self->review, REVIEW_MS);
}

void hd_diagnosis_note_failure(hd_diagnosis *self, const hd_hook_message *failure)
{
    raised *raise = &self->raise;
    bool is_plain = !*failure->summary, is_under_suspicion = raise->pid && raise->is_suspect;
    /* An exit that passes a child's failure on says less than the child did. */
    if (!is_undecided(self) || raise->pid == self->status->pid || (is_plain && is_under_suspicion))
        return;
    /* A Python that fails because its own child failed dates from the first. */
    raise->at_us = is_under_suspicion && !raise->ended_ms ? raise->at_us : failure->at_us;
    raise->pid = failure->pid;
    raise->status = failure->status;
    raise->ended_ms = 0;
    raise->is_suspect = false;
    hd_replace(&raise->summary, failure->summary);
    hd_replace(&raise->traceback, failure->traceback);
    hd_replace(&raise->first_summary, failure->first_summary);
    /* What its exit handlers say later, as of peers that have gone, is not why it failed. */
    if (is_plain) {
        drain_output(self);
        HD_AUTO(text) char *said = last_words(self, SHOWN_LINES);
        free(raise->traceback);
        raise->traceback = hd_format("%s\n%s", said, failure->traceback);
    }
    /* Many tools answer with their status, so one that the process runs counts only if it hangs. */
    if (!is_plain || failure->pid == self->status->pid)
        suspect(self);
    self->review = self->review ?: hd_loop_timer(self->agent->node->loop, on_review, self);
    hd_loop_after(self->review, REVIEW_MS);
}

void hd_diagnosis_note_finish(hd_diagnosis *self, pid_t python)
{
    if (python == self->status->pid && python == self->raise.pid &&
        self->facts.secondary >= HD_SECONDARY)
        hd_child_note_finish(self->child, self->raise.status);
}

void hd_diagnosis_note_service_report(hd_diagnosis *self, int status, const char *message)
{
    /* `python -m mpi4py` aborts because of an exception, which says more. */
    hd_hook_socket_receive(self->agent->node->hook_socket);
    if (!is_undecided(self))
        return;
    hd_child_delay_sigterm(self->child, 0);
    if (self->raise.pid == self->status->pid) {
        blame_raise(self, self->raise.status, false);
        return;
    }
    drain_output(self);
    HD_AUTO(text) char *words = last_words(self, SHOWN_LINES);
    blame_plain_exit(self, (finding){HD_FAULT_EXIT, status, message, .at_us = hd_clock_steady_us()},
                     words);
}

/* A wrapper that silenced a Python's traceback, and then had more to say, failed for its own
 * reasons: the Python was only a probe. */
static bool failed_of_the_raise(const hd_diagnosis *self, int signal)
{
    const raised *raise = &self->raise;
    if (!raise->pid || raise->pid == self->status->pid || signal || !*raise->summary)
        return raise->pid == self->status->pid;
    HD_AUTO(text) char *summary = headline(raise);
    for (int i = 0; i < 2; i++) {
        HD_AUTO(text)
        char *tail = hd_output_tail(i ? hd_child_stderr(self->child) : hd_child_stdout(self->child),
                                    INT32_MAX);
        if (strstr(tail, summary))
            return true;
    }
    return HD_MAX(hd_output_last_ms(hd_child_stdout(self->child)),
                  hd_output_last_ms(hd_child_stderr(self->child))) < raise->at_us / 1000;
}

static char *describe_exit(int signal, int status)
{
    if (signal)
        return hd_format("was killed by %s", hd_show_signal(signal).text);
    if (status > 128 && status <= 159)
        return hd_format("exited with status %d, as a shell does after %s", status,
                         hd_show_signal(status - 128).text);
    return hd_format("exited with status %d", status);
}

/* What it said of its failure. NULL if a signal gave it no chance to say anything. */
static char *account_of_exit(const hd_diagnosis *self, int status, int lines)
{
    if (status == 128 + SIGPIPE)
        return hd_copy("broken pipe");
    /* A native library that loses a peer aborts, with a stack after its message. */
    if (status == 128 + SIGABRT)
        return last_words(self, lines == 1 ? 1 : INT32_MAX);
    /* JAX says that it has no port, and then raises or crashes. */
    HD_AUTO(text) char *last = status == 128 + SIGSEGV ? last_words(self, 1) : NULL;
    if (last && hd_phrases_match(last, HD_PHRASE_PORT_TAKEN))
        return HD_TAKE(last);
    return status > 128 && status <= 159 ? NULL : last_words(self, lines);
}

/* Its last lines, and then the Python stack if a fatal signal left one. */
static char *lines_of_exit(hd_diagnosis *self, int status)
{
    HD_AUTO(text) char *lines = hd_diagnosis_last_lines(self);
    if (status > 128 && status != 128 + SIGKILL)
        self->facts.crash = hd_frames_take_crash(self->agent, self->status->name.text);
    HD_AUTO(text) char *stack = hd_frames_innermost(self->agent, self->facts.crash, CRASH_FRAMES);
    return stack ? hd_format("%s\nPython's stack (most recent call last):\n%s", lines, stack)
                 : HD_TAKE(lines);
}

void hd_diagnosis_note_exit(hd_diagnosis *self, int wait_status, int64_t at_us)
{
    self->facts.exited_us = at_us;
    self->facts.has_failed = self->facts.has_failed && (self->blamed || wait_status != 0);
    int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    int status = signal ? 128 + signal : WEXITSTATUS(wait_status);
    /* A large process takes a while to die, so we may have signalled one that was dying. */
    bool provoked = self->status->killed || (self->status->terminated && signal != SIGKILL);
    if (status == 0 || provoked || (self->blamed && !self->raise.pid))
        return;
    if (failed_of_the_raise(self, signal)) {
        /* A crash on the way out does not change what went wrong. */
        blame_raise(self, signal ? self->raise.status : status, false);
        return;
    }
    if (status == 128 + SIGKILL && hd_proc_oom_kills() > self->agent->node->earlier_oom_kills) {
        blame(self, HD_FAULT_OOM, status, "ran out of memory, and the kernel killed it",
              "use less memory, or fewer processes on this machine");
        return;
    }
    HD_AUTO(text) char *message = describe_exit(signal, status);
    HD_AUTO(text)
    char *earlier = self->raise.summary && *self->raise.summary ? headline(&self->raise) : NULL;
    HD_AUTO(text)
    char *hint = earlier ? hd_format("earlier, a Python that it started raised %s", earlier) : NULL;
    HD_AUTO(text) char *lines = lines_of_exit(self, status);
    HD_AUTO(text) char *words = account_of_exit(self, status, SHOWN_LINES);
    HD_AUTO(text) char *last_word = account_of_exit(self, status, 1);
    send_finding(self, (finding){signal ? HD_FAULT_SIGNAL : HD_FAULT_EXIT, status, message, hint,
                                 lines, words, last_word, at_us});
}
