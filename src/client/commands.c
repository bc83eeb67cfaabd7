#include "client/commands.h"

#include <string.h>

#include "base/file.h"
#include "job/program.h"
#include "pack/environment.h"
#include "pack/path.h"

int hd_commands_find(hd_job *job, hd_error *err)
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

/* The path from dir to a file that is in it; NULL otherwise. Links to files are not followed,
 * since a venv's python is one. The caller frees. */
static char *path_in(const char *dir, const char *file)
{
    HD_AUTO(text) char *parent = hd_path_parent(file);
    HD_AUTO(text) char *real_parent = realpath(parent, NULL);
    HD_AUTO(text) char *real_dir = dir && *dir == '/' ? realpath(dir, NULL) : NULL;
    const char *below = real_parent && real_dir ? hd_path_below(real_parent, real_dir) : NULL;
    return below && hd_is_file(file) ? hd_path_join(below, hd_path_name(file)) : NULL;
}

static bool is_attached(const hd_strings *attached, const char *word)
{
    HD_AUTO(text) char *tidy = hd_path_tidy(word);
    for (size_t i = 0; tidy && i < attached->count; i++)
        if (hd_path_below(tidy, attached->items[i]))
            return true;
    return false;
}

static int point_at_shipped(const hd_job *job, char **word, const hd_strings *attached,
                            hd_error *err)
{
    bool is_script = hd_ends_with(*word, ".py");
    if ((!is_script && !strchr(*word, '/')) || is_attached(attached, *word))
        return 0;
    HD_AUTO(text) char *file = hd_path_absolute(*word, job->workdir);
    HD_AUTO(text)
    char *prefix = job->pyenv && hd_is_file(job->pyenv) ? hd_environment_of_program(job->pyenv)
                                                        : hd_copy(job->pyenv);
    HD_AUTO(text) char *in_pyenv = path_in(prefix, file);
    if (in_pyenv && hd_path_below(in_pyenv, "bin")) {
        hd_replace(word, hd_path_name(in_pyenv));
        return 0;
    }
    HD_AUTO(text) char *in_code = path_in(job->code, file);
    if (in_code) {
        free(*word);
        *word = hd_format("%s%s", is_script || strchr(in_code, '/') ? "" : "./", in_code);
        return 0;
    }
    if (!job->code || !hd_is_dir(job->code) || **word == '/' || !hd_is_file(file))
        return 0;
    HD_AUTO(text) char *namesake = hd_path_join(job->code, *word);
    if (hd_is_file(namesake) && !strstr(*word, "../"))
        return 0;
    return hd_refuse(err, "give --code a directory that holds it, or add it with --file",
                     "%s is not in the code, %s", file, job->code);
}

int hd_commands_point_at_shipped(hd_job *job, const hd_strings *attached, hd_error *err)
{
    if (job->pyenv) {
        hd_replace(&job->python, NULL);
    } else {
        /* This notes the Python. A program that it misses may be among what is shipped. */
        hd_error ignored;
        hd_commands_find(job, &ignored);
    }
    for (hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        char **words = role->command.items;
        size_t script = 0;
        if (hd_starts_with(hd_path_name(words[0]), "python") && !hd_ends_with(words[0], ".py"))
            for (script = 1; words[script] && *words[script] == '-';)
                script++;
        if (point_at_shipped(job, &words[0], attached, err) < 0 ||
            (script && words[script] && hd_ends_with(words[script], ".py") &&
             point_at_shipped(job, &words[script], attached, err) < 0))
            return hd_job_locate(job, role, "command", err);
    }
    return 0;
}
