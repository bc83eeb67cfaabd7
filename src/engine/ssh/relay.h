#ifndef HD_ENGINE_SSH_RELAY_H
#define HD_ENGINE_SSH_RELAY_H
#include "engine/ssh/session.h"
#include "fs/served/server.h"

/* howdah-ssh, the coordinator's child for one host. It keeps a tunnel to the host's daemon, passes
 * messages both ways, joins the host's connections to the coordinator's ports, and serves the
 * store. When the coordinator closes its socket or dies, it has the daemon end all that runs there.
 */

typedef struct {
    hd_ssh_target target;     /* without the daemon, which it names itself */
    const char *store_socket; /* the name in the hosts' howdah:// URLs */
    const hd_fs_scope *scope;
} hd_ssh_relay_setup;

/* The process's main function. It leaves the socket open, so that its closing means the exit. */
int hd_ssh_relay_run(const hd_ssh_relay_setup *setup, int coordinator);

#endif
