#include <signal.h>

#include "agent/node.h"
#include "base/clock.h"

/* Samples grow rarer with a run's age and its size, which keeps the record small. */
enum { SHORTEST_MS = 900, AGE_PER_INTERVAL = 60, LONGEST_MS = 30000, MS_PER_SLOT = 10 };

typedef struct {
    int64_t resident, anonymous, cpu_ms;
} totals;

static totals add_up(const hd_census *census, const hd_child *child)
{
    if (child->guest)
        return (totals){hd_proc_read_memory(child->pid).resident, 0, hd_guest_cpu_ms(child)};
    totals sum = {0};
    for (size_t i = 0; i < census->found.count; i++) {
        hd_proc_stat stat;
        if (census->owners[i] != child || !hd_proc_read_stat(census->found.items[i].pid, &stat))
            continue;
        hd_proc_memory memory = hd_proc_read_memory(census->found.items[i].pid);
        sum.resident += memory.resident;
        sum.anonymous += memory.anonymous;
        sum.cpu_ms += stat.cpu_ms;
    }
    return sum;
}

/* Forked workers share most of their pages, so their resident sizes cannot simply be added. */
static int64_t add_up_shares(const hd_census *census, const hd_child *child)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < census->found.count; i++)
        if (census->owners[i] == child)
            bytes += hd_proc_read_share(census->found.items[i].pid);
    return bytes;
}

/* Returns the memory that counts against a limit, or more. */
static int64_t sample(const hd_census *census, hd_child *child)
{
    totals sum = add_up(census, child);
    child->cpu_ms = HD_MAX(child->cpu_ms, sum.cpu_ms);
    int64_t bytes = child->members == 1 || child->guest ? sum.resident : 0;
    if (child->members > 1 && sum.resident > child->measured_resident_bytes * 21 / 20) {
        child->measured_resident_bytes = sum.resident;
        bytes = child->measured_share_bytes = add_up_shares(census, child);
    }
    /* Between two measurements, the shared part is taken to stay the same fraction. */
    double own =
        (double)child->measured_share_bytes / (double)HD_MAX(child->measured_resident_bytes, 1);
    child->bytes = child->members > 1 ? (int64_t)((double)sum.resident * own) : bytes;
    child->peak_bytes = HD_MAX(child->peak_bytes, bytes);
    return sum.anonymous;
}

static void enforce_limit(const hd_census *census, hd_agent *agent)
{
    int64_t limit = agent->role->memory_mib * HD_MIB, total = 0, most = -1;
    hd_child *largest = NULL;
    EACH_CHILD (agent, child) {
        int64_t bytes = add_up(census, child).anonymous;
        if (child->members > 1)
            bytes = HD_MIN(bytes, add_up_shares(census, child));
        total += bytes;
        if (child->running && bytes > most) {
            most = bytes;
            largest = child;
        }
    }
    if (total <= limit || !largest || largest->killed)
        return;
    HD_AUTO(text)
    char *message = hd_format("ran out of memory: it used %s, and the limit is %s",
                              hd_show_size(total).text, hd_show_size(limit).text);
    if (!largest->terminated && !largest->blamed)
        hd_child_blame(largest, HD_FAULT_OOM, 128 + SIGKILL, message, "raise --memory");
    largest->killed = true;
    for (size_t i = 0; i < census->found.count; i++)
        if (census->owners[i] == largest)
            kill(census->found.items[i].pid, SIGKILL);
}

static void tell_usage(hd_agent *agent)
{
    struct hd_usage_told *told = &agent->usage;
    int64_t now_ms = hd_clock_steady_ms(), cpu_ms = 0, bytes = 0;
    int64_t by_age_ms = HD_MIN((now_ms - told->started_ms) / AGE_PER_INTERVAL, LONGEST_MS);
    int64_t by_size_ms = HD_MAX((int64_t)agent->node->job->slot_count * MS_PER_SLOT, SHORTEST_MS);
    bool running = false;
    EACH_CHILD (agent, child) {
        running = running || child->running;
        cpu_ms += child->cpu_ms;
        bytes += child->bytes;
    }
    if (!running || now_ms - told->at_ms < HD_MAX(by_age_ms, by_size_ms))
        return;
    double cores = (double)(cpu_ms - told->cpu_ms) / (double)(now_ms - told->at_ms);
    hd_agent_mention(agent, json_pack("{ss sf sI}", "event", "usage", "cores", cores,
                                      "memory_bytes", (json_int_t)bytes));
    *told = (struct hd_usage_told){told->started_ms, now_ms, cpu_ms};
}

bool hd_node_sample(hd_node *node)
{
    bool is_running = false, is_busy = false;
    node->oom_kills[0] = node->oom_kills[1];
    node->oom_kills[1] = hd_proc_oom_kills();
    HD_AUTO(census) hd_census census = hd_census_take(node);
    EACH_AGENT (node, agent) {
        int64_t bytes = 0;
        EACH_CHILD (agent, child) {
            int64_t cpu_ms = child->cpu_ms;
            bytes += sample(&census, child);
            is_running = is_running || child->running;
            is_busy = is_busy || child->cpu_ms > cpu_ms;
        }
        if (agent->role->memory_mib != HD_UNSET && bytes > agent->role->memory_mib * HD_MIB)
            enforce_limit(&census, agent);
        tell_usage(agent);
    }
    return is_running && !is_busy;
}
