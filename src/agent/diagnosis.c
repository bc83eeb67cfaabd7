/* How a process failed, and whether that may be only an echo of another's failure. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/node.h"
#include "base/clock.h"

enum { SHOWN_LINES = 10, TRACEBACK_LINES = 30 };

/* What Python, Gloo, NCCL, torch's store, gRPC and XGBoost say when a peer has gone. */
static const char *const lost_peer_phrases[] = {
    "connection reset",      "closed by peer",
    "connection refused",    "broken pipe",
    "BrokenPipeError",       "ConnectionReset",
    "ncclRemoteError",       "remote process exited",
    "socket closed",         "likely closed",
    "failed to recv, got 0", "poll error condition",
    "Failed to read, EOF",   NULL,
};
static const char *const memory_phrases[] = {"MemoryError", "std::bad_alloc",
                                             "can't allocate memory", "CUDA out of memory", NULL};
static const char *const port_phrases[] = {"EADDRINUSE", "address already in use", NULL};

static bool mentions(const char *text, const char *const *phrases)
{
    for (; *phrases; phrases++)
        if (strcasestr(text, *phrases))
            return true;
    return false;
}

/* The port must be the one that we handed out: the user's own servers may clash too. */
static bool lost_its_port(const hd_child *child, const char *words)
{
    const hd_agent *agent = child->agent;
    HD_AUTO(text) char *number = hd_format("%d", agent->port.number);
    return mentions(words, port_phrases) &&
           (strstr(words, number) ||
            hd_port_is_taken(agent->node->address.text, agent->port.number));
}

static char *last_words(const hd_child *child, int lines)
{
    HD_AUTO(text) char *errors = hd_output_tail(child->output[1], lines);
    return *errors ? HD_TAKE(errors) : hd_output_tail(child->output[0], lines);
}

json_t *hd_fault_message(hd_fault_kind kind, const char *message, const char *hint)
{
    json_t *fault = hd_message_new("fault");
    hd_json_set_text(fault, "kind", hd_faults[kind].name);
    hd_json_set_text(fault, "message", message);
    if (hint && *hint)
        hd_json_set_text(fault, "hint", hint);
    return fault;
}

typedef struct {
    hd_fault_kind kind;
    int status;
    const char *message, *hint;
    const char *lines;
    const char *words; /* its own account, which may tell more than the kind; may be NULL */
    int64_t at_us;
    bool suspect;
} finding;

static void send_finding(hd_child *child, finding found)
{
    bool echo = false;
    if (found.words && lost_its_port(child, found.words)) {
        found.kind = HD_FAULT_PORT;
        found.hint = "another program took the port; choose a quiet --port-range";
    } else if (found.words && mentions(found.words, memory_phrases)) {
        found.kind = HD_FAULT_OOM;
    } else if (found.words) {
        echo = mentions(found.words, lost_peer_phrases);
    }
    json_t *fault = hd_fault_message(found.kind, found.message, found.hint);
    json_object_update_new(fault,
                           json_pack("{si si sb sb sI ss}", "proc", child->proc, "status",
                                     found.status, "suspect", found.suspect, "echo", echo,
                                     "host_us", (json_int_t)found.at_us, "lines", found.lines));
    child->blamed = !found.suspect;
    hd_agent_tell(child->agent, fault);
}

void hd_child_blame(hd_child *child, hd_fault_kind kind, int status, const char *message,
                    const char *hint)
{
    HD_AUTO(text) char *lines = last_words(child, SHOWN_LINES);
    send_finding(child,
                 (finding){kind, status, message, hint, lines, .at_us = hd_clock_steady_us()});
}

static void blame_raise(hd_child *child, int status, bool suspect)
{
    const hd_raise *raise = &child->raise;
    HD_AUTO(text) char *first_line = hd_copy_part(raise->summary, strcspn(raise->summary, "\n"));
    HD_AUTO(text) char *summary = hd_last_lines(first_line, strlen(first_line), 1);
    HD_AUTO(text) char *message = hd_format("raised %s", summary);
    HD_AUTO(text)
    char *lines = hd_last_lines(raise->traceback, strlen(raise->traceback), TRACEBACK_LINES);
    send_finding(child, (finding){HD_FAULT_EXCEPTION, status, message, NULL, lines, raise->summary,
                                  raise->at_us, suspect});
}

void hd_child_blame_raise(hd_child *child, bool suspect)
{
    blame_raise(child, 1, suspect); /* what Python exits with */
}

void hd_child_blame_exit(hd_child *child, int wait_status)
{
    int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    int status = signal ? 128 + signal : WEXITSTATUS(wait_status);
    /* A large process takes a while to die, so we may have signalled one that was dying. */
    bool provoked = child->killed || (child->terminated && signal != SIGKILL);
    if (status == 0 || provoked || (child->blamed && !child->raise.pid))
        return;
    if (child->raise.pid && (child->raise.pid == child->pid || !signal)) {
        /* A crash on the way out does not change what went wrong. */
        blame_raise(child, signal ? 1 : status, false);
        return;
    }
    if (status == 128 + SIGKILL && hd_proc_oom_kills() > child->agent->node->oom_kills[0]) {
        hd_child_blame(child, HD_FAULT_OOM, status, "ran out of memory, and the kernel killed it",
                       "use less memory, or fewer processes on this machine");
        return;
    }
    HD_AUTO(text)
    char *message = signal ? hd_format("was killed by %s", hd_show_signal(signal).text)
                    : status > 128 && status <= 159
                        ? hd_format("exited with status %d, as a shell does after %s", status,
                                    hd_show_signal(status - 128).text)
                        : hd_format("exited with status %d", status);
    HD_AUTO(text) char *lines = last_words(child, SHOWN_LINES);
    /* A native library that loses a peer aborts, with a stack after its message. */
    HD_AUTO(text)
    char *words = signal == SIGABRT                   ? last_words(child, INT32_MAX)
                  : signal == SIGPIPE                 ? hd_copy("broken pipe")
                  : signal || status == 128 + SIGKILL ? NULL
                                                      : last_words(child, SHOWN_LINES);
    send_finding(child, (finding){signal ? HD_FAULT_SIGNAL : HD_FAULT_EXIT, status, message, NULL,
                                  lines, words, hd_clock_steady_us()});
}
