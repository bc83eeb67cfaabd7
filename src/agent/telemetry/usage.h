#ifndef HD_AGENT_TELEMETRY_USAGE_H
#define HD_AGENT_TELEMETRY_USAGE_H
#include "agent/process/children.h"

/* Samples the memory and CPU time of a slot's processes in one attempt, and enforces --memory. */
typedef struct hd_usage_sampler hd_usage_sampler;

/* Borrows both. */
hd_usage_sampler *hd_usage_sampler_new(const hd_agent_context *agent, hd_children *children);
/* Accepts NULL. */
void hd_usage_sampler_free(hd_usage_sampler *sampler);

typedef struct {
    int64_t cpu_ms; /* since the last sample */
    int runnable;   /* processes that run now, or wait for a core */
} hd_cpu_demand;

/* Adds that of its processes to *demand. Also tells the coordinator, when that is due. */
void hd_usage_sample(hd_usage_sampler *sampler, const hd_process_scan *scan, hd_cpu_demand *demand);

/* That of the process and its descendants, at the last sample. */
int64_t hd_usage_memory_bytes(const hd_usage_sampler *sampler, int proc);

#endif
