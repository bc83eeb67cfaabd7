#ifndef HD_COORDINATOR_ACCEPTOR_H
#define HD_COORDINATOR_ACCEPTOR_H
#include "job/job.h"
#include "protocol/address.h"

/* Listens for agents and clients, and holds each connection until its first message says which it
 * is. Over a network, a peer that can send a message has proved that it knows the run's secret. */
typedef struct hd_acceptor hd_acceptor;

/* Takes the link over. */
typedef void hd_acceptor_handler(void *context, hd_link *link, const hd_message *first);

/* Listens at `own` if there is a secret, and otherwise on a Unix socket. Sets *address, which the
 * caller frees. Borrows the secret. */
hd_acceptor *hd_acceptor_open(struct event_base *loop, const hd_job *job, const hd_address *own,
                              bool everywhere, const char *secret, hd_acceptor_handler *handler,
                              void *context, char **address, hd_error *err);
/* Accepts NULL. */
void hd_acceptor_close(hd_acceptor *acceptor);

/* Call it every HD_BEAT_MS. */
void hd_acceptor_beat(hd_acceptor *acceptor);

#endif
