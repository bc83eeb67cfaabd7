#ifndef HD_AGENT_UPLINK_LOCAL_VIEW_H
#define HD_AGENT_UPLINK_LOCAL_VIEW_H
#include "agent/context.h"
#include "protocol/message.h"

/* For a remote slot that has a client on its own node. That client shows the slot's lines and
 * breakpoints without the coordinator, which it need not trust. So the slot's directory gets the
 * files that a client follows in a record, and a lease that leads to this agent. */
typedef struct hd_local_view hd_local_view;

/* The id of the local client's session. A coordinator's count from 1. */
enum { HD_LOCAL_SESSION = -1 };

/* Gets the client's messages of a session, and HD_MSG_SESSION_CLOSE when it has gone. */
typedef void hd_local_view_receiver(void *context, const hd_message *message);

/* NULL if the slot has no such client. All other functions accept that. */
hd_local_view *hd_local_view_new(const hd_agent_context *agent, hd_local_view_receiver *receiver,
                                 void *context);
void hd_local_view_free(hd_local_view *view);

void hd_local_view_note_log(hd_local_view *view, const char *name, int64_t size, bool ended);
/* Such as a warning, or a process that has paused. */
void hd_local_view_note_event(hd_local_view *view, const hd_message *event);

/* A message of the client's session. */
void hd_local_view_send(hd_local_view *view, const hd_message *message);

#endif
