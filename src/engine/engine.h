#ifndef HD_ENGINE_ENGINE_H
#define HD_ENGINE_ENGINE_H
#include "base/loop.h"
#include "base/process.h"
#include "gang/gang.h"
#include "record/run.h"

/* An engine starts a coordinator, and obtains, loses and releases slots for it. It knows no
 * framework. A new one is one folder and one row in table.c. */

typedef struct {
    int slot, grant;
    char *devices; /* the GPUs granted, as CUDA_VISIBLE_DEVICES; NULL to leave that alone */
} hd_grant;

/* What a process needs to be the agents of some slots. All borrowed. */
typedef struct {
    const hd_job *job;
    const hd_run *run;
    const char *address; /* the coordinator's */
    const hd_grant *grants;
    size_t grant_count;
    int cores;           /* for each process of a role that asked for none */
    int64_t patience_ms; /* how long to look for a coordinator that went away */
} hd_agent_setup;

/* What the coordinator lends its engine. */
typedef struct {
    struct event_base *loop;
    const hd_job *job;
    const hd_run *run;
    const char *address;
    void *context;
    /* Never called from within request or release. The message follows the task's name. */
    void (*lost)(void *context, int slot, int grant, hd_fault_kind kind, const char *message);
    hd_spares *spares; /* the coordinator's own children */
    /* The agents' main function, for an engine that forks them. Returns the exit status. */
    int (*run_agents)(const hd_agent_setup *setup);
} hd_engine_host;

typedef struct {
    const hd_job *job;
    const hd_run *run;
    /* The coordinator's main function, for an engine that forks it. `client` is a socket. */
    int (*coordinate)(const hd_job *job, const hd_run *run, int client);
} hd_launch;

typedef enum {
    HD_FATE_UNKNOWN, /* the engine cannot tell from here */
    HD_FATE_ALIVE,
    HD_FATE_KILLED, /* by the engine, at someone's wish */
    HD_FATE_DEAD,
} hd_fate;

typedef struct {
    const char *name;
    hd_gang_engine can;
    bool sizes_roles; /* otherwise all roles must ask for the same resources */

    /* In the client. */

    /* Refuses, before anything starts, a job that could never run here. */
    int (*check)(hd_job *job, hd_error *err);
    /* Starts the coordinator. Returns a socket to it, whose closing stops an attached run. */
    int (*launch)(const hd_launch *launch, hd_error *err);
    /* For a reader, given the handle in the lease. */
    hd_fate (*fate)(const json_t *handle);
    /* Ends whatever a run left behind when all of its own processes died at once. */
    void (*clean_up)(const hd_run *run, const json_t *handle);

    /* In the coordinator. */

    /* Sets *handle, which the caller owns. */
    void *(*open)(const hd_engine_host *host, json_t **handle, hd_error *err);
    /* A successor asks again for the grants that it holds; those are not started twice. */
    void (*request)(void *engine, int slot, int grant);
    void (*release)(void *engine, int slot, int grant);
    /* A child of the coordinator may have ended. May be NULL. */
    void (*reap)(void *engine);
    /* All slots are released. Returns when nothing of them is left. */
    void (*close)(void *engine);
} hd_engine;

/* Ends with NULL. */
extern const hd_engine *const hd_engines[];

/* NULL, with the nearest spelling in err, for an unknown name. */
const hd_engine *hd_engine_find(const char *name, hd_error *err);

/* Refuses a job that asks for what the engine cannot do. */
int hd_engine_check(const hd_engine *engine, hd_job *job, hd_error *err);

#endif
