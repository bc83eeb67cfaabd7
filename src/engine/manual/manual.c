/* The engine of nodes that the user starts by hand: see engine/rendezvous.h. The host's coordinator
 * is started as a local run's is. */
#include "engine/engine.h"
#include "engine/manual/nodes.h"
#include "engine/rendezvous.h"

extern const hd_engine hd_local_engine;

static int check(hd_job *job, hd_error *err)
{
    if (!hd_rendezvous_of(job))
        return hd_refuse(err, "run `howdah torchrun` on each node, or name an engine with --on",
                         "Howdah cannot start the nodes of a job that is started by hand");
    HD_AUTO(text) char *key = hd_rendezvous_key(job, err);
    if (!key)
        return -1;
    job->spares = 0; /* a node beyond MAX stands by */
    job->shapes = hd_alloc(job->slot_count, sizeof(hd_slot_shape));
    hd_job part = *job;
    hd_role role = *job->roles;
    part.roles = &role;
    role.instances = part.slot_count = 1;
    part.process_count = (int)role.procs;
    return hd_local_engine.check(&part, err);
}

static int launch(const hd_launch *request, hd_error *err)
{
    return hd_local_engine.launch(request, err);
}

static hd_job_state job_state(const json_t *handle, char **news)
{
    return hd_local_engine.job_state(handle, news);
}

static void clean_up(const hd_run *run, const json_t *handle)
{
    hd_local_engine.clean_up(run, handle);
}

const hd_engine hd_manual_engine = {
    .name = "manual",
    .traits = {.is_remote = true,
               .shares_files = true,
               .replaces_slots = true,
               .is_started_by_hand = true},
    .options = (hd_option_group *const[]){&hd_rendezvous_option_group, NULL},
    .check = check,
    .launch = launch,
    .job_state = job_state,
    .clean_up = clean_up,
    .open = hd_manual_open,
    .request = hd_manual_request,
    .release = hd_manual_release,
    .reap = hd_manual_reap,
    .observe = hd_manual_observe,
    .address_of = hd_manual_address_of,
    .is_authenticated = hd_manual_is_authenticated,
    .close = hd_manual_close,
};
