#include "hadoop/rpc/socket.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "hadoop/config/namenodes.h"

enum { CHUNK = 65536, CANCEL_MS = 100 };

static void hd_drop_addresses(struct addrinfo **found)
{
    if (*found)
        freeaddrinfo(*found);
}

static int resolve(const char *address, int flags, struct addrinfo **found)
{
    HD_AUTO(text) char *host = hd_address_host(address);
    bool bracketed = host[0] == '[' && hd_ends_with(host, "]");
    if (bracketed)
        host[strlen(host) - 1] = '\0';
    struct addrinfo wanted = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    return getaddrinfo(host + bracketed, hd_address_port(address, "0"), &wanted, found);
}

static int fail_away(hd_error *err, const char *reason)
{
    hd_fail(err, 0, NULL, "%s", reason);
    err->cause = EAGAIN;
    return -1;
}

hd_deadline hd_deadline_in(int64_t ms, hd_cancel *cancel)
{
    return (hd_deadline){hd_clock_steady_ms() + ms, cancel};
}

static int wait_until(int fd, short events, hd_deadline deadline, hd_error *err)
{
    for (int64_t left_ms; (left_ms = deadline.at_ms - hd_clock_steady_ms()) > 0;) {
        if (deadline.cancel && deadline.cancel(err) < 0)
            return -1;
        int ready = poll(&(struct pollfd){fd, events}, 1,
                         (int)HD_MIN(left_ms, deadline.cancel ? CANCEL_MS : INT_MAX));
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return fail_away(err, strerror(errno));
    }
    return fail_away(err, strerror(ETIMEDOUT));
}

static int connect_to(const struct addrinfo *where, hd_deadline deadline, hd_error *err)
{
    HD_AUTO(fd) int fd = socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, where->ai_addr, where->ai_addrlen) < 0 && errno != EINPROGRESS))
        return fail_away(err, strerror(errno));
    if (wait_until(fd, POLLOUT, deadline, err) < 0)
        return -1;
    int cause = 0, connected = fd;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (cause)
        return fail_away(err, strerror(cause));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    fd = -1;
    return connected;
}

int hd_socket_connect(const char *address, int timeout_ms, hd_cancel *cancel, hd_error *err)
{
    HD_AUTO(addresses) struct addrinfo *found = NULL;
    int failure = resolve(address, 0, &found), fd = -1;
    if (failure)
        return fail_away(err, gai_strerror(failure));
    for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next)
        fd = connect_to(at, hd_deadline_in(timeout_ms, cancel), err);
    return fd;
}

/* Called after a send or receive that moved no bytes. */
static int wait_or_fail(int fd, short events, hd_deadline deadline, hd_error *err)
{
    return errno == EAGAIN || errno == EINTR ? wait_until(fd, events, deadline, err)
                                             : fail_away(err, strerror(errno));
}

int hd_socket_send(int fd, hd_bytes bytes, hd_deadline deadline, hd_error *err)
{
    while (bytes.len) {
        ssize_t sent = send(fd, bytes.at, bytes.len, MSG_NOSIGNAL);
        if (sent >= 0)
            hd_take_bytes(&bytes, sent, &(hd_bytes){0});
        else if (errno == EPIPE || errno == ECONNRESET)
            break;
        else if (wait_or_fail(fd, POLLOUT, deadline, err) < 0)
            return -1;
    }
    return 0;
}

ssize_t hd_socket_receive_some(int fd, void *into, size_t room, hd_deadline deadline, hd_error *err)
{
    ssize_t got;
    while ((got = recv(fd, into, room, 0)) < 0)
        if (wait_or_fail(fd, POLLIN, deadline, err) < 0)
            return -1;
    return got ?: fail_away(err, "the server closed the connection");
}

/* Reads in chunks, so that memory follows what has arrived and not what was announced. */
int hd_socket_receive(int fd, size_t len, hd_packet *into, hd_deadline deadline, hd_error *err)
{
    while (len) {
        size_t room = HD_MIN(len, CHUNK);
        ssize_t got = hd_socket_receive_some(fd, hd_put_room(into, room), room, deadline, err);
        into->len -= room - HD_MAX(got, 0);
        if (got < 0)
            return -1;
        len -= got;
    }
    return 0;
}

static bool name_of(const struct addrinfo *where, int flags, char name[NI_MAXHOST])
{
    return getnameinfo(where->ai_addr, where->ai_addrlen, name, NI_MAXHOST, NULL, 0, flags) == 0;
}

bool hd_host_is_called(const char *address, const char *name)
{
    HD_AUTO(text) char *host = hd_address_host(address);
    if (strcasecmp(host, name) == 0)
        return true;
    HD_AUTO(addresses) struct addrinfo *found = NULL;
    if (resolve(address, AI_CANONNAME, &found) != 0)
        return false;
    char reverse[NI_MAXHOST];
    for (const struct addrinfo *at = found; at; at = at->ai_next)
        if ((at->ai_canonname && strcasecmp(at->ai_canonname, name) == 0) ||
            (name_of(at, NI_NAMEREQD, reverse) && strcasecmp(reverse, name) == 0))
            return true;
    return false;
}

/* Java, whose answers these must match, prefers IPv4. */
static const struct addrinfo *preferred(const struct addrinfo *found)
{
    for (const struct addrinfo *at = found; at; at = at->ai_next)
        if (at->ai_family == AF_INET)
            return at;
    return found;
}

char *hd_host_canonical(const char *address)
{
    HD_AUTO(addresses) struct addrinfo *found = NULL;
    char reverse[NI_MAXHOST];
    bool named = resolve(address, 0, &found) == 0 && found &&
                 name_of(preferred(found), NI_NAMEREQD, reverse);
    char *name = named ? hd_copy(reverse) : hd_address_host(address);
    for (char *at = name; *at; at++)
        *at = tolower((unsigned char)*at);
    return name;
}

char *hd_address_numeric(const char *address)
{
    HD_AUTO(addresses) struct addrinfo *found = NULL;
    char ip[NI_MAXHOST];
    if (resolve(address, 0, &found) != 0 || !found ||
        !name_of(preferred(found), NI_NUMERICHOST, ip))
        return hd_copy(address);
    return hd_format("%s:%s", ip, hd_address_port(address, "0"));
}
