#ifndef HD_ENGINE_MANUAL_PORT_H
#define HD_ENGINE_MANUAL_PORT_H
#include "job/job.h"
#include "protocol/link.h"

/* The host's port. Each node connects twice: its client says hello, and once that has been given a
 * slot, its agent joins. A connection is held here until its first message says which it is. */
typedef struct hd_rendezvous_port hd_rendezvous_port;

/* Takes the link over. `reached` is this machine's address, as the peer dialled it. */
typedef void hd_rendezvous_port_handler(void *context, hd_link *link, const hd_message *first,
                                        const hd_address *reached);

hd_rendezvous_port *hd_rendezvous_port_open(struct event_base *loop, const hd_job *job,
                                            hd_rendezvous_port_handler *handler, void *context,
                                            hd_error *err);
/* Leaves the port to rank 0's store. */
void hd_rendezvous_port_stop_listening(hd_rendezvous_port *port);
/* The links that were handed over borrow its key until their handshakes are done. */
void hd_rendezvous_port_free(hd_rendezvous_port *port);

#endif
