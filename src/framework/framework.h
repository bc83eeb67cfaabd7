#ifndef HD_FRAMEWORK_FRAMEWORK_H
#define HD_FRAMEWORK_FRAMEWORK_H
#include "base/env.h"
#include "base/loop.h"
#include "framework/phrases.h"
#include "job/job.h"
#include "protocol/message.h"

/* A framework turns the cluster's addresses into variables, and may run a small service in the
 * coordinator. It knows no engine. A new one is one file and one row in framework.c. */

/* One process's place in an attempt. Strings are borrowed. Only processes of roles of kind `task`
 * have ranks, so for any other the fields from `rank` to `host_size` mean nothing. */
typedef struct {
    const hd_job *job;
    const hd_role *role;
    const char *run_id;
    int attempt;
    int index;      /* of the instance, within the role */
    int local_rank; /* within the node, which is the instance unless the tasks share one */
    int local_size; /* the node's processes */
    int gpu_count;  /* how many devices it sees; 0 if that is not known */

    int rank, world_size;     /* among processes */
    int group, group_count;   /* among nodes */
    int role_rank, role_size; /* among the role's processes */
    int host_rank, host_size; /* among the processes on this host */

    const char *host;
    const char *address;   /* of this instance */
    int port;              /* reserved for this instance, on all addresses */
    const char *interface; /* the job's, or else the one that holds the address; may be NULL */
    const char *logdir;    /* HOWDAH_LOGDIR */
    const char *cluster;   /* HOWDAH_CLUSTER */

    const char *first_address; /* of the instance that holds rank 0 */
    int first_port;
    const char *service_address; /* NULL if there is no service */
    int service_port;
} hd_member;

/* Fills in the fields that the coordinator decides, from its order to start the slot, and borrows
 * from that order. The caller first sets `job`, `role`, and `local_rank` to the process's number in
 * its instance. */
void hd_member_read_order(hd_member *member, const hd_order_message *order);

/* What the coordinator provides to a service for one attempt. */
typedef struct {
    struct event_base *loop;
    const hd_job *job;
    int world_size;
    int listener; /* bound, not yet listening; the coordinator closes it */
    void *context;
    void (*print)(void *context, const char *text); /* into the attempt's logs */
    void (*fail)(void *context, const char *message, const char *hint);
    int (*first_rank)(void *context, int slot); /* of a task; not yet known during `open` */
    /* A process has failed, but will not exit. The message follows its name. */
    void (*blame)(void *context, int rank, int status, const char *message);
    const char *(*address_of)(void *context, int rank); /* borrowed; NULL for no such rank */
} hd_service_host;

typedef struct {
    const char *name; /* the tag of what it prints */
    void *(*open)(const hd_service_host *host, hd_error *err);
    /* Called when a process with a rank exits with 0. Returns NULL if that is fine, or else what is
     * wrong, as text that follows the process's name. */
    const char *(*objection)(void *service, int rank, const char **hint);
    void (*close)(void *service);
    /* A hint for a process with a rank that failed with this status, or NULL. May be NULL. */
    const char *(*explain)(void *service, int status);
} hd_service;

/* A helper process beside each task, for what cannot be served from another host. The agent starts
 * it first, with the variables of the task's first process, and kills it last. */
typedef struct {
    const char *name; /* in messages */
    const char *role; /* in `ps` */
    /* Runs in that process, and leaves threads of its own to serve. `scratch` is a private folder
     * that goes with it. `variables` has an object for each process, to which it may add. */
    int (*open)(const hd_member *first, const char *program, const char *scratch, json_t *variables,
                hd_error *err);
} hd_companion;

typedef struct {
    const char *name;
    /* Only fills env, so wiring can be tested without the framework installed. May be NULL. */
    void (*wire)(const hd_member *member, hd_env *env);
    const hd_service *service; /* may be NULL */
    bool wires_every_kind;     /* services and sidecars too, not only tasks */
    /* Gives a job that is not yet resolved the framework's defaults. May be NULL. */
    int (*complete)(hd_job *job, hd_error *err);
    /* Refuses a resolved job that cannot work, before it queues. May be NULL. */
    int (*check)(const hd_job *job, hd_error *err);
    const hd_companion *companion; /* may be NULL */
    /* Words by which a script shows that it is written for this framework. May be NULL. */
    const char *const *signs;
    bool tasks_share_node; /* on one machine, instances of one process may be wired as one node */
    bool resizes;          /* its processes learn the gang's size from ranks alone */
    bool uses_all_gpus;    /* a process uses every GPU that it sees, rather than picking one */
    /* A hint for a task that failed with these last lines, or NULL. May be NULL. */
    const char *(*explain)(const char *lines);
    /* For each kind, the phrases in its library's errors. Any may be NULL. */
    const char *const *phrases[HD_PHRASE_KINDS];
    /* A variable that `wire` sets and that grows with the gang, so that it may have to be passed in
     * a file. May be NULL. */
    const char *long_variable;
} hd_framework;

/* Ends with NULL. */
extern const hd_framework *const hd_frameworks[];

#define HD_PHRASES(...) ((const char *const[]){__VA_ARGS__, NULL})

void hd_framework_list(hd_strings *names);

/* NULL, with the nearest spelling in err, for an unknown name. */
const hd_framework *hd_framework_find(const char *name, hd_error *err);

/* If a script has signs of other frameworks and none of the chosen one, adds their names to
 * `likely` and returns the first sign. Otherwise NULL, as for a framework that has no signs. */
const char *hd_framework_recognize(const char *script, const char *chosen, hd_strings *likely);

/* hd_job_resolve, with the defaults and the checks of the job's framework. */
int hd_framework_resolve(hd_job *job, hd_error *err);

#endif
