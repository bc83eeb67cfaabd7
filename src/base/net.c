#include "base/net.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stddef.h>
#include <string.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

int hd_net_interface_address(const char *interface, hd_address *address, hd_error *err)
{
    *address = (hd_address){"127.0.0.1"};
    if (!interface)
        return 0;
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return hd_fail(err, errno, NULL, "listing the network interfaces");
    HD_AUTO(strings) hd_strings names = {0};
    int found = AF_UNSPEC;
    for (const struct ifaddrs *at = all; at && found != AF_INET; at = at->ifa_next) {
        int family = at->ifa_addr ? at->ifa_addr->sa_family : AF_UNSPEC;
        const struct sockaddr_in *v4 = (const void *)at->ifa_addr;
        const struct sockaddr_in6 *v6 = (const void *)at->ifa_addr;
        if (family != AF_INET && (family != AF_INET6 || IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr)))
            continue;
        if (!hd_strings_has(&names, at->ifa_name))
            hd_strings_add(&names, at->ifa_name);
        if (!hd_equal(at->ifa_name, interface) || found == family)
            continue;
        found = family;
        inet_ntop(family, family == AF_INET ? (const void *)&v4->sin_addr : &v6->sin6_addr,
                  address->text, sizeof address->text);
    }
    freeifaddrs(all);
    return found ? 0 : hd_refuse_unknown(err, "network interface", interface, &names);
}

/* All of 127.0.0.0/8 is on the loopback interface, which lists only one address of it. */
static bool holds(const struct ifaddrs *interface, const char *address)
{
    const socket_address *own = (const void *)interface->ifa_addr;
    socket_address wanted;
    if (own && own->any.sa_family == AF_INET && hd_starts_with(address, "127."))
        return interface->ifa_flags & IFF_LOOPBACK;
    if (own && own->any.sa_family == AF_INET)
        return inet_pton(AF_INET, address, &wanted.v4.sin_addr) == 1 &&
               wanted.v4.sin_addr.s_addr == own->v4.sin_addr.s_addr;
    return own && own->any.sa_family == AF_INET6 &&
           inet_pton(AF_INET6, address, &wanted.v6.sin6_addr) == 1 &&
           IN6_ARE_ADDR_EQUAL(&wanted.v6.sin6_addr, &own->v6.sin6_addr);
}

char *hd_net_interface_of(const char *address)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return NULL;
    const struct ifaddrs *at = all;
    while (at && !holds(at, address))
        at = at->ifa_next;
    char *name = at ? hd_copy(at->ifa_name) : NULL;
    freeifaddrs(all);
    return name;
}

char *hd_net_endpoint(const char *address, int port)
{
    return strchr(address, ':') ? hd_format("[%s]:%d", address, port)
                                : hd_format("%s:%d", address, port);
}

/* Returns the socket, and replaces *number with the port that it got. */
static int bind_port(const char *address, bool everywhere, int *number)
{
    socket_address where = {.v6 = {.sin6_port = htons(*number)}};
    bool v6 = strchr(address, ':');
    where.any.sa_family = v6 ? AF_INET6 : AF_INET;
    if (!everywhere)
        inet_pton(where.any.sa_family, address,
                  v6 ? (void *)&where.v6.sin6_addr : &where.v4.sin_addr);
    socklen_t len = v6 ? sizeof where.v6 : sizeof where.v4;
    int fd = socket(where.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    /* In a small range, connections of the last attempt may still linger on the port. */
    if (*number)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &where.any, len) < 0 || getsockname(fd, &where.any, &len) < 0) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    *number = ntohs(where.v4.sin_port); /* at the same place in both families */
    return fd;
}

static bool try_port(const char *address, bool everywhere, int number, hd_port *port)
{
    *port = HD_NO_PORT;
    port->number = number;
    if ((port->socket = bind_port(address, everywhere, &port->number)) < 0)
        return false;
    char name[32];
    snprintf(name, sizeof name, "howdah-port-%d", port->number);
    if ((port->claim = hd_net_bind_name(SOCK_DGRAM, name)) >= 0)
        return true;
    int cause = errno;
    hd_port_release(port);
    errno = cause;
    return false;
}

int hd_port_reserve(const char *address, bool everywhere, hd_port_range range, int avoid,
                    hd_port *port, hd_error *err)
{
    int size = range.first ? range.last - range.first + 1 : 100;
    int start = (int)(hd_clock_steady_us() % size);
    for (int i = 0; i < size; i++) {
        int number = range.first ? range.first + (start + i) % size : 0;
        if (try_port(address, everywhere, number, port)) {
            if (port->number != avoid)
                return 0;
            hd_port_release(port);
        } else if (errno != EADDRINUSE) {
            return hd_fail(err, errno, "check --interface and --port-range",
                           "reserving a port on %s", address);
        }
    }
    if (avoid && try_port(address, everywhere, avoid, port))
        return 0;
    if (!range.first)
        return hd_fail(err, EADDRINUSE, NULL, "reserving a port on %s", address);
    return hd_fail(err, 0, "widen --port-range: each task needs a port, and a tracker one more",
                   "no port is free from %d to %d", range.first, range.last);
}

void hd_port_release(hd_port *port)
{
    hd_drop_fd(&port->socket);
    hd_drop_fd(&port->claim);
}

bool hd_port_is_taken(const char *address, int number)
{
    HD_AUTO(fd) int fd = bind_port(address, true, &number);
    return fd < 0 && errno == EADDRINUSE;
}

static socklen_t address_of_name(const char *name, struct sockaddr_un *where)
{
    *where = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t name_len = strnlen(name, sizeof where->sun_path - 1);
    memcpy(where->sun_path + 1, name, name_len);
    return offsetof(struct sockaddr_un, sun_path) + 1 + name_len;
}

bool hd_net_send_to_name(int fd, const char *name, char byte)
{
    struct sockaddr_un where;
    socklen_t len = address_of_name(name, &where);
    return sendto(fd, &byte, 1, MSG_DONTWAIT, (void *)&where, len) == 1;
}

bool hd_net_send_descriptors(int fd, const char *text, const int *descriptors, size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(HD_MOST_DESCRIPTORS * sizeof(int))] = {0};
    struct msghdr header = {.msg_iov = &(struct iovec){(char *)text, strlen(text)},
                            .msg_iovlen = 1};
    if (count) {
        header.msg_control = control;
        header.msg_controllen = CMSG_SPACE(count * sizeof(int));
        struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
        rights->cmsg_len = CMSG_LEN(count * sizeof(int));
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), descriptors, count * sizeof(int));
    }
    return sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

bool hd_net_receive_descriptors(int fd, int *descriptors, size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(HD_MOST_DESCRIPTORS * sizeof(int))] = {0};
    struct msghdr header = {.msg_iov = &(struct iovec){&(char){0}, 1},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    const struct cmsghdr *rights =
        recvmsg(fd, &header, MSG_CMSG_CLOEXEC) > 0 ? CMSG_FIRSTHDR(&header) : NULL;
    if (!rights || rights->cmsg_len != CMSG_LEN(count * sizeof(int)))
        return false;
    memcpy(descriptors, CMSG_DATA(rights), count * sizeof(int));
    return true;
}

static int open_name(int type, const char *name, bool connecting)
{
    struct sockaddr_un where;
    socklen_t len = address_of_name(name, &where);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    if ((connecting ? connect(fd, (void *)&where, len) : bind(fd, (void *)&where, len)) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int hd_net_bind_name(int type, const char *name)
{
    return open_name(type, name, false);
}

int hd_net_connect_name(const char *name)
{
    return open_name(SOCK_STREAM, name, true);
}

bool hd_net_peer_is_our_user(int fd)
{
    struct ucred peer;
    socklen_t len = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 && peer.uid == geteuid();
}

static int connect_to(const char *endpoint, int type, int flags, hd_error *err)
{
    const char *colon = strrchr(endpoint, ':') ?: endpoint + strlen(endpoint);
    int brackets = *endpoint == '[' && colon - endpoint > 1;
    HD_AUTO(text)
    char *host = hd_copy_part(endpoint + brackets, colon - brackets - endpoint - brackets);
    struct addrinfo *found;
    int problem = getaddrinfo(host, *colon ? colon + 1 : NULL,
                              &(struct addrinfo){flags, .ai_socktype = type}, &found);
    if (problem)
        return hd_fail(err, 0, NULL, "looking up %s: %s", endpoint, gai_strerror(problem));
    int fd = -1;
    /* Hadoop's daemons listen on IPv4 where their name has both kinds. */
    for (int pass = 0; pass < 2; pass++) {
        for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next) {
            if ((at->ai_family == AF_INET) == pass)
                continue;
            fd = socket(at->ai_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
            if (fd < 0 || (connect(fd, at->ai_addr, at->ai_addrlen) < 0 && errno != EINPROGRESS)) {
                hd_fail(err, errno, NULL, "connecting to %s", endpoint);
                hd_drop_fd(&fd);
            }
        }
    }
    freeaddrinfo(found);
    return fd;
}

int hd_net_connect(const char *endpoint, hd_error *err)
{
    return connect_to(endpoint, SOCK_STREAM, AI_NUMERICHOST, err);
}

int hd_net_address_toward(const char *endpoint, const char *interface, hd_address *address,
                          hd_error *err)
{
    if (interface || !endpoint)
        return hd_net_interface_address(interface, address, err);
    HD_AUTO(fd) int fd = connect_to(endpoint, SOCK_DGRAM, 0, err);
    socket_address own;
    socklen_t len = sizeof own;
    if (fd < 0)
        return hd_hint(err, "name the nodes' network interface with --interface");
    if (getsockname(fd, &own.any, &len) < 0 ||
        getnameinfo(&own.any, len, address->text, sizeof address->text, NULL, 0, NI_NUMERICHOST))
        return hd_fail(err, errno, NULL, "finding this machine's address");
    return 0;
}

bool hd_net_is_loopback(const char *address)
{
    return hd_starts_with(address, "127.") || hd_equal(address, "::1");
}
