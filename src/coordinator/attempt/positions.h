#ifndef HD_COORDINATOR_ATTEMPT_POSITIONS_H
#define HD_COORDINATOR_ATTEMPT_POSITIONS_H
#include "job/job.h"
#include "protocol/message.h"

/* The positions that agents report with their stacks. gang/absence.h finds the process that stands
 * out among them, and this puts that into words. */
typedef struct hd_positions hd_positions;

/* Borrows the job. */
hd_positions *hd_positions_new(const hd_job *job);
/* Accepts NULL. */
void hd_positions_free(hd_positions *self);

/* Takes the list in a member's `stacks` message. Only tasks have peers, so others are ignored. */
void hd_positions_add(hd_positions *self, int member, json_t *list);

/* Gives an inferred fault for each process that the others waited for, the likeliest first. It is
 * borrowed, and its `slot` is a member's number. */
void hd_positions_blame(const hd_positions *self, bool has_stalled,
                        void (*take)(void *context, const hd_message *fault), void *context);

/* The same with a fault that ends the attempt, if a process that raised is in a deadlock. */
void hd_positions_blame_deadlock(const hd_positions *self,
                                 void (*take)(void *context, const hd_message *fault),
                                 void *context);

/* The warning for a gang that has been silent so long. The caller frees. */
char *hd_positions_describe_silence(const hd_positions *self, int64_t silent_ms);

#endif
