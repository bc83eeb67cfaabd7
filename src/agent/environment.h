#ifndef HD_AGENT_ENVIRONMENT_H
#define HD_AGENT_ENVIRONMENT_H
#include "agent/process/companion.h"
#include "agent/telemetry/gpus.h"
#include "agent/workspace/sync.h"
#include "agent/workspace/workspace.h"

/* Gathers the variables that one of the user's processes gets, on top of the agent's own. */

typedef struct {
    const hd_agent_context *agent;
    const hd_workspace *workspace;
    const hd_node_gpus *gpus;
    const hd_sync *sync;
    const hd_companion_process *companion; /* may be NULL */
    const hd_order_message *order;         /* to start */
} hd_environment_sources;

/* Only what the job and the workspace give to all of a slot's processes. */
void hd_environment_for_slot(const hd_environment_sources *from, hd_env *env);

void hd_environment_for_process(const hd_environment_sources *from, int proc, hd_env *env);

/* For a spare, which has no order: those of the first worker's first process, as far as they can be
 * known. */
void hd_environment_for_spare(const hd_environment_sources *from, hd_env *env);

/* Warns of each variable that the job sets and that a process's `env` has replaced. */
void hd_environment_warn_of_overrides(const hd_agent_context *agent, const hd_env *env);

/* The process as its framework sees it. Borrows from the sources, and `logdir`. */
hd_member hd_environment_member(const hd_environment_sources *from, int proc, const char *logdir);

#endif
