#ifndef HD_ENGINE_RENDEZVOUS_H
#define HD_ENGINE_RENDEZVOUS_H
#include "job/option.h"
#include "protocol/message.h"

/* Nodes that the user starts by hand meet at one port of one of them, the host. That node starts
 * the run and its coordinator, and the others become its slots. Each runs its own job: no command,
 * path or variable travels between them. */

typedef enum { HD_HOST_NO, HD_HOST_YES, HD_HOST_IF_HERE } hd_hosting;

/* What one node was told. All borrowed. */
typedef struct {
    const char *host; /* a name or an address */
    int port;
    hd_hosting hosting;
    const char *id, *role;
    const char *local_address; /* may be NULL */
    int node_rank;             /* -1 for any */
    int64_t timeout_ms;        /* how long to wait for enough nodes */
} hd_rendezvous;

/* Makes the job this node's part of one that is started by hand. Borrows the rendezvous. */
void hd_rendezvous_attach(const hd_rendezvous *rendezvous, hd_job *job);
/* NULL for any other job. */
const hd_rendezvous *hd_rendezvous_of(const hd_job *job);

extern hd_option_group hd_rendezvous_option_group;

/* The slot of a node that is the host. */
int hd_rendezvous_host_slot(const hd_job *job);

/* Whether rank 0 is on the host, and is to be reached by the name that the user gave that. */
bool hd_rendezvous_is_host_first(const hd_job *job);

/* Whether the job has a --secret-file. */
bool hd_rendezvous_is_authenticated(const hd_job *job);
/* The key of the links between the nodes. Without a secret file it is one that everybody knows. The
 * caller frees. */
char *hd_rendezvous_key(const hd_job *job, hd_error *err);

/* How this node introduces itself. `address` is that of its end of the link. The caller frees. */
hd_message *hd_rendezvous_hello(const hd_job *job, const char *address);

/* Adds the variables that lead this node's processes to rank 0. The host says `is_host_first`. */
void hd_rendezvous_wire(hd_job *job, bool is_host_first);

#define HD_RENDEZVOUS_PORT_HINT                                                                    \
    "choose another with --master-port or --rdzv-endpoint, on every node"

/* Prefers IPv4. */
int hd_rendezvous_resolve(const char *host, hd_address *address, hd_error *err);
/* On all addresses of that family: a machine's own name often resolves to loopback. */
int hd_rendezvous_reserve_port(const hd_address *address, int number, hd_port *port, hd_error *err);
/* Sets keepalive, so that the kernel notices within a minute if the other machine is gone. Returns
 * the address of this end. */
hd_address hd_rendezvous_keep_alive(int socket);

#endif
