#include "cli/runs.h"

#include <string.h>

#include "cli/trials.h"
#include "client/query/stores.h"
#include "experiment/export/live.h"
#include "job/file.h"
#include "job/option.h"
#include "job/settings.h"

hd_run *hd_cli_find_run(const hd_args *args, const char *name, hd_error *err)
{
    return hd_stores_find(hd_args_value(args, "store"), name ?: "last", err);
}

const hd_flag *hd_cli_sweep_flags(void)
{
    static hd_flag *flags;
    if (flags)
        return flags;
    size_t count = 0;
    while (hd_options[count].name)
        count++;
    hd_flag *next = flags = hd_alloc(count + 1, sizeof(hd_flag));
    for (int for_sweeps = 1; for_sweeps >= 0; for_sweeps--)
        for (const hd_option *option = hd_options; option->name; option++)
            if (option->help && hd_option_is_for_sweeps(option) == for_sweeps)
                *next++ = (hd_flag){option->name, option->letter, option->value, option->help};
    return flags;
}

const hd_flag *hd_cli_job_flags(void)
{
    const hd_flag *flags = hd_cli_sweep_flags();
    for (const hd_option *option = hd_options; option->name; option++)
        flags += hd_option_is_for_sweeps(option);
    return flags;
}

static bool is_job_flag(const hd_flag *given)
{
    for (const hd_flag *flag = hd_cli_sweep_flags(); flag->name; flag++)
        if (flag == given)
            return true;
    return false;
}

int hd_cli_read_job(const hd_args *args, hd_job *job, hd_error *err)
{
    bool takes_all = !hd_args_has(args, "no-settings");
    if (hd_settings_apply(job, takes_all ? HD_SETTINGS_ALL : HD_SETTINGS_STORE, err) < 0)
        return -1;
    HD_AUTO(strings) hd_strings files = {0};
    hd_args_values(args, "job", &files);
    for (size_t i = 0; i < files.count; i++)
        if (hd_job_load(job, files.items[i], err) < 0)
            return -1;
    return args->word_count ? hd_job_set_command(job, args->words, err) : 0;
}

hd_start_options hd_cli_start_options(const hd_args *args)
{
    bool lists_objects = hd_args_has(args, "objects");
    return (hd_start_options){hd_args_has(args, "dry-run") || lists_objects,
                              hd_args_has(args, "detach"), hd_args_has(args, "json"),
                              .observer = &hd_live_export, .lists_objects = lists_objects};
}

int hd_cli_apply_flags(const hd_args *args, hd_job *job, hd_error *err)
{
    for (size_t i = 0; i < args->flag_count; i++)
        if (is_job_flag(args->flags[i].flag) &&
            hd_job_set_flag(job, args->flags[i].flag->name, args->flags[i].value, err) < 0)
            return -1;
    return 0;
}

void hd_cli_hide_secrets(const hd_args *args)
{
    for (const struct hd_given_flag *given = args->flags; given < args->flags + args->flag_count;
         given++) {
        hd_error ignored;
        const hd_option *option = hd_option_find(given->flag->name, false, &ignored);
        if (option && option->secrecy == HD_IS_SECRET)
            memset((char *)given->value, '*', strlen(given->value));
    }
}

int hd_cli_launch(const hd_args *args, hd_job *job, const hd_run *resumed, hd_error *err)
{
    hd_cli_hide_secrets(args);
    HD_AUTO(text) char *id = NULL;
    hd_start_options options = hd_cli_start_options(args);
    options.run_id = &id;
    options.resumed = resumed;
    int status = hd_client_start(job, options, err);
    if (status >= 0 && id && job->lanes && !options.detach && !options.json) {
        HD_AUTO(run) hd_run *run = hd_run_at(job->store, id);
        hd_trials_conclude(run);
    }
    return status;
}

int hd_cli_start(const hd_args *args, hd_job *job, hd_error *err)
{
    return hd_cli_apply_flags(args, job, err) < 0 ? -1 : hd_cli_launch(args, job, NULL, err);
}
