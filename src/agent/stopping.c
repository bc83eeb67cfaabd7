#include <signal.h>

#include "agent/node.h"
#include "base/clock.h"

/* We hear at once when a child of ours ends, and this often look for the others. */
enum { RECHECK_MS = 25 };

static bool must_kill(const hd_agent *agent, int64_t now_ms)
{
    return agent->order == HD_ORDER_KILL || (agent->leave_by_ms && now_ms >= agent->leave_by_ms);
}

static void send_signal(pid_t target, int signal)
{
    kill(target, signal);
    /* A process that was suspended cannot act on SIGTERM. */
    if (signal == SIGTERM)
        kill(target, SIGCONT);
}

/* SIGTERM goes out once, so the commands of a trap are left to finish. The group is signalled
 * as one, which also reaches a process that was forked after the census. */
static void signal_tree(hd_child *child, const hd_census *census, int64_t now_ms)
{
    bool kill = must_kill(child->agent, now_ms);
    if (child->guest || (!kill && (child->terminated || now_ms < child->spare_until_ms)))
        return;
    int signal = kill ? SIGKILL : SIGTERM;
    bool has_group = child->running;
    for (size_t i = 0; i < census->found.count && child->members; i++) {
        pid_t pid = census->found.items[i].pid;
        if (census->owners[i] != child)
            continue;
        if (getpgid(pid) == child->pid)
            has_group = true;
        else
            send_signal(pid, signal);
    }
    if (has_group)
        send_signal(-child->pid, signal);
    child->terminated = true;
    child->killed = child->killed || kill;
}

/* Processes that no child can be blamed for, or whose agent has already finished. */
static void signal_strays(hd_node *node, const hd_census *census, bool kill)
{
    for (size_t i = 0; i < census->found.count && (kill || !node->strays_terminated); i++)
        if (!census->owners[i])
            send_signal(census->found.items[i].pid, kill ? SIGKILL : SIGTERM);
    node->strays_terminated = true;
}

static bool has_processes(const hd_agent *agent)
{
    EACH_CHILD (agent, child)
        if (child->running || child->members)
            return true;
    return false;
}

void hd_node_tend(hd_node *node)
{
    int64_t now_ms = hd_clock_steady_ms();
    bool stopping = false, working = false, killing = false;
    EACH_AGENT (node, agent) {
        bool stops = hd_agent_is_stopping(agent);
        stopping = stopping || stops;
        killing = killing || (stops && must_kill(agent, now_ms));
        working = working || (!stops && (agent->children || agent->chore || agent->companion));
    }
    if (!stopping)
        return;
    /* First, so that what has already failed is not taken for our own doing. */
    if (node->raises)
        hd_raises_receive(node->raises);
    hd_node_reap(node);
    HD_AUTO(census) hd_census census = hd_census_take(node);
    if (!working)
        signal_strays(node, &census, killing);
    /* A census can miss a process that is being re-parented, so the last to stop ask the kernel. */
    bool alone =
        working || (hd_node_board_pid(node) ? !census.found.count : !hd_process_has_children());
    EACH_AGENT (node, agent) {
        if (!hd_agent_is_stopping(agent))
            continue;
        EACH_CHILD (agent, child)
            signal_tree(child, &census, now_ms);
        if (!has_processes(agent))
            hd_companion_end(agent);
        bool hopeless = agent->leave_by_ms && now_ms - agent->leave_by_ms > HD_KILL_MS;
        if ((alone && !has_processes(agent)) || hopeless)
            hd_agent_drained(agent);
        else
            hd_loop_after(node->tend, RECHECK_MS);
    }
}
