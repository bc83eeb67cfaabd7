#include "gang/gang.h"
#include <string.h>

#define NEVER INT64_MAX

/* Imports, compiling and loading data are silent, so by default start-up gets this many timeouts.
 */
enum { STARTUP_TIMEOUTS = 3 };

typedef struct {
    const hd_role *role;
    bool held, joined, ready;
    bool ran;        /* processes were started since it was requested */
    bool absent;     /* the attempt has started without it */
    bool owes;       /* the phase waits for its answer */
    bool is_evicted; /* the cluster has given notice, so it serves no further attempt */
    hd_order order;
    int live; /* processes */
    int64_t deadline_ms;
} slot_state;

typedef struct {
    bool exited, dismissed;
    int fault; /* index + 1 */
} process_state;

/* Why the attempt is being drained. */
typedef enum { BY_SUCCESS, BY_FAULT, BY_HALT, BY_RESIZE } ending;

struct hd_gang {
    const hd_job *job;
    hd_gang_engine engine;
    hd_phase phase;
    int64_t now_ms, wake_ms;
    int64_t phase_deadline_ms, run_deadline_ms;
    int64_t resize_deadline_ms; /* for starting without the missing slots, or for growing */
    slot_state *slots;
    const hd_role *elastic; /* NULL if the size is fixed */

    int attempt;
    int64_t started_ms;
    bool made_progress; /* some process of this attempt did */
    process_state *processes;
    int owing;      /* slots */
    int unfinished; /* processes of tasks that have not exited cleanly */
    int silent;     /* processes of tasks and services that have neither exited nor failed */
    hd_fault *faults;
    size_t fault_count;
    ending ending;
    enum { STACKS_UNASKED, STACKS_AWAITED, STACKS_OVERDUE, STACKS_TAKEN } stacks;
    bool has_stalled;
    int64_t watched_ms;       /* silence counts from here at the earliest */
    int64_t warned_since_ms;  /* when the silence of the last warning began */
    int64_t warning_after_ms; /* how long the next silence must be */
    int replaced;             /* slots that failed their health check in this attempt */
    bool may_grow;            /* no task has finished yet */
    bool broken;              /* a slot was given back, which some engines cannot make good alone */

    bool halted, forced; /* a stop or the run's timeout: there will be no further attempt */
    hd_fault halt, unsaved, resize;
    bool is_inquiring; /* the cluster has yet to say whether it is evicting the run */
    bool is_evicted;   /* it said so after the attempt had failed, and `eviction` is the cause */
    hd_fault eviction;
    bool awaits_files, is_last_save;
    int restarts_used, quick_failures, free_retries_used[HD_FAULT_KINDS];
    hd_fault *causes;
    hd_verdict verdict;

    hd_action *actions;
    size_t action_count, action_capacity;
};

hd_gang *hd_gang_new(const hd_job *job, hd_gang_engine engine)
{
    hd_gang *gang = HD_NEW(hd_gang);
    *gang = (hd_gang){
        .job = job,
        .engine = engine,
        .wake_ms = NEVER,
        .phase_deadline_ms = NEVER,
        .run_deadline_ms = NEVER,
        .resize_deadline_ms = NEVER,
        .elastic = hd_job_elastic_role(job),
        .slots = hd_alloc(job->slot_count, sizeof(slot_state)),
        .attempt = -1,
        .processes = hd_alloc(hd_job_process_limit(job), sizeof(process_state)),
    };
    for (int i = 0; i < job->slot_count; i++)
        gang->slots[i] = (slot_state){.role = hd_job_role_of(job, i), .deadline_ms = NEVER};
    return gang;
}

void hd_gang_free(hd_gang *gang)
{
    if (!gang)
        return;
    free(gang->slots);
    free(gang->processes);
    free(gang->faults);
    free(gang->causes);
    free(gang->actions);
    free(gang);
}

#define EACH_SLOT(slot)                                                                            \
    for (slot_state * (slot) = gang->slots; (slot) < gang->slots + gang->job->slot_count; (slot)++)

static void emit(hd_gang *gang, hd_verb verb, const slot_state *slot)
{
    if (gang->action_count == gang->action_capacity) {
        gang->action_capacity = gang->action_capacity * 2 + 16;
        gang->actions = hd_resize(gang->actions, gang->action_capacity, sizeof(hd_action));
    }
    gang->actions[gang->action_count++] =
        (hd_action){verb, slot ? (int)(slot - gang->slots) : -1, gang->attempt};
}

static void emit_for_silence(hd_gang *gang, hd_verb verb, int64_t silent_ms)
{
    emit(gang, verb, NULL);
    gang->actions[gang->action_count - 1].silent_ms = silent_ms;
}

/* A deadline may pass unneeded; the tick that it causes does nothing. */
static void set_deadline(hd_gang *gang, int64_t *deadline_ms, int64_t delay_ms)
{
    *deadline_ms = delay_ms == NEVER ? NEVER : gang->now_ms + delay_ms;
    gang->wake_ms = HD_MIN(gang->wake_ms, *deadline_ms);
}

static void enter(hd_gang *gang, hd_phase phase, int64_t limit_ms)
{
    if (phase != gang->phase)
        gang->resize_deadline_ms = NEVER;
    gang->phase = phase;
    set_deadline(gang, &gang->phase_deadline_ms, limit_ms);
}

static void set_owing(hd_gang *gang, slot_state *slot, bool owes)
{
    gang->owing += owes - slot->owes;
    slot->owes = owes;
    if (!owes)
        slot->deadline_ms = NEVER;
}

static void give_order(hd_gang *gang, slot_state *slot, hd_order order)
{
    slot->order = order;
    if (slot->joined)
        emit(gang, HD_DO_ORDER, slot);
}

static void release(hd_gang *gang, slot_state *slot)
{
    if (!slot->held)
        return;
    emit(gang, HD_DO_RELEASE, slot);
    set_owing(gang, slot, false);
    slot->held = slot->joined = slot->ran = slot->is_evicted = false;
    slot->order = HD_ORDER_NONE;
    slot->live = 0;
    gang->broken = true;
}

static bool is_sidecar(const slot_state *slot)
{
    return slot->role->kind == HD_KIND_SIDECAR;
}

static process_state *process_of(const hd_gang *gang, int slot, int proc)
{
    return &gang->processes[hd_job_process_number(gang->job, slot, proc)];
}

/* A fault that the gang finds by itself. */
static hd_fault own_fault(const hd_gang *gang, hd_fault_kind kind)
{
    return (hd_fault){kind, -1, -1, .host = -1, .seen_ms = gang->now_ms, .note = -1};
}

/* Starting an attempt */

/* An elastic gang waits only for the slots that it has been given. */
static void prepare(hd_gang *gang, slot_state *slot)
{
    if (!slot->held) {
        slot->held = true;
        emit(gang, HD_DO_REQUEST, slot);
    }
    slot->ready = false;
    slot->live = 0;
    set_owing(gang, slot, slot->role != gang->elastic || slot->joined);
    give_order(gang, slot, HD_ORDER_PREPARE);
}

static void open_attempt(hd_gang *gang)
{
    gang->attempt++;
    gang->fault_count = 0;
    gang->is_evicted = false;
    gang->started_ms = NEVER;
    gang->stacks = STACKS_UNASKED;
    gang->has_stalled = gang->made_progress = false;
    for (int i = 0; i < hd_job_process_limit(gang->job); i++)
        gang->processes[i] = (process_state){0};
    enter(gang, HD_GATHERING, gang->job->start_timeout_ms);
    emit(gang, HD_DO_OPEN_ATTEMPT, NULL);
    EACH_SLOT (slot)
        if (slot->is_evicted)
            release(gang, slot);
    if (gang->broken && !gang->engine.replaces_slots)
        EACH_SLOT (slot)
            release(gang, slot);
    gang->broken = false;
    gang->replaced = 0;
    EACH_SLOT (slot) {
        slot->absent = false;
        prepare(gang, slot);
    }
}

static int count_ready(const hd_gang *gang, const hd_role *role)
{
    int count = 0;
    for (int i = 0; i < role->instances; i++)
        count += gang->slots[role->first_slot + i].ready && gang->slots[role->first_slot + i].held;
    return count;
}

static bool has_survivors(const hd_gang *gang)
{
    EACH_SLOT (slot)
        if (slot->ran)
            return true;
    return false;
}

static int64_t last_call_ms(const hd_gang *gang)
{
    return gang->job->last_call_ms ?: HD_JOIN_MS;
}

/* For a gang whose slots owe nothing. A new elastic gang gives the missing slots a moment to come,
 * and one that has trained before goes on at once. */
static bool is_complete(hd_gang *gang)
{
    int ready = gang->elastic ? count_ready(gang, gang->elastic) : 0;
    if (!gang->elastic || ready == gang->elastic->instances)
        return true;
    if (ready < gang->elastic->fewest)
        return false;
    if (gang->resize_deadline_ms == NEVER)
        set_deadline(gang, &gang->resize_deadline_ms, has_survivors(gang) ? 0 : last_call_ms(gang));
    return gang->resize_deadline_ms <= gang->now_ms;
}

/* In a sweep, each trial's own gang does. */
static bool watches_for_stalls(const hd_job *job)
{
    return job->stall_timeout_ms && !job->lanes;
}

static int64_t startup_ms(const hd_job *job)
{
    /* An adopted process's output is not ours to see. */
    if (!watches_for_stalls(job))
        return job->lanes || job->adopted_socket ? NEVER : job->stall_warning_ms ?: NEVER;
    return job->stall_startup_ms == HD_UNSET ? STARTUP_TIMEOUTS * job->stall_timeout_ms
                                             : HD_MAX(job->stall_startup_ms, job->stall_timeout_ms);
}

static void start_attempt(hd_gang *gang)
{
    enter(gang, HD_RUNNING, startup_ms(gang->job));
    gang->started_ms = gang->watched_ms = gang->now_ms;
    gang->warned_since_ms = NEVER;
    gang->warning_after_ms = gang->job->stall_warning_ms;
    if (gang->job->timeout_ms && gang->run_deadline_ms == NEVER)
        set_deadline(gang, &gang->run_deadline_ms, gang->job->timeout_ms);
    emit(gang, HD_DO_START_ATTEMPT, NULL);
    gang->unfinished = gang->silent = 0;
    gang->may_grow = true;
    EACH_SLOT (slot) {
        set_owing(gang, slot, false);
        slot->absent = slot->role->fewest && (!slot->ready || !slot->held);
        if (!slot->ready || !slot->held) /* a sidecar can be left behind too */
            continue;
        slot->ran = true;
        slot->live = hd_job_shape_of(gang->job, (int)(slot - gang->slots)).procs;
        gang->unfinished += slot->role->kind == HD_KIND_TASK ? slot->live : 0;
        gang->silent += is_sidecar(slot) ? 0 : slot->live;
        give_order(gang, slot, HD_ORDER_START);
    }
}

/* Ending an attempt */

static void stop_slot(hd_gang *gang, slot_state *slot, bool kill)
{
    kill = kill || gang->forced || gang->job->grace_ms == 0;
    set_deadline(gang, &slot->deadline_ms, kill ? HD_KILL_MS : gang->job->grace_ms);
    give_order(gang, slot, kill ? HD_ORDER_KILL : HD_ORDER_STOP);
}

/* Once in an attempt, and only if it has processes. In a sweep, each trial's own gang does it. */
static void take_stacks(hd_gang *gang, hd_verb verb)
{
    if (gang->stacks != STACKS_UNASKED || gang->started_ms == NEVER || gang->job->lanes)
        return;
    gang->stacks = STACKS_AWAITED;
    emit_for_silence(gang, verb, gang->has_stalled ? gang->job->stall_timeout_ms : 0);
}

static void settle(hd_gang *gang, int64_t limit_ms)
{
    enter(gang, HD_SETTLING, limit_ms);
    take_stacks(gang, HD_DO_FIND_ABSENT);
}

static void drain(hd_gang *gang, ending why)
{
    if (why == BY_FAULT || (why == BY_HALT && gang->halt.kind == HD_FAULT_TIMEOUT))
        take_stacks(gang, HD_DO_TAKE_STACKS);
    enter(gang, HD_DRAINING, NEVER);
    gang->ending = why;
    EACH_SLOT (slot) {
        set_owing(gang, slot, slot->joined);
        if (!slot->joined)
            slot->order = HD_ORDER_NONE;
        else if (why == BY_SUCCESS && slot->role->linger_ms != HD_UNSET && slot->live)
            set_deadline(gang, &slot->deadline_ms, slot->role->linger_ms);
        else
            stop_slot(gang, slot, false);
    }
}

static void finish(hd_gang *gang)
{
    EACH_SLOT (slot)
        release(gang, slot);
    enter(gang, HD_DONE, NEVER);
    gang->wake_ms = NEVER;
    emit(gang, HD_DO_FINISH, NULL);
}

static void save(hd_gang *gang)
{
    enter(gang, HD_SAVING, HD_SAVE_MS);
    gang->is_last_save = !gang->verdict.restarts;
    if ((gang->awaits_files = gang->engine.keeps_files))
        emit(gang, HD_DO_SAVE_FILES, NULL);
    EACH_SLOT (slot) {
        set_owing(gang, slot, gang->is_last_save && slot->ran && gang->engine.is_remote);
        if (slot->owes)
            give_order(gang, slot, HD_ORDER_SAVE);
    }
}

/* A run that has failed keeps its own cause. */
static void fail_to_save(hd_gang *gang, hd_fault fault)
{
    gang->awaits_files = false;
    gang->unsaved = fault;
    if (!gang->verdict.count || gang->verdict.restarts)
        gang->verdict = (hd_verdict){&gang->unsaved, 1};
    /* The slots still have logs to hand over, and the files are not tried again. */
    gang->engine.keeps_files = false;
    if (!gang->is_last_save)
        save(gang);
}

static void end_saving(hd_gang *gang)
{
    if (gang->is_last_save)
        finish(gang);
    else if (gang->verdict.restarts)
        enter(gang, HD_BACKING_OFF, gang->verdict.delay_ms);
    else /* the run was stopped meanwhile */
        save(gang);
}

static void abandon_saving(hd_gang *gang, hd_fault why)
{
    if (gang->awaits_files)
        fail_to_save(gang, why);
    finish(gang);
}

static hd_verdict blame(hd_gang *gang)
{
    if (gang->is_evicted)
        return (hd_verdict){&gang->eviction, 1};
    size_t count = 0;
    gang->causes = hd_resize(gang->causes, gang->fault_count, sizeof(hd_fault));
    for (size_t i = 0; i < gang->fault_count; i++) {
        const hd_fault *fault = &gang->faults[i];
        if (fault->proc < 0 || hd_faults[fault->kind].inferred ||
            !process_of(gang, fault->slot, fault->proc)->dismissed)
            gang->causes[count++] = *fault;
    }
    return (hd_verdict){gang->causes, hd_fault_blame(gang->causes, count)};
}

/* Uses a restart up if there is one for this kind of fault. */
static bool take_restart(hd_gang *gang, const hd_fault *cause)
{
    /* A job with spares or an elastic size expects to lose workers. */
    bool is_expected = cause->kind == HD_FAULT_LOST && cause->slot >= 0 &&
                       (gang->elastic || gang->job->spares) &&
                       gang->slots[cause->slot].role == hd_job_main_role(gang->job);
    hd_fault_kind kind = is_expected ? HD_FAULT_PREEMPTED : cause->kind;
    if (kind == HD_FAULT_RESIZE)
        return true;
    if (hd_faults[kind].permanent || (gang->broken && gang->engine.has_no_more_slots))
        return false;
    if (gang->job->healthy_ms && gang->started_ms <= gang->now_ms - gang->job->healthy_ms) {
        gang->restarts_used = 0;
        memset(gang->free_retries_used, 0, sizeof gang->free_retries_used);
    }
    return gang->free_retries_used[kind]++ < hd_faults[kind].free_retries ||
           gang->restarts_used++ < gang->job->restarts;
}

/* The first restart is immediate. The wait starts, and doubles, when attempts fail at once. */
static int64_t back_off_ms(hd_gang *gang)
{
    bool quick = !gang->made_progress && gang->started_ms > gang->now_ms - HD_QUICK_FAILURE_MS;
    gang->quick_failures = quick ? gang->quick_failures + 1 : 1;
    if (gang->quick_failures < 2)
        return 0;
    int64_t delay_ms = (int64_t)HD_FIRST_BACK_OFF_MS << HD_MIN(gang->quick_failures - 2, 16);
    return HD_MIN(delay_ms, HD_LONGEST_BACK_OFF_MS);
}

static void close_attempt(hd_gang *gang)
{
    hd_verdict *verdict = &gang->verdict;
    *verdict = gang->ending == BY_FAULT ? blame(gang) : (hd_verdict){0};
    if (gang->ending == BY_RESIZE)
        *verdict = (hd_verdict){&gang->resize, 1};
    bool would_restart = verdict->count && take_restart(gang, &verdict->causes[0]);
    if (gang->ending == BY_HALT || (would_restart && gang->halted))
        *verdict = (hd_verdict){&gang->halt, 1};
    verdict->restarts = would_restart && !gang->halted;
    /* Even with no delay the next attempt waits for a tick, so that this one can still be read. */
    verdict->delay_ms = verdict->restarts && gang->ending != BY_RESIZE ? back_off_ms(gang) : 0;
    emit(gang, HD_DO_CLOSE_ATTEMPT, NULL);
    save(gang);
}

/* Moves on while nobody owes an answer. */
static void advance(hd_gang *gang)
{
    if (gang->phase == HD_SETTLING && gang->silent == 0)
        drain(gang, BY_FAULT);
    if (gang->phase == HD_GATHERING && gang->owing == 0 && is_complete(gang))
        start_attempt(gang);
    if (gang->phase == HD_RUNNING && gang->unfinished == 0)
        drain(gang, BY_SUCCESS);
    if (gang->phase == HD_DRAINING && gang->owing == 0 && gang->stacks == STACKS_AWAITED) {
        gang->stacks = STACKS_OVERDUE;
        emit(gang, HD_DO_END_STACKS, NULL);
    }
    if (gang->phase == HD_DRAINING && gang->owing == 0 && gang->stacks != STACKS_OVERDUE &&
        !gang->is_inquiring)
        close_attempt(gang);
    while (gang->phase == HD_SAVING && gang->owing == 0 && !gang->awaits_files)
        end_saving(gang);
}

/* Growing */

/* A slot has become ready while an attempt runs without it. */
static void plan_growth(hd_gang *gang)
{
    bool has_all = count_ready(gang, gang->elastic) == gang->elastic->instances;
    int64_t left_ms = gang->started_ms + gang->job->resize_interval_ms - gang->now_ms;
    if (has_all || gang->resize_deadline_ms == NEVER)
        set_deadline(gang, &gang->resize_deadline_ms,
                     HD_MAX(left_ms, has_all ? 0 : last_call_ms(gang)));
}

static void grow(hd_gang *gang)
{
    gang->resize_deadline_ms = NEVER;
    bool has_newcomer = false;
    EACH_SLOT (slot)
        has_newcomer = has_newcomer || (slot->absent && slot->held && slot->ready);
    if (!has_newcomer || !gang->may_grow)
        return;
    gang->resize = own_fault(gang, HD_FAULT_RESIZE);
    emit(gang, HD_DO_WARN_OF_RESIZE, NULL);
    drain(gang, BY_RESIZE);
}

/* The attempt does not miss it. Another is asked for later, in case that one fails too. */
static void drop_absent(hd_gang *gang, slot_state *slot)
{
    release(gang, slot);
    if (gang->phase == HD_RUNNING)
        set_deadline(gang, &slot->deadline_ms, HD_LONGEST_BACK_OFF_MS);
}

/* Faults */

static bool is_active(const hd_gang *gang)
{
    return gang->phase == HD_GATHERING || gang->phase == HD_RUNNING || gang->phase == HD_SETTLING;
}

static bool has_primary_failure(const hd_gang *gang)
{
    for (size_t i = 0; i < gang->fault_count; i++) {
        const hd_fault *fault = &gang->faults[i];
        if (!fault->secondary && !process_of(gang, fault->slot, fault->proc)->dismissed)
            return true;
    }
    return false;
}

/* False if the fault adds nothing. */
static bool keep_fault(hd_gang *gang, hd_fault fault)
{
    fault.seen_ms = fault.proc < 0 && fault.seen_ms ? fault.seen_ms : gang->now_ms;
    /* An inferred fault stands beside the process's own, and may come after its exit. */
    bool is_own = fault.proc >= 0 && !hd_faults[fault.kind].inferred;
    process_state *process = is_own ? process_of(gang, fault.slot, fault.proc) : NULL;
    if (process && process->exited)
        return false;
    if (process && process->fault) {
        hd_fault *old = &gang->faults[process->fault - 1];
        if (fault.suspect && !old->suspect)
            return false;
        if (!process->dismissed)
            fault.seen_ms = old->seen_ms;
        gang->silent -= process->dismissed;
        process->dismissed = false;
        *old = fault;
        return true;
    }
    if ((gang->fault_count & (gang->fault_count - 1)) == 0)
        gang->faults = hd_resize(gang->faults, gang->fault_count * 2 + 1, sizeof fault);
    gang->faults[gang->fault_count++] = fault;
    if (process) {
        process->fault = (int)gang->fault_count;
        gang->silent--;
    }
    return true;
}

static void on_fault(hd_gang *gang, hd_fault fault)
{
    if (fault.slot >= 0 && is_sidecar(&gang->slots[fault.slot])) {
        if (gang->phase == HD_GATHERING)
            set_owing(gang, &gang->slots[fault.slot], false);
        return;
    }
    if (fault.slot >= 0 && gang->slots[fault.slot].absent) {
        drop_absent(gang, &gang->slots[fault.slot]);
        return;
    }
    /* News of the true cause may come late, so it counts until the attempt is drained. */
    bool open = is_active(gang) || (gang->phase == HD_DRAINING && gang->ending == BY_FAULT);
    if (fault.proc < 0) {
        fault.suspect = false;
        fault.secondary = HD_PRIMARY;
    }
    if (hd_faults[fault.kind].inferred) {
        if (gang->stacks == STACKS_AWAITED || gang->stacks == STACKS_OVERDUE)
            keep_fault(gang, fault);
        return;
    }
    if (!open || !keep_fault(gang, fault) || gang->phase == HD_DRAINING)
        return;
    bool settling = gang->phase == HD_SETTLING;
    if (settling ? fault.secondary != HD_PRIMARY : fault.suspect)
        return;
    if (fault.secondary && gang->phase == HD_RUNNING && !has_primary_failure(gang))
        settle(gang, HD_SETTLE_MS);
    else
        drain(gang, BY_FAULT);
}

static void on_cleared(hd_gang *gang, process_state *process)
{
    if (!process->fault || process->dismissed || !gang->faults[process->fault - 1].suspect)
        return;
    process->dismissed = true;
    gang->silent += !process->exited;
}

static void on_exited(hd_gang *gang, slot_state *slot, int proc, bool clean)
{
    int index = (int)(slot - gang->slots);
    process_state *process = process_of(gang, index, proc);
    if (process->exited || !slot->live)
        return;
    if (clean) {
        on_cleared(gang, process);
    } else if (is_active(gang) && (!process->fault || gang->faults[process->fault - 1].suspect)) {
        /* Its agent stopped it unasked. The attempt can never finish now. */
        hd_fault fault = own_fault(gang, HD_FAULT_LOST);
        fault.slot = index;
        fault.proc = proc;
        on_fault(gang, fault);
    }
    process->exited = true;
    slot->live--;
    gang->silent -= !is_sidecar(slot) && (!process->fault || process->dismissed);
    gang->unfinished -= clean && slot->role->kind == HD_KIND_TASK;
    gang->may_grow = gang->may_grow && slot->role->kind != HD_KIND_TASK;
    if (gang->phase == HD_DRAINING && slot->order == HD_ORDER_START && !slot->live)
        stop_slot(gang, slot, false);
}

/* If this many fail their health check, the fault is more likely the check's. */
static bool may_replace(const hd_gang *gang)
{
    return gang->engine.replaces_slots && gang->replaced < 2 + gang->job->slot_count / 4;
}

static void on_lost(hd_gang *gang, slot_state *slot, hd_fault fault)
{
    if (slot->absent) {
        drop_absent(gang, slot);
        return;
    }
    if (fault.kind == HD_FAULT_UNHEALTHY && gang->phase == HD_GATHERING && may_replace(gang)) {
        gang->replaced++;
        release(gang, slot);
        prepare(gang, slot);
        return;
    }
    /* Nothing is lost with a slot whose work was done. */
    bool done = slot->order >= HD_ORDER_START && !slot->live && !gang->fault_count;
    bool stopping = slot->order >= HD_ORDER_STOP && !slot->owes;
    bool all_or_nothing = !gang->engine.replaces_slots;
    release(gang, slot);
    fault.slot = (int)(slot - gang->slots);
    fault.proc = -1;
    if (!stopping && (!done || all_or_nothing))
        on_fault(gang, fault);
}

static void halt(hd_gang *gang, hd_fault why, bool force)
{
    if (!gang->halted)
        gang->halt = why;
    gang->halted = true;
    gang->is_inquiring = false;
    gang->forced = gang->forced || force;
    if (is_active(gang)) {
        drain(gang, gang->phase == HD_SETTLING ? BY_FAULT : BY_HALT);
    } else if (gang->phase == HD_DRAINING) {
        EACH_SLOT (slot)
            if (slot->owes && slot->order < (force ? HD_ORDER_KILL : HD_ORDER_STOP))
                stop_slot(gang, slot, force);
    } else if (gang->phase == HD_BACKING_OFF || gang->phase == HD_UNBEGUN) {
        gang->verdict = (hd_verdict){&gang->halt, 1};
        save(gang);
    } else {
        if (gang->verdict.restarts)
            gang->verdict = (hd_verdict){&gang->halt, 1};
        if (force)
            abandon_saving(gang, gang->halt);
    }
}

/* Time */

static void on_start_timeout(hd_gang *gang)
{
    bool has_enough = !gang->elastic || count_ready(gang, gang->elastic) >= gang->elastic->fewest;
    EACH_SLOT (slot)
        has_enough = has_enough && (slot->ready || is_sidecar(slot) || slot->role == gang->elastic);
    if (has_enough)
        start_attempt(gang);
    else
        on_fault(gang, own_fault(gang, HD_FAULT_START_TIMEOUT));
}

static void look_for_stall(hd_gang *gang, int64_t progress_ms)
{
    int64_t left_ms = progress_ms + gang->job->stall_timeout_ms - gang->now_ms;
    if (left_ms > 0) {
        enter(gang, HD_RUNNING, left_ms);
        return;
    }
    keep_fault(gang, own_fault(gang, HD_FAULT_STALL));
    gang->has_stalled = true;
    settle(gang, HD_STACKS_MS);
}

/* A program that is silent for every epoch must not be warned of each. */
static void look_for_silence(hd_gang *gang, int64_t progress_ms)
{
    int64_t since_ms = HD_MAX(progress_ms, gang->watched_ms), silent_ms = gang->now_ms - since_ms;
    if (since_ms != gang->warned_since_ms && silent_ms < gang->warning_after_ms) {
        enter(gang, HD_RUNNING, gang->warning_after_ms - silent_ms);
        return;
    }
    if (since_ms != gang->warned_since_ms)
        emit_for_silence(gang, HD_DO_WARN_OF_SILENCE, gang->warning_after_ms);
    gang->warned_since_ms = since_ms;
    gang->warning_after_ms = HD_MAX(gang->warning_after_ms, 2 * silent_ms);
    enter(gang, HD_RUNNING, silent_ms);
}

static void on_stacks(hd_gang *gang)
{
    if (gang->stacks == STACKS_UNASKED)
        return;
    gang->stacks = STACKS_TAKEN;
    if (gang->phase == HD_SETTLING && gang->has_stalled)
        drain(gang, BY_FAULT);
}

static void on_phase_deadline(hd_gang *gang, const hd_event *tick)
{
    int64_t limit_ms = gang->phase == HD_GATHERING
                           ? HD_MIN(HD_TRANSFER_MS, gang->job->start_timeout_ms)
                           : HD_SAVE_MS;
    int64_t left_ms = tick->transfer_ms ? tick->transfer_ms + limit_ms - gang->now_ms : 0;
    if ((gang->phase == HD_GATHERING || gang->phase == HD_SAVING) && left_ms > 0)
        enter(gang, gang->phase, left_ms);
    else if (gang->phase == HD_GATHERING)
        on_start_timeout(gang);
    else if (gang->phase == HD_RUNNING && watches_for_stalls(gang->job))
        look_for_stall(gang, tick->progress_ms);
    else if (gang->phase == HD_RUNNING)
        look_for_silence(gang, tick->progress_ms);
    else if (gang->phase == HD_SETTLING)
        drain(gang, BY_FAULT);
    else if (gang->phase == HD_BACKING_OFF)
        open_attempt(gang);
    else
        abandon_saving(gang, own_fault(gang, HD_FAULT_SAVE));
}

static void on_slot_deadline(hd_gang *gang, slot_state *slot)
{
    if (!slot->held) {
        prepare(gang, slot);
        return;
    }
    if (slot->order == HD_ORDER_START)
        emit(gang, HD_DO_END_LINGER, slot);
    if (slot->order == HD_ORDER_KILL)
        release(gang, slot);
    else
        stop_slot(gang, slot, slot->order == HD_ORDER_STOP);
}

static void on_tick(hd_gang *gang, const hd_event *tick)
{
    if (!gang->halted && gang->run_deadline_ms <= gang->now_ms)
        halt(gang, own_fault(gang, HD_FAULT_TIMEOUT), false);
    if (gang->phase_deadline_ms <= gang->now_ms)
        on_phase_deadline(gang, tick);
    if (gang->phase == HD_RUNNING && gang->resize_deadline_ms <= gang->now_ms)
        grow(gang);
    if (gang->phase == HD_DONE)
        return;
    gang->wake_ms = HD_MIN(gang->phase_deadline_ms, gang->halted ? NEVER : gang->run_deadline_ms);
    if (gang->resize_deadline_ms > gang->now_ms)
        gang->wake_ms = HD_MIN(gang->wake_ms, gang->resize_deadline_ms);
    EACH_SLOT (slot) {
        if (slot->deadline_ms <= gang->now_ms)
            on_slot_deadline(gang, slot);
        gang->wake_ms = HD_MIN(gang->wake_ms, slot->deadline_ms);
    }
}

/* Agents need time to find a successor, so no deadline of theirs passes meanwhile. */
static void postpone(const hd_gang *gang, int64_t *deadline_ms)
{
    *deadline_ms = HD_MAX(*deadline_ms, gang->now_ms + HD_KILL_MS);
}

static void on_begin(hd_gang *gang)
{
    /* A query for stacks went with the last coordinator. */
    if (gang->stacks != STACKS_UNASKED)
        gang->stacks = STACKS_TAKEN;
    gang->watched_ms = gang->now_ms;
    gang->is_inquiring = false; /* the answer would have gone to the last coordinator */
    if (gang->phase == HD_UNBEGUN) {
        open_attempt(gang);
    } else if (gang->engine.outlives_coordinator) {
        /* What progress its predecessor saw went with it. */
        if (gang->phase == HD_RUNNING && watches_for_stalls(gang->job))
            gang->phase_deadline_ms =
                HD_MAX(gang->phase_deadline_ms, gang->now_ms + gang->job->stall_timeout_ms);
        if (gang->phase != HD_BACKING_OFF)
            postpone(gang, &gang->phase_deadline_ms);
        EACH_SLOT (slot)
            postpone(gang, &slot->deadline_ms);
    } else {
        /* The slots went with the last coordinator, so the engine's retry is an attempt. */
        EACH_SLOT (slot)
            release(gang, slot);
        if (is_active(gang))
            on_fault(gang, own_fault(gang, HD_FAULT_LOST));
    }
    if (gang->phase == HD_SAVING && gang->awaits_files)
        emit(gang, HD_DO_SAVE_FILES, NULL);
}

static void on_files_saved(hd_gang *gang, const hd_event *event)
{
    if (gang->phase != HD_SAVING || !gang->awaits_files || event->attempt != gang->attempt)
        return;
    gang->awaits_files = false;
    if (!event->clean)
        fail_to_save(gang, event->fault);
}

/* The gang that holds a sweep's slots starts no process, so this stands for their exits. */
static void on_complete(hd_gang *gang)
{
    gang->unfinished = 0;
    EACH_SLOT (slot)
        slot->live = 0;
}

static void on_answer(hd_gang *gang, slot_state *slot, const hd_event *event)
{
    hd_event_type type = event->type;
    bool stopping = slot->order == HD_ORDER_STOP || slot->order == HD_ORDER_KILL;
    if (type == HD_ON_FAULT) {
        slot->is_evicted |= event->fault.kind == HD_FAULT_PREEMPTED && event->fault.proc < 0 &&
                            gang->engine.replaces_slots;
        on_fault(gang, event->fault);
    } else if (type == HD_ON_CLEARED) {
        on_cleared(gang, process_of(gang, event->slot, event->proc));
    } else if (type == HD_ON_EXITED) {
        gang->made_progress |= event->made_progress;
        on_exited(gang, slot, event->proc, event->clean);
    } else if (type == HD_ON_READY && gang->phase == HD_GATHERING) {
        slot->ready = true;
        set_owing(gang, slot, false);
    } else if (type == HD_ON_READY && gang->phase == HD_RUNNING && slot->absent) {
        slot->ready = true;
        plan_growth(gang);
    } else if ((type == HD_ON_DRAINED && stopping) ||
               (type == HD_ON_SAVED && slot->order == HD_ORDER_SAVE)) {
        set_owing(gang, slot, false);
    }
}

static void on_slot_event(hd_gang *gang, slot_state *slot, const hd_event *event)
{
    if (!slot->held)
        return;
    if (event->type == HD_ON_LOST) {
        on_lost(gang, slot, event->fault);
    } else if (event->type == HD_ON_JOINED) {
        slot->joined = true;
        if (gang->phase == HD_GATHERING && slot->role == gang->elastic)
            set_owing(gang, slot, !slot->ready);
        emit(gang, HD_DO_ORDER, slot);
    } else if (event->attempt == gang->attempt && slot->joined) {
        on_answer(gang, slot, event);
    }
}

/* An eviction that answers an inquiry takes the place of the failure that raised the question. */
static void note_eviction(hd_gang *gang, const hd_event *event)
{
    bool has_failed =
        gang->phase == HD_SETTLING || (gang->phase == HD_DRAINING && gang->ending == BY_FAULT);
    if (!gang->is_inquiring || !has_failed)
        return;
    gang->is_evicted = true;
    gang->eviction = event->fault;
}

hd_actions hd_gang_step(hd_gang *gang, const hd_event *event)
{
    gang->action_count = 0;
    gang->now_ms = HD_MAX(gang->now_ms, event->now_ms);
    if (gang->phase == HD_DONE)
        return (hd_actions){0};
    if (event->is_eviction)
        note_eviction(gang, event);
    if (event->type == HD_ON_BEGIN) {
        on_begin(gang);
    } else if (event->type == HD_ON_INQUIRY) {
        gang->is_inquiring = !event->is_answered;
    } else if (event->type == HD_ON_TICK) {
        on_tick(gang, event);
    } else if (event->type == HD_ON_STACKS) {
        if (event->attempt == gang->attempt)
            on_stacks(gang);
    } else if (event->type == HD_ON_COMPLETE) {
        if (gang->phase == HD_RUNNING && event->attempt == gang->attempt)
            on_complete(gang);
    } else if (event->type == HD_ON_STOP) {
        hd_fault stop = own_fault(gang, HD_FAULT_STOPPED);
        stop.note = event->fault.note;
        halt(gang, stop, event->force);
    } else if (event->slot >= 0) {
        on_slot_event(gang, &gang->slots[event->slot], event);
    } else if (event->type == HD_ON_SAVED) {
        on_files_saved(gang, event);
    } else if (event->type == HD_ON_FAULT && event->attempt == gang->attempt) {
        on_fault(gang, event->fault);
    }
    advance(gang);
    return (hd_actions){gang->actions, gang->action_count};
}

int64_t hd_gang_wake_ms(const hd_gang *gang)
{
    return gang->wake_ms;
}

hd_phase hd_gang_phase(const hd_gang *gang)
{
    return gang->phase;
}

bool hd_gang_is_healthy(const hd_gang *gang)
{
    return gang->phase == HD_RUNNING ||
           (gang->phase == HD_DRAINING && gang->ending == BY_SUCCESS && !gang->halted);
}

bool hd_gang_is_inquiring(const hd_gang *gang)
{
    return gang->is_inquiring;
}

int hd_gang_attempt(const hd_gang *gang)
{
    return gang->attempt;
}

hd_order hd_gang_order(const hd_gang *gang, int slot)
{
    return gang->slots[slot].order;
}

hd_verdict hd_gang_verdict(const hd_gang *gang)
{
    return gang->verdict;
}

bool hd_gang_is_ready(const hd_gang *gang, int slot)
{
    return gang->slots[slot].ready;
}

bool hd_gang_is_absent(const hd_gang *gang, int slot)
{
    return gang->slots[slot].absent;
}
