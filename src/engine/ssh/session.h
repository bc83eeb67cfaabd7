#ifndef HD_ENGINE_SSH_SESSION_H
#define HD_ENGINE_SSH_SESSION_H
#include <sys/types.h>

#include "engine/ssh/hosts.h"

/* One ssh session to a host's daemon. Its script sends for this program if the host lacks it, and
 * runs it as `howdah node ssh RUN` with these variables. */

#define HD_SSH_NEW_DAEMON "HOWDAH_SSH_NEW_DAEMON" /* the name of the socket of one to start */
#define HD_SSH_DAEMON "HOWDAH_SSH_DAEMON"         /* or of one that an earlier session started */
#define HD_SSH_RUNTIME "HOWDAH_SSH_RUNTIME"       /* the digest of the program's archive */
#define HD_SSH_RUN "HOWDAH_SSH_RUN"

/* That prints one of these lines, after whatever the user's shell has printed. */
#define HD_SSH_ATTACHED "howdah-ssh: attached\n" /* the tunnel follows */
#define HD_SSH_GONE "howdah-ssh: gone\n"

typedef struct {
    const hd_job *job;
    const hd_ssh_host *host;
    const char *run_id;
    const char *runtime; /* the archive's path, in a folder that is named by its digest */
    const char *daemon;
    bool is_first;
    int cancel; /* a socket whose closing ends the wait, or -1 */
} hd_ssh_target;

typedef struct {
    pid_t pid;  /* of ssh; 0 for no session */
    int errors; /* a file with its stderr */
} hd_ssh_session;

/* Blocks, and returns a socket to the daemon. The cause is ESRCH if the host answers, and no longer
 * has that daemon. */
int hd_ssh_session_open(const hd_ssh_target *target, hd_ssh_session *session, hd_error *err);

/* Gives ssh this long to exit, and then kills it. */
void hd_ssh_session_close(hd_ssh_session *session, int64_t wait_ms);

#endif
