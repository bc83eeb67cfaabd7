#ifndef HD_ENGINE_KUBERNETES_TUNNEL_H
#define HD_ENGINE_KUBERNETES_TUNNEL_H
#include "base/json.h"

/* A connection to a pod's port through the API server, as `kubectl port-forward` has. A thread
 * carries the bytes. */
typedef struct hd_kube_tunnel hd_kube_tunnel;

/* Takes the non-blocking socket over, also if it fails. */
hd_kube_tunnel *hd_kube_tunnel_start(const json_t *handle, const char *pod, int port, int socket,
                                     hd_error *err);

/* Sends what the socket has already given, and frees the tunnel. Accepts NULL. */
void hd_kube_tunnel_cut(hd_kube_tunnel *tunnel);

/* The engine's functions, for the coordinator's pod. */
void *hd_kube_open_tunnel(const json_t *handle, int port, int *fd, hd_error *err);
void hd_kube_close_tunnel(void *tunnel);

#endif
