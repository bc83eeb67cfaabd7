#include "agent/process/stopping.h"

#include <signal.h>

#include "agent/process/recipients.h"
#include "agent/process/table.h"
#include "base/clock.h"

/* How much of the grace time is kept for the processes that waited for their script. */
enum { LAST_GRACE_MS = 1000 };
/* For a `tee` to pass on the last lines of a script that has exited. */
enum { FILTER_MS = 2000 };

struct hd_stopper {
    hd_child *child;
    int64_t grace_ms;
    /* The tree as it was when SIGTERM went out, while some of it still waits for that; or NULL. */
    hd_recipient *recipients;
    size_t count;
    int64_t wait_until_ms;
};

hd_stopper *hd_stopper_new(hd_child *child, int64_t grace_ms)
{
    hd_stopper *stopper = HD_NEW(hd_stopper);
    *stopper = (hd_stopper){child, grace_ms};
    return stopper;
}

void hd_stopper_free(hd_stopper *stopper)
{
    free(stopper->recipients);
    free(stopper);
}

/* The caller frees. */
static hd_recipient *recipients_in(hd_process_tree tree, int signal)
{
    hd_recipient *recipients = hd_alloc(tree.count + 1, sizeof(hd_recipient));
    for (size_t i = 0; i < tree.count; i++)
        recipients[i].pid = tree.pids[i];
    hd_recipients_sort_out(recipients, tree.count, signal);
    return recipients;
}

/* False, with nothing sent, if no process needs to wait for another. */
static bool terminate_scripts_first(hd_stopper *stopper, hd_process_tree tree, int64_t now_ms)
{
    HD_AUTO(memory) hd_recipient *recipients = recipients_in(tree, SIGTERM);
    bool some_wait = false;
    for (size_t i = 0; i < tree.count; i++)
        some_wait = some_wait || recipients[i].waits;
    if (!some_wait)
        return false;
    for (size_t i = 0; i < tree.count; i++)
        if (!recipients[i].waits)
            hd_process_send_signal(recipients[i].pid, SIGTERM);
    stopper->recipients = HD_TAKE(recipients);
    stopper->count = tree.count;
    stopper->wait_until_ms =
        now_ms + stopper->grace_ms - HD_MIN(LAST_GRACE_MS, stopper->grace_ms / 4);
    return true;
}

static bool is_alive(hd_process_tree tree, pid_t pid)
{
    hd_proc_stat stat;
    for (size_t i = 0; i < tree.count; i++)
        if (tree.pids[i] == pid)
            return hd_proc_read_stat(pid, &stat) && !stat.zombie;
    return false;
}

static void terminate_the_rest(hd_stopper *stopper, hd_process_tree tree, int64_t now_ms)
{
    hd_recipient *first = stopper->recipients, *end = first + stopper->count;
    for (const hd_recipient *one = first; one < end && now_ms < stopper->wait_until_ms; one++)
        if (!one->waits && one->handles && is_alive(tree, one->pid))
            return;
    stopper->wait_until_ms = HD_MIN(stopper->wait_until_ms, now_ms + FILTER_MS);
    bool some_wait = false;
    for (hd_recipient *one = first; one < end; one++) {
        if (!one->waits || !is_alive(tree, one->pid))
            continue;
        if (one->filters && now_ms < stopper->wait_until_ms) {
            some_wait = true;
            continue;
        }
        hd_process_send_signal(one->pid, SIGTERM);
        one->waits = one->handles = false;
    }
    if (!some_wait)
        free(HD_TAKE(stopper->recipients));
}

/* The group is signalled as one, which also reaches a process that was forked after the scan. */
static void signal_all(const hd_child_status *child, hd_process_tree tree, int signal)
{
    bool has_group = child->running;
    for (size_t i = 0; i < tree.count; i++) {
        if (getpgid(tree.pids[i]) == child->pid)
            has_group = true;
        else
            hd_process_send_signal(tree.pids[i], signal);
    }
    if (has_group)
        hd_process_send_signal(-child->pid, signal);
}

void hd_stopper_advance(hd_stopper *stopper, hd_process_tree tree, bool kill)
{
    const hd_child_status *child = hd_child_status_of(stopper->child);
    int64_t now_ms = hd_clock_steady_ms();
    if (stopper->recipients)
        terminate_the_rest(stopper, tree, now_ms);
    bool is_early = now_ms < child->term_after_ms && !(child->finished_with && tree.count == 1);
    if (child->is_external || (!kill && (child->terminated || is_early)))
        return;
    if (kill || tree.count < 2 || !terminate_scripts_first(stopper, tree, now_ms))
        signal_all(child, tree, kill ? SIGKILL : SIGTERM);
    hd_child_note_signal(stopper->child, SIGTERM);
    if (kill)
        hd_child_note_signal(stopper->child, SIGKILL);
}

bool hd_stopper_forward_signal(hd_stopper *stopper, hd_process_tree tree, int signal,
                               bool is_warning)
{
    HD_AUTO(memory) hd_recipient *recipients = recipients_in(tree, signal);
    bool is_handled = false;
    for (const hd_recipient *one = recipients; one < recipients + tree.count; one++)
        if (one->catches && !one->waits && kill(one->pid, signal) == 0)
            is_handled = true;
    /* The SIGTERM that follows a warning would cut its save short. */
    if (is_handled && is_warning)
        hd_child_delay_sigterm(stopper->child, stopper->grace_ms / 2);
    return is_handled;
}
