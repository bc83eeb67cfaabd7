/* The client creates all of a run's objects, and Kubernetes' Job controller replaces the pods that
 * end. No pod has a right to the API, so the coordinator has nothing to ask for: it lets in the
 * agents that arrive, and a slot that it gives back ends its own pod. */
#include "engine/engine.h"
#include "engine/kubernetes/check.h"
#include "engine/kubernetes/doctor.h"
#include "engine/kubernetes/forward.h"
#include "engine/kubernetes/job_state.h"
#include "engine/kubernetes/node.h"
#include "engine/kubernetes/options.h"
#include "engine/kubernetes/submit.h"
#include "engine/kubernetes/tunnel.h"

static void *open_engine(const hd_engine_host *host, json_t **handle, hd_error *err)
{
    (void)host, (void)err;
    return *handle = hd_kube_own_handle();
}

static void leave_to_the_job(void *engine, int slot, int grant)
{
    (void)engine, (void)slot, (void)grant;
}

static void close_engine(void *engine, const json_t *summary)
{
    (void)engine, (void)summary;
}

/* The reader that saw the run's end has deleted its Job. */
static bool has_closed(const json_t *handle)
{
    (void)handle;
    return true;
}

const hd_engine hd_kubernetes_engine = {
    .name = "kubernetes",
    .traits = {.is_remote = true,
               .is_submitted = true,
               .sizes_roles = true,
               .replaces_slots = true,
               .has_successors = true,
               .outlives_coordinator = true,
               .slots_arrive = true,
               .client_explains_waits = true,
               .listens_everywhere = true},
    .options = (hd_option_group *const[]){&hd_kube_option_group, NULL},
    .check = hd_kube_check,
    .submit = hd_kube_submit,
    .kill = hd_kube_kill,
    .job_state = hd_kube_job_state,
    .has_closed = has_closed,
    .clean_up = hd_kube_clean_up,
    .explain_loss = hd_kube_explain_loss,
    .open_tunnel = hd_kube_open_tunnel,
    .close_tunnel = hd_kube_close_tunnel,
    .open_forward = hd_kube_open_forward,
    .close_forward = hd_kube_close_forward,
    .list_objects = hd_kube_list_objects,
    .doctor = &hd_kube_doctor,
    .node = &hd_kube_node,
    .own_address = hd_kube_own_address,
    .open = open_engine,
    .request = leave_to_the_job,
    .release = leave_to_the_job,
    .close = close_engine,
};
