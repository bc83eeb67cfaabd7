#include "engine/engine.h"

void hd_engine_list(hd_strings *names)
{
    for (const hd_engine *const *engine = hd_engines; *engine; engine++)
        hd_strings_add(names, (*engine)->name);
}

const hd_engine *hd_engine_find(const char *name, hd_error *err)
{
    for (const hd_engine *const *engine = hd_engines; *engine; engine++)
        if (hd_equal((*engine)->name, name))
            return *engine;
    HD_AUTO(strings) hd_strings names = {0};
    hd_engine_list(&names);
    hd_refuse_unknown(err, "engine", name, &names);
    return NULL;
}

int hd_engine_fit(const hd_engine *engine, hd_job *job, hd_error *err)
{
    for (int i = 1; i < job->role_count && !engine->sizes_roles; i++) {
        hd_role *a = &job->roles[0], *b = &job->roles[i];
        b->gpus = b->is_implied ? a->gpus : b->gpus;
        if (a->cores != b->cores || a->memory_mib != b->memory_mib || a->gpus != b->gpus ||
            !hd_equal(a->label ?: "", b->label ?: ""))
            return hd_refuse(err, "set cores, memory, gpus and label once, outside the roles",
                             "the %s engine cannot give the roles %s and %s different resources",
                             engine->name, a->name, b->name);
    }
    return engine->check(job, err);
}
