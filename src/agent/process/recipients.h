#ifndef HD_AGENT_PROCESS_RECIPIENTS_H
#define HD_AGENT_PROCESS_RECIPIENTS_H
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Which processes of a task a signal is meant for. A script that handles a signal needs its data
 * loaders, and the `tee` that it writes to, until it has saved. A wrapper may pass nothing on. */

typedef struct {
    pid_t pid;
    bool handles; /* it has a handler for the signal, and is not a shell, whose trap waits */
    bool catches; /* it has a handler or a trap */
    bool waits;   /* it works for a process that handles the signal */
    bool filters; /* it waits, and is later in a pipeline, so it ends with its input */
} hd_recipient;

/* Fills in all but the pids. A process comes after its parent, if that is among them. */
void hd_recipients_sort_out(hd_recipient *processes, size_t count, int signal);

#endif
