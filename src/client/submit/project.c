#include "client/submit/project.h"

#include <pwd.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "client/submit/interpreter.h"
#include "env/scan/environment.h"
#include "fs/fs.h"
#include "job/attachment.h"
#include "job/option.h"
#include "job/program.h"
#include "job/settings.h"

/* Each names a file of credentials, which may be called anything. */
static const char *const credential_variables[] = {"AWS_SHARED_CREDENTIALS_FILE",
                                                   "GOOGLE_APPLICATION_CREDENTIALS",
                                                   "HADOOP_TOKEN_FILE_LOCATION",
                                                   "HF_TOKEN_PATH",
                                                   "HOWDAH_KEY_FILE",
                                                   "KRB5CCNAME",
                                                   "KRB5_CLIENT_KTNAME",
                                                   "KRB5_KTNAME",
                                                   "KUBECONFIG",
                                                   "NETRC"};

static char *real_path(const char *path)
{
    return path ? realpath(path, NULL) : NULL;
}

/* What a real directory is, if it holds far more than any project. Otherwise NULL. */
static const char *why_no_project(const char *dir)
{
    if (hd_equal(dir, "/"))
        return "the root directory";
    const struct passwd *user = getpwuid(getuid());
    const char *homes[] = {hd_getenv("HOME"), user ? user->pw_dir : NULL};
    for (size_t i = 0; i < HD_COUNT(homes); i++) {
        HD_AUTO(text) char *home = real_path(homes[i]);
        if (home && hd_path_below(home, dir))
            return hd_equal(home, dir) ? "your home directory" : "above your home directory";
    }
    struct stat info;
    bool is_like_tmp = stat(dir, &info) == 0 && info.st_mode & S_ISVTX && info.st_mode & S_IWOTH;
    return is_like_tmp ? "a directory for everyone's temporary files" : NULL;
}

/* The real path of the main role's script, or NULL. The caller frees. */
static char *find_script(const hd_job *job)
{
    const hd_role *role = hd_job_main_role(job) ?: job->roles;
    size_t index = hd_interpreter_script_index(&role->command);
    const char *word = role->command.items[index];
    /* One with no suffix is likely an installed tool, whose directory is no project. */
    bool is_script = hd_program_is_python(word) || (index > 0 && hd_ends_with(word, ".sh"));
    HD_AUTO(text) char *script = hd_path_absolute(word, job->workdir);
    return is_script ? real_path(script) : NULL;
}

static bool is_attached(const hd_job *job, const char *path)
{
    for (size_t i = 0; i < job->files.count; i++) {
        HD_AUTO(attachment) hd_attachment one = hd_attachment_parse(job->files.items[i]);
        if (hd_path_below(path, one.name ?: hd_path_name(one.source)))
            return true;
    }
    return false;
}

bool hd_project_is_script_attached(const hd_job *job)
{
    const hd_role *role = hd_job_main_role(job) ?: job->roles;
    if (!role || !role->command.count)
        return false;
    const char *word = role->command.items[hd_interpreter_script_index(&role->command)];
    HD_AUTO(text) char *path = hd_path_tidy(word);
    return path && is_attached(job, path);
}

/* Attaches a role's script, or its program if that is a file in `dir`, which is real. */
static void attach_script(hd_job *job, hd_role *role, const char *dir)
{
    hd_strings *command = &role->command;
    size_t index = hd_interpreter_script_index(command);
    char **word = &command->items[index];
    bool is_script = index > 0 || hd_program_is_python(*word);
    HD_AUTO(text) char *file = hd_path_absolute(*word, job->workdir);
    HD_AUTO(text) char *parent = hd_path_parent(file), *real_parent = real_path(parent);
    HD_AUTO(text) char *environment = hd_environment_of_program(file);
    const char *below = real_parent ? hd_path_below(real_parent, dir) : NULL;
    /* A program that is named by its whole path may be installed there, as /bin/sh is. */
    if (!below || !hd_is_file(file) || environment ||
        (!is_script && (!strchr(*word, '/') || (**word == '/' && *below))))
        return;
    HD_AUTO(text) char *path = hd_path_join(below, hd_path_name(file));
    if (!is_attached(job, path))
        hd_strings_take(&job->files, hd_format("%s#%s", file, path));
    free(*word);
    *word = hd_format("%s%s", is_script || *below ? "" : "./", path);
    /* The script is a link into the cache, so Python would not look beside it for other files. */
    const char *others = hd_job_variable(job, role, "PYTHONPATH") ?: "";
    HD_AUTO(text) char *list = hd_format(".%s%s", *others ? ":" : "", others);
    hd_json_set_text(role->env, "PYTHONPATH", list);
}

static void note_neighbours(hd_job *job, const char *dir)
{
    HD_AUTO(strings) hd_strings names = {0};
    HD_AUTO(omissions) hd_omissions omissions = {0};
    hd_error ignored; /* only a hint is lost */
    hd_dir_list(dir, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        HD_AUTO(text) char *file = hd_path_join(dir, names.items[i]);
        if (*names.items[i] != '.' && !is_attached(job, names.items[i]))
            hd_omissions_add(&omissions, HD_NO_PROJECT, names.items[i], file);
    }
    hd_strings_clear(&job->left_out);
    hd_omissions_list(&omissions, &job->left_out);
}

void hd_project_choose(hd_job *job)
{
    HD_AUTO(text) char *script = find_script(job), *workdir = real_path(job->workdir);
    bool is_by_script =
        script && workdir && (!hd_path_below(script, workdir) || why_no_project(workdir));
    HD_AUTO(text) char *dir = is_by_script ? hd_path_parent(script) : hd_copy(workdir);
    const char *why = dir ? why_no_project(dir) : NULL;
    if (!why) {
        job->code = hd_copy(is_by_script ? dir : job->workdir);
        return;
    }
    size_t attached = job->files.count;
    for (hd_role *role = job->roles; role < job->roles + job->role_count; role++)
        attach_script(job, role, dir);
    if (job->files.count > attached)
        note_neighbours(job, dir);
    hd_say("%s, since %s is %s; name a project with --code DIR, or files with --file",
           job->files.count > attached ? "the script is shipped alone" : "no code is shipped", dir,
           why);
}

static void add_real(hd_strings *list, const char *path)
{
    char *real = real_path(path);
    if (real)
        hd_strings_take(list, real);
}

hd_project hd_project_of(const hd_job *job)
{
    const char *dir = job->code ? hd_fs_local_path(job->code) : NULL;
    hd_project project = {.dir = dir && hd_is_dir(dir) ? real_path(dir) : NULL};
    for (size_t i = 0; i < job->job_files.count; i++)
        add_real(&project.job_files, job->job_files.items[i]);
    HD_AUTO(text) char *settings = hd_settings_user_path();
    add_real(&project.secret_files, settings);
    HD_AUTO(text) char *cache = hd_path_cache();
    add_real(&project.own_dirs, cache);
    add_real(&project.own_dirs, hd_fs_local_path(job->store));
    for (size_t i = 0; i < job->env_files.count; i++)
        add_real(&project.secret_files, job->env_files.items[i]);
    for (const hd_option *option = hd_options; option->name; option++)
        if (option->secrecy == HD_NAMES_SECRET_FILE)
            add_real(&project.secret_files, *(char *const *)hd_option_value(job, option));
    for (size_t i = 0; i < HD_COUNT(credential_variables); i++) {
        const char *value = hd_job_variable(job, job->roles, credential_variables[i]);
        add_real(&project.secret_files,
                 value && hd_starts_with(value, "FILE:") ? value + strlen("FILE:") : value);
        HD_AUTO(text) char *list = hd_copy(value); /* KUBECONFIG may name several */
        for (char *rest = list, *path; (path = strsep(&rest, ":"));)
            add_real(&project.secret_files, path);
    }
    return project;
}
