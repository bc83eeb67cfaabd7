#include "client/connection.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "engine/engine.h"
#include "protocol/address.h"
#include "protocol/tls.h"
#include "record/owner.h"

enum { ANSWER_MS = 3000 };

struct hd_connection {
    struct event_base *loop;
    struct event *deadline;
    hd_link *link;
    char *secret;
    const hd_engine *tunnel_engine;
    void *tunnel;       /* NULL if the link is direct */
    hd_message **heard; /* the oldest first */
    size_t heard_count;
    bool closed, late;
};

static void on_message(void *context, hd_link *link, const hd_message *message)
{
    (void)link;
    hd_connection *connection = context;
    if ((connection->closed = !message))
        return;
    connection->heard =
        hd_resize(connection->heard, connection->heard_count + 1, sizeof(hd_message *));
    connection->heard[connection->heard_count++] = hd_message_copy(message);
}

HD_CALLBACK(on_deadline)
{
    ((hd_connection *)context)->late = true;
}

static int greet(hd_connection *connection, const char *endpoint, hd_error *err)
{
    hd_connection_send(connection, HD_MESSAGE(HD_MSG_HELLO));
    HD_AUTO(message) hd_message *answer = hd_connection_receive(connection, ANSWER_MS);
    return answer ? 0
                  : hd_fail(err, connection->closed ? ECONNRESET : ETIMEDOUT, NULL,
                            "reaching the coordinator at %s", endpoint);
}

static hd_link *link_through_tunnel(hd_connection *connection, const hd_lease *lease, hd_error *err)
{
    const hd_engine *engine = hd_engine_find(hd_json_text(lease->handle, "tunnel", ""), err);
    if (!engine || hd_tls_load(err) < 0)
        return NULL;
    if (!engine->open_tunnel) {
        hd_fail(err, 0, NULL, "the %s engine has no tunnels", engine->name);
        return NULL;
    }
    int fd, port = (int)strtol(strrchr(lease->address, ':') + 1, NULL, 10);
    connection->tunnel_engine = engine;
    if (!(connection->tunnel = engine->open_tunnel(lease->handle, port, &fd, err)))
        return NULL;
    hd_link *link =
        hd_link_open(connection->loop, fd, HD_COORDINATOR_TO_CLIENT, on_message, connection);
    hd_link_secure(link, connection->secret, false);
    return link;
}

static int connect_to(hd_connection *connection, const hd_run *run, const hd_lease *lease,
                      hd_error *err)
{
    if (!lease->epoch || !*lease->address)
        return hd_fail(err, ENOENT, NULL, "looking for the run's coordinator");
    const char *endpoint = hd_address_endpoint(lease->address);
    if (endpoint && !(connection->secret = hd_copy(run->secret) ?: hd_owner_secret(run, err)))
        return -1;
    if (!(connection->loop = hd_loop_new(err)))
        return -1;
    connection->deadline = hd_loop_timer(connection->loop, on_deadline, connection);
    connection->link = endpoint && json_object_get(lease->handle, "tunnel")
                           ? link_through_tunnel(connection, lease, err)
                           : hd_link_connect(connection->loop, lease->address, connection->secret,
                                             HD_COORDINATOR_TO_CLIENT, on_message, connection, err);
    return !connection->link ? -1 : endpoint ? greet(connection, endpoint, err) : 0;
}

hd_connection *hd_connection_open(const hd_run *run, const hd_lease *lease, hd_error *err)
{
    signal(SIGPIPE, SIG_IGN);
    HD_AUTO(connection) hd_connection *connection = HD_NEW(hd_connection);
    return connect_to(connection, run, lease, err) < 0 ? NULL : HD_TAKE(connection);
}

hd_connection *hd_connection_open_current(const hd_run *run, hd_error *err)
{
    HD_AUTO(lease) hd_lease lease = {0};
    hd_connection *connection =
        hd_lease_load(run, &lease, err) < 0 ? NULL : hd_connection_open(run, &lease, err);
    const char *host = hd_json_text(lease.handle, "host", NULL);
    if (!connection && err->cause == ECONNREFUSED && host)
        hd_hint(err, "a local run can be reached only on its own machine, %.100s", host);
    return connection;
}

void hd_connection_free(hd_connection *connection)
{
    if (!connection)
        return;
    hd_link_free(connection->link);
    if (connection->tunnel)
        connection->tunnel_engine->close_tunnel(connection->tunnel);
    hd_loop_drop(&connection->deadline);
    if (connection->loop)
        event_base_free(connection->loop);
    for (size_t i = 0; i < connection->heard_count; i++)
        hd_message_free(connection->heard[i]);
    free(connection->heard);
    free(connection->secret);
    free(connection);
}

void hd_connection_send(hd_connection *connection, const hd_message *message)
{
    hd_link_send(connection->link, message);
    hd_link_flush(connection->link);
}

static bool is_readable(int fd)
{
    return fd >= 0 && poll(&(struct pollfd){fd, POLLIN}, 1, 0) > 0;
}

bool hd_connection_wait(hd_connection *connection, int fd, int64_t wait_ms)
{
    /* This also keeps regular files from the loop, which cannot watch them. */
    if (is_readable(fd))
        return true;
    struct event *input =
        fd < 0 ? NULL : hd_loop_watch(connection->loop, fd, on_deadline, connection);
    connection->late = false;
    hd_loop_after(connection->deadline, wait_ms);
    while (!connection->heard_count && !connection->closed && !connection->late &&
           event_base_loop(connection->loop, EVLOOP_ONCE) == 0)
        continue;
    hd_loop_drop(&input);
    return is_readable(fd);
}

hd_message *hd_connection_receive(hd_connection *connection, int64_t wait_ms)
{
    hd_connection_wait(connection, -1, wait_ms);
    if (!connection->heard_count)
        return NULL;
    hd_message *message = connection->heard[0];
    memmove(connection->heard, connection->heard + 1,
            --connection->heard_count * sizeof(hd_message *));
    return message;
}

bool hd_connection_is_open(const hd_connection *connection)
{
    return !connection->closed;
}
