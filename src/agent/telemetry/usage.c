#include "agent/telemetry/usage.h"

#include <signal.h>

#include "agent/preload/preloaded.h"
#include "agent/uplink/uplink.h"
#include "base/clock.h"

/* Messages grow rarer with a run's age and its size, which keeps the record small. */
enum { SHORTEST_MS = 900, AGE_PER_INTERVAL = 60, LONGEST_MS = 30000, MS_PER_SLOT = 10 };

/* The last time that a tree's shared pages were divided up, which is too slow for each sample. */
typedef struct {
    int64_t resident_bytes, share_bytes;
} measurement;

struct hd_usage_sampler {
    const hd_agent_context *agent;
    hd_children *children;
    measurement *measurements; /* by process */
    int64_t *bytes;            /* likewise */
    int64_t started_ms;
    int64_t sent_ms, sent_cpu_ms; /* of the last message */
};

typedef struct {
    int64_t resident, anonymous, cpu_ms;
    int runnable;
} totals;

hd_usage_sampler *hd_usage_sampler_new(const hd_agent_context *agent, hd_children *children)
{
    hd_usage_sampler *sampler = HD_NEW(hd_usage_sampler);
    int64_t now_ms = hd_clock_steady_ms();
    *sampler = (hd_usage_sampler){agent,
                                  children,
                                  hd_alloc(agent->role->procs, sizeof(measurement)),
                                  hd_alloc(agent->role->procs, sizeof(int64_t)),
                                  now_ms,
                                  now_ms};
    return sampler;
}

void hd_usage_sampler_free(hd_usage_sampler *sampler)
{
    if (!sampler)
        return;
    free(sampler->measurements);
    free(sampler->bytes);
    free(sampler);
}

static totals add_up(hd_process_tree tree)
{
    totals sum = {0};
    for (size_t i = 0; i < tree.count; i++) {
        hd_proc_stat stat;
        if (!hd_proc_read_stat(tree.pids[i], &stat))
            continue;
        hd_proc_memory memory = hd_proc_read_memory(tree.pids[i]);
        sum.resident += memory.resident;
        sum.anonymous += memory.anonymous;
        sum.cpu_ms += stat.cpu_ms;
        sum.runnable += stat.runnable;
    }
    return sum;
}

/* Forked workers share most of their pages, so their resident sizes cannot simply be added. */
static int64_t add_up_shares(hd_process_tree tree)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < tree.count; i++)
        bytes += hd_proc_read_share(tree.pids[i]);
    return bytes;
}

/* Returns its memory now. Adds its processes' sizes to *all, with shared pages counted for each. */
static int64_t sample_child(hd_child *child, hd_process_tree tree, measurement *last, totals *all)
{
    if (hd_child_status_of(child)->is_external)
        return hd_child_measure_external(child);
    totals sum = add_up(tree);
    all->resident += sum.resident;
    all->anonymous += sum.anonymous;
    all->runnable += sum.runnable;
    bool remeasures = tree.count > 1 && sum.resident > last->resident_bytes * 21 / 20;
    if (remeasures)
        *last = (measurement){sum.resident, add_up_shares(tree)};
    /* Between two measurements, the shared part is taken to stay the same fraction. */
    double own = (double)last->share_bytes / (double)HD_MAX(last->resident_bytes, 1);
    int64_t measured = tree.count <= 1 ? sum.resident : remeasures ? last->share_bytes : 0;
    hd_child_note_usage(child, measured, sum.cpu_ms);
    return tree.count > 1 ? (int64_t)((double)sum.resident * own) : sum.resident;
}

static void enforce_limit(const hd_usage_sampler *sampler, const hd_process_scan *scan,
                          int64_t limit)
{
    int64_t total = 0, most = -1;
    hd_child *largest = NULL;
    HD_EACH_CHILD (sampler->children, child) {
        hd_process_tree tree = hd_child_tree(child, scan);
        int64_t bytes = add_up(tree).anonymous;
        if (tree.count > 1)
            bytes = HD_MIN(bytes, add_up_shares(tree));
        total += bytes;
        if (hd_child_status_of(child)->running && bytes > most) {
            most = bytes;
            largest = child;
        }
    }
    if (total <= limit || !largest || hd_child_status_of(largest)->killed)
        return;
    HD_AUTO(text)
    char *message = hd_format("ran out of memory: it used %s, and the limit is %s",
                              hd_show_size(total).text, hd_show_size(limit).text);
    if (!hd_child_status_of(largest)->terminated)
        hd_diagnosis_blame(hd_children_diagnosis(sampler->children, largest), HD_FAULT_OOM,
                           128 + SIGKILL, message, "raise --memory");
    hd_child_note_signal(largest, SIGKILL);
    hd_process_tree tree = hd_child_tree(largest, scan);
    for (size_t i = 0; i < tree.count; i++)
        kill(tree.pids[i], SIGKILL);
}

static void send_if_due(hd_usage_sampler *sampler, int64_t bytes, int64_t cpu_ms)
{
    const hd_agent_context *agent = sampler->agent;
    int64_t now_ms = hd_clock_steady_ms();
    int64_t by_age_ms = HD_MIN((now_ms - sampler->started_ms) / AGE_PER_INTERVAL, LONGEST_MS);
    int64_t by_size_ms = HD_MAX((int64_t)agent->node->job->slot_count * MS_PER_SLOT, SHORTEST_MS);
    if (now_ms - sampler->sent_ms < HD_MAX(by_age_ms, by_size_ms))
        return;
    double cores = (double)(cpu_ms - sampler->sent_cpu_ms) / (double)(now_ms - sampler->sent_ms);
    hd_uplink_send_update(agent->uplink, HD_MESSAGE(HD_MSG_USAGE, .usage = {cores, bytes}));
    sampler->sent_ms = now_ms;
    sampler->sent_cpu_ms = cpu_ms;
}

void hd_usage_sample(hd_usage_sampler *sampler, const hd_process_scan *scan, hd_cpu_demand *demand)
{
    int64_t bytes = 0, earlier_cpu_ms = 0, cpu_ms = 0;
    totals all = {0};
    HD_EACH_CHILD (sampler->children, child) {
        const hd_child_status *status = hd_child_status_of(child);
        earlier_cpu_ms += status->cpu_ms;
        bytes += sampler->bytes[status->proc] = sample_child(
            child, hd_child_tree(child, scan), &sampler->measurements[status->proc], &all);
        cpu_ms += status->cpu_ms;
    }
    hd_preloaders_check_memory(sampler->agent->node->preloaders, sampler->agent, all.resident);
    int64_t limit_mib = sampler->agent->role->memory_mib;
    if (limit_mib != HD_UNSET && all.anonymous > limit_mib * HD_MIB)
        enforce_limit(sampler, scan, limit_mib * HD_MIB);
    if (hd_children_are_running(sampler->children))
        send_if_due(sampler, bytes, cpu_ms);
    demand->cpu_ms += cpu_ms - earlier_cpu_ms;
    demand->runnable += all.runnable;
}

int64_t hd_usage_memory_bytes(const hd_usage_sampler *sampler, int proc)
{
    return sampler->bytes[proc];
}
