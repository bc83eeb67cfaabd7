#include "agent/slot.h"

#include <signal.h>
#include <sys/wait.h>

#include "agent/environment.h"
#include "agent/health_check.h"
#include "agent/orders.h"
#include "agent/preload/preloaded.h"
#include "agent/session/breakpoints.h"
#include "agent/session/input.h"
#include "agent/session/sessions.h"
#include "agent/supervisor/link.h"
#include "agent/telemetry/sampler.h"
#include "agent/telemetry/stacks.h"
#include "agent/telemetry/tensorboard.h"
#include "agent/uplink/kv_store.h"
#include "agent/uplink/local_view.h"
#include "agent/uplink/log_feed.h"
#include "agent/uplink/uplink.h"
#include "base/clock.h"
#include "base/file.h"
#include "job/sweep.h"

enum { LAST_LOGS_MS = 600000 };

struct hd_agent {
    hd_agent_context facts;
    const hd_agent_owner *owner;
    hd_job *trial_job; /* NULL unless the run is a sweep */
    hd_orders orders;
    int64_t leave_by_ms; /* nonzero once it is leaving the run: when SIGKILL follows */
    bool is_gone;

    /* These last across attempts. */
    hd_workspace *workspace;
    hd_health_check *check; /* while it runs */
    bool is_checked;
    hd_sync *sync;
    hd_task_board *board;
    hd_stacks_taker *stacks;
    hd_slot_sessions *sessions;

    /* These belong to the current attempt. */
    hd_port port;
    hd_companion_process *companion;
    hd_message *pending_start; /* the order, while the companion gets ready */
    hd_children *children;
    hd_usage_sampler *usage;
    hd_message *start_order; /* while it has children */
    hd_sampler *sampler;     /* NULL until `howdah top` asks */
};

static void fail_setup(hd_agent *agent, const char *message, const char *hint)
{
    hd_uplink_send_durable(
        agent->facts.uplink,
        HD_MESSAGE(HD_MSG_FAULT, .fault = {.kind = HD_FAULT_SETUP,
                                           .message = message,
                                           .hint = hint && *hint ? hint : NULL}));
}

static bool is_stopping(const hd_agent *agent)
{
    return agent->leave_by_ms ? !agent->is_gone : hd_orders_are_stopping(&agent->orders);
}

/* Preparing: the workspace, then its health, then the kept files, then a port. */

static void fail_to_prepare(hd_agent *agent, const hd_error *err)
{
    HD_AUTO(text) char *message = hd_format("could not be prepared: %s", err->text);
    fail_setup(agent, message, err->hint);
}

static void on_restored(void *context, const hd_error *problem)
{
    hd_agent *agent = context;
    hd_agent_context *facts = &agent->facts;
    hd_error err;
    /* A fresh port each time, since the last attempt's peers may still connect to the old one. */
    if (problem || hd_port_reserve(facts->node->address.text, true, facts->job->ports,
                                   agent->port.number, &agent->port, &err) < 0) {
        fail_to_prepare(agent, problem ?: &err);
        return;
    }
    facts->port = agent->port.number;
    hd_message *ready = HD_MESSAGE(HD_MSG_READY, .ready = {.port = facts->port});
    ready->ready.folder = hd_sync_private_folder(agent->sync);
    if (!facts->turn) /* a sweep's slots keep their devices */
        hd_node_gpus_offer(agent->owner->gpus, facts, &ready->ready);
    hd_uplink_send_durable(facts->uplink, ready);
}

static bool is_spare(const hd_agent *agent)
{
    return agent->facts.run_slot >= agent->facts.node->job->slot_count;
}

static void report_unhealthy(hd_agent *agent, const char *failure)
{
    hd_uplink_send_durable(agent->facts.uplink,
                           HD_MESSAGE(HD_MSG_LOST, .fault = {HD_FAULT_UNHEALTHY, failure}));
}

/* Which files a spare needs is known only when it takes a slot's place. */
static void on_checked(void *context, const char *failure)
{
    hd_agent *agent = context;
    agent->is_checked = !failure;
    if (failure)
        report_unhealthy(agent, failure);
    else if (is_spare(agent))
        hd_uplink_send_durable(agent->facts.uplink, HD_MESSAGE(HD_MSG_STANDING_BY));
    else
        hd_sync_restore(agent->sync);
    hd_health_check_free(HD_TAKE(agent->check));
}

static void check_health(hd_agent *agent)
{
    const hd_agent_context *facts = &agent->facts;
    /* The devices are looked at before each attempt, and the job's own check runs once. */
    HD_AUTO(text)
    char *failure = facts->turn ? NULL : hd_node_gpus_check(agent->owner->gpus, facts);
    if (failure || agent->is_checked || !facts->node->job->health_check) {
        on_checked(agent, failure);
        return;
    }
    HD_AUTO(env) hd_env env = {0};
    hd_environment_for_slot(&(hd_environment_sources){facts, agent->workspace}, &env);
    hd_node_gpus_wire(agent->owner->gpus, facts, &env);
    hd_error err;
    if (!(agent->check = hd_health_check_start(facts, &env, on_checked, agent, &err)))
        fail_to_prepare(agent, &err);
}

static void on_workspace_ready(void *context, const hd_error *problem)
{
    hd_agent *agent = context;
    if (problem) {
        fail_to_prepare(agent, problem);
        hd_workspace_free(HD_TAKE(agent->workspace), false);
        return;
    }
    hd_supervisor_trim_cache(agent->facts.node->supervisor);
    agent->facts.workdir = hd_workspace_dir(agent->workspace);
    agent->facts.python = hd_workspace_python(agent->workspace);
    check_health(agent);
}

static void cancel_preparation(hd_agent *agent)
{
    hd_health_check_free(HD_TAKE(agent->check));
    if (!hd_workspace_is_ready(agent->workspace))
        hd_workspace_free(HD_TAKE(agent->workspace), false);
}

static void prepare(hd_agent *agent)
{
    const hd_agent_node *node = agent->facts.node;
    cancel_preparation(agent);
    if (node->remote && node->remote->warning && !agent->workspace)
        hd_uplink_warn(agent->facts.uplink, "%s: %s", node->host, node->remote->warning);
    if (node->problem) {
        fail_to_prepare(agent, node->problem);
    } else if (agent->workspace) {
        check_health(agent);
    } else {
        agent->workspace = hd_workspace_new(node, agent->facts.grant->slot);
        hd_workspace_prepare(agent->workspace, on_workspace_ready, agent);
    }
}

/* Starting: any companion first, then the user's processes. */

static hd_environment_sources sources_of(const hd_agent *agent, const hd_message *order)
{
    return (hd_environment_sources){&agent->facts, agent->workspace, agent->owner->gpus,
                                    agent->sync,   agent->companion, &order->order};
}

static void on_child_exited(void *context, int wait_status)
{
    const hd_agent *agent = context;
    hd_sync_process_exited(agent->sync, wait_status, !hd_children_are_running(agent->children));
}

static void start_children(hd_agent *agent, const hd_message *order)
{
    const hd_agent_context *facts = &agent->facts;
    hd_environment_sources sources = sources_of(agent, order);
    hd_drop_fd(&agent->port.socket);
    agent->children = hd_children_new(facts, on_child_exited, agent);
    agent->start_order = hd_message_copy(order);
    agent->usage = hd_usage_sampler_new(facts, agent->children);
    hd_node_gpus_set_busy(agent->owner->gpus, facts, true);
    HD_AUTO(json) json_t *pids = hd_must(json_array());
    HD_EACH_CHILD (agent->children, child) {
        const hd_child_status *status = hd_child_status_of(child);
        HD_AUTO(env) hd_env env = {0};
        hd_environment_for_process(&sources, status->proc, &env);
        if (status->proc == 0 && hd_agent_speaks_for_role(facts))
            hd_environment_warn_of_overrides(facts, &env);
        hd_children_start(agent->children, status->proc, &env);
        json_array_append_new(pids, json_integer(status->pid));
    }
    hd_sync_started(agent->sync, pids);
    hd_uplink_send_durable(facts->uplink, HD_MESSAGE(HD_MSG_STARTED, .started = {pids}));
}

static void on_companion_ready(void *context)
{
    hd_agent *agent = context;
    HD_AUTO(message) hd_message *order = HD_TAKE(agent->pending_start);
    if (!is_stopping(agent))
        start_children(agent, order);
}

static void on_companion_failed(void *context, const char *why, const char *hint)
{
    hd_agent *agent = context;
    HD_AUTO(text)
    char *message = hd_format("has no %s: %s", agent->facts.node->framework->companion->name, why);
    if (!is_stopping(agent))
        fail_setup(agent, message, hint);
}

static void start_companion(hd_agent *agent, const hd_message *order)
{
    hd_environment_sources sources = sources_of(agent, order);
    HD_AUTO(env) hd_env env = {0};
    hd_environment_for_process(&sources, 0, &env);
    hd_member first = hd_environment_member(&sources, 0, hd_env_get(&env, "HOWDAH_LOGDIR"));
    hd_companion_owner owner = {agent, on_companion_ready, on_companion_failed};
    hd_error err;
    if ((agent->companion = hd_companion_start(&agent->facts, &env, &first, &owner, &err)))
        agent->pending_start = hd_message_copy(order);
    else
        on_companion_failed(agent, err.text, err.hint);
}

static void end_companion(hd_agent *agent)
{
    hd_companion_free(HD_TAKE(agent->companion));
    hd_message_free(HD_TAKE(agent->pending_start));
}

static void start_board(hd_agent *agent, const hd_message *order)
{
    hd_environment_sources sources = sources_of(agent, order);
    HD_AUTO(env) hd_env env = {0};
    hd_environment_for_slot(&sources, &env);
    hd_task_board_free(agent->board);
    agent->board = hd_task_board_start(&agent->facts, &env);
}

static void enter_trial(hd_agent *agent, const hd_order_message *order)
{
    hd_agent_context *facts = &agent->facts;
    json_decref(facts->params);
    facts->params = json_incref(order->params) ?: hd_must(json_object());
    facts->trial = order->trial_number;
    facts->own_attempt = order->trial_attempt;
    hd_trial_label(agent->trial_job, facts->trial, facts->own_attempt);
}

static void start(hd_agent *agent, const hd_message *order)
{
    hd_agent_context *facts = &agent->facts;
    facts->started = true;
    hd_sync_stand_in_for(agent->sync, order->order.first_folder);
    if (facts->turn) {
        enter_trial(agent, &order->order);
    } else {
        hd_node_gpus_assign(agent->owner->gpus, facts, &order->order);
        if (facts->node->job->tensorboard && facts->run_slot == 0 &&
            !hd_task_board_is_running(agent->board))
            start_board(agent, order);
    }
    if (agent->trial_job && !facts->turn)
        hd_port_release(&agent->port); /* the slot waits for trials, which get their own ports */
    else if (facts->node->framework->companion && facts->role->kind == HD_KIND_TASK)
        start_companion(agent, order);
    else
        start_children(agent, order);
}

/* Stopping, which the node drives until the slot is drained. */

static void stop(hd_agent *agent)
{
    cancel_preparation(agent);
    hd_sync_stopping(agent->sync, agent->children);
    /* A failure's positions are asked for before its orders to stop, or not at all. */
    if (!hd_stacks_taker_wants_positions(agent->stacks)) {
        HD_EACH_CHILD (agent->children, child)
            hd_position_tracker_waive(hd_children_position(agent->children, child));
    }
    /* An external process is not ours to end, and only leaves the run. */
    HD_EACH_CHILD (agent->children, child)
        if (hd_child_status_of(child)->is_external && hd_child_status_of(child)->running)
            hd_child_end(child, HD_EXIT_STOPPED);
    agent->owner->stopping(agent->owner->context);
}

void hd_agent_leave(hd_agent *agent, int64_t grace_ms)
{
    int64_t deadline_ms = hd_clock_steady_ms() + grace_ms;
    if (!agent->leave_by_ms || deadline_ms < agent->leave_by_ms)
        agent->leave_by_ms = deadline_ms;
    hd_uplink_stop_reconnecting(agent->facts.uplink);
    hd_task_board_free(HD_TAKE(agent->board));
    stop(agent);
}

static void send_drained(void *context)
{
    const hd_agent *agent = context;
    hd_uplink_send_durable(agent->facts.uplink, HD_MESSAGE(HD_MSG_DRAINED));
}

static void finish_attempt(hd_agent *agent)
{
    hd_stacks_taker_abandon(agent->stacks);
    hd_slot_sessions_end_commands(agent->sessions);
    hd_message_free(HD_TAKE(agent->start_order));
    hd_sampler_free(HD_TAKE(agent->sampler));
    hd_usage_sampler_free(HD_TAKE(agent->usage));
    hd_children_free(HD_TAKE(agent->children));
    hd_node_gpus_set_busy(agent->owner->gpus, &agent->facts, false);
    end_companion(agent);
    hd_port_release(&agent->port);
    /* Readers take an attempt's end for that of its logs. The wait is less than a slot is given to
     * be killed. */
    if (!agent->orders.drained)
        hd_log_feed_await(agent->facts.feed, HD_KILL_MS * 4 / 5, send_drained, agent);
    agent->orders.drained = true;
}

static void finish_leaving(hd_agent *agent)
{
    hd_uplink_disconnect(agent->facts.uplink);
    bool is_saved = hd_sync_end(agent->sync);
    hd_workspace_free(HD_TAKE(agent->workspace), is_saved);
    agent->facts.workdir = agent->facts.python = NULL;
    agent->is_gone = true;
}

bool hd_agent_advance_stop(hd_agent *agent, const hd_process_scan *scan, bool awaits_strays)
{
    if (!is_stopping(agent))
        return false;
    if (!agent->leave_by_ms && hd_stacks_taker_delays_stop(agent->stacks))
        return true;
    bool some_left =
        hd_children_stop(agent->children, scan, hd_agent_state_of(agent) == HD_AGENT_KILLING);
    if (!some_left)
        end_companion(agent);
    bool is_unkillable =
        agent->leave_by_ms && hd_clock_steady_ms() - agent->leave_by_ms > HD_KILL_MS;
    if ((some_left || awaits_strays) && !is_unkillable)
        return true;
    finish_attempt(agent);
    if (agent->leave_by_ms)
        finish_leaving(agent);
    return false;
}

/* Saving: when the run ends, a remote slot hands over its last logs, reports and event files. */

static void send_saved(void *context)
{
    const hd_agent *agent = context;
    hd_uplink_send_durable(agent->facts.uplink, HD_MESSAGE(HD_MSG_SAVED));
}

static void on_flushed(void *context, const char *problem)
{
    hd_agent *agent = context;
    const hd_agent_context *facts = &agent->facts;
    if (*problem)
        hd_uplink_warn(facts->uplink, "the last reports and event files of %s were not saved: %s",
                       hd_job_task_name(facts->node->job, facts->run_slot).text, problem);
    hd_log_feed_await(facts->feed, LAST_LOGS_MS, send_saved, agent);
}

static void save(hd_agent *agent)
{
    if (!hd_supervisor_flush(agent->facts.node->supervisor, on_flushed, agent))
        send_saved(agent);
}

/* The coordinator's messages. */

static void obey(hd_agent *agent, const hd_message *message)
{
    hd_agent_context *facts = &agent->facts;
    if (agent->leave_by_ms)
        return;
    bool obeys = hd_orders_accept(&agent->orders, message->order.order, message->attempt,
                                  message->turn, agent->children || agent->companion);
    if (agent->orders.attempt != facts->attempt || agent->orders.turn != facts->turn)
        hd_uplink_forget(facts->uplink);
    if (agent->orders.attempt != facts->attempt) {
        facts->attempt = facts->own_attempt = agent->orders.attempt;
        facts->started = false;
    }
    facts->turn = agent->orders.turn;
    if (!obeys)
        return;
    if (message->order.order == HD_ORDER_PREPARE)
        prepare(agent);
    else if (message->order.order == HD_ORDER_START)
        start(agent, message);
    else if (message->order.order == HD_ORDER_SAVE)
        save(agent);
    else
        stop(agent);
}

static void on_sync_died(void *context, int wait_status)
{
    hd_agent *agent = context;
    HD_AUTO(text)
    char *end = hd_process_describe_end(wait_status),
         *message = hd_format("was lost: its howdah-sync %s", end);
    if (!agent->leave_by_ms)
        hd_uplink_send_durable(
            agent->facts.uplink,
            HD_MESSAGE(HD_MSG_LOST, .fault = {.kind = HD_FAULT_LOST, .message = message}));
    hd_agent_leave(agent, agent->facts.node->job->grace_ms);
}

static const hd_sync *sync_of_slot(void *context, int slot)
{
    const hd_agent *agent = context, *other = agent->owner->agent_of(agent->owner->context, slot);
    return other ? other->sync : NULL;
}

static void take_slot(hd_agent *agent, int slot)
{
    hd_agent_context *facts = &agent->facts;
    const hd_job *job = facts->job = facts->node->job;
    facts->slot = facts->run_slot = slot;
    free(HD_TAKE(agent->trial_job));
    if (job->lanes && !is_spare(agent)) {
        facts->job = agent->trial_job = hd_sweep_trial_job(job, hd_sweep_lane_of(job, slot));
        facts->slot = hd_sweep_slot_in_trial(job, slot);
    }
    facts->role = hd_job_role_of(facts->job, facts->slot);
    if (agent->sync)
        hd_sync_free(agent->sync);
    agent->sync =
        hd_sync_new(facts, &(hd_sync_owner){agent, on_restored, on_sync_died, sync_of_slot});
    hd_task_input_free(facts->input);
    facts->stdin_fd = 0;
    facts->input = hd_task_input_new(facts, &facts->stdin_fd, &facts->stdin_proc);
}

/* It comes with each new link. A slot changes only before its first order. */
static void assign(hd_agent *agent, int slot)
{
    if (agent->facts.attempt >= 0 || agent->leave_by_ms ||
        slot >= hd_job_pool_size(agent->facts.node->job))
        return;
    if (slot != agent->facts.run_slot)
        take_slot(agent, slot);
    if (is_spare(agent) && !agent->workspace)
        prepare(agent);
}

static void preload_as_spare(const hd_agent *agent, const json_t *import_log)
{
    if (!is_spare(agent) || !agent->is_checked || agent->leave_by_ms)
        return;
    const hd_agent_context *facts = &agent->facts;
    HD_AUTO(env) hd_env env = {0};
    hd_environment_for_spare(
        &(hd_environment_sources){facts, agent->workspace, agent->owner->gpus, agent->sync}, &env);
    hd_preloaders_stand_by(facts->node->preloaders, facts, &env, import_log);
}

static void store_shared_file(const hd_agent_context *facts, const hd_message *message)
{
    const json_t *bytes = message->share.payload;
    HD_AUTO(text)
    char *path =
        hd_format("%s/%s", facts->node->remote->scratch, hd_path_name(message->share.name));
    hd_error err;
    if (hd_file_replace(path, json_string_value(bytes) ?: "", json_string_length(bytes), 0600,
                        &err) < 0)
        hd_uplink_warn(facts->uplink, "%s: %s", facts->node->host, err.text);
}

static void blame_as_told(const hd_agent *agent, const hd_message *blame)
{
    const hd_child *child = hd_children_at(agent->children, blame->proc);
    if (child && blame->attempt == agent->facts.attempt)
        hd_diagnosis_note_service_report(hd_children_diagnosis(agent->children, child),
                                         blame->fault.status, blame->fault.message);
}

void hd_agent_forward_signal(hd_agent *agent, int signal, bool is_warning)
{
    const hd_agent_context *facts = &agent->facts;
    if (agent->children && !hd_children_forward_signal(agent->children, signal, is_warning) &&
        !is_warning && facts->run_slot == 0)
        hd_uplink_warn(facts->uplink, "%s has no handler for %s, so it was not sent the signal",
                       hd_job_task_name(facts->job, facts->slot).text, hd_show_signal(signal).text);
}

static void environment_of(void *context, int proc, hd_env *env)
{
    const hd_agent *agent = context;
    hd_environment_sources sources = sources_of(agent, agent->start_order);
    hd_environment_for_process(&sources, proc, env);
}

static void answer_top(hd_agent *agent, int64_t lease_ms)
{
    if (!agent->children)
        return;
    if (!agent->sampler)
        agent->sampler = hd_sampler_new(&(hd_sampler_sources){
            &agent->facts, agent->children, agent->usage, agent->stacks, agent->owner->gpus});
    hd_sampler_answer(agent->sampler, lease_ms);
}

static void on_message(void *context, const hd_message *message)
{
    hd_agent *agent = context;
    const hd_agent_context *facts = &agent->facts;
    switch (message->kind) {
    case HD_MSG_ORDER:
        obey(agent, message);
        break;
    case HD_MSG_ASSIGN:
        assign(agent, message->slot);
        break;
    case HD_MSG_IMPORT_LOG:
        preload_as_spare(agent, message->share.payload);
        break;
    case HD_MSG_KV_ANSWER:
        hd_kv_store_answer(facts->node->kv_store, facts, message);
        break;
    case HD_MSG_LOGGED:
        hd_log_feed_confirm(facts->feed, message);
        break;
    case HD_MSG_SHARE:
        if (facts->node->remote)
            store_shared_file(facts, message);
        break;
    case HD_MSG_BLAME:
        blame_as_told(agent, message);
        break;
    case HD_MSG_STACKS_QUERY:
        hd_stacks_taker_ask(agent->stacks, agent->children, message);
        break;
    case HD_MSG_SIGNAL:
        hd_agent_forward_signal(agent, message->signal.signal == SIGUSR2 ? SIGUSR2 : SIGUSR1,
                                message->signal.warning);
        break;
    case HD_MSG_SESSION_OPEN:
    case HD_MSG_SESSION_DATA:
    case HD_MSG_SESSION_ACK:
    case HD_MSG_SESSION_RESIZE:
    case HD_MSG_SESSION_CLOSE:
    case HD_MSG_PROMPT:
        hd_slot_sessions_receive(agent->sessions, agent->children, message);
        break;
    case HD_MSG_SAMPLE_QUERY:
        answer_top(agent, message->sample.lease_ms);
        break;
    case HD_MSG_RELEASE:
        hd_uplink_disconnect(facts->uplink);
        hd_agent_leave(agent, 0);
        break;
    default:
        hd_sync_receive(agent->sync, message);
    }
}

static void on_local_client(void *context, const hd_message *message)
{
    const hd_agent *agent = context;
    hd_breakpoints_serve_local(agent->facts.node->breakpoints, &agent->facts, message);
}

static void on_connected(void *context)
{
    hd_agent *agent = context;
    const hd_agent_context *facts = &agent->facts;
    /* Before the exits, which would break a barrier that was passed. */
    hd_kv_store_resume(facts->node->kv_store, facts);
    hd_uplink_repeat(facts->uplink);
    HD_EACH_CHILD (agent->children, child)
        hd_child_rewind_reports(child);
    hd_task_board_announce(agent->board);
    hd_sync_connected(agent->sync);
    hd_preloaders_repeat_log(facts->node->preloaders);
    hd_slot_sessions_connected(agent->sessions);
    hd_log_feed_resume(facts->feed, true);
}

static void on_coordinator_lost(void *context)
{
    hd_agent *agent = context;
    hd_agent_leave(agent, agent->facts.node->job->grace_ms);
}

/* What the node calls. */

hd_agent *hd_agent_new(const hd_agent_owner *owner, const hd_grant *grant)
{
    hd_agent *agent = HD_NEW(hd_agent);
    *agent = (hd_agent){.facts = {owner->node, grant, .attempt = -1},
                        .owner = owner,
                        .orders = HD_NO_ORDERS,
                        .port = HD_NO_PORT};
    hd_agent_context *facts = &agent->facts;
    take_slot(agent, grant->slot);
    facts->uplink = hd_uplink_new(
        facts, &(hd_uplink_owner){agent, on_message, on_connected, on_coordinator_lost});
    facts->feed = owner->node->remote ? hd_log_feed_new(facts) : NULL;
    facts->view = hd_local_view_new(facts, on_local_client, agent);
    agent->stacks = hd_stacks_taker_new(facts, owner->stopping, owner->context);
    agent->sessions = hd_slot_sessions_new(facts, environment_of, agent);
    return agent;
}

void hd_agent_free(hd_agent *agent)
{
    hd_slot_sessions_free(agent->sessions);
    hd_task_input_free(agent->facts.input);
    hd_stacks_taker_free(agent->stacks);
    hd_sync_free(agent->sync);
    hd_log_feed_free(agent->facts.feed);
    hd_local_view_free(HD_TAKE(agent->facts.view));
    hd_uplink_free(agent->facts.uplink);
    json_decref(agent->facts.params);
    free(agent->trial_job);
    free(agent);
}

void hd_agent_connect(hd_agent *agent)
{
    hd_uplink_connect(agent->facts.uplink);
}

const hd_agent_context *hd_agent_context_of(const hd_agent *agent)
{
    return &agent->facts;
}

hd_children *hd_agent_children(const hd_agent *agent)
{
    return agent->children;
}

hd_agent_state hd_agent_state_of(const hd_agent *agent)
{
    if (agent->is_gone)
        return HD_AGENT_GONE;
    if (is_stopping(agent))
        return agent->orders.current == HD_ORDER_KILL ||
                       (agent->leave_by_ms && hd_clock_steady_ms() >= agent->leave_by_ms)
                   ? HD_AGENT_KILLING
                   : HD_AGENT_STOPPING;
    bool is_preparing =
        agent->check || (agent->workspace && !hd_workspace_is_ready(agent->workspace));
    return agent->children || agent->companion || is_preparing ? HD_AGENT_WORKING : HD_AGENT_IDLE;
}

void hd_agent_sample(hd_agent *agent, const hd_process_scan *scan, hd_cpu_demand *demand)
{
    if (agent->usage)
        hd_usage_sample(agent->usage, scan, demand);
}

void hd_agent_poll(hd_agent *agent, bool with_usage)
{
    HD_EACH_CHILD (agent->children, child)
        hd_child_poll(child, with_usage);
    hd_log_feed_resume(agent->facts.feed, false);
}

void hd_agent_beat(hd_agent *agent)
{
    hd_sync_continue(agent->sync);
    hd_uplink_beat(agent->facts.uplink);
}
