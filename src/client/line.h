#ifndef HD_CLIENT_LINE_H
#define HD_CLIENT_LINE_H
#include "channel/link.h"
#include "record/lease.h"

/* A client's conversation with the coordinator of a run, here or on a cluster. Calls block. */
typedef struct hd_line hd_line;

/* To the coordinator that the lease names. Over a network, it has answered once. The cause is
 * ENOENT if there is none yet. */
hd_line *hd_line_open(const hd_run *run, const hd_lease *lease, hd_error *err);
void hd_line_free(hd_line *line);
HD_DEFINE_DROP(line, hd_line, hd_line_free)

/* Takes the message over. */
void hd_line_send(hd_line *line, json_t *message);

/* The next message, which the caller owns. NULL after the time, or once the line has closed. */
json_t *hd_line_hear(hd_line *line, int64_t wait_ms);

bool hd_line_is_open(const hd_line *line);

#endif
