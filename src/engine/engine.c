#include "engine/engine.h"

const hd_engine *hd_engine_find(const char *name, hd_error *err)
{
    HD_AUTO(strings) hd_strings names = {0};
    for (size_t i = 0; hd_engines[i]; i++) {
        if (hd_equal(hd_engines[i]->name, name))
            return hd_engines[i];
        hd_strings_add(&names, hd_engines[i]->name);
    }
    hd_refuse_unknown(err, "engine", name, &names);
    return NULL;
}

int hd_engine_check(const hd_engine *engine, hd_job *job, hd_error *err)
{
    for (int i = 1; i < job->role_count && !engine->sizes_roles; i++) {
        const hd_role *a = &job->roles[0], *b = &job->roles[i];
        if (a->cores != b->cores || a->memory_mib != b->memory_mib || a->gpus != b->gpus)
            return hd_refuse(err, "set cores, memory and gpus once, outside the roles",
                             "the %s engine cannot give the roles %s and %s different resources",
                             engine->name, a->name, b->name);
    }
    return engine->check(job, err);
}
