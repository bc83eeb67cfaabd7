#ifndef HD_ENGINE_KUBERNETES_CREDENTIALS_H
#define HD_ENGINE_KUBERNETES_CREDENTIALS_H
#include "engine/kubernetes/kubeconfig.h"
#include "fs/http/request.h"

/* What a context's user shows the API server, and how that server is checked. Any thread may ask.
 */
typedef struct hd_kube_credentials hd_kube_credentials;

/* Borrows the context. The result lasts as long as the process. */
hd_kube_credentials *hd_kube_credentials_new(const hd_kube_context *context);

/* Adds the headers, and sets the files in `access`, which are borrowed. This runs the user's
 * plug-in, if its last answer has expired. */
int hd_kube_credentials_apply(hd_kube_credentials *credentials, hd_strings *headers,
                              hd_server_access *access, hd_error *err);

/* For credentials that the server refused. False if new ones would be the same. */
bool hd_kube_credentials_expire(hd_kube_credentials *credentials);

#endif
