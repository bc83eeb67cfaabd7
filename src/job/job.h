#ifndef HD_JOB_JOB_H
#define HD_JOB_JOB_H
#include "base/json.h"
#include "base/net.h"
#include "base/text.h"

/* What to run. A job is filled from a file and from flags (option.h, file.h), and then resolved,
 * after which it has at least one role and no number in it is HD_UNSET unless stated. */

enum {
    HD_UNSET = -1,
    HD_MOST_ROLES = 64,
    HD_MOST_TASKS = 20000,
    HD_MOST_PROCS = 1024, /* in one task */
    HD_MOST_PROCESSES = 100000,
    HD_MOST_TRIALS = 100000,
    HD_ENGINE_OPTION_BYTES = 512,
};

/* The "format" of all JSON that a run stores. */
#define HD_FORMAT 1

#define HD_DEFAULT_FRAMEWORK "torch"

enum { HD_START_TIMEOUT_MS = 600000 };

typedef enum {
    HD_KIND_TASK,    /* must finish for the run to succeed */
    HD_KIND_SERVICE, /* stopped when the tasks finish; its failure fails the attempt */
    HD_KIND_SIDECAR, /* outside the training cluster; cannot fail the run */
} hd_role_kind;

extern const char *const hd_role_kind_names[3];

typedef struct {
    char *name;
    int64_t kind; /* an hd_role_kind */
    hd_strings command;
    int64_t instances;
    int64_t fewest; /* of its instances that an attempt needs; 0 unless the role is elastic */
    int64_t procs;
    int64_t cores, memory_mib, gpus; /* for each instance; these stay HD_UNSET if not asked for */
    char *label;
    int64_t linger_ms; /* stays HD_UNSET unless the role may outlast the tasks */
    json_t *env;       /* like the job's env, and overrides it */
    bool is_implied;   /* the framework added it, and the user did not */
    int first_slot;    /* a slot is one instance, numbered across the roles */
    int first_process;
} hd_role;

/* What may differ between the instances of a role, on nodes that each bring a job of their own. */
typedef struct {
    int procs;
    int gpus; /* HD_UNSET if not asked for */
    int role; /* slots with one number count their ranks within the role together */
} hd_slot_shape;

/* A sweep's settings: see sweep.h. Numbers that its method does not use stay HD_UNSET. */
typedef struct {
    hd_strings vary;
    char *method, *minimize, *maximize;
    int64_t trials, parallel, seed, trial_timeout_ms;
    int64_t population, generations;
    char *mutation, *crossover;
    int64_t halve_after, halving_factor;
    int size; /* how many trials it has in all */
} hd_sweep;

typedef struct {
    char *name, *engine, *queue, *framework, *store;
    char *workdir, *python, *checkpoint_dir, *interface, *input;
    int64_t queue_timeout_ms; /* stays HD_UNSET if not asked for */
    _Alignas(int64_t) char engine_options[HD_ENGINE_OPTION_BYTES]; /* see hd_option_group */
    hd_port_range ports;
    json_t *env;         /* name to value; null until resolved for one that comes from the caller */
    json_t *params;      /* see params.h */
    hd_strings env_from; /* in a record: which variables came from which env file */
    bool no_export;
    char *notify; /* a webhook's URL, which is a secret; or NULL */
    hd_strings outputs, scratch, muted;
    char *resumes; /* the URL of the run whose files this one starts with, or NULL */
    /* What travels with the job: paths or URLs as given, and references once they are shipped. */
    char *pyenv, *code;
    hd_strings files, archives; /* see attachment.h */
    hd_strings file_from;       /* those of them that an earlier run gave, as run:ID/PATH#NAME */
    hd_strings left_out;        /* files left out of the code: see env/project/omission.h */
    hd_strings env_files;       /* the absolute paths of those that were read */
    hd_strings job_files;       /* the same */
    bool ship;
    bool tensorboard;
    bool no_preload;
    hd_strings preload;   /* packages to preload besides the tested ones */
    char *adopted_socket; /* if set, the one task is a running process that listens here */
    int64_t restarts, grace_ms, start_timeout_ms;
    int64_t timeout_ms, stall_timeout_ms, healthy_ms; /* 0 for none */

    int64_t breakpoint_timeout_ms; /* 0 for none */
    char *stdin_task;              /* or a process; NULL if none gets the client's input */
    int64_t spares; /* slots of the main role that stand by; they are numbered after all others */
    int64_t resize_interval_ms;
    int64_t last_call_ms; /* an elastic gang waits this long for more slots; 0 for the default */
    char *health_check;   /* a shell command, or NULL */

    int64_t stall_startup_ms; /* HD_UNSET for a multiple of the timeout */
    int64_t stall_warning_ms; /* 0 for none */
    hd_strings fail_on_nan;   /* names of metrics */

    hd_sweep sweep;
    int lanes;      /* how many trials run at once; 0 unless it is a sweep */
    char label[32]; /* in a trial's job, what the names of its tasks start with */

    hd_role top; /* role keys given outside any role, which the roles inherit */
    hd_role *roles;
    int role_count, slot_count, process_count;
    /* NULL unless the nodes are started by hand. The engine sets a slot's when it places a node
     * there, and one without processes stands for its role's. */
    hd_slot_shape *shapes;
    json_t *origins;         /* where each key was given, for messages */
    json_t *list_origins;    /* for a key that repeats, an object with every place as a key */
    json_t *setting_origins; /* the origins as they were once the settings had been applied */
    json_t *withheld;        /* see secrets/withheld.h */

    json_t *provenance; /* see record/provenance.h; NULL until it is taken */
    json_t *original;   /* in a rerun, the summary of the run that it repeats; may be NULL */
} hd_job;

/* Gives a number that is HD_UNSET its default. */
void hd_fall_back(int64_t *field, int64_t value);

hd_job *hd_job_new(void);
void hd_job_free(hd_job *job);
HD_DEFINE_DROP(job, hd_job, hd_job_free)

/* The role's kind, or before the job is resolved the one that its name implies. */
hd_role_kind hd_role_kind_of(const hd_role *role);

/* The new role is borrowed until the next is added. */
hd_role *hd_job_add_role(hd_job *job, const char *name, hd_error *err);

/* NULL if there is none of that name. */
hd_role *hd_job_find_role(const hd_job *job, const char *name);

/* The role that flags such as -n speak of: "worker", or else the only one of kind task. NULL if
 * there is no such role. */
hd_role *hd_job_main_role(const hd_job *job);

/* Applies defaults and inheritance, takes variables from the caller, and checks the limits. */
int hd_job_resolve(hd_job *job, hd_error *err);

/* Prefixes the error's text with the flag, or the file and line, that set this key. The role may be
 * NULL. Returns -1. */
int hd_job_locate(const hd_job *job, const hd_role *role, const char *key, hd_error *err);

/* Returns every place that contributed to the key's value, or NULL for a default. The role may be
 * NULL. The caller frees. */
char *hd_job_origin_of(const hd_job *job, const hd_role *role, const char *key);

/* Notes that all keys so far are settings. Such a key gives way where it would contradict the job.
 */
void hd_job_mark_settings(hd_job *job);
bool hd_job_is_setting(const hd_job *job, const char *key);

/* A variable as the role's local processes would get it from the job or the caller, or NULL. */
const char *hd_job_variable(const hd_job *job, const hd_role *role, const char *name);

/* Whether this is a sweep whose parallel trials need separate folders, since they would all write
 * the same file that --output names. */
bool hd_job_keeps_trials_apart(const hd_job *job);

/* Whether each task starts in a directory that is made for it, rather than in workdir. */
bool hd_job_has_own_workdir(const hd_job *job);

/* An output's path in the record: as given if it is inside the working directory, or else its
 * last name. The caller frees. */
char *hd_job_output_name(const char *output);

/* The role whose number of instances may change between attempts, or NULL. */
const hd_role *hd_job_elastic_role(const hd_job *job);

/* How many slots an engine may be asked for: the instances, and the spares. */
int hd_job_pool_size(const hd_job *job);

/* This and hd_job_task_name also take a spare's slot. */
const hd_role *hd_job_role_of(const hd_job *job, int slot);
hd_slot_shape hd_job_shape_of(const hd_job *job, int slot);
/* The most processes that a slot with a shape of its own can have. */
int hd_job_most_procs(const hd_job *job);
/* Processes too are numbered across the roles. Where slots have shapes, some numbers stay unused.
 */
int hd_job_process_number(const hd_job *job, int slot, int proc);
/* Every process's number is below this. */
int hd_job_process_limit(const hd_job *job);

typedef struct {
    char text[96];
} hd_name;

/* "worker-0". In a trial, "trial-7.worker-0", or "trial-7" if that is its only task. */
hd_name hd_job_task_name(const hd_job *job, int slot);
/* As the task, or "worker-0.3" if the task has several processes. */
hd_name hd_job_process_name(const hd_job *job, int slot, int proc);
/* The reverse of both; *proc is -1 for a task. False if there is no such name. */
bool hd_job_find_process(const hd_job *job, const char *name, int *slot, int *proc);

#endif
