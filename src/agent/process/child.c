#include "agent/process/child.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/process/exec.h"
#include "agent/process/hook_socket.h"
#include "agent/process/program_cache.h"
#include "agent/process/report.h"
#include "agent/process/table.h"
#include "agent/uplink/log_feed.h"
#include "agent/uplink/uplink.h"
#include "base/clock.h"
#include "job/placeholders.h"

/* After an exit, how long a descendant has to pass the last output on, as in `exec > >(tee log)`:
 * before SIGTERM, and before the failure is reported. */
enum { LAST_OUTPUT_MS = 200, LAST_LINES_MS = 50 };

struct hd_child {
    const hd_agent_context *agent;
    hd_child_exit_handler *exited;
    void *context;
    hd_child_status status;
    hd_process_entry *process; /* NULL unless we started it */
    const hd_external_watch *external;
    void *watch;
    hd_output *output[2];
    char *report_path;
    hd_reports *reports;
    bool made_progress;
};

hd_child *hd_child_new(const hd_agent_context *agent, int proc, hd_child_exit_handler *exited,
                       void *context)
{
    hd_child *child = HD_NEW(hd_child);
    *child = (hd_child){
        agent, exited, context, {proc, hd_job_process_name(agent->job, agent->slot, proc)}};
    child->report_path = hd_agent_report_path(agent, child->status.name.text);
    HD_AUTO(text) char *logdir = hd_agent_logdir(agent);
    child->reports = hd_reports_new(child->report_path, logdir, agent->job);
    return child;
}

void hd_child_free(hd_child *child)
{
    hd_output_free(child->output[0]);
    hd_output_free(child->output[1]);
    hd_reports_free(child->reports);
    hd_process_table_remove(&child->process);
    if (child->external)
        child->external->free(child->watch);
    free(child->report_path);
    free(child);
}

static hd_message message_about(const hd_child *child, hd_message_kind kind)
{
    return (hd_message){kind, .slot = -1, .attempt = -1, .proc = child->status.proc};
}

static bool on_growth(void *context, const char *name, int64_t size, bool ended)
{
    const hd_child *child = context;
    const hd_agent_context *agent = child->agent;
    if (agent->feed) {
        HD_AUTO(text) char *path = hd_agent_log_path(agent, name);
        hd_log_feed_note_size(agent->feed, &(hd_fed_file){name, path, child->status.proc}, size,
                              ended);
        return true;
    }
    hd_message grew = message_about(child, HD_MSG_OUTPUT);
    grew.log = (hd_log_message){.name = name, .size = size, .ended = ended};
    return hd_uplink_send_update(agent->uplink, &grew);
}

static void on_dropping(void *context, const char *name, const char *reason)
{
    const hd_child *child = context;
    hd_uplink_warn(child->agent->uplink, "output for %s is being dropped: %s", name, reason);
}

static void feed_reports(const hd_child *child, bool ended)
{
    static const char *const suffixes[] = {".jsonl", ".jsonl" HD_STAMPS_SUFFIX,
                                           HD_SCALARS_INFIX ".jsonl"};
    int stem_len = (int)(strlen(child->report_path) - strlen(suffixes[0]));
    for (size_t i = 0; child->agent->feed && i < HD_COUNT(suffixes); i++) {
        HD_AUTO(text) char *path = hd_format("%.*s%s", stem_len, child->report_path, suffixes[i]);
        HD_AUTO(text) char *name = hd_format("%s%s", child->status.name.text, suffixes[i]);
        struct stat info;
        if (stat(path, &info) == 0 && S_ISREG(info.st_mode))
            hd_log_feed_note_size(child->agent->feed,
                                  &(hd_fed_file){name, path, child->status.proc, true},
                                  info.st_size, ended);
    }
}

static void send_nan(const hd_child *child, const char *metric, const json_t *step)
{
    double at = HD_MAX(HD_MIN(json_number_value(step), 1e18), 0);
    HD_AUTO(text) char *when = hd_format(" at step %.15g", at);
    HD_AUTO(text)
    char *words = hd_format("reported NaN for %s%s", metric, json_is_number(step) ? when : "");
    hd_message nan = message_about(child, HD_MSG_NAN);
    nan.nan = (hd_nan_message){metric, words, (int64_t)at};
    hd_message fault = message_about(child, HD_MSG_FAULT);
    fault.fault = (hd_failure_message){
        HD_FAULT_NAN, words, "check that step's batch, the learning rate and the loss scale",
        .host_us = hd_clock_steady_us(), .step = (int64_t)at};
    bool is_fault = hd_strings_has(&child->agent->job->fail_on_nan, metric);
    hd_uplink_send_durable(child->agent->uplink, is_fault ? &fault : &nan);
}

static void read_reports(hd_child *child, bool ended)
{
    hd_error err;
    if (hd_reports_read(child->reports, ended, &err) < 0)
        hd_uplink_warn(child->agent->uplink, "%s: %s", child->status.name.text, err.text);
    HD_AUTO(json) json_t *nans = hd_reports_take_nans(child->reports);
    for (void *at = json_object_iter(nans); at; at = json_object_iter_next(nans, at))
        send_nan(child, json_object_iter_key(at), json_object_iter_value(at));
    feed_reports(child, ended);
}

static hd_message status_message(const hd_child *child, hd_message_kind kind)
{
    hd_message message = message_about(child, kind);
    message.status =
        (hd_status_message){.peak_bytes = child->status.peak_bytes, .cpu_ms = child->status.cpu_ms};
    return message;
}

static void send_exit(hd_child *child, int status)
{
    hd_message exited = status_message(child, HD_MSG_EXITED);
    exited.status.status = status;
    exited.status.clean = status == 0 && !child->status.terminated && !child->status.killed;
    hd_reports_take(child->reports, true, &exited.status);
    exited.status.made_progress = child->made_progress || exited.status.metrics;
    hd_uplink_send_durable(child->agent->uplink, &exited);
}

void hd_child_end(hd_child *child, int status)
{
    if (child->status.running)
        read_reports(child, true);
    child->status.running = false;
    send_exit(child, status);
}

static void on_external_end(void *context, const hd_external_end *end)
{
    hd_child *child = context;
    if (!child->status.running)
        return;
    hd_child_measure_external(child);
    hd_message fault = message_about(child, HD_MSG_FAULT);
    fault.fault = (hd_failure_message){
        .kind = end->kind, .message = end->message, .lines = end->lines, .status = end->status};
    if (end->failed)
        hd_uplink_send_durable(child->agent->uplink, &fault);
    hd_child_end(child, end->status);
}

static void collect_last_output(hd_child *child, int wait_status)
{
    static int64_t waited_at_ms;
    bool is_held_open = hd_output_drain(child->output[0]);
    is_held_open = hd_output_drain(child->output[1]) || is_held_open;
    bool expects_more = is_held_open && WIFEXITED(wait_status);
    /* Waiting holds up the loop of all slots, so the node does it at most once a second. */
    if (expects_more && wait_status != 0 && !child->status.terminated &&
        hd_clock_steady_ms() - waited_at_ms > 1000) {
        waited_at_ms = hd_clock_steady_ms();
        hd_output_await_end(child->output[1], LAST_LINES_MS / 2);
        hd_output_await_end(child->output[0], LAST_LINES_MS / 2);
    }
    hd_child_delay_sigterm(child, expects_more ? LAST_OUTPUT_MS : 0);
}

static int64_t milliseconds(struct timeval time)
{
    return time.tv_sec * 1000 + time.tv_usec / 1000;
}

static void on_exited(void *context, int wait_status, const struct rusage *usage)
{
    hd_child *child = context;
    /* What its hook sent before it ended belongs in the report. */
    hd_hook_socket_receive(child->agent->node->hook_socket);
    if (child->status.finished_with && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGTERM)
        wait_status = W_EXITCODE(child->status.finished_with, 0);
    child->status.running = false;
    int64_t at_us = hd_clock_steady_us();
    collect_last_output(child, wait_status);
    hd_child_note_usage(child, usage->ru_maxrss * HD_KIB,
                        milliseconds(usage->ru_utime) + milliseconds(usage->ru_stime));
    read_reports(child, true);
    child->exited(child->context, child, wait_status, at_us);
    send_exit(child,
              WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}

/* A command, with the pipes for its output. */
typedef struct {
    hd_spawn spawn;
    hd_strings words;
    char **envp;
} command;

static void hd_drop_command(command *self)
{
    hd_drop_fd(&self->spawn.stdout_fd);
    hd_drop_fd(&self->spawn.stderr_fd);
    hd_strings_clear(&self->words);
    free(self->envp);
}

static int fill_in(const hd_agent_context *agent, const hd_strings *words, const hd_env *env,
                   hd_strings *filled, hd_error *err)
{
    HD_AUTO(json) json_t *params = json_copy(agent->params);
    if (params)
        hd_json_set_int(params, "trial", agent->trial);
    return hd_placeholders_fill(words, env, params, filled, err);
}

static void warn_of_program(const hd_agent_context *agent)
{
    const hd_strings *warnings = hd_program_cache_warnings(agent->node->programs);
    for (size_t i = 0; i < warnings->count; i++)
        hd_uplink_warn(agent->uplink, "%s", warnings->items[i]);
}

static int prepare_command(hd_child *child, const hd_env *env, command *self, hd_error *err)
{
    const hd_agent_context *agent = child->agent;
    const hd_agent_node *node = agent->node;
    const hd_program *program = hd_program_cache_find(node->programs, agent, env, err);
    if (!program || fill_in(agent, &program->argv, env, &self->words, err) < 0)
        return -1;
    if (child->status.proc == 0 && hd_agent_speaks_for_role(agent))
        warn_of_program(agent);
    self->envp = hd_env_list(env);
    self->spawn = (hd_spawn){
        .program = program->path,
        .argv = self->words.items,
        .envp = self->envp,
        .workdir = agent->workdir,
        .stdout_fd = -1,
        .stderr_fd = -1,
        .stdin_fd = hd_agent_stdin(agent, child->status.proc),
        .own_session = hd_agent_gives_sessions(agent),
    };
    hd_output_owner owner = {node->loop, node->log_budget, child, on_growth, on_dropping};
    for (int i = 0; i < 2; i++) {
        HD_AUTO(text)
        char *name = hd_format("%s.%s", child->status.name.text, i ? "stderr" : "stdout");
        HD_AUTO(text) char *path = hd_agent_log_path(agent, name);
        child->output[i] =
            hd_output_new(&owner, path, name, i ? &self->spawn.stderr_fd : &self->spawn.stdout_fd);
        if (!child->output[i])
            return hd_exec_explain(program->path, errno, err);
    }
    return 0;
}

int hd_child_start(hd_child *child, const hd_env *env, hd_error *err)
{
    const hd_agent_context *agent = child->agent;
    HD_AUTO(command) command prepared = {{.stdout_fd = -1, .stderr_fd = -1}};
    const hd_start_method *method = NULL;
    pid_t pid = 0;
    /* The last method always applies, and never passes. */
    for (size_t i = 0; !pid; i++) {
        method = hd_start_methods[i];
        if (method->applies && !method->applies(agent))
            continue;
        if (!method->external && !prepared.envp && prepare_command(child, env, &prepared, err) < 0)
            return -1;
        hd_start_request request = {agent,
                                    child->status.proc,
                                    env,
                                    method->external ? NULL : &prepared.spawn,
                                    on_external_end,
                                    child};
        pid = method->start(&request, &child->watch, err);
    }
    if (pid < 0)
        return -1;
    child->status.pid = pid;
    child->status.running = true;
    child->status.is_external = method->external;
    child->external = method->external;
    if (!method->external)
        child->process = hd_process_table_add_task(agent->node->processes, pid,
                                                   child->status.name.text, on_exited, child);
    return 0;
}

const hd_child_status *hd_child_status_of(const hd_child *child)
{
    return &child->status;
}

const hd_step_rate *hd_child_step_rate(const hd_child *child)
{
    return hd_reports_step_rate(child->reports);
}

hd_output *hd_child_stdout(const hd_child *child)
{
    return child->output[0];
}

hd_output *hd_child_stderr(const hd_child *child)
{
    return child->output[1];
}

hd_process_tree hd_child_tree(const hd_child *child, const hd_process_scan *scan)
{
    return child->process ? hd_process_scan_tree(scan, child->status.pid) : (hd_process_tree){0};
}

void hd_child_note_signal(hd_child *child, int signal)
{
    *(signal == SIGKILL ? &child->status.killed : &child->status.terminated) = true;
}

void hd_child_delay_sigterm(hd_child *child, int64_t delay_ms)
{
    child->status.term_after_ms = delay_ms ? hd_clock_steady_ms() + delay_ms : 0;
}

void hd_child_note_finish(hd_child *child, int status)
{
    child->status.finished_with = status;
}

void hd_child_note_progress(hd_child *child)
{
    child->made_progress = true;
}

void hd_child_note_usage(hd_child *child, int64_t bytes, int64_t cpu_ms)
{
    child->status.peak_bytes = HD_MAX(child->status.peak_bytes, bytes);
    child->status.cpu_ms = HD_MAX(child->status.cpu_ms, cpu_ms);
}

int64_t hd_child_measure_external(hd_child *child)
{
    int64_t bytes, cpu_ms;
    child->external->measure(child->watch, &bytes, &cpu_ms);
    hd_child_note_usage(child, bytes, cpu_ms);
    return bytes;
}

void hd_child_poll(hd_child *child, bool with_usage)
{
    if (child->external && child->status.running)
        child->external->poll(child->watch);
    hd_output_announce(child->output[0]);
    hd_output_announce(child->output[1]);
    if (!child->status.running || hd_uplink_is_congested(child->agent->uplink))
        return;
    read_reports(child, false);
    hd_message status = status_message(child, HD_MSG_STATUS);
    if (hd_reports_take(child->reports, false, &status.status) || with_usage)
        hd_uplink_send_update(child->agent->uplink, &status);
}

void hd_child_rewind_reports(hd_child *child)
{
    hd_reports_rewind(child->reports);
}
