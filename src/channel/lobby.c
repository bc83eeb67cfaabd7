#include "channel/lobby.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "base/memory.h"

struct hd_lobby {
    size_t count, next;
    struct seat {
        int fd;
        ino_t socket; /* tells it from a later file with the same number; 0 if the seat is free */
    } * seats;
};

hd_lobby *hd_lobby_new(size_t seats)
{
    hd_lobby *lobby = HD_NEW(hd_lobby);
    *lobby = (hd_lobby){seats, .seats = hd_alloc(seats, sizeof(struct seat))};
    return lobby;
}

void hd_lobby_free(hd_lobby *lobby)
{
    if (lobby)
        free(lobby->seats);
    free(lobby);
}

static ino_t socket_of(int fd)
{
    struct stat info;
    return fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

void hd_lobby_enter(hd_lobby *lobby, int fd)
{
    struct seat *seat = &lobby->seats[lobby->next++ % lobby->count];
    if (seat->socket && seat->socket == socket_of(seat->fd))
        shutdown(seat->fd, SHUT_RDWR);
    *seat = (struct seat){fd, socket_of(fd)};
}

void hd_lobby_admit(hd_lobby *lobby, int fd)
{
    for (size_t age = 1; age <= HD_MIN(lobby->next, lobby->count); age++) {
        struct seat *seat = &lobby->seats[(lobby->next - age) % lobby->count];
        if (seat->fd == fd) {
            seat->socket = 0;
            return;
        }
    }
}
