#include "channel/address.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/net.h"

#define SCHEME "unix:"

static bool peer_is_our_user(int fd)
{
    struct ucred peer;
    socklen_t len = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 && peer.uid == geteuid();
}

int hd_channel_listen(char **address, hd_error *err)
{
    char random[21];
    hd_random_name(random, sizeof random);
    *address = hd_format(SCHEME "howdah-%s", random);
    int fd = hd_net_bind_name(SOCK_STREAM, *address + strlen(SCHEME));
    if (fd >= 0 && listen(fd, 4096) == 0)
        return fd;
    hd_fail(err, errno, NULL, "listening on %s", *address);
    hd_drop_fd(&fd);
    return -1;
}

int hd_channel_accept(int listener)
{
    /* Bounded, so that a stranger who keeps connecting cannot hold the loop. */
    for (int refused = 0; refused < 64; refused++) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 || peer_is_our_user(fd))
            return fd;
        close(fd);
    }
    return -1;
}

int hd_channel_connect(const char *address, hd_error *err)
{
    if (!hd_starts_with(address, SCHEME))
        return hd_fail(err, 0, "use the release of Howdah that started the run",
                       "cannot connect to an address like %s", address);
    int fd = hd_net_connect_name(address + strlen(SCHEME));
    if (fd < 0)
        return hd_fail(err, errno, NULL, "connecting to the coordinator");
    if (peer_is_our_user(fd))
        return fd;
    close(fd);
    return hd_fail(err, EPERM, "do this as the user who started the run",
                   "connecting to the coordinator");
}
