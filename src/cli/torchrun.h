#ifndef HD_CLI_TORCHRUN_H
#define HD_CLI_TORCHRUN_H
#include "base/units.h"
#include "cli/runs.h"
#include "client/torchrun/meeting.h"

/* The parts of `howdah torchrun`. */

/* torchrun.c */
/* A flag's value, or else that of its PET_ variable; NULL if there is none, or it is empty. */
const char *hd_torchrun_value(const hd_args *args, const char *name);
bool hd_torchrun_has(const hd_args *args, const char *name);
/* Leaves *count alone if the flag is not given. */
int hd_torchrun_count(const hd_args *args, const char *name, int least, int most, int *count,
                      hd_error *err);

/* torchrun_nodes.c: how many nodes there are, and how they find each other. */
typedef struct {
    hd_meeting_terms terms;
    bool by_hand; /* otherwise they are the instances of one run */
    char *host;
    hd_address local_address;
} hd_torchrun_nodes;

int hd_torchrun_read_nodes(const hd_args *args, hd_job *job, hd_torchrun_nodes *nodes,
                           hd_error *err);

static inline void hd_drop_torchrun_nodes(hd_torchrun_nodes *nodes)
{
    free(nodes->host);
}

/* torchrun_logs.c: the flags about output. The job's procs are set. */
int hd_torchrun_read_logs(const hd_args *args, hd_job *job, hd_error *err);

#endif
