/* A job's roles, and the numbers and names of their slots and processes. */
#include <string.h>

#include "job/job.h"

const char *const hd_role_kind_names[3] = {"task", "service", "sidecar"};

hd_role_kind hd_role_kind_of(const hd_role *role)
{
    if (role->kind != HD_UNSET)
        return role->kind;
    if (hd_equal(role->name, "evaluator") || hd_equal(role->name, "tensorboard"))
        return HD_KIND_SIDECAR;
    return hd_equal(role->name, "ps") ? HD_KIND_SERVICE : HD_KIND_TASK;
}

hd_role *hd_job_find_role(const hd_job *job, const char *name)
{
    for (int i = 0; i < job->role_count; i++)
        if (hd_equal(job->roles[i].name, name))
            return &job->roles[i];
    return NULL;
}

hd_role *hd_job_main_role(const hd_job *job)
{
    hd_role *only = NULL;
    int tasks = 0;
    for (int i = 0; i < job->role_count; i++)
        if (hd_role_kind_of(&job->roles[i]) == HD_KIND_TASK && !job->roles[i].is_implied &&
            tasks++ == 0)
            only = &job->roles[i];
    return hd_job_find_role(job, "worker") ?: tasks == 1 ? only : NULL;
}

const hd_role *hd_job_elastic_role(const hd_job *job)
{
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++)
        if (role->fewest)
            return role;
    return NULL;
}

int hd_job_pool_size(const hd_job *job)
{
    return job->slot_count + (int)job->spares;
}

const hd_role *hd_job_role_of(const hd_job *job, int slot)
{
    if (job->spares && slot >= job->slot_count)
        return hd_job_main_role(job);
    const hd_role *role = &job->roles[job->role_count - 1];
    while (role->first_slot > slot)
        role--;
    return role;
}

hd_slot_shape hd_job_shape_of(const hd_job *job, int slot)
{
    if (job->shapes && job->shapes[slot].procs)
        return job->shapes[slot];
    const hd_role *role = hd_job_role_of(job, slot);
    return (hd_slot_shape){(int)role->procs, (int)role->gpus, (int)(role - job->roles)};
}

int hd_job_most_procs(const hd_job *job)
{
    return HD_MIN(HD_MOST_PROCESSES / job->slot_count, (int)HD_MOST_PROCS);
}

int hd_job_process_limit(const hd_job *job)
{
    return job->shapes ? job->slot_count * hd_job_most_procs(job) : job->process_count;
}

int hd_job_process_number(const hd_job *job, int slot, int proc)
{
    if (job->shapes)
        return slot * hd_job_most_procs(job) + proc;
    const hd_role *role = hd_job_role_of(job, slot);
    return role->first_process + (slot - role->first_slot) * (int)role->procs + proc;
}

hd_name hd_job_task_name(const hd_job *job, int slot)
{
    const hd_role *role = hd_job_role_of(job, slot);
    hd_name name;
    if (slot >= job->slot_count)
        snprintf(name.text, sizeof name.text, "spare-%d", slot - job->slot_count);
    else if (*job->label && job->slot_count == 1)
        snprintf(name.text, sizeof name.text, "%s", job->label);
    else
        snprintf(name.text, sizeof name.text, "%s%s%s-%d", job->label, *job->label ? "." : "",
                 role->name, slot - role->first_slot);
    return name;
}

hd_name hd_job_process_name(const hd_job *job, int slot, int proc)
{
    hd_name name = hd_job_task_name(job, slot);
    size_t len = strlen(name.text);
    if (hd_job_shape_of(job, slot).procs > 1)
        snprintf(name.text + len, sizeof name.text - len, ".%d", proc);
    return name;
}

bool hd_job_find_process(const hd_job *job, const char *name, int *slot, int *proc)
{
    for (*slot = 0; *slot < job->slot_count; ++*slot) {
        hd_name task = hd_job_task_name(job, *slot);
        *proc = -1;
        if (hd_equal(task.text, name))
            return true;
        while (hd_starts_with(name, task.text) && ++*proc < hd_job_shape_of(job, *slot).procs)
            if (hd_equal(hd_job_process_name(job, *slot, *proc).text, name))
                return true;
    }
    return false;
}
