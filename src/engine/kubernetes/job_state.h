#ifndef HD_ENGINE_KUBERNETES_JOB_STATE_H
#define HD_ENGINE_KUBERNETES_JOB_STATE_H
#include "engine/job_state.h"
#include "engine/kubernetes/api.h"
#include "protocol/fault.h"
#include "record/run.h"

/* What a client does with a run that it finds again. A handle names the cluster, the namespace and
 * the coordinator's Job. A coordinator adds its own pod, as "pod". */

json_t *hd_kube_handle(const hd_kube_api *api, const char *id, const char *uid);

/* Only a server of the reader's own kubeconfig is ever asked. Borrows from the handle. */
int hd_kube_open_handle(const json_t *handle, hd_kube_api *api, hd_error *err);

hd_job_state hd_kube_job_state(const json_t *handle, char **news);
char *hd_kube_explain_loss(const json_t *handle, const char *place, hd_fault_kind *kind);
int hd_kube_kill(const json_t *handle, const char *why, hd_error *err);
void hd_kube_clean_up(const hd_run *run, const json_t *handle);

#endif
