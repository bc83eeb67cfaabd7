#ifndef HD_COORDINATOR_SERVICES_BREAKPOINTS_H
#define HD_COORDINATOR_SERVICES_BREAKPOINTS_H
#include "coordinator/parts.h"
#include "protocol/message.h"

/* The processes that wait at a breakpoint. Each is offered to the clients by a `paused` event in
 * the journal. If none takes it, it is announced, and fails after the job's breakpoint timeout.
 * That time does not run while the user is at any prompt, since they take one at a time. */
typedef struct hd_breakpoint_queue hd_breakpoint_queue;

/* Borrows the parts. */
hd_breakpoint_queue *hd_breakpoint_queue_new(const hd_coordinator_parts *parts);
void hd_breakpoint_queue_free(hd_breakpoint_queue *queue);

/* While a slot has a process at a breakpoint, this is called for it several times a second. */
void hd_breakpoint_queue_listen(hd_breakpoint_queue *queue, void (*waits)(void *context, int slot),
                                void *context);

/* Takes an agent's PAUSED or RESUMED. */
void hd_breakpoint_queue_hear(hd_breakpoint_queue *queue, const hd_message *message);
/* The slot's agent has a new link, on which it names them again, or none. */
void hd_breakpoint_queue_forget(hd_breakpoint_queue *queue, int slot);

/* Takes the free one that follows the request's position, or else the first, in the task that
 * the request may name. Puts its number and
 * position in the request, and returns its slot; or -1. */
int hd_breakpoint_queue_take(hd_breakpoint_queue *queue, hd_session_message *request);
/* Offers it again, if it is still there. */
void hd_breakpoint_queue_give_back(hd_breakpoint_queue *queue, int slot, int64_t number);

#endif
