#ifndef HD_ENGINE_KUBERNETES_OBJECTS_H
#define HD_ENGINE_KUBERNETES_OBJECTS_H
#include "engine/kubernetes/pod.h"

/* A run's objects. The coordinator's Job owns all the others, so they go when it does. The caller
 * owns each result. */

json_t *hd_kube_coordinator_job(const hd_kube_plan *plan);

/* An array: an indexed Job for each role, and one for the spares. */
json_t *hd_kube_role_jobs(const hd_kube_plan *plan);

/* Both hold base64. */
json_t *hd_kube_secret(const hd_kube_plan *plan, const char *launch_context);
json_t *hd_kube_runtime_part(const hd_kube_plan *plan, int part, const char *bytes);

#endif
