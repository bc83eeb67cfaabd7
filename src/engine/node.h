#ifndef HD_ENGINE_NODE_H
#define HD_ENGINE_NODE_H
#include "engine/slot.h"

/* The start of a role on a cluster's node, as `howdah node ENGINE RUN`. The engine describes the
 * node, and node.c does the rest in the same way for every engine:
 *
 *   1. `describe` finds the launch context, and says which role this process is.
 *   2. The job and the run are unpacked into the scratch directory.
 *   3. `prepare_coordinator` or `describe_slot` adds what depends on the job.
 *   4. The role runs.
 *   5. `finish` has the last word, except in a slot, whose supervisor does not return. */

/* It owns what is not const. An engine leaves out what has a default. */
typedef struct {
    json_t *launch_context;
    bool is_slot; /* otherwise this process is the coordinator */
    /* Either an existing private directory that the engine removes, or the disk on which to make
     * one. */
    char *scratch, *disk;
    /* The launch context's Hadoop settings and user replace the node's own. */
    bool uses_client_hadoop;

    /* For a coordinator. */

    bool is_successor; /* an earlier coordinator has written to the store */

    /* For a slot. The first two default to the launch context's "slot", "grant" and "address". */

    hd_grant grant;
    char *address;       /* the coordinator's */
    char *place;         /* the name that the coordinator was given by `placed` */
    char *host;          /* default: the machine's own name */
    char *own_address;   /* default: the one toward the coordinator */
    char *log_dir;       /* default: the scratch directory */
    char *cache;         /* default: HOWDAH_CACHE, or else a folder on `disk` */
    int cores;           /* of the whole slot; default: one for each process */
    int64_t patience_ms; /* this and the rest are as in slot.h */
    bool keeps_home;
    char *warning;
    const char *warned;
    bool is_warned_alone;
    void (*wire)(const hd_rank_info *ranks, hd_env *env);
} hd_node_description;

/* Only the first is required. */
typedef struct {
    int (*describe)(hd_node_description *node, hd_error *err);
    /* Runs before the store is read, and may block. */
    int (*prepare_coordinator)(hd_node_description *node, const hd_job *job, const hd_run *run,
                               hd_error *err);
    /* Runs in the scratch directory. It may change the job, and this process's variables. */
    int (*describe_slot)(hd_node_description *node, hd_job *job, const hd_run *run, hd_error *err);
    /* Given the role's exit status, or -1 with err set, it returns the process's in the same form.
     * It is not called if `describe` failed. */
    int (*finish)(const hd_node_description *node, int status, const hd_error *err);
} hd_node_ops;

/* The main functions of the roles, which lie above the engines. */
typedef struct {
    int (*coordinate)(const hd_job *job, const hd_run *run, int client);
    int (*supervise_slot)(const hd_agent_setup *setup);
} hd_roles;

/* `shares_files` is the engine's trait. Returns the exit status, or -1. */
int hd_node_start_role(const hd_node_ops *ops, bool shares_files, const hd_roles *roles,
                       hd_error *err);

#endif
