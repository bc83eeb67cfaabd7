/* A thread is asked only for its own stack: reading those of others, which go on running, can crash
 * Python. The Pythons of one child share a file, so they are asked in turn. */
#include "agent/stacks.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "record/stacks.h"

enum { LOOK_MS = 2, THREAD_MS = 3000, QUERY_MS = 6000, MOST_GROUPS = 100, MOST_BYTES = 256 << 10 };

typedef struct {
    pid_t pid, thread;
    const char *of;
} target;

/* The work on one child. */
typedef struct {
    const hd_child *child;
    char *path;
    target *targets;
    size_t count, done;
    int64_t asked_ms; /* 0 unless the next target was signalled */
    int calm_looks;
} child_inquiry;

struct hd_inquiry {
    hd_agent *agent;
    int64_t query, deadline_ms;
    json_t *fold, *next_query;
    child_inquiry *children;
    struct event *timer;
};

static char *path_of(const hd_child *child)
{
    return hd_format("%s/.python/%s.stack", child->agent->node->setup->run->dir, child->name.text);
}

void hd_child_wire_stacks(const hd_child *child, hd_env *env)
{
    HD_AUTO(text) char *path = path_of(child);
    hd_env_set(env, "HOWDAH_STACK", path);
}

/* A program that has closed the file may have put one of its own under that number. */
static bool has_our_handler(pid_t pid, const char *path)
{
    hd_proc_signal state;
    return hd_proc_read_signal(pid, pid, SIGURG, &state) && state.caught &&
           hd_proc_has_open(pid, path);
}

static void add_target(child_inquiry *self, pid_t pid, pid_t thread, const char *of)
{
    self->targets = hd_resize(self->targets, self->count + 1, sizeof(target));
    self->targets[self->count++] = (target){pid, thread, of};
}

static void add_threads(child_inquiry *self, pid_t pid)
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
static child_inquiry plan(const hd_child *child, const hd_census *census, bool with_threads)
{
    child_inquiry self = {child, path_of(child)};
    for (size_t i = 0; i < census->found.count; i++) {
        pid_t pid = census->found.items[i].pid;
        if (census->owners[i] == child && has_our_handler(pid, self.path))
            add_target(&self, pid, pid, self.count ? "child" : "process");
    }
    for (size_t i = 0, pythons = self.count; with_threads && i < pythons; i++)
        add_threads(&self, self.targets[i].pid);
    return self;
}

/* The part of a path that is the same in every slot. */
static const char *shared_part(const hd_agent *agent, const char *path)
{
    const char *dirs[] = {agent->node->setup->run->dir, agent->workspace->dir};
    const char *library = strstr(path, "/site-packages/") ?: strstr(path, "/lib/python3");
    if (library)
        return library + (library[1] == 's' ? strlen("/site-packages/") : strlen("/lib/"));
    for (size_t i = 0; i < HD_COUNT(dirs); i++)
        if (hd_starts_with(path, dirs[i]) && path[strlen(dirs[i])] == '/')
            return path + strlen(dirs[i]) + 1;
    return path;
}

/* NULL if there are none, as for a thread that is not Python's. */
static json_t *read_frames(const child_inquiry *self)
{
    hd_error ignored;
    HD_AUTO(text) char *text = hd_file_read(self->path, MOST_BYTES, NULL, &ignored);
    const char *opening = "  File \"";
    json_t *frames = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!hd_starts_with(line, "  "))
            continue;
        HD_AUTO(text)
        char *frame =
            hd_starts_with(line, opening)
                ? hd_format("File \"%s", shared_part(self->child->agent, line + strlen(opening)))
                : hd_text_trimmed(line);
        frames = frames ?: hd_must(json_array());
        json_array_insert_new(frames, 0, hd_json_string(frame));
    }
    return frames;
}

/* Takes the frames over. Most threads are not Python's, so one without any is not worth a word. */
static void finish_target(struct hd_inquiry *inquiry, child_inquiry *self, json_t *frames,
                          const char *problem)
{
    const target *one = &self->targets[self->done++];
    const char *name = self->child->name.text;
    HD_AUTO(text)
    char *member =
        hd_equal(one->of, "process") ? hd_copy(name) : hd_format("%s/%d", name, one->thread);
    if (frames || one->thread == one->pid)
        hd_stacks_add(inquiry->fold, one->of, member, frames, frames ? NULL : problem);
    self->asked_ms = 0;
}

/* Why the thread cannot be asked, or NULL once it was. */
static const char *ask(child_inquiry *self, const target *one)
{
    hd_proc_signal state;
    if (!hd_proc_read_signal(one->pid, one->thread, SIGURG, &state) || !state.caught)
        return "it is exiting";
    if (state.stopped)
        return "it is suspended";
    if (state.blocked || state.pending)
        return "it blocks signals, or is stuck in the kernel";
    if (truncate(self->path, 0) < 0 || syscall(SYS_tgkill, one->pid, one->thread, SIGURG) < 0)
        return "it could not be asked";
    self->asked_ms = hd_clock_steady_ms();
    self->calm_looks = 0;
    return NULL;
}

/* The signal is pending until its handler begins, and blocked until that returns. */
static void await_answer(struct hd_inquiry *inquiry, child_inquiry *self, const target *one)
{
    hd_proc_signal state;
    bool busy = hd_proc_read_signal(one->pid, one->thread, SIGURG, &state) &&
                (state.pending || state.blocked);
    /* For an instant between the two it is neither. */
    self->calm_looks = busy ? 0 : self->calm_looks + 1;
    if (self->calm_looks > 1)
        finish_target(inquiry, self, read_frames(self),
                      "it runs no Python code now, or has its own handler for SIGURG");
    else if (busy && hd_clock_steady_ms() - self->asked_ms > THREAD_MS)
        finish_target(inquiry, self, NULL, "it did not answer, and may be stuck in the kernel");
}

/* False once it is done. */
static bool advance(struct hd_inquiry *inquiry, child_inquiry *self)
{
    if (self->asked_ms)
        await_answer(inquiry, self, &self->targets[self->done]);
    while (!self->asked_ms && self->done < self->count) {
        const char *problem = hd_clock_steady_ms() > inquiry->deadline_ms
                                  ? "there was no time to ask it"
                                  : ask(self, &self->targets[self->done]);
        if (problem)
            finish_target(inquiry, self, NULL, problem);
    }
    return self->done < self->count;
}

static void answer(hd_agent *agent, int64_t query, json_t *fold)
{
    HD_AUTO(json)
    json_t *message = json_pack("{ss sI so}", "event", "stacks", "query", (json_int_t)query,
                                "stacks", hd_stacks_list(fold, MOST_GROUPS));
    hd_link_send(agent->link, message);
}

static void end_inquiry(hd_agent *agent)
{
    struct hd_inquiry *inquiry = HD_TAKE(agent->inquiry);
    answer(agent, inquiry->query, inquiry->fold);
    for (int i = 0; i < agent->role->procs; i++) {
        free(inquiry->children[i].path);
        free(inquiry->children[i].targets);
    }
    free(inquiry->children);
    event_free(inquiry->timer);
    json_decref(inquiry->fold);
    json_decref(inquiry->next_query);
    free(inquiry);
}

HD_CALLBACK(on_look)
{
    struct hd_inquiry *inquiry = context;
    hd_agent *agent = inquiry->agent;
    bool busy = false;
    for (int i = 0; i < agent->role->procs; i++)
        busy = advance(inquiry, &inquiry->children[i]) || busy;
    if (busy) {
        hd_loop_after(inquiry->timer, LOOK_MS);
        return;
    }
    HD_AUTO(json) json_t *next = HD_TAKE(inquiry->next_query);
    end_inquiry(agent);
    if (next)
        hd_agent_take_stacks(agent, next);
}

void hd_agent_take_stacks(hd_agent *agent, const json_t *query)
{
    struct hd_inquiry *inquiry = agent->inquiry;
    if (inquiry) {
        json_decref(inquiry->next_query);
        inquiry->next_query = json_deep_copy(query);
        inquiry->deadline_ms = 0;
        return;
    }
    inquiry = agent->inquiry = HD_NEW(struct hd_inquiry);
    *inquiry = (struct hd_inquiry){
        .agent = agent,
        .query = hd_json_int(query, "query", 0),
        .deadline_ms = hd_clock_steady_ms() + QUERY_MS,
        .fold = hd_must(json_object()),
        .children = hd_alloc(agent->role->procs, sizeof(child_inquiry)),
        .timer = hd_loop_timer(agent->node->loop, on_look, inquiry),
    };
    HD_AUTO(census) hd_census census = hd_census_take(agent->node);
    EACH_CHILD (agent, child) {
        inquiry->children[child->proc] = plan(child, &census, hd_json_flag(query, "threads"));
        if (!inquiry->children[child->proc].count)
            hd_stacks_add(inquiry->fold, "process", child->name.text, NULL,
                          child->running ? "it runs no Python that has Howdah's hook"
                                         : "it has exited");
    }
    hd_loop_soon(inquiry->timer);
}

void hd_agent_abandon_stacks(hd_agent *agent)
{
    if (agent->inquiry)
        end_inquiry(agent);
}
