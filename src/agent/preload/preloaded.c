#include "agent/preload/preloaded.h"

#include "agent/preload/preloader.h"
#include "agent/process/hooks.h"
#include "agent/process/program_cache.h"
#include "base/clock.h"

static const char import_log[] = {
#include "_howdah_import_log.inc"
};
static const char source_check[] = {
#include "_howdah_source_check.inc"
};
static const char preload[] = {
#include "_howdah_preload.inc"
};
static const char fork_server[] = {
#include "_howdah_fork_server.inc"
};
static const char quick_exit_source[] = {
#include "_howdah_quick_exit.inc"
};
static const hd_hook_module modules[] = {
    {"_howdah_import_log", import_log, sizeof import_log},
    {"_howdah_source_check", source_check, sizeof source_check},
    {"_howdah_preload", preload, sizeof preload},
    {"_howdah_fork_server", fork_server, sizeof fork_server},
    {"_howdah_quick_exit", quick_exit_source, sizeof quick_exit_source},
};

/* Each may hold some hundred megabytes. Commands beyond these start cold. */
enum { MOST_PRELOADERS = 16 };

struct hd_preloaders {
    hd_preloader *items[MOST_PRELOADERS];
    int count;
    int64_t sampled_ms;
};

hd_preloaders *hd_preloaders_new(const hd_job *job)
{
    bool starts_again =
        job->restarts > 0 || job->lanes || job->spares > 0 || hd_job_elastic_role(job);
    return starts_again && !job->no_preload ? HD_NEW(hd_preloaders) : NULL;
}

void hd_preloaders_free(hd_preloaders *preloaders)
{
    for (int i = 0; preloaders && i < preloaders->count; i++)
        hd_preloader_free(preloaders->items[i]);
    free(preloaders);
}

void hd_preloaders_check_memory(hd_preloaders *preloaders, const hd_agent_context *agent,
                                int64_t resident_bytes)
{
    for (int i = 0; preloaders && i < preloaders->count; i++)
        hd_preloader_check_memory(preloaders->items[i], agent, resident_bytes);
}

void hd_preloaders_pace(hd_preloaders *preloaders, int64_t cpu_ms, int runnable)
{
    if (!preloaders || !preloaders->count)
        return;
    int64_t now_ms = hd_clock_steady_ms();
    double used = (double)cpu_ms / (double)HD_MAX(now_ms - preloaders->sampled_ms, 1);
    /* Where other programs crowd them, they use less than they would. */
    double free_cores = hd_process_cores() - HD_MAX(used, (double)runnable);
    preloaders->sampled_ms = now_ms;
    for (int i = 0; i < preloaders->count; i++)
        hd_preloader_pace(preloaders->items[i], free_cores);
}

void hd_preloaders_repeat_log(hd_preloaders *preloaders)
{
    for (int i = 0; preloaders && i < preloaders->count; i++)
        hd_preloader_send_log(preloaders->items[i]);
}

static hd_preloader *preloader_for(const hd_agent_context *agent, const hd_spawn *spawn)
{
    hd_preloaders *all = agent->node->preloaders;
    for (int i = 0; i < all->count; i++)
        if (hd_preloader_serves(all->items[i], agent, spawn))
            return all->items[i];
    hd_error ignored; /* the process starts cold */
    if (all->count == MOST_PRELOADERS ||
        (!all->count && hd_hooks_add(agent->node, modules, HD_COUNT(modules), &ignored) < 0))
        return NULL;
    hd_preloader *added = hd_preloader_new(agent, spawn, all->count);
    return all->items[all->count++] = added;
}

void hd_preloaders_stand_by(hd_preloaders *preloaders, const hd_agent_context *agent,
                            const hd_env *env, const json_t *log)
{
    hd_error ignored; /* its first start explains that */
    const hd_program *program =
        preloaders ? hd_program_cache_find(agent->node->programs, agent, env, &ignored) : NULL;
    if (!program)
        return;
    hd_spawn spawn = {program->path, program->argv.items, .workdir = agent->workdir,
                      .own_session = hd_agent_gives_sessions(agent)};
    hd_preloader *preloader = preloader_for(agent, &spawn);
    if (preloader)
        hd_preloader_take_log(preloader, env, json_string_value(log) ?: "",
                              json_string_length(log));
}

static bool applies(const hd_agent_context *agent)
{
    return agent->node->preloaders;
}

static pid_t start(const hd_start_request *request, void **watch, hd_error *err)
{
    (void)watch, (void)err;
    hd_preloader *preloader = preloader_for(request->agent, request->spawn);
    return preloader ? hd_preloader_start(preloader, request->agent, request->proc, request->env,
                                          request->spawn)
                     : 0;
}

const hd_start_method hd_start_preloaded = {applies, start};
