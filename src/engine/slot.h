#ifndef HD_ENGINE_SLOT_H
#define HD_ENGINE_SLOT_H
#include "base/env.h"
#include "record/run.h"

/* What an engine tells an agent about the slots that it is to serve. */

typedef struct {
    int slot, grant;
    char *devices; /* the GPUs granted, as CUDA_VISIBLE_DEVICES; NULL for any that it can see */
} hd_grant;

/* A process's rank among all tasks' processes, and its instance's rank among the instances. */
typedef struct {
    const hd_role *role;
    int rank, world_size, local_rank;
    int group, group_count;
    const char *first_address; /* of the instance that holds rank 0 */
} hd_rank_info;

/* A slot on a cluster's node. */
typedef struct {
    const char *host;
    const char *address; /* as other slots reach it; NULL for the one toward the coordinator */
    const char *place;   /* the engine's name for the slot, such as a container's id */
    const char *scratch; /* the slot's private directory, which is also the current one */
    const char *log_dir; /* where the engine's own tools look for logs; NULL if it has none */
    const char *warning; /* something that the user should know about this node, or NULL */
    bool shares_files;   /* HOME and the job's workdir are the client's */
    bool keeps_home;     /* HOME is the user's own on that node, and is left as it is */
    bool owns_scratch;   /* the engine does not remove the scratch directory, so the slot must */
    /* NULL if SIGTERM ends the slot. Otherwise SIGTERM is an advance warning, and this is the fault
     * that the agent reports for it. */
    const char *warned;
    bool is_warned_alone; /* the cluster takes only this slot away, so another is to replace it */
    bool is_started_by_hand;    /* it has its user's TMPDIR and standard input */
    bool has_local_client;      /* see agent/uplink/local_view.h */
    bool distrusts_coordinator; /* which has proved no secret */
    /* Sets the engine's own variables for a process. May be NULL. */
    void (*wire)(const hd_rank_info *ranks, hd_env *env);
} hd_remote;

/* What a process needs to be the agents of some slots. All borrowed. */
typedef struct {
    const hd_job *job;
    const hd_run *run;
    const char *address; /* the coordinator's */
    const hd_grant *grants;
    size_t grant_count;
    int cores;               /* for each process of a role that asked for none */
    int64_t patience_ms;     /* how long to look for a coordinator that went away */
    const hd_remote *remote; /* NULL on the coordinator's machine */
} hd_agent_setup;

#endif
