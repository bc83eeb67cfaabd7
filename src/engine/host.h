#ifndef HD_ENGINE_HOST_H
#define HD_ENGINE_HOST_H
#include "base/loop.h"
#include "base/process.h"
#include "engine/slot.h"
#include "gang/fault.h"
#include "protocol/link.h"

/* What the coordinator lends its engine. Each function takes the context first. */
typedef struct {
    struct event_base *loop;
    const hd_job *job;
    const hd_run *run;
    const char *address;
    void *context;
    /* Never called from within request or release. The message follows the task's name. */
    void (*lost)(void *context, int slot, int grant, hd_fault_kind kind, const char *message);
    hd_is_exempt *is_exempt; /* true for the coordinator's own children */
    /* The agents' main function, for an engine that forks them. Returns the exit status. */
    int (*run_agents)(const hd_agent_setup *setup);
    const struct hd_cluster_host *cluster;
    int (*supervise_slot)(const hd_agent_setup *setup); /* as run_agents, for a remote slot */
} hd_engine_host;

/* Why a cluster is about to take the coordinator and all slots away. */
typedef struct {
    hd_fault_kind kind;
    const char *message, *hint;
    bool returns; /* the run will get another coordinator, and this uses up no restart */
} hd_eviction;

/* What may be the first sign of an eviction. */
typedef enum {
    HD_EVICTION_SIGN_SIGNAL,  /* the coordinator was told to end */
    HD_EVICTION_SIGN_FAULT,   /* a process or a slot failed */
    HD_EVICTION_SIGN_SILENCE, /* a slot has stopped answering, as when its node dies */
} hd_eviction_sign;

/* What the coordinator also lends an engine whose slots are remote. */
typedef struct hd_cluster_host {
    /* Both tell the user something. Only a notice stays in the run's summary. */
    void (*notice)(void *context, const char *fmt, ...) HD_PRINTF(2);
    void (*inform)(void *context, const char *fmt, ...) HD_PRINTF(2);
    /* The job can never get its slots. */
    void (*refused)(void *context, const hd_error *why);
    /* The cluster has given the run to another coordinator, or ended it. Does not return. */
    void (*deposed)(void *context);
    /* Call this before a slot's agent is started: no agent from another place is let in. The host
     * may be NULL. */
    void (*placed)(void *context, int slot, const char *place, const char *host);
    /* Where the slot's current grant was placed, also by an earlier coordinator; or NULL. */
    const char *(*placement)(void *context, int slot);
    bool (*has_joined)(void *context, int slot);
    /* The slots' silence so far is not their fault, and counts for nothing. */
    void (*excuse_silence)(void *context);
    /* For an engine that has a port of its own: takes over a link whose first message is `joined`.
     */
    void (*admit)(void *context, hd_link *link, const hd_message *joined);
    /* Reports a fault of a slot, whose processes then get their grace time; or with -1, of the
     * attempt. */
    void (*fail)(void *context, int slot, hd_fault_kind kind, const char *message,
                 const char *hint);
    /* As `howdah stop`. */
    void (*stop)(void *context, bool force, const char *message);
    /* Keeps a private file of this name in every slot's scratch directory. */
    void (*share)(void *context, const char *name, const void *bytes, size_t len);
    double (*progress)(void *context); /* from 0 to 1 */
    /* Stops the tasks with their grace time. If the run returns, `close` then gets a summary that
     * is not final. */
    void (*evict)(void *context, const hd_eviction *eviction);
    /* The answers to the engine's `inquire` and `allow_requeue`. */
    void (*answered)(void *context);
    void (*requeue_allowed)(void *context);
    const json_t *(*summary)(void *context); /* borrowed until the loop goes on */
} hd_cluster_host;

#endif
