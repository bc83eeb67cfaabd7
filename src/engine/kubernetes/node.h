#ifndef HD_ENGINE_KUBERNETES_NODE_H
#define HD_ENGINE_KUBERNETES_NODE_H
#include "engine/host.h"
#include "engine/node.h"

/* The start of a role in a pod. */

extern const hd_node_ops hd_kube_node;

int hd_kube_own_address(const hd_job *job, hd_address *address, hd_error *err);

/* In the coordinator: the run's handle, with this pod in it. The caller owns it. */
json_t *hd_kube_own_handle(void);

#endif
