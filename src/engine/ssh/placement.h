#ifndef HD_ENGINE_SSH_PLACEMENT_H
#define HD_ENGINE_SSH_PLACEMENT_H
#include "engine/ssh/hosts.h"

/* Which host each slot is on. It does no I/O. */

enum { HD_SSH_UNWANTED = -2, HD_SSH_WAITING = -1 };

typedef struct {
    int tasks, processes; /* without sidecars, and roles that a framework added */
    bool is_closed;       /* to new slots */
} hd_ssh_load;

typedef struct {
    const hd_job *job;
    const hd_ssh_hosts *hosts;
    hd_ssh_load *loads; /* by host */
    int *host_of;       /* by slot: a host's place in the list, or one of the two above */
    int share;          /* how many tasks a host without a number of slots takes */
} hd_ssh_placement;

/* No slot is wanted yet. Borrows both. */
hd_ssh_placement hd_ssh_placement_new(const hd_job *job, const hd_ssh_hosts *hosts);
void hd_drop_ssh_placement(hd_ssh_placement *placement);

/* Takes the slot off any host, and makes it unwanted or waiting. */
void hd_ssh_placement_reset(hd_ssh_placement *placement, int slot, int state);

/* Gives the waiting slots a host where there is room. Neighbouring ranks get the same one. */
void hd_ssh_placement_fill(hd_ssh_placement *placement);

/* How many of the role's slots do not wait for a host. */
int hd_ssh_placement_count(const hd_ssh_placement *placement, const hd_role *role);

/* A role with too few slots placed for an attempt to start, or NULL. */
const hd_role *hd_ssh_placement_short_role(const hd_ssh_placement *placement);

#endif
