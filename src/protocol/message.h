#ifndef HD_PROTOCOL_MESSAGE_H
#define HD_PROTOCOL_MESSAGE_H
#include "base/json.h"
#include "protocol/fault.h"

/* Everything that Howdah's processes say to each other, and every event of a run's journal.
 *
 * A message is a kind, an envelope and one member of a union. It travels as a line of JSON, which a
 * link decodes and checks against table.c. Handlers get it as const, and never change it.
 * A new message is a kind and perhaps a struct here, and a row in table.c. */

/* Who may send a message to whom. A link accepts only the messages of its routes. */
typedef enum {
    HD_NEWCOMER_TO_COORDINATOR = 1 << 0, /* an agent that has not joined yet */
    HD_AGENT_TO_COORDINATOR = 1 << 1,
    HD_COORDINATOR_TO_AGENT = 1 << 2,
    HD_CLIENT_TO_COORDINATOR = 1 << 3,
    HD_COORDINATOR_TO_CLIENT = 1 << 4,
    HD_PROCESS_TO_AGENT = 1 << 5, /* one of the user's processes */
    HD_AGENT_TO_PROCESS = 1 << 6,
    HD_SYNC_TO_AGENT = 1 << 7, /* howdah-sync */
    HD_AGENT_TO_SYNC = 1 << 8,
    HD_COORDINATOR_TO_COMMITTER = 1 << 9, /* howdah-commit */
    HD_COMMITTER_TO_COORDINATOR = 1 << 10,
    HD_JOURNAL = 1 << 11, /* it is written to events.jsonl, and a successor replays it */
    HD_SPARK_TO_COORDINATOR = 1 << 20, /* the Spark driver */
    HD_COORDINATOR_TO_SPARK = 1 << 21,
    HD_COORDINATOR_TO_SPARK_CLIENT = 1 << 22, /* a client that waits for the driver to start */
    HD_COORDINATOR_TO_SSH = 1 << 28,          /* a host's relay and its daemon */
    HD_SSH_TO_COORDINATOR = 1 << 29,
    HD_BOARD_TO_TENSORBOARD = 1 << 12, /* `howdah board`, and the Python that it starts */
    HD_TENSORBOARD_TO_BOARD = 1 << 13,
    HD_NODE_TO_RENDEZVOUS = 1 << 23, /* the client of a node that was started by hand */
    HD_RENDEZVOUS_TO_NODE = 1 << 24,
} hd_route;

/* The comment names the member of hd_message's union, if the kind has one. */
typedef enum {
    /* Slots */
    HD_MSG_PLACED,      /* place: the engine has found the slot a place */
    HD_MSG_JOINED,      /* place: its agent has connected */
    HD_MSG_LOST,        /* fault */
    HD_MSG_RELEASE,     /* the agent is to leave */
    HD_MSG_ASSIGN,      /* in a run with spares, which slot the agent is from now on */
    HD_MSG_STANDING_BY, /* a spare is ready */
    HD_MSG_PROMOTED,    /* promoted: a spare has taken the place of this slot */
    HD_MSG_IMPORT_LOG,  /* share: what a worker has imported, for the spares to preload */
    HD_MSG_BEAT,
    HD_MSG_SHARE, /* share: a private file for the slot, such as new tokens */

    /* Orders, and what agents answer */
    HD_MSG_ORDER,   /* order */
    HD_MSG_READY,   /* ready */
    HD_MSG_STARTED, /* started */
    HD_MSG_STATUS,  /* status: a process's usage and reports so far */
    HD_MSG_FAULT,   /* fault */
    HD_MSG_CLEARED, /* a process that was suspected has carried on */
    HD_MSG_HELD_UP, /* a process that handles an exception waits in a collective */
    HD_MSG_EXITED,  /* status */
    HD_MSG_DRAINED, /* none of the slot's processes is left */
    HD_MSG_SAVED,   /* saved: from a slot, its last logs; without a slot, the attempt's files */
    HD_MSG_BLAME,   /* fault: the framework's service knows that this process has failed */
    HD_MSG_SIGNAL,  /* signal */

    /* Logs and telemetry */
    HD_MSG_NOTICE,       /* notice */
    HD_MSG_OUTPUT,       /* log: a log in the record has this size now */
    HD_MSG_LOG,          /* log: a piece of a remote slot's log or report */
    HD_MSG_LOGGED,       /* log: how much of it has arrived */
    HD_MSG_USAGE,        /* usage */
    HD_MSG_GPU_USE,      /* gpu_use */
    HD_MSG_TENSORBOARD,  /* board */
    HD_MSG_NAN,          /* nan: a process's metric has turned NaN */
    HD_MSG_STACKS_QUERY, /* stacks */
    HD_MSG_STACKS,       /* stacks */

    /* The key-value store and the barrier; all have `kv` */
    HD_MSG_KV_SET,
    HD_MSG_KV_WAIT,
    HD_MSG_KV_BARRIER,
    HD_MSG_KV_CANCEL,
    HD_MSG_KV_RECALL, /* tells a new coordinator how many barriers a process has passed */
    HD_MSG_KV_ANSWER,

    /* A process that was adopted rather than started */
    HD_MSG_WELCOME,        /* welcome */
    HD_MSG_ADOPTED_ENDED,  /* it has finished its work */
    HD_MSG_ADOPTED_RAISED, /* fault */
    HD_MSG_ADOPTED_LEFT,   /* fault */

    /* Clients */
    HD_MSG_HELLO,
    HD_MSG_STOP, /* fault */
    HD_MSG_DETACH,
    HD_MSG_READ,    /* log: asks for `length` bytes at `offset` */
    HD_MSG_BYTES,   /* log */
    HD_MSG_STORED,  /* only the store has those bytes */
    HD_MSG_OUTCOME, /* outcome: the run has ended */

    /* A session joins a client to one slot, through the coordinator; all have `session` */
    HD_MSG_SESSION_OPEN,
    HD_MSG_SESSION_OPENED,
    HD_MSG_SESSION_ABSENT, /* what the request names is not here */
    HD_MSG_SESSION_DATA,
    HD_MSG_SESSION_ACK,
    HD_MSG_SESSION_RESIZE,
    HD_MSG_SESSION_CLOSE,
    HD_MSG_EXEC, /* in the journal: a client has started a command */
    /* Breakpoints; all have `pause` */
    HD_MSG_PAUSED,
    HD_MSG_PROMPT, /* the terminal for it, or why it is to wait no longer */
    HD_MSG_RESUMED,
    /* howdah top; both have `sample` */
    HD_MSG_SAMPLE_QUERY,
    HD_MSG_SAMPLE,

    /* The coordinator's own events */
    HD_MSG_BEGUN,           /* begun: a coordinator has taken charge */
    HD_MSG_TICK,            /* tick: a deadline has come */
    HD_MSG_STACKS_TAKEN,    /* stacks: those of an attempt that is failing */
    HD_MSG_SEARCH_COMPLETE, /* a sweep has no trial left to run */
    HD_MSG_INQUIRY,         /* inquiry: the cluster is asked whether it is evicting the run */
    HD_MSG_ATTEMPT_OPENED,
    HD_MSG_ATTEMPT_STARTED, /* launch */
    HD_MSG_ATTEMPT_CLOSED,  /* end */
    HD_MSG_FINISHED,        /* end */

    /* Kept files, from the coordinator through the agent to howdah-sync; all have `keep` */
    HD_MSG_KEEP_RESTORE,
    HD_MSG_KEEP_PROBE,
    HD_MSG_KEEP_CAPTURE,
    HD_MSG_KEEP_SEND,
    HD_MSG_KEEP_GRANT,
    HD_MSG_KEEP_ABORT,
    HD_MSG_KEEP_COMMITTED,
    HD_MSG_KEEP_SAVED, /* for the agent alone: the store has all of the slot's files */
    /* The way back; all have `kept` */
    HD_MSG_KEEP_HELLO,
    HD_MSG_KEEP_DUE,
    HD_MSG_KEEP_ANSWER,
    HD_MSG_KEEP_CLAIM,
    HD_MSG_KEEP_DOUBT,
    HD_MSG_KEEP_PROGRESS,
    HD_MSG_KEEP_COMPLETE,
    HD_MSG_KEEP_RESTORED, /* for the agent alone */
    /* What an agent tells howdah-sync of the slot; all have `sync` */
    HD_MSG_SYNC_PREPARE,
    HD_MSG_SYNC_STARTED,
    HD_MSG_SYNC_STOPPING,
    HD_MSG_SYNC_KILLED,
    HD_MSG_SYNC_EXITED,
    HD_MSG_SYNC_CONNECTED,
    /* Requests to howdah-commit, which have `commit`, and its replies */
    HD_MSG_COMMIT_OPEN,
    HD_MSG_COMMIT_MERGE,
    HD_MSG_COMMIT_SHED,
    HD_MSG_COMMIT_PUBLISH,
    HD_MSG_COMMIT_PROGRESS,
    HD_MSG_COMMIT_REPLY, /* committed */

    /* Between a coordinator and its Spark driver; all have `spark` */
    HD_MSG_SPARK_HELLO,
    HD_MSG_SPARK_START,   /* start a barrier stage for this grant, in place of any other */
    HD_MSG_SPARK_ROOM,    /* how many of its tasks Spark could run at a time */
    HD_MSG_SPARK_ENDED,   /* the stage is over */
    HD_MSG_SPARK_DIED,    /* the SparkContext has stopped */
    HD_MSG_SPARK_FINISH,  /* the run is over */
    HD_MSG_SPARK_REFUSED, /* for the client: the run cannot start */

    /* Between a coordinator, a host's relay and its daemon; all have `ssh` */
    HD_MSG_SSH_SETUP,     /* the daemon's first */
    HD_MSG_SSH_LISTEN,    /* carry connections to this endpoint of the coordinator's */
    HD_MSG_SSH_UNLISTEN,  /* no longer */
    HD_MSG_SSH_START,     /* a slot */
    HD_MSG_SSH_RELEASE,   /* a slot */
    HD_MSG_SSH_ENDED,     /* nothing is left of a slot */
    HD_MSG_SSH_FINISH,    /* the coordinator has gone */
    HD_MSG_SSH_FINISHED,  /* the daemon is exiting */
    HD_MSG_SSH_CONNECTED, /* a session has opened; for the client, the hosts have answered */
    HD_MSG_SSH_DROPPED,   /* it has closed, or could not be opened again */
    HD_MSG_SSH_FAILED,    /* the relay gives up; for the client, the run cannot start */

    /* Between a node that was started by hand and its run's engine */
    HD_MSG_NODE_HELLO,     /* node_hello */
    HD_MSG_NODE_ADMITTED,  /* node_admitted: it is to start an agent for this slot and grant */
    HD_MSG_NODE_DISMISSED, /* fault: it was refused, or the run goes on without it */

    /* TensorBoard's Python */
    HD_MSG_BOARD_FOUND,  /* TensorBoard is installed */
    HD_MSG_BOARD_FAILED, /* fault */
    HD_MSG_HTTP_REQUEST, /* http */
    HD_MSG_HTTP_PART,    /* http: a part of a reply's body */
    HD_MSG_HTTP_REPLY,   /* http: the status and the headers, which follow the body */

    HD_MSG_KINDS,
} hd_message_kind;

/* What a slot's agent should be doing in the current attempt. Orders only move down this list. */
typedef enum {
    HD_ORDER_NONE,
    HD_ORDER_PREPARE, /* answered by READY */
    HD_ORDER_START,
    HD_ORDER_STOP, /* answered by DRAINED */
    HD_ORDER_KILL, /* likewise */
    HD_ORDER_SAVE, /* answered by SAVED */
    HD_ORDERS,
} hd_order;

/* In all of these structs, a member that is absent is 0, false or NULL. Bytes are a JSON string
 * from json_stringn_nocheck, which many links can hold at once. */

typedef struct {
    hd_order order;
    /* The rest comes with an order to start. Ranks are those of the slot's first process. */
    int rank, world_size, role_rank, role_size, group, group_count, host_rank, host_size;
    const char *address;       /* its own, if the coordinator knows that better */
    const char *first_address; /* of the slot that holds rank 0 */
    int first_port;
    const char *first_folder; /* see agent/workspace/alias.h */
    json_t *cluster;          /* bytes: the value of HOWDAH_CLUSTER */
    const char *service_address;
    int service_port;
    json_t *gpus, *gpu_plan; /* the devices to sample; those to hold and to show */
    bool one_node;           /* the tasks count their local ranks together */
    /* In an order that has a turn */
    int trial_number, trial_attempt;
    json_t *params;
} hd_order_message;

typedef struct {
    const char *host, *address;
    const char *place; /* the engine's name for the slot, such as a container's id */
    const char *task;  /* in the journal, the slot's name */
    bool started;      /* its processes were started in the attempt that the envelope names */
} hd_place_message;

typedef struct {
    int port;
    const char *folder;       /* on its node's disk, if that holds files to keep */
    json_t *gpus, *gpu_costs; /* the devices that it sees, and how busy each is */
    bool gpus_are_listed;     /* CUDA_VISIBLE_DEVICES named them */
    const char *broken_gpus, *gpu_problem, *hint;
} hd_ready_message;

typedef struct {
    int status;         /* these two are set once it has exited */
    bool clean;         /* status 0, and not because it was told to stop */
    bool made_progress; /* it reported a metric or took an optimizer step, and has exited */
    int64_t peak_bytes, cpu_ms;
    json_t *metrics; /* name to [value, step, time] */
    json_t *params, *result;
    json_t *rungs;           /* a trial's values at the steps where trials are compared */
    const char *tensorboard; /* the URL of one that the process started */
    bool metrics_left_out;
} hd_status_message;

typedef struct {
    hd_fault_kind kind;
    const char *message; /* follows the name of the task or process */
    const char *hint, *lines;
    int status;
    bool suspect; /* only a raise so far: the process may yet carry on */
    hd_secondary secondary;
    int64_t host_us; /* when it happened, by its host's steady clock */
    int64_t step;    /* of a NaN */
    bool force;      /* of a stop: skip the grace time */
    /* These are set by the coordinator. */
    const char *reason;  /* the name of the kind that the user is told, if that is another */
    const char *noticed; /* of an inferred fault: the complaint of a process that waited */
    int64_t hung_up_ms;  /* when the lost slot's link closed */
    bool after_eviction; /* it follows from the cluster's ending the run */
} hd_failure_message;

typedef struct {
    const char *metric;
    const char *message; /* follows the name of the process */
    int64_t step;        /* 0 if it gave none */
} hd_nan_message;

typedef struct {
    const char *name;
    int64_t offset, size, length;
    bool ended;
    bool later;      /* the piece was not taken, and is to be sent again */
    json_t *payload; /* bytes */
} hd_log_message;

typedef struct {
    const char *process; /* its name, when it speaks to its agent */
    int64_t id;          /* pairs an answer with its request */
    const char *key, *value;
    int64_t timeout_ms; /* negative if the process gave none */
    int64_t passed;     /* how many barriers */
    int64_t version;    /* of a value that a coordinator has taken */
    const char *error;
    bool timed_out;
} hd_kv_message;

typedef struct {
    const char *service_address;
    int service_port;
    json_t *gpus, *gpu_plans; /* by slot */
    bool one_node;
    int size;       /* how many tasks take part */
    json_t *absent; /* in an elastic gang, the slots that do not */
} hd_launch_message;

typedef struct {
    json_t *cause; /* as in run.json; JSON's null for success */
    const char *status;
    int exit_status;
    bool restarts;
    int64_t delay_ms;
} hd_end_message;

typedef enum { HD_SESSION_EXEC, HD_SESSION_DEBUG, HD_SESSION_INPUT } hd_session_purpose;

/* How many bytes of a session may be sent and not yet acknowledged, in each direction. */
enum { HD_SESSION_WINDOW = 256 << 10 };

typedef struct {
    int64_t id; /* given by the coordinator */
    hd_session_purpose purpose;
    const char *process; /* in a request, also a task */
    json_t *command;     /* empty for a shell */
    const char *client;  /* USER@HOST */
    bool has_terminal;
    const char *term; /* the value of TERM */
    int rows, columns;
    int64_t breakpoint, position; /* the agent's number for it; its place in the run's order */
    const char *place;            /* FILE:LINE */
    int64_t offset;               /* how many bytes were taken so far */
    json_t *payload;              /* bytes */
    bool is_stderr, ended;
    int status;
    const char *error, *hint;
} hd_session_message;

typedef struct {
    int64_t number; /* given by the agent */
    const char *process, *place;
    bool has_input;       /* its standard input is a pipe or a file */
    bool is_taken;        /* a client on its own node has the prompt */
    const char *terminal; /* a path */
    const char *error;
} hd_pause_message;

/* The terms are those of keep/snapshot/rounds.h. */
typedef struct {
    int64_t committed; /* the last such round, so that a slot that missed the news catches up */
    bool is_shed;
    int64_t round;
    /* restore */
    int64_t ticket, since_ms;
    int trial; /* -1 outside a sweep */
    json_t *params;
    bool has_tree;
    const char *problem, *hint;
    /* probe, capture, grant and committed */
    bool suspends, takes_held, is_last, removes;
    int mode, rank;
    json_t *held;
    const char *ours; /* '1' for each digest of the claim that this slot is to send */
} hd_keep_message;

typedef struct {
    int64_t ticket, round;
    int outcome;
    bool is_save;
    const char *digest; /* of the list of the slot's changes */
    json_t *digests, *held, *found, *unreadable;
    const char *problem, *hint, *names;
} hd_kept_message;

typedef struct {
    int lane, trial; /* the trial is -1 outside a sweep */
    int64_t round;
    int mode;
    bool insists, holds;
    int tasks;           /* how many take part in the attempt */
    json_t *parts;       /* each slot's `slot`, `rank` and `digest`, by rank */
    const char *missing; /* the words of a failure that names a missing file */
    int missing_slot;    /* where that failure was */
} hd_commit_message;

typedef struct {
    int lane, trial;
    int outcome;
    int64_t round, files, bytes; /* of the last snapshot */
    bool has_tree, removes;
    const char *set_aside;
    const char *missing; /* a hint for the failure that the request named */
    const char *problem, *hint;
    bool may_pass; /* trying again may cure the problem */
} hd_committed_message;

typedef struct {
    /* hello */
    const char *application, *master, *address;
    json_t *settings;
    bool gives_slots_back; /* a task ends once its slot runs, so that Spark can feed the slot */
    /* start */
    int count;
    const char *description;
    json_t *launch_context, *profile;
    /* room, and finish: how long the stage may take to end by itself */
    int slots;
    int64_t patience_ms;
    /* ended, died and refused */
    const char *problem, *hint;
    int status;
} hd_spark_message;

typedef struct {
    const char *target; /* an endpoint; in setup, the name of the store's socket */
    const char *disk;   /* for the slots' scratch directories; NULL for the host's choice */
    int64_t patience_ms;
    json_t *launch_context;
    const char *problem, *hint;
} hd_ssh_message;

typedef struct {
    /* All nodes must agree on these. The last three are as in keep/plan.h. */
    const char *id; /* --rdzv-id */
    int nodes, restarts;
    bool is_elastic, keeps_workdir, stages_checkpoints, collects;
    /* These are its own. */
    int node_rank; /* -1 for any */
    int procs, gpus;
    const char *role, *name, *address;
} hd_node_hello_message;

typedef struct {
    hd_message_kind kind;

    /* The envelope. These three are -1 where they do not apply, and the others 0. */
    int slot, attempt, proc;
    int grant;       /* which of the requests for the slot; from 1 */
    int64_t turn;    /* in a sweep, which start of a trial; from 1 */
    int64_t epoch;   /* of the coordinator that sent it */
    int64_t time_ms; /* in the journal */

    union {
        hd_order_message order;
        hd_place_message place;
        hd_ready_message ready;
        hd_status_message status;
        hd_failure_message fault;
        hd_nan_message nan;
        hd_log_message log;
        hd_kv_message kv;
        hd_launch_message launch;
        hd_end_message end;
        hd_session_message session;
        hd_pause_message pause;
        hd_keep_message keep;
        hd_kept_message kept;
        hd_commit_message commit;
        hd_committed_message committed;
        hd_spark_message spark;
        hd_ssh_message ssh;
        hd_node_hello_message node_hello;
        struct {
            const char *run, *place;
            bool is_host_first; /* rank 0 is on the host that the user named */
        } node_admitted;
        struct {
            int spare; /* its slot */
        } promoted;
        struct {
            json_t *pids;
        } started;
        struct {
            const char *message, *hint; /* if files could not be saved */
        } saved;
        struct {
            const char *name;
            json_t *payload; /* bytes */
        } share;
        struct {
            int signal;   /* SIGUSR1 or SIGUSR2 */
            bool warning; /* it precedes an eviction, and no user sent it */
        } signal;
        struct {
            const char *message;
            bool is_news; /* otherwise it is a warning, which stays in the summary */
        } notice;
        struct {
            double cores;
            int64_t memory_bytes;
        } usage;
        struct {
            json_t *used; /* objects with a `device` and a `reading` */
        } gpu_use;
        struct {
            const char *tensorboard; /* its URL; NULL once it has ended */
        } board;
        struct {
            int64_t query;
            bool threads;
            json_t *stacks; /* see record/stacks.h */
            bool with_positions;
            /* For each process, the members of gang/absence.h's hd_position with its `proc`, and to
             * describe it: `place`, `problem`, `error`, `complaint`, `timed_out`, `lines` and
             * `exited`. */
            json_t *positions;
        } stacks;
        struct {
            int64_t lease_ms;  /* for how long to go on sampling stacks */
            json_t *processes; /* see agent/telemetry/sampler.h */
        } sample;
        struct {
            json_t *variables;
            int coordinator; /* its pid */
        } welcome;
        struct {
            json_t *summary;
            const char *unsaved; /* why the record could not be written */
        } outcome;
        struct {
            int format;
            const char *application;
        } begun;
        struct {
            int64_t progress_ms, transfer_ms; /* when a task last wrote; when files last moved */
        } tick;
        struct {
            bool is_answered;
        } inquiry;
        struct {
            int64_t at_ms, ticket;
            json_t *pids;
        } sync;
        struct {
            int64_t id; /* pairs a reply with its request */
            const char *method, *path, *query;
            int status;
            json_t *headers; /* pairs of a name and a value */
            json_t *payload; /* bytes */
        } http;
    };

    json_t *storage; /* what the members of a decoded message point into */
} hd_message;

/* A message that lives until the end of the block, and borrows all that it is given:
 *     hd_link_send(link, HD_MESSAGE(HD_MSG_EXITED, .proc = 1, .status.clean = true)); */
#define HD_MESSAGE(...) (&(hd_message){.slot = -1, .attempt = -1, .proc = -1, .kind = __VA_ARGS__})

/* Its "event" on the wire. */
const char *hd_message_name(const hd_message *message);
/* Whether it may take any of these routes. */
bool hd_message_takes(const hd_message *message, hd_route routes);

/* Whether it has `session`, and travels between a client and an agent. */
bool hd_message_is_of_session(const hd_message *message);
/* Whether a coordinator and an agent must have authenticated for it, since it carries a command,
 * input or a private file, or changes what the slot is. */
bool hd_message_needs_trust(const hd_message *message);

/* The caller owns the result. */
json_t *hd_message_encode(const hd_message *message);

/* NULL, with what is wrong, unless this is a well-formed message of one of the routes. The result
 * holds a reference to the JSON. */
hd_message *hd_message_decode(json_t *json, hd_route routes, hd_error *err);

/* For keeping a borrowed message. JSON members are shared, not copied. */
hd_message *hd_message_copy(const hd_message *message);

/* For one that was decoded or copied. Accepts NULL. */
void hd_message_free(hd_message *message);
HD_DEFINE_DROP(message, hd_message, hd_message_free)

/* The key of its member that is sent as raw bytes after the line, or NULL. */
const char *hd_message_bytes_key(const hd_message *message);

#endif
