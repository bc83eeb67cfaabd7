/* XGBoost 2.1 and later: the variables, and the tracker through which workers find their ring.
 *
 * Each command comes on a connection of its own. Both sides send MAGIC. The worker then sends
 * two messages, each a native int32 length and JSON: who it is, and the command. */
#include <arpa/inet.h>
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/units.h"
#include "framework/framework.h"

enum { MAGIC = 0xff99, LONGEST_MESSAGE = 1 << 20, HANDSHAKE_MS = 60000 };
enum { START = 1, SHUTDOWN = 2, FAILED = 3, PRINT = 4 };

#define HOW_TO_JOIN                                                                                \
    "train inside xgboost.collective.CommunicatorContext(dmlc_tracker_uri=, "                      \
    "dmlc_tracker_port=, dmlc_task_id=), with the values of DMLC_TRACKER_URI, "                    \
    "DMLC_TRACKER_PORT (as an int) and DMLC_TASK_ID; this needs XGBoost 2.1 or later"

typedef struct caller {
    struct tracker *tracker;
    struct bufferevent *socket;
    hd_address address;
    bool greeted, waiting;
    char *task_id; /* NULL until it has said who it is */
    int64_t port;
    LIST_ENTRY(caller) others;
} caller;

typedef struct tracker {
    hd_service_host host;
    struct evconnlistener *listener;
    struct event *deadline;
    LIST_HEAD(, caller) callers;
    int waiting;
    bool ring_formed;
} tracker;

static void hang_up(caller *worker)
{
    if (worker->waiting && --worker->tracker->waiting == 0)
        event_del(worker->tracker->deadline);
    LIST_REMOVE(worker, others);
    bufferevent_free(worker->socket);
    free(worker->task_id);
    free(worker);
}

/* Takes the message over. */
static void send_message(caller *worker, json_t *message)
{
    HD_AUTO(text) char *text = hd_json_line(message);
    int32_t len = (int32_t)strlen(text);
    bufferevent_write(worker->socket, &len, sizeof len);
    bufferevent_write(worker->socket, text, len);
    json_decref(message);
}

/* Ids are Howdah's ranks, so with them in numeric order XGBoost's ranks are the same. */
static int by_task_id(const void *a, const void *b)
{
    return strverscmp((*(caller *const *)a)->task_id, (*(caller *const *)b)->task_id);
}

/* Each worker learns who is next, derives its own rank from that, and links up unaided. */
static void form_ring(tracker *self)
{
    HD_AUTO(memory) caller **ring = hd_alloc(self->waiting, sizeof(caller *));
    int size = 0;
    for (caller *worker = LIST_FIRST(&self->callers); worker; worker = LIST_NEXT(worker, others))
        if (worker->waiting)
            ring[size++] = worker;
    qsort(ring, size, sizeof(caller *), by_task_id);
    for (int rank = 0; rank < size; rank++) {
        int next = (rank + 1) % size;
        send_message(ring[rank], json_pack("{ss sI si}", "host", ring[next]->address.text, "port",
                                           (json_int_t)ring[next]->port, "rank", next));
        ring[rank]->waiting = false;
    }
    self->waiting = 0;
    self->ring_formed = true;
    event_del(self->deadline);
}

static void admit(caller *worker, const json_t *command)
{
    tracker *self = worker->tracker;
    worker->port = hd_json_int(command, "port", 0);
    if (worker->waiting || worker->port <= 0)
        return;
    worker->waiting = true;
    bufferevent_set_timeouts(worker->socket, NULL, NULL);
    send_message(worker, json_pack("{si}", "world_size", self->host.world_size));
    if (self->waiting++ == 0)
        hd_loop_after(self->deadline, self->host.job->start_timeout_ms);
    if (self->waiting == self->host.world_size)
        form_ring(self);
}

static void obey(caller *worker, const json_t *message)
{
    if (!worker->task_id) {
        worker->task_id = hd_copy(hd_json_text(message, "task_id", ""));
        return;
    }
    /* SHUTDOWN needs no answer. Nor are peers told of a failure: the gang stops them. */
    int64_t command = hd_json_int(message, "cmd", 0);
    const hd_service_host *host = &worker->tracker->host;
    if (command == START)
        admit(worker, message);
    else if (command == PRINT || command == FAILED)
        host->print(host->context, hd_json_text(message, "msg", ""));
}

static void on_data(struct bufferevent *socket, void *context)
{
    caller *worker = context;
    struct evbuffer *in = bufferevent_get_input(socket);
    for (int32_t len; evbuffer_copyout(in, &len, sizeof len) == sizeof len;) {
        if (worker->greeted ? len < 0 || len > LONGEST_MESSAGE : len != MAGIC) {
            hang_up(worker);
            return;
        }
        size_t size = sizeof len + (worker->greeted ? len : 0);
        if (evbuffer_get_length(in) < size)
            return;
        const char *bytes = (const char *)evbuffer_pullup(in, (ssize_t)size) + sizeof len;
        HD_AUTO(json) json_t *message = worker->greeted ? json_loadb(bytes, len, 0, NULL) : NULL;
        evbuffer_drain(in, size);
        worker->greeted = true;
        if (message)
            obey(worker, message);
    }
}

static void on_end(struct bufferevent *socket, short what, void *context)
{
    (void)socket;
    (void)what;
    hang_up(context);
}

static void on_connection(struct evconnlistener *listener, int fd, struct sockaddr *from, int len,
                          void *context)
{
    (void)len;
    tracker *self = context;
    caller *worker = HD_NEW(caller);
    worker->tracker = self;
    worker->socket = hd_must(
        bufferevent_socket_new(evconnlistener_get_base(listener), fd, BEV_OPT_CLOSE_ON_FREE));
    const void *address = from->sa_family == AF_INET
                              ? (const void *)&((struct sockaddr_in *)from)->sin_addr
                              : &((struct sockaddr_in6 *)from)->sin6_addr;
    inet_ntop(from->sa_family, address, worker->address.text, sizeof worker->address.text);
    LIST_INSERT_HEAD(&self->callers, worker, others);
    struct timeval patience = hd_clock_timeval(HANDSHAKE_MS);
    bufferevent_set_timeouts(worker->socket, &patience, NULL);
    bufferevent_setcb(worker->socket, on_data, NULL, on_end, worker);
    bufferevent_enable(worker->socket, EV_READ);
    bufferevent_write(worker->socket, &(int32_t){MAGIC}, sizeof(int32_t));
}

HD_CALLBACK(on_deadline)
{
    const tracker *self = context;
    HD_AUTO(text)
    char *message =
        hd_format("only %d of %d workers joined the XGBoost tracker within %s", self->waiting,
                  self->host.world_size, hd_show_duration(self->host.job->start_timeout_ms).text);
    self->host.fail(self->host.context, message, "raise --start-timeout, or " HOW_TO_JOIN);
}

static void *open_tracker(const hd_service_host *host, hd_error *err)
{
    tracker *self = HD_NEW(tracker);
    self->host = *host;
    self->listener = evconnlistener_new(host->loop, on_connection, self, LEV_OPT_CLOSE_ON_EXEC,
                                        4096, host->listener);
    if (!self->listener) {
        hd_fail(err, errno, "check --interface and --port-range", "starting the XGBoost tracker");
        free(self);
        return NULL;
    }
    self->deadline = hd_loop_timer(host->loop, on_deadline, self);
    return self;
}

/* A worker that never calls the tracker trains on its own shard, and says nothing. */
static const char *objection(void *service, int rank, const char **hint)
{
    (void)rank;
    const tracker *self = service;
    *hint = HOW_TO_JOIN;
    return self->ring_formed || self->host.world_size == 1
               ? NULL
               : "finished but never joined the XGBoost tracker, so the workers did not train "
                 "together";
}

static void close_tracker(void *service)
{
    tracker *self = service;
    for (caller *worker = LIST_FIRST(&self->callers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, others);
        hang_up(worker);
    }
    evconnlistener_free(self->listener);
    event_free(self->deadline);
    free(self);
}

static void wire(const hd_member *member, hd_env *env)
{
    hd_env_set(env, "DMLC_TRACKER_URI", member->service_address);
    hd_env_set_int(env, "DMLC_TRACKER_PORT", member->service_port);
    hd_env_set_int(env, "DMLC_TASK_ID", member->rank);
    hd_env_set_int(env, "DMLC_NUM_WORKER", member->world_size);
    hd_env_set_int(env, "DMLC_NUM_SERVER", 0);
    hd_env_set(env, "DMLC_ROLE", "worker");
}

static const hd_service service = {"tracker", open_tracker, objection, close_tracker};
const hd_framework hd_xgboost = {"xgboost", wire, &service};
