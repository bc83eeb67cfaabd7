#include "agent/workspace.h"

#include <string.h>

#include "base/file.h"

void hd_workspace_open(const hd_agent_setup *setup, int slot, hd_chore **chore,
                       hd_workspace_ready *ready, void *context)
{
    (void)slot;
    (void)chore;
    hd_workspace *workspace = HD_NEW(hd_workspace);
    *workspace = (hd_workspace){hd_copy(setup->job->workdir), true, hd_copy(setup->job->python)};
    ready(context, workspace, NULL);
}

void hd_workspace_wire(const hd_workspace *workspace, hd_env *env)
{
    hd_env_set(env, "PWD", workspace->dir);
}

void hd_workspace_free(hd_workspace *workspace)
{
    if (!workspace)
        return;
    free(workspace->dir);
    free(workspace->python);
    free(workspace);
}
