/* The agents' process: its loop, its signals and its clock, and the services that they share. */
#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>

#include "agent/agent.h"
#include "agent/preload/preloaded.h"
#include "agent/process/hooks.h"
#include "agent/process/program_cache.h"
#include "agent/process/table.h"
#include "agent/session/breakpoints.h"
#include "agent/slot.h"
#include "agent/supervisor/link.h"
#include "agent/supervisor/supervisor.h"
#include "agent/uplink/kv_store.h"
#include "agent/uplink/uplink.h"
#include "base/file.h"
#include "protocol/address.h"

enum { SAMPLE_MS = 1000, SAMPLE_WITH_LIMIT_MS = 250 };
/* We hear at once when a child of ours ends, and this often look for other descendants. */
enum { RECHECK_MS = 25 };
/* YARN kills a container 250 ms after its SIGTERM. */
enum { EVICTION_GRACE_MS = 150 };

typedef struct {
    hd_agent_node facts;
    hd_agent_owner owner;
    hd_agent **agents; /* one for each grant, and then NULL */
    struct event *stop_timer;

    struct event *tick;
    int period_ms, wait_ms; /* between ticks while processes work; until the next */
    int elapsed_ms;         /* since the last beat */
    bool is_idle;           /* processes run, and used no CPU between the last two samples */
    int64_t oom_kills;      /* the kernel's count at the last sample */
} node;

#define EACH_AGENT(self, agent)                                                                    \
    for (hd_agent **at_ = (self)->agents, *(agent); ((agent) = *at_); at_++)

static hd_uplink *uplink_of(const hd_agent *agent)
{
    return hd_agent_context_of(agent)->uplink;
}

static bool has_agent_in(const node *self, hd_agent_state state)
{
    EACH_AGENT (self, agent)
        if (hd_agent_state_of(agent) == state)
            return true;
    return false;
}

static bool is_finished(const node *self)
{
    EACH_AGENT (self, agent)
        if (hd_agent_state_of(agent) != HD_AGENT_GONE)
            return false;
    return true;
}

static const hd_agent *agent_of(void *context, int slot)
{
    const node *self = context;
    EACH_AGENT (self, agent)
        if (hd_agent_context_of(agent)->run_slot == slot)
            return agent;
    return NULL;
}

/* The agent of the process with this HOWDAH_ATTEMPT and HOWDAH_PROCESS, or NULL. */
static hd_agent *find_process(const node *self, int attempt, const char *name, hd_child **child)
{
    EACH_AGENT (self, agent)
        if (hd_agent_context_of(agent)->own_attempt == attempt &&
            (*child = hd_children_named(hd_agent_children(agent), name)))
            return agent;
    return NULL;
}

static void on_hook_message(void *context, const hd_hook_message *message)
{
    const node *self = context;
    hd_child *child;
    const hd_agent *agent = find_process(self, message->attempt, message->process, &child);
    const hd_children *children = agent ? hd_agent_children(agent) : NULL;
    if (!children)
        return;
    if (message->event == HD_HOOK_FAILED) {
        hd_diagnosis_note_failure(hd_children_diagnosis(children, child), message);
    } else if (message->event == HD_HOOK_FINISHED) {
        hd_diagnosis_note_finish(hd_children_diagnosis(children, child), message->pid);
        hd_loop_soon(self->stop_timer);
    } else if (message->event == HD_HOOK_STEPPED) {
        hd_child_note_progress(child);
    } else {
        hd_position_tracker_note(hd_children_position(children, child), message);
    }
}

static const hd_agent_context *find_caller(void *context, int attempt, const char *name, int *proc)
{
    hd_child *child;
    const hd_agent *agent = find_process(context, attempt, name, &child);
    if (!agent)
        return NULL;
    *proc = hd_child_status_of(child)->proc;
    return hd_agent_context_of(agent);
}

static void on_agent_stopping(void *context)
{
    const node *self = context;
    hd_loop_soon(self->stop_timer);
}

HD_CALLBACK(on_stop_timer)
{
    node *self = context;
    hd_process_table *processes = self->facts.processes;
    bool is_killing = has_agent_in(self, HD_AGENT_KILLING);
    if (!is_killing && !has_agent_in(self, HD_AGENT_STOPPING))
        return;
    /* First, so that what has already failed is not taken for the result of our signals. */
    hd_hook_socket_receive(self->facts.hook_socket);
    hd_process_table_reap(processes);
    HD_AUTO(process_scan) hd_process_scan scan = hd_process_table_scan(processes);
    /* A stray may belong to any agent, so the last to stop end the strays and wait for them. */
    bool are_last = !has_agent_in(self, HD_AGENT_WORKING);
    if (are_last)
        hd_process_table_end_strays(processes, &scan, is_killing);
    bool awaits_strays = are_last && !hd_process_table_is_drained(processes, &scan);
    EACH_AGENT (self, agent)
        if (hd_agent_advance_stop(agent, &scan, awaits_strays))
            hd_loop_after(self->stop_timer, RECHECK_MS);
}

static void leave_on_signal(hd_agent *agent, int signal)
{
    const hd_agent_node *facts = hd_agent_context_of(agent)->node;
    /* Only a cluster's engine knows why it takes the slot away, so that reports the loss. */
    if (facts->remote) {
        hd_agent_poll(agent, true);
        hd_uplink_disconnect(uplink_of(agent));
        hd_agent_leave(agent, EVICTION_GRACE_MS);
        return;
    }
    HD_AUTO(text)
    char *message = hd_format("was lost: its agent got %s", hd_show_signal(signal).text);
    hd_uplink_send_update(uplink_of(agent), HD_MESSAGE(HD_MSG_LOST, .fault = {.kind = HD_FAULT_LOST,
                                                                              .message = message}));
    hd_agent_leave(agent, facts->job->grace_ms);
}

static void on_signal(int fd, short what, void *context)
{
    (void)what;
    node *self = context;
    const char *warning = self->facts.remote ? self->facts.remote->warned : NULL;
    struct signalfd_siginfo signals[8];
    ssize_t got = read(fd, signals, sizeof signals);
    int ending = 0;
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *signals; i++) {
        /* Before any exit is reported: a process that got the signal too may have exited with 0. */
        if (signals[i].ssi_signo == SIGTERM && warning) {
            hd_fault_kind kind =
                self->facts.remote->is_warned_alone ? HD_FAULT_PREEMPTED : HD_FAULT_LOST;
            EACH_AGENT (self, agent)
                hd_uplink_send_durable(uplink_of(agent),
                                       HD_MESSAGE(HD_MSG_FAULT, .fault = {kind, warning}));
        } else if (signals[i].ssi_signo != SIGCHLD && !ending) {
            ending = (int)signals[i].ssi_signo;
        }
    }
    hd_process_table_reap(self->facts.processes);
    if (ending)
        EACH_AGENT (self, agent)
            leave_on_signal(agent, ending);
    hd_loop_soon(self->stop_timer);
}

/* The coordinator passes it on to every task, ours too. */
static void on_user_signal(int fd, short what, void *context)
{
    (void)what;
    const node *self = context;
    for (int signal; (signal = hd_process_next_signal(fd));) {
        EACH_AGENT (self, agent) {
            if (hd_uplink_is_connected(uplink_of(agent)))
                hd_uplink_send(uplink_of(agent), HD_MESSAGE(HD_MSG_SIGNAL, .signal = {signal}));
            else
                hd_agent_forward_signal(agent, signal, false);
        }
    }
}

static void sample_usage(node *self)
{
    self->facts.earlier_oom_kills = self->oom_kills;
    self->oom_kills = hd_proc_oom_kills();
    HD_AUTO(process_scan) hd_process_scan scan = hd_process_table_scan(self->facts.processes);
    bool is_running = false;
    hd_cpu_demand demand = {0};
    EACH_AGENT (self, agent) {
        hd_agent_sample(agent, &scan, &demand);
        is_running |= hd_children_are_running(hd_agent_children(agent));
    }
    self->is_idle = is_running && !demand.cpu_ms;
    hd_preloaders_pace(self->facts.preloaders, demand.cpu_ms, demand.runnable);
}

static void sample_gpus(const node *self)
{
    bool all_started = true;
    EACH_AGENT (self, agent)
        all_started &=
            hd_agent_context_of(agent)->started || hd_agent_state_of(agent) == HD_AGENT_GONE;
    if (all_started)
        hd_node_gpus_release_unassigned(self->owner.gpus);
    hd_node_gpus_sample(self->owner.gpus);
}

HD_CALLBACK(on_tick)
{
    node *self = context;
    self->elapsed_ms = (self->elapsed_ms + self->wait_ms) % HD_BEAT_MS;
    /* A process that sleeps takes no more memory. */
    if (!self->is_idle || self->elapsed_ms % SAMPLE_MS == 0)
        sample_usage(self);
    sample_gpus(self);
    if (self->elapsed_ms == 0)
        hd_supervisor_continue(self->facts.supervisor);
    EACH_AGENT (self, agent) {
        hd_agent_poll(agent, self->elapsed_ms == SAMPLE_MS);
        if (self->elapsed_ms == 0)
            hd_agent_beat(agent);
    }
    /* A trial may report and then sleep, and is not to wait a second to be pruned. */
    bool may_rest = self->is_idle && self->facts.job->sweep.halve_after == HD_UNSET;
    self->wait_ms = may_rest ? SAMPLE_MS - self->elapsed_ms % SAMPLE_MS : self->period_ms;
    hd_loop_after(self->tick, self->wait_ms);
}

static void make_agents(node *self)
{
    const hd_agent_setup *setup = self->facts.setup;
    self->agents = hd_alloc(setup->grant_count + 1, sizeof(hd_agent *));
    self->period_ms = SAMPLE_MS;
    int64_t processes = 0;
    for (size_t i = 0; i < setup->grant_count; i++) {
        self->agents[i] = hd_agent_new(&self->owner, &setup->grants[i]);
        const hd_role *role = hd_agent_context_of(self->agents[i])->role;
        if (role->memory_mib != HD_UNSET || setup->job->sweep.halve_after != HD_UNSET)
            self->period_ms = SAMPLE_WITH_LIMIT_MS;
        processes += role->kind == HD_KIND_SIDECAR ? 0 : role->procs;
    }
    self->facts.has_core_for_each = processes <= hd_process_cores();
}

/* Returns whether any agent reached a coordinator. */
static bool serve(node *self, int signal_fd)
{
    struct event_base *loop = self->facts.loop;
    HD_AUTO(fd) int user_signal_fd = hd_process_user_signal_fd();
    struct event *signals = hd_loop_watch(loop, signal_fd, on_signal, self);
    struct event *user_signals = hd_loop_watch(loop, user_signal_fd, on_user_signal, self);
    self->tick = hd_loop_timer(loop, on_tick, self);
    self->stop_timer = hd_loop_timer(loop, on_stop_timer, self);
    make_agents(self);
    EACH_AGENT (self, agent)
        hd_agent_connect(agent);
    self->facts.earlier_oom_kills = self->oom_kills = hd_proc_oom_kills();
    hd_loop_after(self->tick, self->wait_ms = self->period_ms);
    while (!is_finished(self) && event_base_loop(loop, EVLOOP_ONCE) == 0)
        continue;
    hd_preloaders_free(HD_TAKE(self->facts.preloaders));
    bool has_reached_coordinator = false;
    EACH_AGENT (self, agent) {
        has_reached_coordinator |= hd_uplink_has_reached_coordinator(uplink_of(agent));
        hd_agent_free(agent);
    }
    free(self->agents);
    event_free(self->stop_timer);
    event_free(self->tick);
    event_free(user_signals);
    event_free(signals);
    return has_reached_coordinator;
}

static int find_address(hd_agent_node *facts, hd_error *err)
{
    if (!facts->remote || !facts->remote->address)
        return hd_net_address_toward(hd_address_endpoint(facts->setup->address),
                                     facts->job->interface, &facts->address, err);
    snprintf(facts->address.text, sizeof facts->address.text, "%s", facts->remote->address);
    return 0;
}

/* Returns -1 for a problem that the agents are to report when they are told to prepare. */
static int open_services(node *self, hd_error *err)
{
    hd_agent_node *facts = &self->facts;
    facts->processes = hd_process_table_new();
    facts->programs = hd_program_cache_new();
    facts->preloaders = hd_preloaders_new(facts->job);
    self->owner =
        (hd_agent_owner){facts, hd_node_gpus_new(facts), self, on_agent_stopping, agent_of};
    HD_AUTO(text) char *reports = hd_format("%s/reports", facts->run->dir);
    if (hd_dir_make(reports, 0700, err) < 0 || find_address(facts, err) < 0 ||
        !(facts->framework = hd_framework_find(facts->job->framework, err)) ||
        hd_hooks_install(facts, err) < 0 ||
        !(facts->hook_socket = hd_hook_socket_new(facts->loop, on_hook_message, self, err)) ||
        !(facts->kv_store = hd_kv_store_new(facts, find_caller, self, err)) ||
        !(facts->breakpoints = hd_breakpoints_new(facts, find_caller, self, err)))
        return -1;
    return 0;
}

static void close_services(node *self)
{
    hd_breakpoints_free(self->facts.breakpoints);
    hd_kv_store_free(self->facts.kv_store);
    hd_hook_socket_free(self->facts.hook_socket);
    hd_node_gpus_free(self->owner.gpus);
    hd_program_cache_free(self->facts.programs);
    hd_process_table_free(self->facts.processes);
    hd_supervisor_link_free(self->facts.supervisor);
}

/* `supervisor` is a socket, or -1 if the slots are not remote. */
static int run_node(const hd_agent_setup *setup, int supervisor)
{
    hd_process_raise_file_limit();
    struct utsname names;
    uname(&names);
    hd_log_budget budget = hd_log_budget_for(setup->remote ? NULL : setup->run);
    node self = {{.setup = setup,
                  .job = setup->job,
                  .run = setup->run,
                  .remote = setup->remote,
                  .host = setup->remote ? setup->remote->host : names.nodename,
                  .log_budget = &budget}};
    hd_error err;
    HD_AUTO(fd) int signal_fd = hd_process_signal_fd();
    if (signal_fd < 0)
        hd_fail(&err, errno, "check `ulimit -n`", "watching for signals");
    if (signal_fd < 0 || !(self.facts.loop = hd_loop_new(&err)))
        return hd_error_print(&err);
    if (supervisor >= 0)
        self.facts.supervisor = hd_supervisor_link_new(self.facts.loop, supervisor);
    if (open_services(&self, &err) < 0)
        self.facts.problem = &err;
    bool has_reached_coordinator = serve(&self, signal_fd);
    close_services(&self);
    event_base_free(self.facts.loop);
    return setup->remote && !has_reached_coordinator ? HD_EXIT_UNHEARD : 0;
}

int hd_agents_run(const hd_agent_setup *setup)
{
    return run_node(setup, -1);
}

int hd_agents_supervise(const hd_agent_setup *setup)
{
    hd_supervisor_run(setup, run_node);
}
