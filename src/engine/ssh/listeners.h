#ifndef HD_ENGINE_SSH_LISTENERS_H
#define HD_ENGINE_SSH_LISTENERS_H
#include "engine/ssh/tunnel.h"

/* A host's sockets that stand for those on the coordinator's machine, under the same addresses.
 * Their connections go into the tunnel.
 *
 * An address that is taken is left alone: the host is then the coordinator's own machine, or has
 * another daemon of the run under a second name. */
typedef struct hd_ssh_listeners hd_ssh_listeners;

hd_ssh_listeners *hd_ssh_listeners_new(struct event_base *loop, hd_ssh_tunnel *tunnel);
void hd_ssh_listeners_free(hd_ssh_listeners *listeners);

/* An abstract Unix socket, for this user alone. */
void hd_ssh_listeners_add_store(hd_ssh_listeners *listeners, const char *name);
/* "ADDRESS:PORT", on loopback. */
void hd_ssh_listeners_add(hd_ssh_listeners *listeners, const char *endpoint);
void hd_ssh_listeners_remove(hd_ssh_listeners *listeners, const char *endpoint);

#endif
