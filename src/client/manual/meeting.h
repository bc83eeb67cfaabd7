#ifndef HD_CLIENT_MANUAL_MEETING_H
#define HD_CLIENT_MANUAL_MEETING_H
#include "job/job.h"
#include "protocol/link.h"

/* A node that was started by hand becomes the host, or finds the host and asks it for a slot. See
 * engine/rendezvous.h. */
typedef struct {
    int host_lock; /* -1 unless this node is the host */

    /* For any other node. */
    struct event_base *loop;
    char *key, *endpoint;
    int socket; /* the link's, to wait on; -1 once that has closed */
    hd_link *link;
    hd_message *admission; /* an HD_MSG_NODE_ADMITTED, or NULL */
    hd_message *end;       /* an HD_MSG_OUTCOME or HD_MSG_NODE_DISMISSED, or NULL */
    hd_strings news;       /* for the user; the caller clears it */
} hd_meeting;

#define HD_NO_MEETING ((hd_meeting){-1, .socket = -1})

/* Returns once this node is the host, or has an admission or an end. */
int hd_meeting_hold(hd_meeting *meeting, const hd_job *job, hd_error *err);

/* Takes what the host has sent, and waits at most this long for it. */
void hd_meeting_listen(hd_meeting *meeting, int wait_ms);

void hd_drop_meeting(hd_meeting *meeting);

#endif
