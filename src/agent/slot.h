#ifndef HD_AGENT_SLOT_H
#define HD_AGENT_SLOT_H
#include "agent/process/children.h"
#include "agent/telemetry/gpus.h"
#include "agent/telemetry/usage.h"

/* The agent of one slot. It joins the coordinator, and carries out its orders to prepare, start,
 * stop and save. */
typedef struct hd_agent hd_agent;

/* What the node lends its agents. It must outlive them. */
typedef struct {
    const hd_agent_node *node;
    hd_node_gpus *gpus;
    void *context;
    /* An agent has begun to stop, so the node is to call hd_agent_advance_stop. */
    void (*stopping)(void *context);
    /* The node's agent for that slot of the run, or NULL. */
    const hd_agent *(*agent_of)(void *context, int slot);
} hd_agent_owner;

typedef enum {
    HD_AGENT_IDLE,
    HD_AGENT_WORKING,  /* it has processes, or is preparing its workspace */
    HD_AGENT_STOPPING, /* with SIGTERM */
    HD_AGENT_KILLING,
    HD_AGENT_GONE, /* it has left the run, and nothing of it remains */
} hd_agent_state;

hd_agent *hd_agent_new(const hd_agent_owner *owner, const hd_grant *grant);
void hd_agent_free(hd_agent *agent);

void hd_agent_connect(hd_agent *agent);

const hd_agent_context *hd_agent_context_of(const hd_agent *agent);
/* NULL except from the start of an attempt until it is drained. */
hd_children *hd_agent_children(const hd_agent *agent);
hd_agent_state hd_agent_state_of(const hd_agent *agent);

/* Signals what is left of a stopping agent's processes, and once they are gone says that it is
 * drained. With `awaits_strays` that is put off. True if it is to be called again. */
bool hd_agent_advance_stop(hd_agent *agent, const hd_process_scan *scan, bool awaits_strays);

/* Ends its processes unasked, with SIGKILL after grace_ms, and then leaves the run. */
void hd_agent_leave(hd_agent *agent, int64_t grace_ms);

/* Sends SIGUSR1 or SIGUSR2 to those of its processes that handle it. */
void hd_agent_forward_signal(hd_agent *agent, int signal, bool is_warning);

/* Samples its processes' usage, and adds to *demand. */
void hd_agent_sample(hd_agent *agent, const hd_process_scan *scan, hd_cpu_demand *demand);
/* Sends their new reports and what was put off, and with `with_usage` their usage in any case. */
void hd_agent_poll(hd_agent *agent, bool with_usage);
/* Call every HD_BEAT_MS. */
void hd_agent_beat(hd_agent *agent);

#endif
