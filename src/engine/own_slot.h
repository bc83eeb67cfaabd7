#ifndef HD_ENGINE_OWN_SLOT_H
#define HD_ENGINE_OWN_SLOT_H
#include "base/scratch.h"
#include "engine/slot.h"

/* The slot that a node which was started by hand runs itself. */

typedef struct {
    const hd_job *job;
    const char *run_id, *place;
    hd_grant grant;
    const char *address; /* the coordinator's */
    const char *key;     /* of the link to it; NULL on the host */
    int (*supervise)(const hd_agent_setup *setup);
} hd_own_slot;

/* Makes the scratch directory, which the caller removes, and forks the slot's supervisor. Returns
 * its pid. To a node's client, the scratch directory is a store that has the slot's logs. */
pid_t hd_own_slot_start(const hd_own_slot *slot, hd_scratch *scratch, hd_error *err);

#endif
