#ifndef HD_ENGINE_SSH_TUNNEL_H
#define HD_ENGINE_SSH_TUNNEL_H
#include "base/loop.h"
#include "protocol/message.h"

/* Messages and many connections, over the standard input and output of one ssh session. It needs no
 * forwarding from sshd, and it outlasts the session: each end keeps what the other has not
 * acknowledged, and sends that again on the next. Both ends are the same build. */
typedef struct hd_ssh_tunnel hd_ssh_tunnel;

/* No callback may free the tunnel. */
typedef struct {
    void *context;
    hd_route routes; /* of the messages that it takes */
    void (*received)(void *context, const hd_message *message);
    /* The other end has a connection for this target. Returns a non-blocking socket to join it to,
     * or -1. May be NULL. */
    int (*connect)(void *context, const char *target);
    /* The session has closed or fallen silent, and its descriptors are closed. */
    void (*dropped)(void *context);
} hd_ssh_tunnel_owner;

hd_ssh_tunnel *hd_ssh_tunnel_new(struct event_base *loop, const hd_ssh_tunnel_owner *owner);
/* Closes its connections too. */
void hd_ssh_tunnel_free(hd_ssh_tunnel *tunnel);

/* Goes on over a new session, in place of any other. Takes both descriptors over. */
void hd_ssh_tunnel_attach(hd_ssh_tunnel *tunnel, int in, int out);

void hd_ssh_tunnel_send(hd_ssh_tunnel *tunnel, const hd_message *message);

/* Takes a non-blocking socket over, and joins it to a target at the other end. Only one end may do
 * this. A bulk connection is held back while much is under way, so that it delays no other. */
void hd_ssh_tunnel_carry(hd_ssh_tunnel *tunnel, int socket, const char *target, bool is_bulk);

#endif
