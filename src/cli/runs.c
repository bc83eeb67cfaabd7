#include "cli/runs.h"

#include "client/stores.h"
#include "experiment/export/live.h"
#include "job/option.h"

hd_run *hd_cli_find_run(const hd_args *args, const char *name, hd_error *err)
{
    return hd_stores_find(hd_args_value(args, "store"), name ?: "last", err);
}

const hd_flag *hd_cli_job_flags(void)
{
    static hd_flag *flags;
    if (flags)
        return flags;
    size_t count = 0;
    while (hd_options[count].name)
        count++;
    hd_flag *next = flags = hd_alloc(count + 1, sizeof(hd_flag));
    for (const hd_option *option = hd_options; option->name; option++)
        if (option->help)
            *next++ = (hd_flag){option->name, option->letter, option->value, option->help};
    return flags;
}

static bool is_job_flag(const hd_flag *given)
{
    for (const hd_flag *flag = hd_cli_job_flags(); flag->name; flag++)
        if (flag == given)
            return true;
    return false;
}

hd_start_options hd_cli_start_options(const hd_args *args)
{
    return (hd_start_options){hd_args_has(args, "dry-run"), hd_args_has(args, "detach"),
                              hd_args_has(args, "json"), .witness = &hd_live_export};
}

int hd_cli_start(const hd_args *args, hd_job *job, hd_error *err)
{
    for (size_t i = 0; i < args->flag_count; i++)
        if (is_job_flag(args->flags[i].flag) &&
            hd_job_set_flag(job, args->flags[i].flag->name, args->flags[i].value, err) < 0)
            return -1;
    return hd_client_start(job, hd_cli_start_options(args), err);
}
