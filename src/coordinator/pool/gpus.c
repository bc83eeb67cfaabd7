#include "coordinator/pool/gpus.h"

#include "framework/framework.h"
#include "framework/launcher.h"
#include "gpu/devices.h"
#include "gpu/plan.h"
#include "job/sweep.h"

struct hd_gpu_shares {
    const hd_job *job;
    bool is_remote;
    const hd_slot_pool *pool;
    hd_recorder *recorder;
    hd_message **offers; /* by slot, its `ready` event in this attempt, or NULL */
    hd_message *started; /* the last `attempt_started`, or NULL */
    json_t *broken;      /* by host, what the user was last told of its broken devices */
};

hd_gpu_shares *hd_gpu_shares_new(const hd_job *job, bool is_remote, const hd_slot_pool *pool,
                                 hd_recorder *recorder)
{
    hd_gpu_shares *self = HD_NEW(hd_gpu_shares);
    *self = (hd_gpu_shares){job,
                            is_remote,
                            pool,
                            recorder,
                            hd_alloc(job->slot_count, sizeof(hd_message *)),
                            .broken = hd_must(json_object())};
    return self;
}

static void forget_offers(hd_gpu_shares *self)
{
    for (int slot = 0; slot < self->job->slot_count; slot++)
        hd_message_free(HD_TAKE(self->offers[slot]));
}

void hd_gpu_shares_free(hd_gpu_shares *self)
{
    forget_offers(self);
    free(self->offers);
    hd_message_free(self->started);
    json_decref(self->broken);
    free(self);
}

void hd_gpu_shares_apply(hd_gpu_shares *self, const hd_message *event)
{
    if (event->kind == HD_MSG_ATTEMPT_OPENED) {
        forget_offers(self);
    } else if (event->kind == HD_MSG_READY && event->slot >= 0) {
        hd_message_free(self->offers[event->slot]);
        self->offers[event->slot] = hd_message_copy(event);
    } else if (event->kind == HD_MSG_ATTEMPT_STARTED) {
        hd_message_free(self->started);
        self->started = hd_message_copy(event);
    }
}

static hd_ready_message offer_of(const hd_gpu_shares *self, int slot)
{
    return self->offers[slot] ? self->offers[slot]->ready : (hd_ready_message){0};
}

static hd_launch_message last_launch(const hd_gpu_shares *self)
{
    return self->started ? self->started->launch : (hd_launch_message){0};
}

static int explain_shortage(const hd_gpu_shares *self, const hd_gpu_claim *claim, int slot,
                            hd_error *err)
{
    hd_ready_message offer = offer_of(self, slot);
    const char *problem = offer.gpu_problem;
    int seen = (int)json_array_size(claim->visible);
    return hd_fail(err, 0, offer.hint ?: "ask for fewer with --gpus, or check CUDA_VISIBLE_DEVICES",
                   "%s needs %d GPU%s, and sees %d on %s%s%s",
                   hd_job_task_name(self->job, slot).text, claim->wanted,
                   claim->wanted == 1 ? "" : "s", seen, claim->host,
                   seen >= claim->wanted ? ", which other tasks of the run need too"
                   : problem             ? ": "
                                         : "",
                   seen < claim->wanted && problem ? problem : "");
}

static void name_broken(hd_gpu_shares *self)
{
    for (int slot = 0; slot < self->job->slot_count; slot++) {
        hd_ready_message offer = offer_of(self, slot);
        const char *host = hd_slot_pool_host(self->pool, slot);
        if (!offer.broken_gpus || !host ||
            hd_equal(hd_json_text(self->broken, host, NULL), offer.broken_gpus))
            continue;
        hd_json_set_text(self->broken, host, offer.broken_gpus);
        hd_recorder_warn(self->recorder, "on %s, %s%s", host, offer.broken_gpus,
                         json_array_size(offer.gpus) ? "; the run uses only the others" : "");
    }
}

static bool is_any_in(const json_t *devices, const json_t *identities)
{
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (json_object_get(identities, hd_gpu_identity(json_array_get(devices, i))))
            return true;
    return false;
}

static void announce(hd_gpu_shares *self, const json_t *shares, const json_t *parts)
{
    int shown = 0;
    for (int slot = 0; slot < self->job->slot_count; slot++) {
        const json_t *devices = json_array_get(shares, slot);
        if (!json_array_size(devices) ||
            json_equal(devices, json_array_get(last_launch(self).gpus, slot)))
            continue;
        if (shown++ == HD_GPU_MOST_SHOWN) {
            hd_recorder_inform(self->recorder, "`howdah show` lists the GPUs of the other tasks");
            return;
        }
        HD_AUTO(text) char *list = hd_gpu_describe(devices);
        bool is_shared = is_any_in(devices, json_object_get(json_array_get(parts, slot), "shared"));
        hd_recorder_inform(self->recorder, "%s on %s has %s%s",
                           hd_job_task_name(self->job, slot).text,
                           hd_slot_pool_host(self->pool, slot), list,
                           is_shared ? ", shared with another program" : "");
    }
}

static const hd_framework *framework_of(const hd_job *job)
{
    hd_error ignored; /* the client has found it */
    return hd_framework_find(job->framework, &ignored);
}

static hd_gpu_need *gather_needs(const hd_gpu_shares *self)
{
    const hd_job *job = self->job;
    hd_gpu_need *needs = hd_alloc(job->slot_count, sizeof(hd_gpu_need));
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        bool uses_all = hd_gpu_pickers(job, role) &&
                        (framework_of(job)->uses_all_gpus || hd_launcher_is_in(job, role));
        for (int slot = role->first_slot; slot < role->first_slot + role->instances; slot++) {
            hd_ready_message offer = offer_of(self, slot);
            hd_slot_shape shape = hd_job_shape_of(job, slot);
            hd_role own = {.procs = shape.procs, .gpus = shape.gpus};
            if (self->offers[slot] && hd_slot_pool_grant(self->pool, slot))
                needs[slot] = (hd_gpu_need){
                    {hd_slot_pool_host(self->pool, slot), HD_MAX(shape.gpus, 0), offer.gpus},
                    offer.gpu_costs,
                    hd_gpu_pickers(job, &own),
                    uses_all,
                    hd_gpu_is_auxiliary(role),
                    offer.gpus_are_listed};
        }
    }
    return needs;
}

/* Whether the tasks of the run, or of each trial, are to be the processes of one node. They then
 * count their local ranks together, and see the same devices. On a cluster that would depend on
 * where they land, which a script cannot know. And a task with a folder of its own must be local
 * rank 0, since only that one may download what the script needs. */
static bool is_one_node(const hd_gpu_shares *self, const hd_gpu_need *needs)
{
    const hd_job *job = self->job;
    if (self->is_remote || !framework_of(job)->tasks_share_node || hd_job_has_own_workdir(job))
        return false;
    const hd_gpu_need *first = NULL;
    int64_t ranks = 0;
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        if (role->kind != HD_KIND_TASK)
            continue;
        const hd_gpu_need *need = &needs[role->first_slot];
        first = first ?: need;
        ranks += role->instances * role->procs / (job->lanes ?: 1);
        if (need->procs != 1 || need->uses_all ||
            (need->claim.visible != first->claim.visible &&
             !json_equal(need->claim.visible, first->claim.visible)))
            return false;
    }
    /* With too few devices, a local rank would name one that does not exist. So it would with the
     * parts of a split GPU, of which CUDA shows a process only the first. */
    size_t devices = first ? json_array_size(first->claim.visible) : 0;
    for (size_t i = 0; i < devices; i++)
        if (hd_starts_with(hd_gpu_identity(json_array_get(first->claim.visible, i)), "MIG-"))
            return false;
    return ranks > 1 && (!devices || devices >= (size_t)ranks);
}

/* For each slot, the one whose need stands for it. The caller frees. */
static int *join_needs(const hd_job *job, hd_gpu_need *needs, bool one_node)
{
    int *leaders = hd_alloc(job->slot_count, sizeof(int));
    HD_AUTO(memory) hd_gpu_need **firsts = hd_alloc(job->lanes ?: 1, sizeof(hd_gpu_need *));
    for (int slot = 0; slot < job->slot_count; slot++) {
        leaders[slot] = slot;
        if (!one_node || hd_job_role_of(job, slot)->kind != HD_KIND_TASK)
            continue;
        hd_gpu_need **first = &firsts[job->lanes ? hd_sweep_lane_of(job, slot) : 0];
        if (!*first) {
            *first = &needs[slot];
            continue;
        }
        leaders[slot] = (int)(*first - needs);
        (*first)->procs++;
        /* It picks nothing, but its costs tell of the devices that were held for it. */
        needs[slot] = (hd_gpu_need){needs[slot].claim, needs[slot].costs, .is_auxiliary = true};
    }
    return leaders;
}

/* What an agent is told: the devices to hold, how many its processes see, and CUDA's variables
 * unless those are to be left alone. */
static json_t *describe_plan(hd_ready_message offer, const hd_gpu_need *need, const json_t *picked,
                             const json_t *visible)
{
    json_t *plan = hd_must(json_pack("{si}", "count", (int)json_array_size(visible))), *device;
    size_t index;
    json_array_foreach (picked, index, device)
        json_object_set_new(hd_json_child(plan, "holds"), hd_gpu_identity(device), json_true());
    if (!visible ||
        (!need->claim.wanted && json_equal(visible, need->claim.visible) && !offer.broken_gpus))
        return plan;
    HD_AUTO(strings) hd_strings ids = {0};
    json_array_foreach (visible, index, device) {
        hd_strings_add(&ids, hd_json_text(device, "id", ""));
        if (hd_json_flag(device, "by_bus"))
            json_object_set_new(plan, "by_bus", json_true());
    }
    HD_AUTO(text) char *list = hd_strings_join(&ids, ",");
    hd_json_set_text(plan, "visible", list);
    return plan;
}

/* Adds the lists `gpus`, which the record shows and samples for each slot, and `gpu_plans`. A slot
 * that joined another's need gets that one's part. */
static void deal(const hd_gpu_shares *self, const hd_gpu_need *needs, const int *leaders,
                 json_t *parts, hd_launch_message *launch)
{
    HD_AUTO(memory) size_t *dealt = hd_alloc(self->job->slot_count, sizeof(size_t));
    json_t *shares = hd_must(json_array()), *plans = hd_must(json_array());
    for (int slot = 0; slot < self->job->slot_count; slot++) {
        const hd_role *role = hd_job_role_of(self->job, slot);
        json_t *part = json_array_get(parts, leaders[slot]);
        json_array_set(parts, slot, part);
        json_t *picked = json_object_get(part, "picked"),
               *visible = json_object_get(part, "visible");
        bool is_joined = launch->one_node && role->kind == HD_KIND_TASK;
        bool only_looks = needs[slot].procs && needs[slot].is_auxiliary;
        HD_AUTO(json) json_t *own = hd_must(json_array());
        if (is_joined)
            json_array_append(own, json_array_get(picked, dealt[leaders[slot]]++));
        else if (!only_looks)
            json_array_extend(own, picked);
        json_t *plan = describe_plan(offer_of(self, slot), &needs[slot], own, visible);
        json_array_append_new(plans, plan);
        /* One whose variables are left alone has none here; its agent reports what it sees. */
        if (is_joined || only_looks)
            json_array_append(shares, own);
        else
            json_array_append_new(shares, json_object_get(plan, "visible") ? json_incref(visible)
                                                                           : json_array());
    }
    launch->gpus = shares;
    launch->gpu_plans = plans;
}

int hd_gpu_shares_plan(hd_gpu_shares *self, hd_launch_message *launch, hd_error *err)
{
    const hd_job *job = self->job;
    HD_AUTO(memory) hd_gpu_need *needs = gather_needs(self);
    launch->one_node = is_one_node(self, needs);
    bool has_any = false;
    for (int slot = 0; slot < job->slot_count; slot++)
        has_any = has_any || needs[slot].claim.visible || needs[slot].claim.wanted;
    if (!has_any)
        return 0;
    HD_AUTO(memory) int *leaders = join_needs(job, needs, launch->one_node);
    int unmet;
    HD_AUTO(json) json_t *parts = hd_gpu_plan(needs, job->slot_count, &unmet);
    name_broken(self);
    if (!parts)
        return explain_shortage(self, &needs[unmet].claim, unmet, err);
    deal(self, needs, leaders, parts, launch);
    announce(self, launch->gpus, parts);
    return 0;
}

void hd_gpu_shares_describe(const hd_gpu_shares *self, int slot, hd_order_message *order)
{
    hd_launch_message launch = last_launch(self);
    json_t *devices = json_array_get(launch.gpus, slot);
    order->gpus = json_array_size(devices) ? devices : NULL;
    order->gpu_plan = json_array_get(launch.gpu_plans, slot);
    order->one_node = launch.one_node && hd_job_role_of(self->job, slot)->kind == HD_KIND_TASK;
}
