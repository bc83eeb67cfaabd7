#include "coordinator/acceptor.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/queue.h>

#include "base/process.h"
#include "protocol/pending.h"

/* A handshake is pending for two turns of the loop and a round trip. If the limit on files allows,
 * there is room for the whole gang besides this many, since it arrives at once. */
enum { ACCEPTS_IN_A_TURN = 32, FEWEST_PENDING = 512 };
/* For the record, the engine, a service, clients, and a page with its own pending connections. */
enum { OTHER_FILES = 256 };

typedef struct newcomer {
    hd_acceptor *acceptor;
    hd_link *link;
    int fd, idle_beats;
    LIST_ENTRY(newcomer) others;
} newcomer;

struct hd_acceptor {
    struct event_base *loop;
    hd_acceptor_handler *handler;
    void *context;
    hd_listener listener;
    struct event *accepting;
    hd_pending *pending; /* NULL on a Unix socket */
    LIST_HEAD(, newcomer) newcomers;
};

/* Returns its link. */
static hd_link *forget(newcomer *one)
{
    hd_link *link = one->link;
    LIST_REMOVE(one, others);
    free(one);
    return link;
}

static void on_first_message(void *context, hd_link *link, const hd_message *message)
{
    newcomer *one = context;
    hd_acceptor *self = one->acceptor;
    if (message && self->pending)
        hd_pending_remove(self->pending, one->fd);
    forget(one);
    if (message)
        self->handler(self->context, link, message);
    else
        hd_link_free(link);
}

HD_CALLBACK(on_connection)
{
    hd_acceptor *self = context;
    for (int i = 0; i < ACCEPTS_IN_A_TURN; i++) {
        int accepted = hd_listener_accept(&self->listener);
        /* The connection stays due, so the loop would spin. The next beat listens again. */
        if (accepted < 0 && (errno == EMFILE || errno == ENFILE))
            event_del(self->accepting);
        if (accepted < 0)
            return;
        newcomer *one = HD_NEW(newcomer);
        hd_route routes = HD_NEWCOMER_TO_COORDINATOR | HD_CLIENT_TO_COORDINATOR;
        *one = (newcomer){self, hd_link_open(self->loop, accepted, routes, on_first_message, one),
                          accepted};
        LIST_INSERT_HEAD(&self->newcomers, one, others);
        if (self->pending) {
            hd_link_secure(one->link, self->listener.secret, true);
            hd_pending_add(self->pending, accepted);
        }
    }
}

/* For a local run, the client has checked the limit already. */
static int make_room(hd_acceptor *self, int slots, hd_error *err)
{
    int64_t limit = hd_process_raise_file_limit();
    int64_t needed = (int64_t)slots + OTHER_FILES + FEWEST_PENDING;
    if (needed > limit)
        return hd_fail(err, 0,
                       "use fewer instances, or have the nodes' hard limit (`ulimit -Hn`) raised",
                       "the coordinator of %d tasks needs %" PRId64
                       " open files, and its node's limit is %" PRId64,
                       slots, needed, limit);
    self->pending = hd_pending_new(FEWEST_PENDING + HD_MIN(limit - needed, slots));
    return 0;
}

hd_acceptor *hd_acceptor_open(struct event_base *loop, const hd_job *job, const hd_address *own,
                              bool everywhere, const char *secret, hd_acceptor_handler *handler,
                              void *context, char **address, hd_error *err)
{
    hd_acceptor *self = HD_NEW(hd_acceptor);
    *self = (hd_acceptor){loop, handler, context, HD_NO_LISTENER};
    if (secret ? make_room(self, hd_job_pool_size(job), err) < 0 ||
                     hd_listener_open_tls(&self->listener, own, everywhere, job->ports, secret,
                                          address, err) < 0
               : hd_listener_open_unix(&self->listener, address, err) < 0) {
        hd_acceptor_close(self);
        return NULL;
    }
    self->accepting = hd_loop_watch(loop, self->listener.socket, on_connection, self);
    return self;
}

void hd_acceptor_close(hd_acceptor *self)
{
    if (!self)
        return;
    for (newcomer *one = LIST_FIRST(&self->newcomers), *next; one; one = next) {
        next = LIST_NEXT(one, others);
        hd_link_free(forget(one));
    }
    hd_loop_drop(&self->accepting);
    hd_listener_close(&self->listener);
    hd_pending_free(self->pending);
    free(self);
}

void hd_acceptor_beat(hd_acceptor *self)
{
    event_add(self->accepting, NULL);
    for (newcomer *one = LIST_FIRST(&self->newcomers), *next; one; one = next) {
        next = LIST_NEXT(one, others);
        if (++one->idle_beats > HD_SILENT_BEATS)
            hd_link_free(forget(one));
    }
}
