#ifndef HD_ENGINE_KUBERNETES_CHECK_H
#define HD_ENGINE_KUBERNETES_CHECK_H
#include "engine/kubernetes/api.h"
#include "engine/kubernetes/pod.h"

/* An id of the usual length, for objects that are only checked or shown. */
#define HD_KUBE_SAMPLE_ID "00000000-000000-000000"

/* The cluster and the namespace that the job names. */
int hd_kube_open_for(const hd_job *job, hd_kube_api *api, hd_error *err);

/* Has the API server admit the role's pod, without creating it. The role is NULL for the
 * coordinator. The cause is EDQUOT if it only has to wait for quota. */
int hd_kube_check_pod(const hd_kube_api *api, const hd_kube_plan *plan, const hd_role *role,
                      hd_error *err);

/* Refuses a store that the pods could not use. */
int hd_kube_check_store(const hd_kube_plan *plan, const char *store, hd_error *err);

int hd_kube_check(hd_job *job, hd_error *err);

#endif
