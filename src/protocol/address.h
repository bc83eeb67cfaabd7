#ifndef HD_PROTOCOL_ADDRESS_H
#define HD_PROTOCOL_ADDRESS_H

#include "base/error.h"
#include "base/net.h"
#include "protocol/link.h"

/* A coordinator's address. On one machine it is "unix:NAME", an abstract socket whose ends check
 * with the kernel that the other is the same user. On a cluster it is "tls:ADDRESS:PORT", whose
 * ends must know the run's secret. Links borrow that secret. */

typedef struct {
    int socket;
    hd_port port;
    const char *secret; /* NULL for a Unix socket */
} hd_listener;

#define HD_NO_LISTENER ((hd_listener){-1, HD_NO_PORT})

/* Both set *address, which the caller frees. `everywhere` is as for hd_port_reserve. */
int hd_listener_open_unix(hd_listener *listener, char **address, hd_error *err);
int hd_listener_open_tls(hd_listener *listener, const hd_address *own, bool everywhere,
                         hd_port_range ports, const char *secret, char **address, hd_error *err);

void hd_listener_close(hd_listener *listener);

/* The next connection that may be one of ours, or -1 when none is waiting. */
int hd_listener_accept(const hd_listener *listener);

/* The cause is EAGAIN if the coordinator is there but busy. Over a network it does not wait, so a
 * coordinator that is not there shows as a link that closes. */
hd_link *hd_link_connect(struct event_base *loop, const char *address, const char *secret,
                         hd_route routes, hd_link_receiver *receiver, void *context, hd_error *err);

/* "ADDRESS:PORT", borrowed; NULL if the address is not on a network. */
const char *hd_address_endpoint(const char *address);

#endif
