#ifndef HD_ENGINE_KUBERNETES_REASONS_H
#define HD_ENGINE_KUBERNETES_REASONS_H
#include "engine/kubernetes/api.h"
#include "protocol/fault.h"

/* Why a run's pods wait or have ended, from their status and their events. Each text is the
 * caller's to free, and is NULL if Kubernetes gives no reason. */

/* The run's objects of this resource, or the events of one object: arrays that the caller owns, and
 * NULL if they cannot be had. `fields` is an encoded selector, and may be empty. */
json_t *hd_kube_list_of_run(const hd_kube_api *api, const char *resource, const char *id,
                            const char *fields);
json_t *hd_kube_events_of(const hd_kube_api *api, const char *name);

/* `pods` are those of the run that are not running. */
char *hd_kube_explain_wait(const hd_kube_api *api, const char *id, const json_t *pods);

/* The words follow a task's name. The pod is NULL if it no longer exists. */
char *hd_kube_explain_end(const hd_kube_api *api, const char *name, const json_t *pod,
                          hd_fault_kind *kind);

/* The state in which the pod's container ended, borrowed; or NULL. */
const json_t *hd_kube_termination(const json_t *pod);

#endif
