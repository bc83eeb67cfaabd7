#include "engine/engine.h"

static const char *describe_choices(void)
{
    static char *text;
    hd_replace(&text, "where to run:");
    for (const hd_engine *const *engine = hd_engines; *engine; engine++) {
        if ((*engine)->traits.is_started_by_hand)
            continue;
        bool is_default = engine == hd_engines;
        HD_AUTO(text) char *so_far = text;
        text = hd_format("%s%s %s%s", so_far,
                         is_default  ? ""
                         : engine[1] ? ","
                                     : " or",
                         (*engine)->name, is_default ? " (default)" : "");
    }
    return text;
}

void hd_engines_add_options(void)
{
    for (const hd_engine *const *engine = hd_engines; *engine; engine++)
        for (hd_option_group *const *group = (*engine)->options; group && *group; group++)
            hd_options_add_group(*group);
    hd_options_set_help("on", describe_choices());
}

void hd_engine_list(hd_strings *names)
{
    for (const hd_engine *const *engine = hd_engines; *engine; engine++)
        if (!(*engine)->traits.is_started_by_hand)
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

hd_engine_traits hd_engine_traits_of(const char *name)
{
    for (const hd_engine *const *engine = hd_engines + 1; *engine; engine++)
        if (hd_equal((*engine)->name, name))
            return (*engine)->traits;
    return hd_engines[0]->traits;
}

char *hd_engine_choose_store(const hd_engine *engine, const char *asked, hd_error *err)
{
    return engine->default_store && !asked && !hd_getenv("HOWDAH_STORE")
               ? engine->default_store(err)
               : hd_store_url(asked, err);
}

int hd_engine_fit(const hd_engine *engine, hd_job *job, hd_error *err)
{
    for (int i = 1; i < job->role_count && !engine->traits.sizes_roles; i++) {
        hd_role *a = &job->roles[0], *b = &job->roles[i];
        b->gpus = b->is_implied ? a->gpus : b->gpus;
        if (a->cores != b->cores || a->memory_mib != b->memory_mib || a->gpus != b->gpus ||
            !hd_equal(a->label ?: "", b->label ?: ""))
            return hd_refuse(err, "set cores, memory, gpus and label once, outside the roles",
                             "the %s engine cannot give the roles %s and %s different resources",
                             engine->name, a->name, b->name);
    }
    if ((job->spares || hd_job_elastic_role(job)) && !engine->traits.replaces_slots)
        return hd_refuse(
            err, job->spares ? "leave --spares out" : "give -n one number",
            "the %s engine gets and loses all of a run's slots together, so it cannot %s",
            engine->name, job->spares ? "hold spares" : "change the size of a gang");
    if (!engine->traits.is_remote) /* a new slot on this machine is ready as soon as a spare is */
        job->spares = 0;
    return engine->check(job, err);
}
