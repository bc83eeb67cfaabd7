/* A thread is asked only for its own stack: reading those of others, which go on running, can crash
 * Python. The Pythons of one child share a file, so they are asked in turn. */
#include "agent/telemetry/stacks.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/process/frames.h"
#include "agent/process/table.h"
#include "agent/uplink/uplink.h"
#include "base/clock.h"
#include "base/file.h"
#include "record/stacks.h"

enum { BUSY_LOOKS = 100, LOOK_MS = 2, THREAD_MS = 3000, QUERY_MS = 6000, MOST_GROUPS = 100 };
/* For a position, which needs the GIL; and for a query to hold up a stop. */
enum { POSITION_MS = 4000, STOP_DELAY_MS = 1000 };

typedef struct {
    pid_t pid, thread;
    const char *of;
} target;

/* The work on one child. */
typedef struct {
    const hd_agent_context *agent;
    const char *name;
    char *path;
    target *targets;
    size_t count, done;
    int64_t asked_ms; /* 0 unless the next target was signalled */
    int calm_looks, busy_looks;
    /* Of the Python that stands for the child among its peers. */
    pid_t member;
    char *dump;
    const char *problem;
    bool needs_position; /* and has not been asked for it yet */
} child_query;

struct hd_stacks_taker {
    const hd_agent_context *agent;
    void (*answered)(void *context);
    void *context;
    const hd_children *children;
    struct event *timer;
    hd_message *next_query; /* one that came during the current one */
    /* The current query, if `parts` is not NULL. */
    child_query *parts;
    int64_t query, begun_ms, deadline_ms;
    bool with_positions;
    json_t *fold;
};

void hd_stacks_wire(const hd_agent_node *node, const char *process, hd_env *env)
{
    HD_AUTO(text) char *path = hd_frames_path(node, process);
    hd_env_set(env, "HOWDAH_STACK", path);
}

/* A program that has closed the file may have put one of its own under that number. */
bool hd_stacks_can_be_asked(pid_t pid, const char *path)
{
    hd_proc_signal state;
    return hd_proc_read_signal(pid, pid, SIGURG, &state) && state.caught &&
           hd_proc_has_open(pid, path);
}

static void add_target(child_query *self, pid_t pid, pid_t thread, const char *of)
{
    self->targets = hd_resize(self->targets, self->count + 1, sizeof(target));
    self->targets[self->count++] = (target){pid, thread, of};
}

static void add_threads(child_query *self, pid_t pid)
{
    HD_AUTO(text) char *dir = hd_format("/proc/%d/task", pid);
    HD_AUTO(strings) hd_strings names = {0};
    hd_error ignored; /* it has ended */
    hd_dir_list(dir, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        pid_t thread = (pid_t)strtol(names.items[i], NULL, 10);
        if (thread != pid)
            add_target(self, pid, thread, "thread");
    }
}

/* The first Python in the tree stands for the child, which may be only a wrapper. */
static child_query plan(const hd_agent_context *agent, const char *name, hd_process_tree tree,
                        bool with_threads)
{
    child_query self = {agent, name, hd_frames_path(agent->node, name)};
    for (size_t i = 0; i < tree.count; i++)
        if (hd_stacks_can_be_asked(tree.pids[i], self.path))
            add_target(&self, tree.pids[i], tree.pids[i], self.count ? "child" : "process");
    for (size_t i = 0, pythons = self.count; with_threads && i < pythons; i++)
        add_threads(&self, self.targets[i].pid);
    return self;
}

static const char suspended[] = "it is suspended";

/* Most threads are not Python's, so one without frames is left out. */
static void finish_target(hd_stacks_taker *taker, child_query *self, const char *dump,
                          const char *problem)
{
    const target *one = &self->targets[self->done++];
    json_t *frames = hd_frames_parse(self->agent, dump);
    if (one == self->targets || one->thread == self->member) {
        hd_replace(&self->dump, frames ? dump : NULL);
        self->problem = frames ? NULL : problem;
    }
    const char *name = self->name;
    HD_AUTO(text)
    char *member =
        hd_equal(one->of, "process") ? hd_copy(name) : hd_format("%s/%d", name, one->thread);
    if (frames || one->thread == one->pid)
        hd_stacks_add(taker->fold, one->of, member, frames, frames ? NULL : problem);
    self->asked_ms = 0;
}

/* Why the thread cannot be asked, or NULL once it was. */
static const char *ask(child_query *self, const target *one)
{
    hd_proc_signal state;
    if (!hd_proc_read_signal(one->pid, one->thread, SIGURG, &state) || !state.caught)
        return "it is exiting";
    if (state.stopped)
        return suspended;
    if (state.blocked || state.pending)
        return "it blocks signals, or is stuck in the kernel";
    if (truncate(self->path, 0) < 0 || syscall(SYS_tgkill, one->pid, one->thread, SIGURG) < 0)
        return "it could not be asked";
    self->asked_ms = hd_clock_steady_ms();
    self->calm_looks = 0;
    return NULL;
}

/* The signal is pending until its handler begins, and blocked until that returns. */
static void await_answer(hd_stacks_taker *taker, child_query *self, const target *one)
{
    hd_proc_signal state;
    bool busy = hd_proc_read_signal(one->pid, one->thread, SIGURG, &state) &&
                (state.pending || state.blocked);
    /* For an instant between the two it is neither. */
    self->calm_looks = busy ? 0 : self->calm_looks + 1;
    HD_AUTO(text) char *dump = self->calm_looks > 1 ? hd_frames_read(self->path) : NULL;
    if (self->calm_looks > 1)
        finish_target(taker, self, dump,
                      "it runs no Python code now, or has its own handler for SIGURG");
    else if (busy && hd_clock_steady_ms() - self->asked_ms > THREAD_MS)
        finish_target(taker, self, NULL, "it did not answer, and may be stuck in the kernel");
}

/* The sampler of `howdah top` may have signalled it a moment ago. */
static bool is_still_answering(child_query *self, const target *one)
{
    hd_proc_signal state;
    return one == self->targets && self->busy_looks++ < BUSY_LOOKS &&
           hd_proc_read_signal(one->pid, one->thread, SIGURG, &state) && !state.stopped &&
           (state.pending || state.blocked);
}

/* False once it is done. */
static bool advance(hd_stacks_taker *taker, child_query *self)
{
    if (self->asked_ms)
        await_answer(taker, self, &self->targets[self->done]);
    while (!self->asked_ms && self->done < self->count &&
           !is_still_answering(self, &self->targets[self->done])) {
        const char *problem = hd_clock_steady_ms() > taker->deadline_ms
                                  ? "there was no time to ask it"
                                  : ask(self, &self->targets[self->done]);
        if (problem)
            finish_target(taker, self, NULL, problem);
    }
    return self->done < self->count;
}

static json_t *list_positions(const hd_stacks_taker *taker)
{
    json_t *positions = hd_must(json_array());
    HD_EACH_CHILD (taker->children, child) {
        const child_query *part = &taker->parts[hd_child_status_of(child)->proc];
        json_array_append_new(
            positions,
            hd_position_tracker_describe(hd_children_position(taker->children, child), part->dump,
                                         part->problem, part->problem == suspended));
    }
    return positions;
}

static bool awaits_positions(const hd_stacks_taker *taker)
{
    if (!taker->with_positions || taker->next_query ||
        hd_clock_steady_ms() - taker->begun_ms > POSITION_MS)
        return false;
    HD_EACH_CHILD (taker->children, child)
        if (taker->parts[hd_child_status_of(child)->proc].problem != suspended &&
            hd_position_tracker_awaits_answer(hd_children_position(taker->children, child)))
            return true;
    return false;
}

static void finish_query(hd_stacks_taker *taker)
{
    HD_AUTO(json) json_t *stacks = hd_stacks_list(taker->fold, MOST_GROUPS);
    HD_AUTO(json) json_t *positions = taker->with_positions ? list_positions(taker) : NULL;
    hd_uplink_send(
        taker->agent->uplink,
        HD_MESSAGE(HD_MSG_STACKS,
                   .stacks = {.query = taker->query, .stacks = stacks, .positions = positions}));
    for (int i = 0; i < taker->agent->role->procs; i++) {
        free(taker->parts[i].path);
        free(taker->parts[i].targets);
        free(taker->parts[i].dump);
    }
    free(HD_TAKE(taker->parts));
    json_decref(taker->fold);
    event_del(taker->timer);
}

static void begin_query(hd_stacks_taker *taker, const hd_message *query)
{
    const hd_agent_context *agent = taker->agent;
    taker->parts = hd_alloc(agent->role->procs, sizeof(child_query));
    taker->query = query->stacks.query;
    taker->with_positions = query->stacks.with_positions;
    taker->begun_ms = hd_clock_steady_ms();
    taker->deadline_ms = taker->begun_ms + QUERY_MS;
    taker->fold = hd_must(json_object());
    const hd_process_scan *scan = hd_process_table_recent_scan(agent->node->processes);
    HD_EACH_CHILD (taker->children, child) {
        const hd_child_status *status = hd_child_status_of(child);
        child_query *part = &taker->parts[status->proc];
        *part = plan(agent, status->name.text, hd_child_tree(child, scan), query->stacks.threads);
        part->member = hd_position_tracker_member(hd_children_position(taker->children, child));
        part->needs_position = taker->with_positions;
        if (!part->count)
            hd_stacks_add(taker->fold, "process", status->name.text, NULL,
                          status->running ? "it runs no Python that has Howdah's hook"
                                          : "it has exited");
    }
    hd_loop_soon(taker->timer);
}

HD_CALLBACK(on_look)
{
    hd_stacks_taker *taker = context;
    bool busy = false;
    HD_EACH_CHILD (taker->children, child) {
        child_query *part = &taker->parts[hd_child_status_of(child)->proc];
        if (advance(taker, part)) {
            busy = true;
        } else if (part->needs_position) {
            /* After the stack: if it shows a process that has given up, the position says where. */
            part->needs_position = false;
            hd_position_tracker_ask(hd_children_position(taker->children, child));
        }
    }
    if (busy || awaits_positions(taker)) {
        hd_loop_after(taker->timer, LOOK_MS);
        return;
    }
    finish_query(taker);
    HD_AUTO(message) hd_message *next = HD_TAKE(taker->next_query);
    if (next)
        begin_query(taker, next);
    taker->answered(taker->context);
}

bool hd_stacks_taker_delays_stop(const hd_stacks_taker *taker)
{
    return taker->parts && hd_clock_steady_ms() - taker->begun_ms < STOP_DELAY_MS;
}

bool hd_stacks_taker_wants_positions(const hd_stacks_taker *taker)
{
    return (taker->parts && taker->with_positions) ||
           (taker->next_query && taker->next_query->stacks.with_positions);
}

bool hd_stacks_taker_is_busy(const hd_stacks_taker *taker)
{
    return taker->parts;
}

void hd_stacks_taker_ask(hd_stacks_taker *taker, const hd_children *children,
                         const hd_message *query)
{
    taker->children = children;
    if (!taker->parts) {
        begin_query(taker, query);
        return;
    }
    hd_message_free(taker->next_query);
    taker->next_query = hd_message_copy(query);
    taker->deadline_ms = 0;
}

void hd_stacks_taker_abandon(hd_stacks_taker *taker)
{
    if (taker->parts)
        finish_query(taker);
    hd_message_free(HD_TAKE(taker->next_query));
}

hd_stacks_taker *hd_stacks_taker_new(const hd_agent_context *agent, void (*answered)(void *context),
                                     void *context)
{
    hd_stacks_taker *taker = HD_NEW(hd_stacks_taker);
    *taker = (hd_stacks_taker){agent, answered, context,
                               .timer = hd_loop_timer(agent->node->loop, on_look, taker)};
    return taker;
}

void hd_stacks_taker_free(hd_stacks_taker *taker)
{
    hd_stacks_taker_abandon(taker);
    event_free(taker->timer);
    free(taker);
}
