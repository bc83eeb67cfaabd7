#include "client/ship.h"

#include "job/program.h"

/* For tasks that run in the caller's own directory. */
static int find_programs(hd_job *job, hd_error *err)
{
    HD_AUTO(text) char *python = NULL;
    bool one_python = true;
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        HD_AUTO(program) hd_program program = {0};
        if (hd_program_find(&role->command, job->python, hd_job_variable(job, role, "PATH"),
                            job->workdir, &program, err) < 0)
            return hd_job_locate(job, role, "command", err);
        if (!hd_ends_with(role->command.items[0], ".py"))
            continue;
        one_python = one_python && (!python || hd_equal(python, program.path));
        hd_replace(&python, program.path);
    }
    /* A rerun then uses this Python, whatever is active by then. */
    if (python && one_python)
        hd_replace(&job->python, python);
    return 0;
}

int hd_ship_job(hd_job *job, bool dry_run, hd_error *err)
{
    (void)dry_run;
    return find_programs(job, err);
}
