/* How a cluster starts a role on one of its nodes, and how a role that has threads starts a helper
 * (base/helper.h). It is not for users, so help leaves it out. */
#include "agent/agent.h"
#include "cli/command.h"
#include "coordinator/coordinator.h"
#include "coordinator/record/upload.h"
#include "coordinator/services/committer.h"
#include "engine/engine.h"

static int node(const hd_args *args, hd_error *err)
{
    static const hd_helper *const helpers[] = {&hd_upload_helper, &hd_commit_helper};
    for (size_t i = 0; i < HD_COUNT(helpers); i++)
        if (hd_equal(helpers[i]->name, args->words[0]))
            return hd_helper_become(helpers[i], args->words[1], err);
    const hd_engine *engine = hd_engine_find(args->words[0], err);
    if (!engine)
        return -1;
    if (!engine->node)
        return hd_refuse(err, "use `howdah run`", "the %s engine has no nodes", engine->name);
    return hd_node_start_role(engine->node, engine->traits.shares_files,
                              &(hd_roles){hd_coordinator_run, hd_agents_supervise}, err);
}

const hd_command hd_command_node = {
    .name = "node",
    .summary = "Be a role of a run, as a cluster was told to",
    .usage = "node ENGINE|HELPER RUN",
    .flags = (const hd_flag[]){{0}},
    .is_hidden = true,
    .least_words = 2,
    .most_words = 2,
    .run = node,
};
