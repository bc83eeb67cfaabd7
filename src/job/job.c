#include "job/job.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "job/option.h"

enum { LONGEST_ROLE_NAME = 40 };

hd_job *hd_job_new(void)
{
    hd_job *job = HD_NEW(hd_job);
    hd_options_init(job, false);
    hd_options_init(&job->top, true);
    job->origins = hd_must(json_object());
    job->list_origins = hd_must(json_object());
    job->withheld = hd_must(json_object());
    return job;
}

void hd_job_free(hd_job *job)
{
    if (!job)
        return;
    for (int i = 0; i < job->role_count; i++) {
        hd_options_clear(&job->roles[i], true);
        free(job->roles[i].name);
    }
    hd_options_clear(&job->top, true);
    hd_options_clear(job, false);
    hd_strings_clear(&job->env_files);
    hd_strings_clear(&job->job_files);
    json_decref(job->origins);
    json_decref(job->list_origins);
    json_decref(job->setting_origins);
    json_decref(job->withheld);
    json_decref(job->provenance);
    json_decref(job->original);
    free(job->roles);
    free(job->shapes);
    free(job);
}

/* A role's name becomes part of file names and tags. */
static bool is_role_name(const char *name)
{
    size_t len = 0;
    while (isalnum((unsigned char)name[len]) || name[len] == '_' || name[len] == '-')
        len++;
    return isalpha((unsigned char)name[0]) && !name[len] && len <= LONGEST_ROLE_NAME;
}

hd_role *hd_job_add_role(hd_job *job, const char *name, hd_error *err)
{
    if (!is_role_name(name)) {
        hd_refuse(err, "start with a letter, and use at most 40 letters, digits, - and _",
                  "\"%.60s\" cannot be a role's name", name);
        return NULL;
    }
    if (job->role_count == HD_MOST_ROLES) {
        hd_refuse(err, "use `instances` for roles that are alike", "more than %d roles",
                  HD_MOST_ROLES);
        return NULL;
    }
    job->roles = hd_resize(job->roles, job->role_count + 1, sizeof(hd_role));
    hd_role *role = &job->roles[job->role_count++];
    *role = (hd_role){.name = hd_copy(name)};
    hd_options_init(role, true);
    return role;
}

int hd_job_locate(const hd_job *job, const hd_role *role, const char *key, hd_error *err)
{
    HD_AUTO(text) char *own = hd_format("%s.%s", role ? role->name : "", key);
    const char *origin = hd_json_text(job->origins, own, hd_json_text(job->origins, key, NULL));
    return origin ? hd_wrap(err, "%s", origin) : -1;
}

void hd_fall_back(int64_t *field, int64_t value)
{
    if (*field == HD_UNSET)
        *field = value;
}

char *hd_job_output_name(const char *output)
{
    HD_AUTO(text) char *clean = hd_path_absolute(output, "/");
    bool inside = output[0] != '/' && output[0] != '~' && !strstr(clean, "/../") &&
                  !hd_ends_with(clean, "/..");
    return hd_copy(inside ? clean + 1 : hd_path_name(clean));
}

const char *hd_job_variable(const hd_job *job, const hd_role *role, const char *name)
{
    return hd_json_text(role->env, name, hd_json_text(job->env, name, getenv(name)));
}

bool hd_job_keeps_trials_apart(const hd_job *job)
{
    for (size_t i = 0; i < job->outputs.count && job->lanes > 1; i++) {
        const char *output = job->outputs.items[i], *name = hd_path_name(output);
        if (!strchr("/~", *output) && !strchr(output, '{') && !strstr(output, "..") && *name &&
            strchr(name + 1, '.'))
            return true;
    }
    return false;
}

bool hd_job_has_own_workdir(const hd_job *job)
{
    return job->code || job->files.count || job->archives.count || hd_job_keeps_trials_apart(job);
}
