#include "client/manual/meeting.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/units.h"
#include "engine/rendezvous.h"
#include "protocol/tls.h"

enum { RETRY_MS = 200, CONNECT_MS = 10000, LISTEN_MS = 100 };
/* The last job's store may still hold the port, so the first hang-ups mean nothing. */
enum { HANG_UPS_TO_TELL = 5 };

#define HANG_UP_HINT                                                                               \
    "give all nodes the same --secret-file or none, and check that no other job has that port"

static void on_message(void *context, hd_link *link, const hd_message *message)
{
    (void)link;
    hd_meeting *self = context;
    if (!message) {
        hd_link_free(HD_TAKE(self->link));
        self->socket = -1;
    } else if (message->kind == HD_MSG_NOTICE) {
        hd_strings_add(&self->news, message->notice.message);
    } else {
        hd_message **kept = message->kind == HD_MSG_NODE_ADMITTED ? &self->admission : &self->end;
        *kept = *kept ?: hd_message_copy(message);
    }
}

void hd_meeting_listen(hd_meeting *self, int wait_ms)
{
    hd_link_flush(self->link);
    poll(&(struct pollfd){self->socket, POLLIN}, 1, wait_ms);
    event_base_loop(self->loop, EVLOOP_NONBLOCK);
}

/* Of several nodes on one machine, the first to take the lock is the host. Its coordinator then
 * takes the port. */
static int try_to_host(hd_meeting *self, const hd_address *address, int number, hd_error *err)
{
    HD_AUTO(text) char *name = hd_format("howdah-rendezvous-%d", number);
    HD_AUTO(fd) int lock = hd_net_bind_name(SOCK_DGRAM, name);
    hd_port port;
    if (lock < 0)
        return hd_fail(err, 0, HD_RENDEZVOUS_PORT_HINT, "port %d is in use by another node",
                       number);
    if (hd_rendezvous_reserve_port(address, number, &port, err) < 0)
        return -1;
    hd_port_release(&port);
    self->host_lock = lock;
    lock = -1;
    return 0;
}

static int connect_until(const char *endpoint, int64_t until_ms, hd_error *err)
{
    int socket = hd_net_connect(endpoint, err), cause = ETIMEDOUT;
    if (socket < 0)
        return -1;
    int wait_ms = (int)HD_MIN(HD_MAX(until_ms - hd_clock_steady_ms(), RETRY_MS), CONNECT_MS);
    if (poll(&(struct pollfd){socket, POLLOUT}, 1, wait_ms) > 0)
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (!cause)
        return socket;
    close(socket);
    return hd_fail(err, cause, NULL, "connecting to %s", endpoint);
}

/* The cause is ECONNRESET if whatever has the port hung up. */
static int ask_for_slot(hd_meeting *self, const hd_job *job, int64_t until_ms, hd_error *err)
{
    if ((self->socket = connect_until(self->endpoint, until_ms, err)) < 0)
        return -1;
    hd_address own = hd_rendezvous_keep_alive(self->socket);
    HD_AUTO(message) hd_message *hello = hd_rendezvous_hello(job, own.text);
    self->link = hd_link_open(self->loop, self->socket, HD_RENDEZVOUS_TO_NODE, on_message, self);
    hd_link_secure(self->link, self->key, false);
    hd_link_send(self->link, hello);
    until_ms = HD_MAX(until_ms, hd_clock_steady_ms() + RETRY_MS);
    while (self->link && !self->admission && !self->end && hd_clock_steady_ms() < until_ms)
        hd_meeting_listen(self, LISTEN_MS);
    if (self->admission || self->end)
        return 0;
    if (self->link)
        return hd_fail(err, 0, NULL, "no rendezvous at %s gave this node a place", self->endpoint);
    hd_fail(err, 0, HANG_UP_HINT, "%s hangs up on this node", self->endpoint);
    err->cause = ECONNRESET;
    return -1;
}

/* The host may start later than we do, and in a container even its name may. Returns 0 if it is to
 * be tried again, with the reason in err. */
static int try_once(hd_meeting *self, const hd_job *job, int64_t until_ms, hd_error *err)
{
    const hd_rendezvous *rendezvous = hd_rendezvous_of(job);
    hd_address address = {""};
    bool is_resolved = hd_rendezvous_resolve(rendezvous->host, &address, err) == 0;
    if (rendezvous->hosting == HD_HOST_YES)
        return try_to_host(self, &address, rendezvous->port, err) ?: 1;
    if (!is_resolved)
        return 0;
    HD_AUTO(text) char *interface = hd_net_interface_of(address.text);
    if (rendezvous->hosting == HD_HOST_IF_HERE && interface &&
        try_to_host(self, &address, rendezvous->port, err) == 0)
        return 1;
    free(self->endpoint);
    self->endpoint = hd_net_endpoint(address.text, rendezvous->port);
    return ask_for_slot(self, job, until_ms, err) == 0;
}

static void announce(const hd_job *job)
{
    const hd_rendezvous *rendezvous = hd_rendezvous_of(job);
    HD_AUTO(text) char *endpoint = hd_net_endpoint(rendezvous->host, rendezvous->port);
    HD_AUTO(text) char *fewest = hd_format("%d to ", (int)job->roles->fewest);
    hd_say("waiting for %s%d nodes to meet at %s", job->roles->fewest ? fewest : "",
           job->slot_count, endpoint);
}

static void on_interrupt(int signal)
{
    (void)signal;
    _exit(HD_EXIT_STOPPED);
}

int hd_meeting_hold(hd_meeting *self, const hd_job *job, hd_error *err)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, on_interrupt);
    signal(SIGTERM, on_interrupt);
    if (!(self->key = hd_rendezvous_key(job, err)) || hd_tls_load(err) < 0 ||
        !(self->loop = hd_loop_new(err)))
        return -1;
    announce(job);
    int64_t timeout_ms = hd_rendezvous_of(job)->timeout_ms;
    int64_t until_ms = hd_clock_steady_ms() + timeout_ms;
    int result, hang_ups = 0;
    while (!(result = try_once(self, job, until_ms, err)) && hd_clock_steady_ms() < until_ms) {
        if (err->cause == ECONNRESET && ++hang_ups == HANG_UPS_TO_TELL)
            hd_say("%s, which keeps trying; %s", err->text, err->hint);
        hd_clock_sleep_ms(RETRY_MS);
    }
    if (result)
        return HD_MIN(result, 0);
    if (err->cause != ECONNRESET)
        hd_hint(err, "start every node with `howdah torchrun`, and check the address and the "
                     "firewall");
    err->status = HD_EXIT_TIMEOUT;
    return hd_wrap(err, "the nodes did not meet within %s", hd_show_duration(timeout_ms).text);
}

void hd_drop_meeting(hd_meeting *self)
{
    hd_drop_fd(&self->host_lock);
    hd_link_free(self->link);
    if (self->loop)
        event_base_free(self->loop);
    hd_message_free(self->admission);
    hd_message_free(self->end);
    hd_strings_clear(&self->news);
    free(self->key);
    free(self->endpoint);
}
