#ifndef HD_CLIENT_TORCHRUN_MEETING_H
#define HD_CLIENT_TORCHRUN_MEETING_H
#include "channel/link.h"
#include "client/start.h"

/* Nodes that the user starts by hand. Each runs its own processes as a local run; one of them also
 * hosts a meeting, which gives out the ranks and decides for all when to stop and to restart.
 *
 * A node sends:
 * - hello: id, nodes, restarts, node_rank (-1 for any), procs, role, name, address
 * - ended: status, message, echo, stopped, interrupted, permanent
 *
 * The host sends:
 * - start: attempt, address, master, and the node's `variables`
 * - halt: message, when another node has failed
 * - over: status, message, hint
 *
 * Like torch's own store, on whose port it is held, it has no authentication. No command or path
 * travels in it. */

typedef enum { HD_HOST_NO, HD_HOST_YES, HD_HOST_IF_HERE } hd_hosting;

/* All borrowed. */
typedef struct {
    const char *host; /* a name or an address */
    int port;
    hd_hosting hosting;
    const char *id, *role;
    const char *local_address; /* may be NULL */
    int nodes, node_rank, restarts;
    int64_t timeout_ms; /* for all nodes to come */
} hd_meeting_terms;

/* node.c: takes part until the job has ended on every node. Returns the exit status, or -1. */
int hd_meeting_attend(const hd_meeting_terms *terms, hd_job *job, hd_start_options options,
                      hd_error *err);

/* host.c */
typedef struct hd_meeting hd_meeting;
/* Takes over a listening socket, which it closes before any node starts, and one to its own node.
 */
hd_meeting *hd_meeting_open(struct event_base *loop, const hd_meeting_terms *terms, int listener,
                            int own);
void hd_meeting_free(hd_meeting *meeting);

/* socket.c */
/* Resolves the terms' host, preferring IPv4. */
int hd_meeting_resolve(const hd_meeting_terms *terms, hd_address *address, hd_error *err);
int hd_meeting_listen(const hd_address *address, int port, hd_error *err);
/* Has the kernel notice within a minute that the other machine is gone, and returns the address of
 * this end; it is empty for a Unix socket. */
hd_address hd_meeting_adopt(int socket);

#endif
