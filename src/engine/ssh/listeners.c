#include "engine/ssh/listeners.h"

#include <event2/listener.h>
#include <netinet/tcp.h>
#include <sys/queue.h>

#include "base/net.h"

enum { BACKLOG = 4096, CROWDED_MS = 1000 };

typedef struct listener {
    hd_ssh_tunnel *tunnel;
    char *target;
    bool is_store;
    struct evconnlistener *accepting;
    struct event *retry;
    LIST_ENTRY(listener) others;
} listener;

struct hd_ssh_listeners {
    struct event_base *loop;
    hd_ssh_tunnel *tunnel;
    LIST_HEAD(, listener) all;
};

hd_ssh_listeners *hd_ssh_listeners_new(struct event_base *loop, hd_ssh_tunnel *tunnel)
{
    hd_ssh_listeners *self = HD_NEW(hd_ssh_listeners);
    *self = (hd_ssh_listeners){loop, tunnel};
    return self;
}

static void on_connection(struct evconnlistener *accepting, int socket, struct sockaddr *from,
                          int len, void *context)
{
    (void)accepting;
    (void)from;
    (void)len;
    const listener *one = context;
    if (one->is_store && !hd_net_peer_is_our_user(socket)) {
        close(socket);
        return;
    }
    if (!one->is_store)
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    hd_ssh_tunnel_carry(one->tunnel, socket, one->target, one->is_store);
}

/* Out of descriptors, the connection stays due, and the loop would spin. */
static void on_error(struct evconnlistener *accepting, void *context)
{
    const listener *one = context;
    evconnlistener_disable(accepting);
    hd_loop_after(one->retry, CROWDED_MS);
}

HD_CALLBACK(on_retry)
{
    const listener *one = context;
    evconnlistener_enable(one->accepting);
}

/* Takes the bound socket over. */
static void add(hd_ssh_listeners *self, int socket, const char *target, bool is_store)
{
    if (socket < 0 || listen(socket, BACKLOG) < 0) {
        hd_drop_fd(&socket);
        return;
    }
    listener *one = HD_NEW(listener);
    *one = (listener){
        self->tunnel, hd_copy(target), is_store,
        hd_must(evconnlistener_new(self->loop, on_connection, one,
                                   LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, socket)),
        hd_loop_timer(self->loop, on_retry, one)};
    evconnlistener_set_error_cb(one->accepting, on_error);
    LIST_INSERT_HEAD(&self->all, one, others);
}

void hd_ssh_listeners_add_store(hd_ssh_listeners *self, const char *name)
{
    add(self, hd_net_bind_name(SOCK_STREAM, name), name, true);
}

void hd_ssh_listeners_add(hd_ssh_listeners *self, const char *endpoint)
{
    struct sockaddr_storage where;
    int len = sizeof where;
    if (evutil_parse_sockaddr_port(endpoint, (struct sockaddr *)&where, &len) < 0)
        return;
    int fd = socket(where.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && (evutil_make_listen_socket_reuseable(fd) < 0 ||
                    bind(fd, (struct sockaddr *)&where, len) < 0))
        hd_drop_fd(&fd);
    add(self, fd, endpoint, false);
}

void hd_ssh_listeners_remove(hd_ssh_listeners *self, const char *endpoint)
{
    for (listener *one = LIST_FIRST(&self->all), *next; one; one = next) {
        next = LIST_NEXT(one, others);
        if (endpoint && !hd_equal(one->target, endpoint))
            continue;
        LIST_REMOVE(one, others);
        evconnlistener_free(one->accepting);
        event_free(one->retry);
        free(one->target);
        free(one);
    }
}

void hd_ssh_listeners_free(hd_ssh_listeners *self)
{
    hd_ssh_listeners_remove(self, NULL);
    free(self);
}
