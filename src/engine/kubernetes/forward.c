#include "engine/kubernetes/forward.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/net.h"
#include "base/thread.h"
#include "engine/kubernetes/tunnel.h"

/* Other users of this machine can connect too, so the oldest makes room for the next. */
enum { MOST_CONNECTIONS = 32 };

typedef struct {
    json_t *handle;
    char *pod;
    int port;
    hd_port own;
    pthread_t thread;
    hd_kube_tunnel *tunnels[MOST_CONNECTIONS];
} forward;

static void *accept_all(void *context)
{
    forward *self = context;
    struct pollfd listener = {self->own.socket, POLLIN};
    for (size_t count = 0; poll(&listener, 1, -1) < 0 || listener.revents == POLLIN;) {
        int fd = accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0)
            continue;
        hd_kube_tunnel **place = &self->tunnels[count++ % MOST_CONNECTIONS];
        hd_kube_tunnel_cut(*place);
        hd_error ignored; /* the connection is closed */
        *place = hd_kube_tunnel_start(self->handle, self->pod, self->port, fd, &ignored);
    }
    return NULL;
}

static void free_forward(forward *self)
{
    for (size_t i = 0; i < MOST_CONNECTIONS; i++)
        hd_kube_tunnel_cut(self->tunnels[i]);
    hd_port_release(&self->own);
    json_decref(self->handle);
    free(self->pod);
    free(self);
}

void *hd_kube_open_forward(const json_t *handle, const char *pod, int port, int *own_port,
                           hd_error *err)
{
    forward *self = HD_NEW(forward);
    *self = (forward){json_deep_copy(handle), hd_copy(pod), port, HD_NO_PORT};
    if (hd_port_reserve("127.0.0.1", false, (hd_port_range){0}, 0, &self->own, err) == 0) {
        *own_port = self->own.number;
        int cause = listen(self->own.socket, MOST_CONNECTIONS) < 0
                        ? errno
                        : hd_thread_start(&self->thread, accept_all, self);
        if (!cause)
            return self;
        hd_fail(err, cause, NULL, "forwarding a port");
    }
    free_forward(self);
    return NULL;
}

void hd_kube_close_forward(void *opened)
{
    forward *self = opened;
    shutdown(self->own.socket, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    free_forward(self);
}
