#include "protocol/address.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "protocol/tls.h"

#define UNIX_SCHEME "unix:"
#define TLS_SCHEME "tls:"

enum { BACKLOG = 4096 };

/* A link gathers its messages itself. */
static int without_delay(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static int start_listening(const hd_listener *listener, const char *address, hd_error *err)
{
    if (listener->socket < 0 || listen(listener->socket, BACKLOG) < 0)
        return hd_fail(err, errno, NULL, "listening on %s", address);
    return 0;
}

int hd_listener_open_unix(hd_listener *listener, char **address, hd_error *err)
{
    char random[21];
    hd_random_name(random, sizeof random);
    *address = hd_format(UNIX_SCHEME "howdah-%s", random);
    listener->socket = hd_net_bind_name(SOCK_STREAM, *address + strlen(UNIX_SCHEME));
    return start_listening(listener, *address, err);
}

int hd_listener_open_tls(hd_listener *listener, const hd_address *own, bool everywhere,
                         hd_port_range ports, const char *secret, char **address, hd_error *err)
{
    if (hd_tls_load(err) < 0 ||
        hd_port_reserve(own->text, everywhere, ports, 0, &listener->port, err) < 0)
        return -1;
    HD_AUTO(text) char *endpoint = hd_net_endpoint(own->text, listener->port.number);
    *address = hd_format(TLS_SCHEME "%s", endpoint);
    listener->socket = listener->port.socket;
    listener->port.socket = -1;
    listener->secret = secret;
    return start_listening(listener, *address, err);
}

void hd_listener_close(hd_listener *listener)
{
    hd_drop_fd(&listener->socket);
    hd_port_release(&listener->port);
}

int hd_listener_accept(const hd_listener *listener)
{
    /* Bounded, so that a stranger who keeps connecting cannot hold the loop. */
    for (int refused = 0; refused < 64; refused++) {
        int fd = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0 && listener->secret)
            return without_delay(fd);
        if (fd < 0 || hd_net_peer_is_our_user(fd))
            return fd;
        close(fd);
    }
    return -1;
}

const char *hd_address_endpoint(const char *address)
{
    return hd_starts_with(address, TLS_SCHEME) ? address + strlen(TLS_SCHEME) : NULL;
}

static int connect_here(const char *address, hd_error *err)
{
    if (!hd_starts_with(address, UNIX_SCHEME))
        return hd_fail(err, 0, "use the release of Howdah that started the run",
                       "cannot connect to an address like \"%s\"", address);
    int fd = hd_net_connect_name(address + strlen(UNIX_SCHEME));
    if (fd < 0)
        return hd_fail(err, errno, NULL, "connecting to the coordinator");
    if (hd_net_peer_is_our_user(fd))
        return fd;
    close(fd);
    return hd_fail(err, EPERM, "do this as the user who started the run",
                   "connecting to the coordinator");
}

hd_link *hd_link_connect(struct event_base *loop, const char *address, const char *secret,
                         hd_route routes, hd_link_receiver *receiver, void *context, hd_error *err)
{
    const char *endpoint = secret ? hd_address_endpoint(address) : NULL;
    if (endpoint && hd_tls_load(err) < 0)
        return NULL;
    int fd = endpoint ? hd_net_connect(endpoint, err) : connect_here(address, err);
    if (fd < 0)
        return NULL;
    hd_link *link =
        hd_link_open(loop, endpoint ? without_delay(fd) : fd, routes, receiver, context);
    if (endpoint)
        hd_link_secure(link, secret, false);
    return link;
}
