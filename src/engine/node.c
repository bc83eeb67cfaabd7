#include "engine/node.h"

#include <errno.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/process.h"
#include "base/scratch.h"
#include "engine/launch_context.h"
#include "env/cache/fetch.h"
#include "fs/fs.h"
#include "record/upload/restore.h"

typedef struct {
    const hd_node_ops *ops;
    const hd_roles *roles;
    bool shares_files;
    hd_node_description node;
    hd_scratch made; /* on the node's disk, if the engine gave no scratch directory */
    hd_job *job;
    hd_run *run;
} startup;

static void hd_drop_startup(startup *self)
{
    hd_node_description *node = &self->node;
    hd_run_free(self->run);
    hd_job_free(self->job);
    hd_scratch_remove(&self->made);
    json_decref(node->launch_context);
    char *texts[] = {node->scratch, node->disk,       node->grant.devices, node->address,
                     node->place,   node->host,       node->log_dir,       node->cache,
                     node->warning, node->own_address};
    for (size_t i = 0; i < HD_COUNT(texts); i++)
        free(texts[i]);
}

static int unpack(startup *self, hd_error *err)
{
    hd_node_description *node = &self->node;
    if (!node->scratch) {
        const char *id = hd_json_text(node->launch_context, "id", "");
        if (hd_scratch_make_in(&self->made, node->disk, id, err) < 0)
            return -1;
        node->scratch = hd_copy(self->made.path);
    }
    if (node->uses_client_hadoop &&
        hd_launch_context_use_hadoop(node->launch_context, node->scratch, err) < 0)
        return -1;
    return hd_launch_context_unpack(node->launch_context, node->scratch, self->shares_files,
                                    &self->job, &self->run, err);
}

static int start_coordinator(startup *self, hd_error *err)
{
    hd_run *run = self->run;
    hd_process_become_role("howdah-coord", run->id);
    /* A store that is a path needs no spool. */
    if (hd_fs_local_path(run->url))
        hd_replace(&run->dir, hd_fs_local_path(run->url));
    if (self->ops->prepare_coordinator &&
        self->ops->prepare_coordinator(&self->node, self->job, run, err) < 0)
        return -1;
    if (self->node.is_successor && hd_run_is_spooled(run) && hd_spool_restore(run, err) < 0)
        return -1;
    return self->roles->coordinate(self->job, run, -1);
}

static int describe_slot(startup *self, hd_error *err)
{
    hd_node_description *node = &self->node;
    if (!node->address) {
        node->grant.slot = (int)hd_json_int(node->launch_context, "slot", 0);
        node->grant.grant = (int)hd_json_int(node->launch_context, "grant", 0);
        node->address = hd_copy(hd_json_text(node->launch_context, "address", ""));
    }
    if (self->ops->describe_slot && self->ops->describe_slot(node, self->job, self->run, err) < 0)
        return -1;
    struct utsname names;
    uname(&names);
    node->host = node->host ?: hd_copy(names.nodename);
    node->log_dir = node->log_dir ?: hd_copy(node->scratch);
    if (!node->cache && node->disk && !hd_getenv("HOWDAH_CACHE"))
        node->cache = hd_format("%s/howdah-%u", node->disk, geteuid());
    return 0;
}

static int start_slot(startup *self, hd_error *err)
{
    const hd_node_description *node = &self->node;
    const hd_job *job = self->job;
    if (!hd_is_dir(job->workdir))
        return hd_fail(err, 0, NULL,
                       "its node has no %s; use --ship, or a --workdir that the nodes share",
                       job->workdir);
    if (chdir(node->scratch) < 0)
        return hd_fail(err, errno, NULL, "entering %s", node->scratch);
    if (describe_slot(self, err) < 0)
        return -1;
    hd_process_become_role("howdah-super", self->run->id);
    if (node->cache)
        setenv("HOWDAH_CACHE", node->cache, 1);
    hd_fetch_share_store(job->slot_count, node->grant.slot);
    hd_remote remote = {
        .host = node->host,
        .address = node->own_address,
        .place = node->place,
        .scratch = node->scratch,
        .log_dir = node->log_dir,
        .warning = node->warning,
        .shares_files = self->shares_files,
        .keeps_home = node->keeps_home,
        .owns_scratch = self->made.path,
        .warned = node->warned,
        .is_warned_alone = node->is_warned_alone,
        .wire = node->wire,
    };
    return self->roles->supervise_slot(&(hd_agent_setup){
        .job = job,
        .run = self->run,
        .address = node->address,
        .grants = &node->grant,
        .grant_count = 1,
        .cores = (int)HD_MAX(node->cores / hd_job_role_of(job, node->grant.slot)->procs, 1),
        .patience_ms = node->patience_ms,
        .remote = &remote,
    });
}

int hd_node_start_role(const hd_node_ops *ops, bool shares_files, const hd_roles *roles,
                       hd_error *err)
{
    HD_AUTO(startup) startup self = {ops, roles, shares_files};
    if (ops->describe(&self.node, err) < 0)
        return -1;
    int status = unpack(&self, err) < 0 ? -1
                 : self.node.is_slot    ? start_slot(&self, err)
                                        : start_coordinator(&self, err);
    return ops->finish ? ops->finish(&self.node, status, err) : status;
}
