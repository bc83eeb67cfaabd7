#ifndef HD_GANG_GANG_H
#define HD_GANG_GANG_H
#include "gang/fault.h"
#include "job/job.h"
#include "protocol/message.h"

/* The coordinator's decisions. An event and the time go in, actions come out; nothing here
 * touches a socket, a clock or a log. The same events always give the same state, which is how
 * a new coordinator recovers. Events that are stale or repeated are ignored, since agents say
 * everything again when they reconnect. A slot is an instance of the gang's job. The caller passes
 * on only what concerns the slot's latest request. */
typedef struct hd_gang hd_gang;

/* NEW -> GATHERING -> RUNNING -> [SETTLING ->] DRAINING -> SAVING -> DONE
 *            ^  `---------------------------------^          | ^
 *            `------------------ BACKING_OFF <---------------' |
 *                                     `------------------------'   (if the run is stopped) */
typedef enum {
    HD_UNBEGUN,
    HD_GATHERING, /* until every slot is ready, or enough of an elastic gang's */
    HD_RUNNING,   /* until the tasks finish or something fails */
    HD_SETTLING,  /* the true cause of secondary failures gets time to show, or a stall's stacks are
                     taken */
    HD_DRAINING,  /* until no process of the attempt is left */
    HD_BACKING_OFF, /* between attempts */
    HD_SAVING,      /* the attempt's files, before the next one or the end */
    HD_DONE,
} hd_phase;

enum {
    HD_SETTLE_MS = 10000,
    HD_KILL_MS = 10000,     /* from the order to kill until a silent slot is given up */
    HD_STACKS_MS = 15000,   /* from a stall until its processes are stopped, at the latest */
    HD_SAVE_MS = 3600000,   /* for saving, after the last sign that files were moving */
    HD_TRANSFER_MS = 60000, /* the same for a gang that is restoring them at its start timeout */
    HD_QUICK_FAILURE_MS = 30000, /* an attempt shorter than this failed "at once" */
    HD_JOIN_MS = 5000, /* an elastic gang that could start or grow waits this long for more slots */
    HD_FIRST_BACK_OFF_MS = 500,
    HD_LONGEST_BACK_OFF_MS = 30000,
};

typedef enum {
    HD_ON_BEGIN,    /* a coordinator took charge: the first, or a successor */
    HD_ON_TICK,     /* progress_ms, transfer_ms: the time of hd_gang_wake_ms has come */
    HD_ON_STOP,     /* force, fault.note */
    HD_ON_FAULT,    /* attempt, fault, whose slot may be -1. A later one for a process revises it */
    HD_ON_JOINED,   /* slot: its agent connected, perhaps not for the first time */
    HD_ON_LOST,     /* slot, fault */
    HD_ON_READY,    /* slot, attempt */
    HD_ON_CLEARED,  /* slot, attempt, proc: it is no longer a suspect */
    HD_ON_EXITED,   /* slot, attempt, proc, clean, made_progress. Any fault was sent first */
    HD_ON_DRAINED,  /* slot, attempt */
    HD_ON_SAVED,    /* slot, attempt; or with slot -1 the files, and a fault unless it is clean */
    HD_ON_STACKS,   /* attempt: its stacks were taken */
    HD_ON_COMPLETE, /* attempt: a sweep has no more use for its slots */
    HD_ON_INQUIRY,  /* is_answered: until it is, processes are stopped but no attempt is closed */
    HD_EVENT_TYPES,
} hd_event_type;

typedef struct {
    hd_event_type type;
    int64_t now_ms;
    int slot, proc; /* the caller has checked their bounds */
    int attempt;
    bool force;         /* skip the grace time */
    bool clean;         /* status 0, and not because it was told to stop */
    bool made_progress; /* the process did some training */
    hd_fault fault;
    bool is_answered;
    bool is_eviction; /* this stop or fault is the cluster's, and explains the failure before it */
    /* When a task last wrote or reported. That is too frequent to be an event of its own. */
    int64_t progress_ms;
    int64_t transfer_ms; /* the same for when kept files last moved */
} hd_event;

typedef enum {
    HD_DO_REQUEST, /* slot */
    HD_DO_RELEASE, /* slot: once for each request, whether it was lost or not */
    HD_DO_ORDER,   /* slot: tell its agent hd_gang_order */
    HD_DO_OPEN_ATTEMPT,
    HD_DO_START_ATTEMPT,   /* all addresses are known; the orders to start follow */
    HD_DO_WARN_OF_RESIZE,  /* the tasks are about to be stopped for a resize, and may save */
    HD_DO_END_LINGER,      /* slot: this sidecar's time is up */
    HD_DO_TAKE_STACKS,     /* before the orders to stop that follow; answered by STACKS */
    HD_DO_FIND_ABSENT,     /* silent_ms. The same, and any inferred faults come before the answer */
    HD_DO_END_STACKS,      /* no process is left, so answer with the stacks that have come */
    HD_DO_WARN_OF_SILENCE, /* silent_ms */
    HD_DO_CLOSE_ATTEMPT,   /* see hd_gang_verdict */
    HD_DO_SAVE_FILES,      /* for good, unless the verdict restarts; answered by SAVED */
    HD_DO_FINISH,          /* see hd_gang_verdict */
} hd_verb;

typedef struct {
    hd_verb verb;
    int slot, attempt;
    int64_t silent_ms; /* how long the tasks have been silent, if that is the reason; else 0 */
} hd_action;

typedef struct {
    const hd_action *items; /* borrowed until the next step */
    size_t count;
} hd_actions;

typedef struct {
    const hd_fault *causes; /* the likeliest first, then any that cannot be ordered against it */
    size_t count;           /* 0 for success */
    bool restarts;
    int64_t delay_ms; /* before the restart */
} hd_verdict;

typedef struct {
    bool replaces_slots;       /* otherwise losing one means asking for all again */
    bool outlives_coordinator; /* its slots do */
    bool is_remote;            /* a slot has logs to hand over at the end */
    bool keeps_files;          /* the run has files to save after each attempt */
    bool has_no_more_slots;    /* one that is given back cannot be had again */
} hd_gang_engine;

/* Borrows the job. */
hd_gang *hd_gang_new(const hd_job *job, hd_gang_engine engine);
void hd_gang_free(hd_gang *gang);

hd_actions hd_gang_step(hd_gang *gang, const hd_event *event);

/* When a tick is next due; INT64_MAX for never. */
int64_t hd_gang_wake_ms(const hd_gang *gang);

hd_phase hd_gang_phase(const hd_gang *gang);
/* Whether the attempt is running, or has succeeded and is waiting for those that linger. */
bool hd_gang_is_healthy(const hd_gang *gang);
/* Whether the attempt's verdict waits for the answer to an inquiry. */
bool hd_gang_is_inquiring(const hd_gang *gang);
int hd_gang_attempt(const hd_gang *gang);
hd_order hd_gang_order(const hd_gang *gang, int slot);
/* Whether it was ever ready in the current attempt. */
bool hd_gang_is_ready(const hd_gang *gang, int slot);
/* Whether the current attempt has started without it, as an elastic gang's may. */
bool hd_gang_is_absent(const hd_gang *gang, int slot);

/* Of the last attempt that closed, or once the run is ending, of the run. Borrowed. */
hd_verdict hd_gang_verdict(const hd_gang *gang);

#endif
