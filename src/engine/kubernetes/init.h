#ifndef HD_ENGINE_KUBERNETES_INIT_H
#define HD_ENGINE_KUBERNETES_INIT_H
#include "record/run.h"

/* A pod's first process. It passes signals to the role, which is its child, and outlives that,
 * since all else in a container is killed when it exits. Its exit status tells the Job whether to
 * replace the pod.
 *
 * Each function forks, and returns only in the child, or with an error. */

int hd_kube_init_coordinator(const hd_run *run, hd_error *err);

/* It also prints the logs in this directory. */
int hd_kube_init_slot(const hd_run *run, const char *log_dir, hd_error *err);

/* Whether the store says that the run has ended. */
bool hd_kube_run_has_ended(const hd_run *run);

#endif
