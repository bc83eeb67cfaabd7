#ifndef HD_ENGINE_KUBERNETES_FORWARD_H
#define HD_ENGINE_KUBERNETES_FORWARD_H
#include "base/json.h"

/* A port on this machine's loopback, each connection to which gets a tunnel to a pod's port. */

void *hd_kube_open_forward(const json_t *handle, const char *pod, int port, int *own_port,
                           hd_error *err);
void hd_kube_close_forward(void *forward);

#endif
