#ifndef HD_ENGINE_KUBERNETES_API_H
#define HD_ENGINE_KUBERNETES_API_H
#include "base/json.h"
#include "fs/http/request.h"

/* One namespace of a cluster, as the client's user may reach it. Calls block, and any thread may
 * make them. */
typedef struct {
    struct hd_kube_server *server; /* lasts as long as the process, and so do the texts */
    const char *url, *context;     /* the context is NULL for a pod's own account */
    const char *namespace;
} hd_kube_api;

/* Either name is NULL for kubeconfig's own choice, and the namespace is borrowed. If `falls_back`,
 * a context that does not exist stands for the current one. Nothing is sent. */
int hd_kube_api_open(hd_kube_api *api, const char *context, bool falls_back, const char *namespace,
                     hd_error *err);

typedef struct {
    const char *method;
    const char *resource; /* in the namespace, such as "pods"; or else a whole path */
    const char *name;     /* NULL for the collection */
    const char *query;    /* already encoded; may be NULL */
    const json_t *body;   /* may be NULL */
    bool is_brief;        /* only the answer's metadata is wanted */
    bool is_tried_once;
} hd_kube_call;

/* Returns the answer, which the caller owns. The cause is ENOENT, EEXIST, EACCES or EINVAL for a
 * refusal, and EAGAIN if the server stayed away. */
json_t *hd_kube_api_call(const hd_kube_api *api, const hd_kube_call *call, hd_error *err);

/* Connects for a call that changes the protocol. Returns what hd_request_connect does, and adds the
 * lines that the request is to begin with. */
void *hd_kube_api_connect(const hd_kube_api *api, const hd_kube_call *call, hd_strings *lines,
                          hd_error *err);

#endif
