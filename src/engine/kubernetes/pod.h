#ifndef HD_ENGINE_KUBERNETES_POD_H
#define HD_ENGINE_KUBERNETES_POD_H
#include "job/job.h"

/* A run's pods: Howdah's defaults, then the user's template, then the flags. */

/* In a pod. The first has the launch context and the parts of the runtime, and the second is the
 * pod's own disk. */
#define HD_KUBE_INPUT "/howdah/input"
#define HD_KUBE_DISK "/howdah/disk"
#define HD_KUBE_LAUNCH_CONTEXT "launch-context"

/* A pod's variables. The coordinator's has no role. */
#define HD_KUBE_POD "HOWDAH_POD"
#define HD_KUBE_POD_NODE "HOWDAH_POD_NODE"
#define HD_KUBE_POD_IP "HOWDAH_POD_IP"
#define HD_KUBE_POD_FIRST_SLOT "HOWDAH_POD_FIRST_SLOT"

/* Every object of a run has the first label, whose value is the run's id. */
#define HD_KUBE_RUN_LABEL "howdah/run"
#define HD_KUBE_ROLE_LABEL "howdah/role"

/* The run's objects are named this, and then its id. */
#define HD_KUBE_PREFIX "howdah-"

typedef struct {
    const hd_job *job;
    const char *id;
    json_t *template; /* with `metadata` and `spec`, and one container */
    int runtime_parts;
} hd_kube_plan;

/* Reads the template, and checks the flags that go into a pod. Borrows the job and the id. */
int hd_kube_plan_init(hd_kube_plan *plan, const hd_job *job, const char *id, hd_error *err);
void hd_drop_kube_plan(hd_kube_plan *plan);

/* A pod's `metadata` and `spec`, which the caller owns. The role is NULL for the coordinator. */
json_t *hd_kube_pod(const hd_kube_plan *plan, const hd_role *role, int first_slot);

/* Whether this pod has the path on a volume that is not its own alone. */
bool hd_kube_pod_shares(const json_t *pod, const char *path);

#endif
