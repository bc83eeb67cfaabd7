#ifndef HD_AGENT_CONTEXT_H
#define HD_AGENT_CONTEXT_H
#include "engine/engine.h"
#include "framework/framework.h"
#include "record/upload/budget.h"

/* The facts that an agent's subsystems may read. They get both structs as const: only node.c writes
 * the first, and only slot.c the second. */

/* The process, which runs an agent for each of its slots. */
typedef struct {
    const hd_agent_setup *setup;
    const hd_job *job;
    const hd_run *run;
    const hd_remote *remote; /* NULL on the coordinator's machine */
    const hd_framework *framework;
    struct event_base *loop;
    const char *host;
    hd_address address;
    const hd_error *problem; /* why no slot can be prepared here, or NULL */
    /* Linux shares CPU time out between sessions. Ranks that fill the cores train slower in one
     * session, but a session each for more processes than cores would crowd other users out. */
    bool has_core_for_each;
    int64_t earlier_oom_kills; /* the kernel's count at the sample before the last */

    /* Shared by its agents. */
    hd_log_budget *log_budget;
    struct hd_supervisor_link *supervisor; /* NULL unless the slot is remote */
    struct hd_process_table *processes;
    struct hd_program_cache *programs;
    struct hd_hook_socket *hook_socket; /* NULL if there is a problem */
    struct hd_kv_store *kv_store;       /* the same */
    struct hd_breakpoints *breakpoints; /* the same */
    struct hd_preloaders *preloaders;   /* NULL if every start is cold */
} hd_agent_node;

/* One slot, in its current attempt. */
typedef struct {
    const hd_agent_node *node;
    const hd_grant *grant; /* one of the setup's */
    int run_slot;          /* in the run's job: the grant's, unless the run has spares */
    const hd_job *job;     /* as its processes see it: the run's or, in a sweep, a trial's */
    int slot;              /* in that job, as is the role */
    const hd_role *role;

    int attempt;     /* the run's; -1 before the first order */
    int64_t turn;    /* the coordinator's number for this attempt of a trial; 0 outside one */
    int own_attempt; /* HOWDAH_ATTEMPT: a trial counts its own attempts */
    bool started;    /* it was ordered to start in this attempt */
    int trial;
    json_t *params; /* the trial's; NULL before the first trial */

    int port;            /* reserved for this attempt */
    const char *workdir; /* NULL until the slot is prepared */
    const char *python;  /* for a .py program; NULL for the first on PATH */

    struct hd_uplink *uplink;
    struct hd_log_feed *feed;    /* NULL unless the slot is remote */
    struct hd_local_view *view;  /* NULL unless such a slot has a client on its node */
    struct hd_task_input *input; /* NULL unless --stdin names the slot */
    int stdin_fd, stdin_proc;    /* what that gives, or 0; to which process, or -1 for all */
} hd_agent_context;

/* Whether this agent gives the warnings that the user needs only once for a role. */
bool hd_agent_speaks_for_role(const hd_agent_context *agent);

/* Whether each of its processes gets a session of its own. */
bool hd_agent_gives_sessions(const hd_agent_context *agent);

/* Where a log of the current attempt is written. The caller frees. */
char *hd_agent_log_path(const hd_agent_context *agent, const char *name);

/* The value of HOWDAH_LOGDIR. The caller frees. */
char *hd_agent_logdir(const hd_agent_context *agent);

/* The value of HOWDAH_REPORT for the process of that name. The caller frees. */
char *hd_agent_report_path(const hd_agent_context *agent, const char *process);

/* The descriptor that the process is to have as its standard input, borrowed; 0 for none. */
int hd_agent_stdin(const hd_agent_context *agent, int proc);

#endif
