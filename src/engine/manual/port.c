#include "engine/manual/port.h"

#include <errno.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "engine/rendezvous.h"
#include "protocol/pending.h"
#include "protocol/tls.h"

enum { FEWEST_PENDING = 64, PAUSE_MS = 100 };

typedef struct newcomer {
    hd_rendezvous_port *port;
    hd_link *link;
    int fd;
    hd_address reached;
    LIST_ENTRY(newcomer) others;
} newcomer;

struct hd_rendezvous_port {
    struct event_base *loop;
    hd_rendezvous_port_handler *handler;
    void *context;
    char *key;
    hd_port port;
    struct event *accepting, *pause;
    hd_pending *pending;
    LIST_HEAD(, newcomer) newcomers;
};

static void on_first_message(void *context, hd_link *link, const hd_message *message)
{
    HD_AUTO(memory) newcomer *one = context;
    hd_rendezvous_port *self = one->port;
    LIST_REMOVE(one, others);
    hd_pending_remove(self->pending, one->fd);
    if (message)
        self->handler(self->context, link, message, &one->reached);
    else
        hd_link_free(link);
}

HD_CALLBACK(on_connection)
{
    hd_rendezvous_port *self = context;
    int accepted = accept4(self->port.socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted < 0) { /* without a free descriptor it stays readable, and the loop would spin */
        event_del(self->accepting);
        hd_loop_after(self->pause, PAUSE_MS);
        return;
    }
    newcomer *one = HD_NEW(newcomer);
    hd_route routes = HD_NODE_TO_RENDEZVOUS | HD_NEWCOMER_TO_COORDINATOR;
    *one = (newcomer){self, hd_link_open(self->loop, accepted, routes, on_first_message, one),
                      accepted, hd_rendezvous_keep_alive(accepted)};
    LIST_INSERT_HEAD(&self->newcomers, one, others);
    hd_link_secure(one->link, self->key, true);
    hd_pending_add(self->pending, accepted);
}

HD_CALLBACK(on_pause_over)
{
    event_add(((const hd_rendezvous_port *)context)->accepting, NULL);
}

static int start_listening(hd_rendezvous_port *self, const hd_job *job, hd_error *err)
{
    const hd_rendezvous *rendezvous = hd_rendezvous_of(job);
    hd_address address = {""};
    hd_error ignored; /* a host need not know itself by the name that the others use */
    hd_rendezvous_resolve(rendezvous->host, &address, &ignored);
    if (!(self->key = hd_rendezvous_key(job, err)) || hd_tls_load(err) < 0 ||
        hd_rendezvous_reserve_port(&address, rendezvous->port, &self->port, err) < 0)
        return -1;
    if (listen(self->port.socket, SOMAXCONN) < 0)
        return hd_fail(err, errno, NULL, "listening on port %d", rendezvous->port);
    self->accepting = hd_loop_watch(self->loop, self->port.socket, on_connection, self);
    self->pause = hd_loop_timer(self->loop, on_pause_over, self);
    return 0;
}

hd_rendezvous_port *hd_rendezvous_port_open(struct event_base *loop, const hd_job *job,
                                            hd_rendezvous_port_handler *handler, void *context,
                                            hd_error *err)
{
    hd_rendezvous_port *self = HD_NEW(hd_rendezvous_port);
    *self = (hd_rendezvous_port){loop, handler, context, .port = HD_NO_PORT,
                                 .pending = hd_pending_new(FEWEST_PENDING + job->slot_count)};
    if (start_listening(self, job, err) == 0)
        return self;
    hd_rendezvous_port_free(self);
    return NULL;
}

void hd_rendezvous_port_stop_listening(hd_rendezvous_port *self)
{
    hd_loop_drop(&self->accepting);
    hd_loop_drop(&self->pause);
    hd_drop_fd(&self->port.socket);
    for (newcomer *one = LIST_FIRST(&self->newcomers), *next; one; one = next) {
        next = LIST_NEXT(one, others);
        on_first_message(one, one->link, NULL);
    }
}

void hd_rendezvous_port_free(hd_rendezvous_port *self)
{
    hd_rendezvous_port_stop_listening(self);
    hd_port_release(&self->port);
    hd_pending_free(self->pending);
    free(self->key);
    free(self);
}
