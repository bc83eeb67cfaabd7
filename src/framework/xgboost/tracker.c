#include "framework/xgboost/tracker.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/listener.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"

enum { MAGIC = 0xff99, LONGEST_STRING = 1 << 20, HANDSHAKE_MS = 60000 };

hd_reading hd_tracker_peek_int(struct evbuffer *in, size_t *at, int32_t *value)
{
    size_t end = *at + sizeof *value;
    if (evbuffer_get_length(in) < end)
        return HD_READ_WAIT;
    memcpy(value, evbuffer_pullup(in, (ssize_t)end) + *at, sizeof *value);
    *at = end;
    return HD_READ_ON;
}

hd_reading hd_tracker_peek_string(struct evbuffer *in, size_t *at, char **text)
{
    int32_t len;
    if (hd_tracker_peek_int(in, at, &len) == HD_READ_WAIT)
        return HD_READ_WAIT;
    if (len < 0 || len > LONGEST_STRING)
        return HD_READ_HANG_UP;
    size_t end = *at + len;
    if (evbuffer_get_length(in) < end)
        return HD_READ_WAIT;
    *text = hd_copy_part((const char *)evbuffer_pullup(in, (ssize_t)end) + *at, len);
    *at = end;
    return HD_READ_ON;
}

void hd_caller_send_int(hd_caller *caller, int32_t value)
{
    bufferevent_write(caller->socket, &value, sizeof value);
}

void hd_caller_send_string(hd_caller *caller, const char *text)
{
    hd_caller_send_int(caller, (int32_t)strlen(text));
    bufferevent_write(caller->socket, text, strlen(text));
}

static void stop_waiting(hd_caller *caller)
{
    hd_tracker *self = caller->tracker;
    if (caller->waiting)
        hd_join_tracker_unmark(self->joins, caller->joined_rank);
    if (caller->waiting && --self->waiting == 0)
        hd_join_tracker_free(HD_TAKE(self->joins));
    caller->waiting = false;
}

static void hang_up(hd_caller *caller)
{
    stop_waiting(caller);
    if (caller->rank >= 0)
        caller->tracker->ring[caller->rank] = NULL;
    LIST_REMOVE(caller, others);
    bufferevent_free(caller->socket);
    free(caller->task_id);
    free(caller);
}

/* Ids are Howdah's ranks, so with them in numeric order XGBoost's ranks are the same. */
static int by_task_id(const void *a, const void *b)
{
    return strverscmp((*(hd_caller *const *)a)->task_id, (*(hd_caller *const *)b)->task_id);
}

/* Workers may leave and join again, so a ring can take the place of an earlier one. */
static void form_ring(hd_tracker *self)
{
    self->ring = hd_resize(self->ring, self->host.world_size, sizeof(hd_caller *));
    int size = 0;
    for (hd_caller *one = LIST_FIRST(&self->callers); one; one = LIST_NEXT(one, others)) {
        if (one->waiting)
            self->ring[size++] = one;
        one->rank = -1;
        stop_waiting(one);
    }
    qsort(self->ring, size, sizeof(hd_caller *), by_task_id);
    for (int rank = 0; rank < size; rank++)
        self->ring[rank]->rank = rank;
    self->protocol->link(self);
}

void hd_tracker_admit(hd_caller *caller)
{
    hd_tracker *self = caller->tracker;
    if (!self->joins)
        self->joins =
            hd_join_tracker_new(&self->host, self->protocol->name, self->protocol->how_to_join);
    hd_error ignored; /* a script may make up its own ids */
    int64_t rank;
    if (hd_parse_count(caller->task_id, 0, self->host.world_size - 1, &rank, &ignored) < 0)
        rank = self->waiting;
    else if (hd_starts_with(caller->address.text, "127.")) /* it may have come through a tunnel */
        snprintf(caller->address.text, sizeof caller->address.text, "%s",
                 self->host.address_of(self->host.context, (int)rank) ?: "127.0.0.1");
    hd_join_tracker_mark(self->joins, caller->joined_rank = rank);
    caller->waiting = true;
    bufferevent_set_timeouts(caller->socket, NULL, NULL);
    if (++self->waiting == self->host.world_size)
        form_ring(self);
}

static hd_reading read_magic(hd_caller *caller, struct evbuffer *in)
{
    int32_t magic;
    if (hd_tracker_peek_int(in, &(size_t){0}, &magic) == HD_READ_WAIT)
        return HD_READ_WAIT;
    evbuffer_drain(in, sizeof magic);
    caller->greeted = true;
    return magic == MAGIC ? HD_READ_ON : HD_READ_HANG_UP;
}

static void on_data(struct bufferevent *socket, void *context)
{
    hd_caller *caller = context;
    struct evbuffer *in = bufferevent_get_input(socket);
    hd_reading reading = HD_READ_ON;
    while (reading == HD_READ_ON && evbuffer_get_length(in))
        reading = !caller->greeted  ? read_magic(caller, in)
                  : caller->waiting ? HD_READ_HANG_UP /* a worker is silent until it is answered */
                                    : caller->tracker->protocol->read(caller, in);
    if (reading == HD_READ_HANG_UP)
        hang_up(caller);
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
    hd_tracker *self = context;
    hd_caller *caller = HD_NEW(hd_caller);
    *caller = (hd_caller){self, .rank = -1};
    caller->socket = hd_must(
        bufferevent_socket_new(evconnlistener_get_base(listener), fd, BEV_OPT_CLOSE_ON_FREE));
    const void *address = from->sa_family == AF_INET
                              ? (const void *)&((struct sockaddr_in *)from)->sin_addr
                              : &((struct sockaddr_in6 *)from)->sin6_addr;
    inet_ntop(from->sa_family, address, caller->address.text, sizeof caller->address.text);
    LIST_INSERT_HEAD(&self->callers, caller, others);
    struct timeval patience = hd_clock_timeval(HANDSHAKE_MS);
    bufferevent_set_timeouts(caller->socket, &patience, NULL);
    bufferevent_setcb(caller->socket, on_data, NULL, on_end, caller);
    bufferevent_enable(caller->socket, EV_READ);
    hd_caller_send_int(caller, MAGIC);
}

void *hd_tracker_open(const hd_service_host *host, const hd_protocol *protocol, hd_error *err)
{
    hd_tracker *self = HD_NEW(hd_tracker);
    *self = (hd_tracker){*host, protocol};
    self->listener = evconnlistener_new(host->loop, on_connection, self, LEV_OPT_CLOSE_ON_EXEC,
                                        4096, host->listener);
    if (self->listener)
        return self;
    hd_fail(err, errno, "check --interface and --port-range", "starting %s", protocol->name);
    free(self);
    return NULL;
}

/* A worker that never calls the tracker trains on its own shard, and says nothing. */
const char *hd_tracker_objection(void *tracker, int rank, const char **hint)
{
    (void)rank;
    const hd_tracker *self = tracker;
    *hint = self->protocol->how_to_join;
    return self->ring || self->host.world_size == 1 ? NULL : self->protocol->never_joined;
}

void hd_tracker_close(void *tracker)
{
    hd_tracker *self = tracker;
    for (hd_caller *one = LIST_FIRST(&self->callers), *next; one; one = next) {
        next = LIST_NEXT(one, others);
        hang_up(one);
    }
    evconnlistener_free(self->listener);
    free(self->ring);
    free(self->links);
    free(self);
}

void hd_tracker_wire(const hd_member *member, hd_env *env)
{
    hd_env_set(env, "DMLC_TRACKER_URI", member->service_address);
    hd_env_set_int(env, "DMLC_TRACKER_PORT", member->service_port);
    hd_env_set_int(env, "DMLC_TASK_ID", member->rank);
    hd_env_set_int(env, "DMLC_NUM_WORKER", member->world_size);
    hd_env_set_int(env, "DMLC_NUM_SERVER", 0);
    hd_env_set(env, "DMLC_ROLE", "worker");
}
