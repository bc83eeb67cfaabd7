#ifndef HD_CLIENT_MANUAL_JOINED_NODE_H
#define HD_CLIENT_MANUAL_JOINED_NODE_H
#include "client/manual/meeting.h"

/* The client of a node that was started by hand, and is not the host. It starts the node's slot,
 * prints that slot's lines, and passes interrupts on. Returns the run's exit status, or -1. */
int hd_joined_node_run(hd_meeting *meeting, hd_job *job, bool json, hd_error *err);

#endif
