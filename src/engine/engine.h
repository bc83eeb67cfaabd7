#ifndef HD_ENGINE_ENGINE_H
#define HD_ENGINE_ENGINE_H
#include "engine/doctor.h"
#include "engine/host.h"
#include "engine/job_state.h"
#include "engine/node.h"
#include "gang/gang.h"
#include "job/option.h"

/* An engine starts a coordinator, and obtains, loses and releases slots for it. It knows no
 * framework. A new engine is one folder and one row in table.c: code outside its folder asks about
 * its traits, and never about its name. */

typedef struct {
    /* Slots may be on other machines. They start as `howdah node`, prove the run's secret, and send
     * their logs through the coordinator. */
    bool is_remote;
    /* Slots see the client's files, so nothing is shipped unasked. */
    bool shares_files;
    /* A store or a checkpoint folder that is a path is the coordinator's alone. Slots reach it
     * through the engine, as a howdah:// URL. */
    bool serves_store;
    /* The coordinator is started by `submit`, and goes on without its client. Otherwise `launch`
     * starts it as the client's child. */
    bool is_submitted;
    /* Roles may ask for different resources. */
    bool sizes_roles;
    /* A lost slot can be replaced by itself. Otherwise all are asked for again. */
    bool replaces_slots;
    /* The engine may start another coordinator for a run, as after a failure or a requeue. */
    bool has_successors;
    /* Slots go on when their coordinator dies, and a successor takes them over. */
    bool outlives_coordinator;
    /* The cluster starts and replaces slots by itself. An agent knows its slot but not its grant,
     * and is placed when it joins. */
    bool slots_arrive;
    /* The coordinator cannot ask the cluster why slots are missing, so a client asks `job_state`.
     */
    bool client_explains_waits;
    /* The coordinator's port is open on all its addresses, since a tunnel ends at its loopback. */
    bool listens_everywhere;
    /* The user starts each node, with a job of its own: see rendezvous.h. --on cannot name such an
     * engine, and only an elastic gang can make up for a slot that is lost. */
    bool is_started_by_hand;
    /* The memory limit that the cluster sets for a role without --memory; 0 if that is not known.
     */
    int64_t default_mib_per_process;
} hd_engine_traits;

typedef struct {
    const hd_job *job;
    const hd_run *run;
    /* The coordinator's main function, for an engine that forks it. `client` is a socket. */
    int (*coordinate)(const hd_job *job, const hd_run *run, int client);
    const char *shown_task; /* the client shows only this task's lines; NULL for all */
} hd_launch;

/* A "handle" is the engine's own JSON in a run's lease, by which a client finds the run again. For
 * a submitted run, its "application" is the cluster's name for the run. */
typedef struct {
    const char *name;
    hd_engine_traits traits;
    /* The options that this engine adds to a job. Ends with NULL; may be NULL. */
    hd_option_group *const *options;

    /* In the client. Those marked "optional" may be NULL. */

    /* Optional. Runs before all else that is done for a job. */
    int (*log_in)(const hd_job *job, hd_error *err);
    /* Optional. The store for a job that names none, if that is not the local one. The caller
     * frees. */
    char *(*default_store)(hd_error *err);
    /* Refuses, before anything starts, a job that could never run here. */
    int (*check)(hd_job *job, hd_error *err);
    /* Unless runs are submitted: starts the coordinator. Returns a socket to it, whose closing
     * stops an attached run. */
    int (*launch)(const hd_launch *launch, hd_error *err);
    /* If runs are submitted. When the first returns, the run has a lease with a handle. The second
     * ends a run at once, with no grace time. */
    int (*submit)(const hd_job *job, const hd_run *run, hd_error *err);
    int (*kill)(const json_t *handle, const char *why, hd_error *err);
    /* May set *news to the engine's own explanation, which the caller frees. Several threads may
     * ask at once. */
    hd_job_state (*job_state)(const json_t *handle, char **news);
    /* Optional, for a cluster that must not be asked for a job's state often. Whether a finished
     * run's coordinator has nothing left to do that the client should wait for. */
    bool (*has_closed)(const json_t *handle);
    /* Optional. Ends whatever a run left behind when all of its own processes died at once. */
    void (*clean_up)(const hd_run *run, const json_t *handle);
    /* Optional, where the coordinator cannot ask the cluster. Says why the slot at this place
     * ended, in words that follow a task's name, and sets *kind; or returns NULL. The caller frees.
     * The next reader of a finished run asks this, and then calls `clean_up`. */
    char *(*explain_loss)(const json_t *handle, const char *place, hd_fault_kind *kind);
    /* Optional, for a handle whose "tunnel" is the engine's name. The first sets *fd to a
     * non-blocking socket that leads to the coordinator's port, and that the caller closes before
     * it calls the second. */
    void *(*open_tunnel)(const json_t *handle, int port, int *fd, hd_error *err);
    void (*close_tunnel)(void *tunnel);
    /* Optional, for the same. Leads a port of this machine's loopback to one of a slot's. */
    void *(*open_forward)(const json_t *handle, const char *place, int port, int *own_port,
                          hd_error *err);
    void (*close_forward)(void *forward);
    /* Optional. What `submit` would create in the cluster, without secrets. The caller owns it. */
    json_t *(*list_objects)(const hd_job *job, hd_error *err);
    /* Optional. Without it, `howdah doctor` checks only the cache and the store. */
    const hd_doctor_ops *doctor;

    /* On a node, if slots are remote. */
    const hd_node_ops *node;

    /* In the coordinator. Only `own_address` and `open`, which come before its loop runs, and
     * `close`, which comes after, may block. The others must not wait for a cluster or a process:
     * see base/tool.h and base/thread_job.h. */

    /* Optional. Where other nodes can reach this one. */
    int (*own_address)(const hd_job *job, hd_address *address, hd_error *err);
    /* Sets *handle, which the caller owns. */
    void *(*open)(const hd_engine_host *host, json_t **handle, hd_error *err);
    /* A successor asks again for the grants that it holds; those are not started twice. */
    void (*request)(void *engine, int slot, int grant);
    void (*release)(void *engine, int slot, int grant);
    /* Optional. A child of the coordinator may have ended. */
    void (*reap)(void *engine);
    /* Optional. Sees each event of the run's gang as it is journalled. */
    void (*observe)(void *engine, const hd_message *event);
    /* Optional. Where the slot's peers reach it, if the engine knows that better than its agent. */
    const char *(*address_of)(void *engine, int slot);
    /* Optional, if some slots have proved no secret. Those get no command, input or file. */
    bool (*is_authenticated)(void *engine, int slot);
    /* Optional. An agent has hung up, so the cluster may be about to report its slot lost. */
    void (*hung_up)(void *engine);
    /* Optional. Asks for no more slots on the host. False if it cannot be spared. */
    bool (*avoid)(void *engine, const char *host);
    /* Optional, for slots that cannot connect to the coordinator's machine. A framework's service
     * has begun, or ceased, to listen on this "address:port". */
    void (*forward)(void *engine, const char *endpoint, bool is_open);
    /* Optional. Asks the cluster whether the sign means an eviction. Later, from the loop, it calls
     * the host's `evict` if so, and then `answered`, once for all the signs so far. Without this, a
     * signal ends a submitted coordinator at once. */
    void (*inquire)(void *engine, hd_eviction_sign sign);
    /* Optional. Comes before SIGUSR1 or SIGUSR2 is passed on, which a script may answer by saving
     * and asking the cluster to requeue its job. If it returns false, the signal waits until the
     * engine calls the host's `requeue_allowed`. */
    bool (*allow_requeue)(void *engine);
    /* Optional. The cause of an attempt that a successor finds cut short, which then uses up no
     * restart. */
    const char *requeued;
    /* All slots are released. Returns when nothing of them is left, and the cluster has been told
     * the outcome. */
    void (*close)(void *engine, const json_t *summary);
} hd_engine;

/* Ends with NULL. The first is the default. */
extern const hd_engine *const hd_engines[];

/* Adds every engine's options to those of a job. Call it before the first job is made. */
void hd_engines_add_options(void);

void hd_engine_list(hd_strings *names);

/* NULL, with the nearest spelling in err, for an unknown name. */
const hd_engine *hd_engine_find(const char *name, hd_error *err);

/* The traits of the engine with this name. NULL, and a name that no engine has, stand for the
 * default engine. */
hd_engine_traits hd_engine_traits_of(const char *name);

/* The store for a new run: the one that the user named, or else the engine's default. `asked` is
 * the --store flag, or NULL. The caller frees. */
char *hd_engine_choose_store(const hd_engine *engine, const char *asked, hd_error *err);

/* Where all roles must be alike, gives a role that the framework added the others' GPUs. Refuses a
 * job that asks for what the engine cannot do. */
int hd_engine_fit(const hd_engine *engine, hd_job *job, hd_error *err);

#endif
