#include "agent/context.h"

#include "job/sweep.h"
#include "record/logs/append.h"

bool hd_agent_speaks_for_role(const hd_agent_context *agent)
{
    return agent->attempt == 0 && agent->turn <= 1 && agent->slot == agent->role->first_slot;
}

bool hd_agent_gives_sessions(const hd_agent_context *agent)
{
    return agent->node->has_core_for_each && agent->role->kind != HD_KIND_SIDECAR;
}

char *hd_agent_log_path(const hd_agent_context *agent, const char *name)
{
    const hd_agent_node *node = agent->node;
    /* YARN collects only what is directly in the directory. */
    if (node->remote && node->remote->log_dir)
        return hd_format("%s/attempt-%d.%s", node->remote->log_dir, agent->attempt, name);
    HD_AUTO(text) char *in_record = hd_log_name(agent->attempt, name);
    return hd_format("%s/%s", node->run->dir, in_record);
}

char *hd_agent_logdir(const hd_agent_context *agent)
{
    HD_AUTO(text) char *logdir = hd_format("%s/logdir", agent->node->run->dir);
    return agent->params ? hd_trial_folder(logdir, agent->trial) : HD_TAKE(logdir);
}

char *hd_agent_report_path(const hd_agent_context *agent, const char *process)
{
    return hd_format("%s/reports/%d-%s.jsonl", agent->node->run->dir, agent->attempt, process);
}

int hd_agent_stdin(const hd_agent_context *agent, int proc)
{
    return agent->stdin_proc < 0 || agent->stdin_proc == proc ? agent->stdin_fd : 0;
}
