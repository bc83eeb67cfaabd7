#ifndef HD_CLIENT_FOLLOW_INTERRUPTS_H
#define HD_CLIENT_FOLLOW_INTERRUPTS_H
#include "client/follow/follow.h"

/* How a user stops the run that their client started: by a signal, or by closing its output. The
 * first interrupt asks for a stop, and a second Ctrl-C forces it. The first three functions are
 * safe in a signal handler. */

/* Counts a signal that the client caught. False if it asks for nothing new. */
bool hd_interrupts_note(int signal);
int hd_interrupts_count(void);
/* Why the run stops, after the latest interrupt. It needs no escaping in JSON. */
const char *hd_interrupts_reason(void);

/* After the first interrupt, says once what follows. */
void hd_interrupts_announce(hd_follower *follower, int64_t grace_ms);

/* True once, when the reader of the output has been gone for long enough to stop the run. */
bool hd_interrupts_take_closed_reader(const hd_follower *follower);

#endif
