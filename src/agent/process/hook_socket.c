#include "agent/process/hook_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/net.h"
#include "base/text.h"

struct hd_hook_socket {
    hd_hook_handler *handler;
    void *context;
    char name[32];
    int socket;
    struct event *readable;
};

enum { ATTEMPT, PROCESS, TIME, EVENT, DETAILS, FIELDS = DETAILS + 4 };

/* A datagram is its fields, with NULs between them. The details are those of its event. */
static void use_datagram(const hd_hook_socket *self, pid_t pid, const char *bytes, size_t len)
{
    static const char *const names[HD_HOOK_EVENTS] = {"failed", "position", "alone", "stepped",
                                                      "finished"};
    const char *field[FIELDS];
    for (size_t i = 0, at = 0; i < FIELDS; at += strlen(field[i++]) + 1)
        field[i] = at <= len ? bytes + at : "";
    hd_hook_message message = {
        .attempt = (int)strtol(field[ATTEMPT], NULL, 10),
        .process = field[PROCESS],
        .pid = pid,
        .at_us = strtoll(field[TIME], NULL, 10),
        .status = (int)strtol(field[DETAILS], NULL, 10) & 255,
        .summary = field[DETAILS + 1],
        .traceback = field[DETAILS + 2],
        .first_summary = field[DETAILS + 3],
        .text = field[DETAILS],
    };
    while (message.event < HD_HOOK_EVENTS && !hd_equal(names[message.event], field[EVENT]))
        message.event++;
    if (message.event < HD_HOOK_EVENTS)
        self->handler(self->context, &message);
}

static bool send_to(const hd_hook_socket *self, pid_t pid, char byte)
{
    HD_AUTO(text) char *name = hd_format("%s-%d", self->name, pid);
    return hd_net_send_to_name(self->socket, name, byte);
}

bool hd_hook_socket_ask(const hd_hook_socket *self, pid_t pid)
{
    return send_to(self, pid, '?');
}

void hd_hook_socket_waive(const hd_hook_socket *self, pid_t pid)
{
    send_to(self, pid, '.');
}

void hd_hook_socket_receive(hd_hook_socket *self)
{
    static char bytes[64 << 10];
    /* Bounded, since anyone on the machine can send to the socket. */
    for (int i = 0; self && i < 1024; i++) {
        /* With room for the credentials alone, no descriptor can be passed to us. */
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
        struct msghdr header = {.msg_iov = &(struct iovec){bytes, sizeof bytes - 1},
                                .msg_iovlen = 1,
                                .msg_control = control,
                                .msg_controllen = sizeof control};
        ssize_t got = recvmsg(self->socket, &header, 0);
        if (got < 0)
            return;
        const struct cmsghdr *extra = CMSG_FIRSTHDR(&header);
        struct ucred sender;
        if (!extra || extra->cmsg_type != SCM_CREDENTIALS)
            continue;
        memcpy(&sender, CMSG_DATA(extra), sizeof sender);
        bytes[got] = '\0';
        if (sender.uid == geteuid() && sender.pid > 0)
            use_datagram(self, sender.pid, bytes, got);
    }
}

HD_CALLBACK(on_readable)
{
    hd_hook_socket_receive(context);
}

hd_hook_socket *hd_hook_socket_new(struct event_base *loop, hd_hook_handler *handler, void *context,
                                   hd_error *err)
{
    hd_hook_socket *self = HD_NEW(hd_hook_socket);
    *self = (hd_hook_socket){handler, context};
    char *random = stpcpy(self->name, "howdah-");
    hd_random_name(random, self->name + sizeof self->name - random);
    self->socket = hd_net_bind_name(SOCK_DGRAM, self->name);
    if (self->socket < 0 ||
        setsockopt(self->socket, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0) {
        hd_fail(err, errno, NULL, "opening the socket for Python's hook");
        hd_hook_socket_free(self);
        return NULL;
    }
    self->readable = hd_loop_watch(loop, self->socket, on_readable, self);
    return self;
}

void hd_hook_socket_free(hd_hook_socket *self)
{
    if (!self)
        return;
    hd_loop_drop(&self->readable);
    hd_drop_fd(&self->socket);
    free(self);
}

void hd_hook_socket_wire(const hd_hook_socket *self, hd_env *env)
{
    hd_env_set(env, "HOWDAH_AGENT", self->name);
}
