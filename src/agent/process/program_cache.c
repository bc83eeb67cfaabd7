#include "agent/process/program_cache.h"

#include "agent/process/notebook.h"
#include "job/notebook/notebook.h"

struct hd_program_cache {
    char *key;
    hd_program program;
    hd_strings warnings;
};

hd_program_cache *hd_program_cache_new(void)
{
    return HD_NEW(hd_program_cache);
}

void hd_program_cache_free(hd_program_cache *cache)
{
    free(cache->key);
    hd_drop_program(&cache->program);
    hd_strings_clear(&cache->warnings);
    free(cache);
}

const hd_program *hd_program_cache_find(hd_program_cache *cache, const hd_agent_context *agent,
                                        const hd_env *env, hd_error *err)
{
    const hd_role *role = agent->role;
    HD_AUTO(text) char *key = hd_format("%d %s %s", agent->attempt, role->name, agent->workdir);
    if (hd_equal(key, cache->key))
        return &cache->program;
    hd_replace(&cache->key, NULL);
    hd_drop_program(&cache->program);
    hd_strings_clear(&cache->warnings);
    if (hd_program_find(&role->command, agent->python, hd_env_get(env, "PATH"), agent->workdir,
                        &cache->program, err) < 0)
        return NULL;
    if (hd_is_notebook(role->command.items[0]) &&
        hd_agent_convert_notebook(agent, &cache->program, &cache->warnings, err) < 0)
        return NULL;
    cache->key = HD_TAKE(key);
    return &cache->program;
}

const hd_strings *hd_program_cache_warnings(const hd_program_cache *cache)
{
    return &cache->warnings;
}
