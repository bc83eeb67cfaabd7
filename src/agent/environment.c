#include "agent/environment.h"

#include <string.h>

#include "agent/process/hook_socket.h"
#include "agent/process/hooks.h"
#include "agent/session/breakpoints.h"
#include "agent/telemetry/stacks.h"
#include "agent/uplink/kv_store.h"
#include "agent/uplink/uplink.h"
#include "base/file.h"
#include "framework/launcher.h"
#include "fs/fs.h"
#include "job/params.h"
#include "job/space.h"
#include "job/sweep.h"

/* Linux refuses to start a program that has a longer NAME=VALUE. */
enum { LONGEST_VARIABLE = (128 << 10) - 1 };

static void add_all(hd_env *env, json_t *variables)
{
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        hd_env_set(env, name, json_string_value(value));
}

/* Left alone, each process would start a thread for every core of the machine. */
static void offer_thread_counts(const hd_agent_context *agent, hd_env *env)
{
    static const char *const names[] = {"OMP_NUM_THREADS", "MKL_NUM_THREADS",
                                        "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS"};
    const hd_role *role = agent->role;
    /* The others follow this one unless they are set, and then they would override it. */
    if (hd_env_get(env, names[0]))
        return;
    int64_t cores = role->cores == HD_UNSET ? agent->node->setup->cores : role->cores / role->procs;
    for (size_t i = 0; i < HD_COUNT(names); i++) {
        /* NumExpr refuses to load with more than 64. */
        int64_t most = hd_starts_with(names[i], "NUMEXPR") ? 64 : INT32_MAX;
        if (!hd_env_get(env, names[i]))
            hd_env_set_int(env, names[i], HD_MIN(HD_MAX(cores, 1), most));
    }
}

static void make_if_local(const char *folder)
{
    hd_error ignored;             /* the trial fails with the true reason if it writes there */
    if (hd_fs_local_path(folder)) /* a remote store makes folders as they are written to */
        hd_dir_make(folder, 0700, &ignored);
}

/* Points the run's variables at the trial's own folders, and adds its parameters. */
static void add_trials(const hd_agent_context *agent, hd_env *env)
{
    HD_AUTO(text) char *params = hd_value_text(agent->params);
    hd_env_set_int(env, "HOWDAH_TRIAL", agent->trial);
    hd_env_set(env, "HOWDAH_PARAMS", params);
    HD_AUTO(text)
    char *checkpoints = hd_trial_folder(hd_env_get(env, "HOWDAH_CHECKPOINT_URL"), agent->trial);
    make_if_local(checkpoints);
    make_if_local(hd_env_get(env, "HOWDAH_LOGDIR"));
    hd_env_set(env, "HOWDAH_CHECKPOINT_URL", checkpoints);
    hd_env_set(env, "HOWDAH_CHECKPOINT_DIR", checkpoints);
}

static void add_own(const hd_environment_sources *from, int proc, const char *name, hd_env *env)
{
    const hd_agent_context *agent = from->agent;
    const hd_order_message *order = from->order;
    const hd_run *run = agent->node->run;
    HD_AUTO(text) char *logdir = hd_agent_logdir(agent);
    HD_AUTO(text) char *checkpoints = hd_run_checkpoint_dir(run, agent->node->job);
    HD_AUTO(text) char *report = hd_agent_report_path(agent, name);
    HD_AUTO(text) char *program = realpath("/proc/self/exe", NULL);
    hd_env_set(env, "HOWDAH_RUN_ID", run->id);
    hd_env_set(env, "HOWDAH_RUN_DIR", run->url);
    hd_env_set_int(env, "HOWDAH_ATTEMPT", agent->own_attempt);
    hd_env_set(env, "HOWDAH_ROLE", agent->role->name);
    hd_env_set_int(env, "HOWDAH_INDEX", agent->slot - agent->role->first_slot);
    hd_env_set(env, "HOWDAH_PROCESS", name);
    hd_env_set(env, "HOWDAH_RANK", NULL);
    if (agent->role->kind == HD_KIND_TASK)
        hd_env_set_int(env, "HOWDAH_RANK", order->rank + proc);
    hd_env_set_int(env, "HOWDAH_WORLD_SIZE", order->world_size);
    hd_env_set_int(env, "HOWDAH_LOCAL_RANK", proc + (order->one_node ? order->rank : 0));
    hd_env_set(env, "HOWDAH_PROGRAM", program);
    hd_env_set(env, "HOWDAH_CLUSTER", json_string_value(order->cluster) ?: "{}");
    hd_env_set(env, "HOWDAH_LOGDIR", logdir);
    hd_env_set(env, "HOWDAH_CHECKPOINT_DIR", checkpoints);
    hd_env_set(env, "HOWDAH_CHECKPOINT_URL", checkpoints);
    hd_env_set(env, "HOWDAH_REPORT", report);
    if (agent->params)
        add_trials(agent, env);
}

/* The job's, or else the one that holds the address, which is looked up once. */
static const char *interface_of(const hd_agent_node *node, const char *address)
{
    static char *known_address, *found;
    if (!node->job->interface && !hd_equal(known_address, address)) {
        hd_replace(&known_address, address);
        free(found);
        found = hd_net_interface_of(address);
    }
    return node->job->interface ?: found;
}

hd_member hd_environment_member(const hd_environment_sources *from, int proc, const char *logdir)
{
    const hd_agent_context *agent = from->agent;
    const hd_agent_node *node = agent->node;
    const char *address = from->order->address ?: node->address.text;
    hd_member member = {
        .job = agent->job,
        .role = agent->role,
        .run_id = node->run->id,
        .attempt = agent->own_attempt,
        .index = agent->slot - agent->role->first_slot,
        .local_rank = proc,
        .host = node->host,
        .address = address,
        .port = agent->port,
        .interface = interface_of(node, address),
        .logdir = logdir,
    };
    hd_member_read_order(&member, from->order);
    return member;
}

static void add_engines(const hd_environment_sources *from, int proc, hd_env *env)
{
    const hd_remote *remote = from->agent->node->remote;
    if (!remote || !remote->wire || from->agent->role->kind != HD_KIND_TASK)
        return;
    hd_member member = hd_environment_member(from, proc, NULL);
    remote->wire(&(hd_rank_info){member.role, member.rank, member.world_size, member.local_rank,
                                 member.group, member.group_count, member.first_address},
                 env);
}

static void add_frameworks(const hd_environment_sources *from, int proc, hd_env *env)
{
    const hd_agent_context *agent = from->agent;
    const hd_framework *framework = agent->node->framework;
    if (!framework->wire || (agent->role->kind != HD_KIND_TASK && !framework->wires_every_kind))
        return;
    if (!from->order->cluster && !framework->resizes) /* a spare knows no addresses */
        return;
    HD_AUTO(text) char *logdir = hd_copy(hd_env_get(env, "HOWDAH_LOGDIR"));
    hd_member member = hd_environment_member(from, proc, logdir);
    framework->wire(&member, env);
}

static void warn_of_overridden(const hd_agent_context *agent, json_t *variables, const hd_env *env)
{
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        if (hd_equal(name, "PYTHONPATH")) /* its entries are kept, but may be made absolute */
            continue;
        if (hd_equal(name, "CUDA_VISIBLE_DEVICES")) /* the slot's devices are among them */
            continue;
        /* Lists such as PATH are only added to. */
        const char *wanted = hd_job_variable(agent->node->job, agent->role, name);
        if (!strstr(hd_env_get(env, name) ?: "", wanted))
            hd_uplink_warn(
                agent->uplink,
                "Howdah sets %s itself for the role %s, so the job's value is not used%s", name,
                agent->role->name, hd_ends_with(name, "_PORT") ? "; see --port-range" : "");
    }
}

void hd_environment_warn_of_overrides(const hd_agent_context *agent, const hd_env *env)
{
    warn_of_overridden(agent, agent->node->job->env, env);
    warn_of_overridden(agent, agent->role->env, env);
}

/* Variables that describe the cluster grow with it. sitecustomize.py loads one from its file. If
 * the file cannot be written, the process does not start. */
static void move_to_file(const hd_agent_context *agent, const char *process, const char *name,
                         hd_env *env)
{
    const char *value = hd_env_get(env, name);
    if (!value || strlen(name) + 1 + strlen(value) <= LONGEST_VARIABLE)
        return;
    HD_AUTO(text) char *path = hd_hooks_path(agent->node, process, name);
    hd_error err;
    if (hd_file_replace(path, value, strlen(value), 0600, &err) < 0) {
        hd_uplink_warn(agent->uplink, "%s is too long for a variable: %s", name, err.text);
        return;
    }
    HD_AUTO(text) char *pointer = hd_format("%s_FILE", name);
    hd_env_set(env, pointer, path);
    hd_env_set(env, name, NULL);
}

void hd_environment_for_slot(const hd_environment_sources *from, hd_env *env)
{
    const hd_agent_node *node = from->agent->node;
    /* One process of no framework has no rank but the outer launcher's. */
    if (node->framework->wire || node->job->process_count > 1)
        hd_launcher_forget_outer(env);
    add_all(env, node->job->env);
    add_all(env, from->agent->role->env);
    hd_workspace_wire(from->workspace, env);
}

void hd_environment_for_process(const hd_environment_sources *from, int proc, hd_env *env)
{
    const hd_agent_context *agent = from->agent;
    const hd_agent_node *node = agent->node;
    hd_name name = hd_job_process_name(agent->job, agent->slot, proc);
    hd_environment_for_slot(from, env);
    offer_thread_counts(agent, env);
    if (!hd_job_variable(node->job, agent->role, "PYTHONUNBUFFERED")) /* empty turns it off */
        hd_env_set(env, "PYTHONUNBUFFERED", "1");
    hd_node_gpus_wire(from->gpus, agent, env);
    add_own(from, proc, name.text, env);
    hd_sync_wire(from->sync, env);
    hd_hook_socket_wire(node->hook_socket, env);
    hd_hooks_wire(node, env);
    hd_kv_store_wire(node->kv_store, env);
    hd_breakpoints_wire(node->breakpoints, env);
    hd_stacks_wire(node, name.text, env);
    add_engines(from, proc, env);
    add_frameworks(from, proc, env);
    hd_companion_wire(from->companion, proc, env);
    move_to_file(agent, name.text, "HOWDAH_CLUSTER", env);
    if (node->framework->long_variable)
        move_to_file(agent, name.text, node->framework->long_variable, env);
}

void hd_environment_for_spare(const hd_environment_sources *from, hd_env *env)
{
    hd_agent_context first = *from->agent;
    const hd_job *job = first.job;
    first.slot = first.role->first_slot;
    hd_order_message order = {.first_address = first.node->address.text,
                              .role_size = (int)(first.role->instances * first.role->procs)};
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        order.group_count += role->kind == HD_KIND_TASK ? (int)role->instances : 0;
        order.world_size += role->kind == HD_KIND_TASK ? (int)(role->instances * role->procs) : 0;
    }
    hd_environment_sources likely = *from;
    likely.agent = &first;
    likely.order = &order;
    hd_environment_for_process(&likely, 0, env);
}
