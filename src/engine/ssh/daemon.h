#ifndef HD_ENGINE_SSH_DAEMON_H
#define HD_ENGINE_SSH_DAEMON_H
#include <stdbool.h>

#include "base/error.h"

/* howdah-host, one for each run on each host. It starts and ends the slots there, and holds the
 * host's end of the tunnel. It outlives an ssh session, and ends with all below it when it is told
 * to, or when no session has come for the disconnect timeout. */

/* Whether this process is the command of a session: see session.h. */
bool hd_ssh_is_session(void);

/* Hands the session to the daemon, which it starts if it is to, and waits until that lets it go. */
int hd_ssh_attach_session(hd_error *err);

#endif
