#ifndef HD_ENGINE_MANUAL_ADMISSION_H
#define HD_ENGINE_MANUAL_ADMISSION_H
#include "protocol/message.h"

/* Whether a node fits the host's job, and what it may be told of the run. No I/O. */

/* Why the node cannot join, or NULL. The caller frees. */
char *hd_admission_refusal(const hd_node_hello_message *host, const hd_node_hello_message *node,
                           int most_procs);

/* For a node that has not authenticated: how the run ended and why, without the tasks' lines and
 * stacks, or anything of the host's job. The caller owns the result. */
json_t *hd_admission_public_outcome(const json_t *summary);

#endif
