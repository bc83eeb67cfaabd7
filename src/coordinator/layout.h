#ifndef HD_COORDINATOR_LAYOUT_H
#define HD_COORDINATOR_LAYOUT_H
#include "job/job.h"

/* Where the slots are, and from that, their ranks and each other's addresses. No I/O. */
typedef struct hd_layout hd_layout;

/* Borrows the job. */
hd_layout *hd_layout_new(const hd_job *job);
void hd_layout_free(hd_layout *layout);

/* Uses `placed`, `joined`, `ready` and `attempt_started`. */
void hd_layout_apply(hd_layout *layout, const json_t *event);

/* NULL, and -1, until the slot has a place. Slots on one host have one number. */
const char *hd_layout_host(const hd_layout *layout, int slot);
int hd_layout_host_number(const hd_layout *layout, int slot);

/* How many processes have ranks. */
int hd_layout_world_size(const hd_layout *layout);

/* That of a task's first process, once the attempt has started. */
int hd_layout_rank(const hd_layout *layout, int slot);

/* Adds what a slot needs to know to its order to start. */
void hd_layout_describe(const hd_layout *layout, int slot, json_t *order);

#endif
