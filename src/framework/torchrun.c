/* As torch, but the job's own variables come first, and describe its first process. */
#include <string.h>

#include "framework/framework.h"

extern const hd_framework hd_torch;

static void count_from(const hd_member *member, const char *name, int own, hd_env *env)
{
    const char *first = hd_json_text(member->job->env, name, NULL);
    if (first)
        hd_env_set_int(env, name, strtoll(first, NULL, 10) + own);
}

/* torchrun's --virtual-local-rank: each process sees one GPU, as its first. */
static void narrow_devices(int local_rank, hd_env *env)
{
    const char *name = "CUDA_VISIBLE_DEVICES", *visible = hd_env_get(env, name);
    if (!visible && !getenv(name) && !hd_strings_has(&env->changes, "CUDA_VISIBLE_DEVICES=")) {
        hd_env_set_int(env, name, local_rank);
        return;
    }
    HD_AUTO(text) char *list = hd_copy(visible);
    char *rest = list, *entry = NULL;
    for (int i = 0; i <= local_rank; i++)
        entry = strsep(&rest, ",");
    HD_AUTO(text) char *device = hd_text_trimmed(entry ?: "");
    hd_env_set(env, name, device);
}

static void wire(const hd_member *member, hd_env *env)
{
    static const char *const given[] = {"MASTER_ADDR",
                                        "MASTER_PORT",
                                        "WORLD_SIZE",
                                        "LOCAL_RANK",
                                        "GROUP_WORLD_SIZE",
                                        "ROLE_NAME",
                                        "ROLE_WORLD_SIZE",
                                        "TORCHELASTIC_RESTART_COUNT",
                                        "TORCHELASTIC_MAX_RESTARTS",
                                        "TORCHELASTIC_RUN_ID"};
    const json_t *variables = member->job->env;
    hd_torch.wire(member, env);
    for (size_t i = 0; i < HD_COUNT(given); i++)
        if (hd_json_text(variables, given[i], NULL))
            hd_env_set(env, given[i], hd_json_text(variables, given[i], NULL));
    count_from(member, "RANK", member->rank, env);
    count_from(member, "ROLE_RANK", member->role_rank, env);
    count_from(member, "GROUP_RANK", member->group, env);
    if (json_object_get(variables, "LOCAL_RANK"))
        narrow_devices(member->local_rank, env);
}

const hd_framework hd_torchrun = {"torchrun", wire, .resizes = true};
