#ifndef HD_ENGINE_KUBERNETES_KUBECONFIG_H
#define HD_ENGINE_KUBERNETES_KUBECONFIG_H
#include "base/json.h"

/* One context of the user's kubeconfig, or the account of the pod that this process is in. The
 * cluster and the user have kubeconfig's members, with absolute paths. */
typedef struct {
    char *name; /* NULL for a pod's account */
    char *namespace;
    json_t *cluster, *user;
} hd_kube_context;

/* `name` is NULL for the current context. If `falls_back`, so is one that does not exist. */
int hd_kube_context_load(const char *name, bool falls_back, hd_kube_context *context,
                         hd_error *err);

/* Accepts {0}. */
void hd_drop_kube_context(hd_kube_context *context);

#endif
