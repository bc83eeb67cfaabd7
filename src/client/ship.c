#include "client/ship.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "client/commands.h"
#include "client/interpreter.h"
#include "fs/fs.h"
#include "job/attachment.h"
#include "job/program.h"
#include "pack/environment.h"
#include "pack/manifest.h"
#include "pack/pack.h"
#include "pack/target.h"
#include "record/provenance.h"

static char *project_of(const hd_job *job)
{
    const hd_role *role = hd_job_main_role(job) ?: job->roles;
    size_t index = hd_interpreter_script_index(&role->command);
    const char *word = role->command.items[index];
    /* One with no suffix is likely an installed tool, whose directory is no project. */
    bool is_script = hd_program_is_python(word) || (index > 0 && hd_ends_with(word, ".sh"));
    HD_AUTO(text) char *script = hd_path_absolute(word, job->workdir);
    HD_AUTO(text) char *real = is_script ? realpath(script, NULL) : NULL;
    HD_AUTO(text) char *workdir = realpath(job->workdir, NULL);
    return real && workdir && !hd_path_below(real, workdir) ? hd_path_parent(real)
                                                            : hd_copy(job->workdir);
}

/* What the job would use if it ran in place. A rerun must not ask again, so the flag is cleared. */
static void choose_defaults(hd_job *job)
{
    job->ship = false;
    if (!job->code)
        job->code = project_of(job);
    if (job->pyenv)
        return;
    const hd_role *role = hd_job_main_role(job) ?: job->roles;
    HD_AUTO(text) char *python = hd_copy(job->python) ?: hd_commands_named_python(job, role);
    HD_AUTO(text) char *path = hd_path_absolute(python ?: role->command.items[0], job->workdir);
    job->pyenv = hd_environment_of_program(path);
    if (!job->pyenv && !python)
        job->pyenv = hd_environment_active();
    if (!job->pyenv)
        hd_say("no environment is shipped, since the job's Python is not in a venv or a conda "
               "environment; name one with --pyenv");
}

static int check_source(const char *source, hd_error *err)
{
    if (hd_starts_with(source, HD_REFERENCE_PREFIX))
        return hd_reference_parse(source, err) ? 0 : -1;
    const char *path = hd_fs_local_path(source);
    if (path && access(path, F_OK) < 0)
        return hd_refuse(err, "check the path", "%s: %s", path, strerror(errno));
    return hd_fs_check(source, err);
}

static int check_name(const char *name, hd_strings *taken, hd_error *err)
{
    HD_AUTO(text) char *tidy = hd_target_check(name, err);
    if (!tidy || !*tidy)
        return hd_refuse(err, "write SRC#NAME, with a name inside the working directory",
                         "\"%s\" cannot be a name there", name);
    for (size_t i = 0; i < taken->count; i++)
        if (hd_path_below(tidy, taken->items[i]) || hd_path_below(taken->items[i], tidy))
            return hd_refuse(err, "give one of them another name, with SRC#NAME",
                             "\"%s\" and \"%s\" would be in the same place", taken->items[i], tidy);
    hd_strings_add(taken, tidy);
    return 0;
}

/* Gives each its name, so that the name outlasts the source's change into a reference. */
static int check_attachments(hd_strings *list, bool may_spread, hd_strings *names, hd_error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        HD_AUTO(attachment) hd_attachment one = hd_attachment_parse(list->items[i]);
        if (!one.name)
            one.name =
                hd_reference_digest(one.source) ? hd_copy("") : hd_pack_source_name(one.source);
        if (check_source(one.source, err) < 0)
            return -1;
        if (may_spread && hd_equal(one.name, HD_SPREAD))
            continue;
        if (check_name(one.name, names, err) < 0)
            return -1;
        free(list->items[i]);
        list->items[i] = hd_format("%s#%s", one.source, names->items[names->count - 1]);
    }
    return 0;
}

static int check(hd_job *job, hd_error *err)
{
    if (hd_equal(job->pyenv, "current")) {
        free(job->pyenv);
        if (!(job->pyenv = hd_environment_current(err)))
            return hd_job_locate(job, NULL, "pyenv", err);
    }
    if (job->pyenv && check_source(job->pyenv, err) < 0)
        return hd_job_locate(job, NULL, "pyenv", err);
    if (job->code && check_source(job->code, err) < 0)
        return hd_job_locate(job, NULL, "code", err);
    HD_AUTO(strings) hd_strings names = {0};
    if (check_attachments(&job->files, false, &names, err) < 0)
        return hd_job_locate(job, NULL, "file", err);
    if (check_attachments(&job->archives, true, &names, err) < 0)
        return hd_job_locate(job, NULL, "archive", err);
    return hd_commands_point_at_shipped(job, &names, err);
}

typedef int pack_function(hd_packer *packer, const char *source, hd_digest *digest, hd_error *err);

static int pack_unchanged(hd_packer *packer, const char *source, hd_digest *digest, hd_error *err)
{
    return hd_pack_environment(packer, source, &(hd_pack_changes){0}, digest, err);
}

/* Turns a source into its reference. */
static int pack_field(hd_packer *packer, pack_function *pack, char **field, hd_error *err)
{
    hd_digest digest;
    if (!*field)
        return 0;
    if (pack(packer, *field, &digest, err) < 0)
        return -1;
    free(*field);
    *field = hd_format(HD_REFERENCE_PREFIX "%s", digest.hex);
    return 0;
}

static int pack_attachments(hd_packer *packer, pack_function *pack, hd_strings *list, hd_error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        HD_AUTO(attachment) hd_attachment one = hd_attachment_parse(list->items[i]);
        if (pack_field(packer, pack, &one.source, err) < 0)
            return -1;
        free(list->items[i]);
        list->items[i] = hd_format("%s#%s", one.source, one.name);
    }
    return 0;
}

static void drop_none(char **source)
{
    if (hd_equal(*source, "none"))
        hd_replace(source, NULL);
}

/* Any other program may be on the nodes alone, but a script that is named by a relative path
 * cannot. */
static int check_scripts(const hd_job *job, hd_error *err)
{
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        const char *script = role->command.items[hd_interpreter_script_index(&role->command)];
        if (!hd_program_is_python(script) || *script == '/' || job->files.count ||
            job->archives.count || (job->code && !hd_is_dir(job->code)))
            continue;
        hd_strings command = {(char **)&script, 1};
        HD_AUTO(program) hd_program program = {0};
        if (!job->code)
            return hd_refuse(err, "leave out `--code none`, or add it with --file",
                             "%s would not reach the nodes", script);
        if (hd_program_find(&command, "/bin/sh", getenv("PATH"), job->code, &program, err) < 0)
            return hd_job_locate(job, role, "command", err);
    }
    return 0;
}

int hd_ship_job(hd_job *job, bool to_cluster, bool dry_run, hd_packer **packer, hd_error *err)
{
    bool names_python = hd_equal(hd_json_text(job->origins, "python", NULL), "--python");
    if (job->pyenv && !hd_equal(job->pyenv, "none") && names_python)
        return hd_refuse(err, "leave out --python: the environment brings its own",
                         "--python and --pyenv both name the Python to use");
    if (job->ship || (to_cluster && !json_object_get(job->origins, "ship")))
        choose_defaults(job);
    drop_none(&job->pyenv);
    drop_none(&job->code);
    if (!job->pyenv && !hd_job_has_own_workdir(job))
        return to_cluster ? check_scripts(job, err) : hd_commands_find(job, err);
    HD_AUTO(text) char *python = hd_copy(job->python);
    if (check(job, err) < 0 || (to_cluster && check_scripts(job, err) < 0))
        return -1;
    /* Where Python is on this machine says nothing of the nodes. */
    if (to_cluster && !job->pyenv)
        hd_replace(&job->python, python);
    if (dry_run)
        return 0;
    hd_provenance_take(job);
    if (!(*packer = hd_packer_new(job->store, false, err)) ||
        pack_field(*packer, hd_pack_code, &job->code, err) < 0 ||
        pack_attachments(*packer, hd_pack_file, &job->files, err) < 0 ||
        pack_attachments(*packer, hd_pack_archive, &job->archives, err) < 0 ||
        pack_field(*packer, pack_unchanged, &job->pyenv, err) < 0)
        return -1;
    hd_packer_report(*packer);
    return hd_store_lease_check((*packer)->lease, err);
}

void hd_ship_tell_leftovers(const hd_job *job, const char *run_id)
{
    if (!hd_job_has_own_workdir(job) || job->outputs.count)
        return;
    hd_error ignored;
    HD_AUTO(cache) hd_cache *cache = hd_cache_open_for_holds(&ignored);
    for (int slot = 0; cache && slot < job->slot_count; slot++) {
        HD_AUTO(text) char *name = hd_cache_work_name(run_id, hd_job_task_name(job, slot).text);
        HD_AUTO(text) char *dir = hd_cache_path(cache, "work", name, "");
        if (hd_is_dir(dir)) {
            hd_say("files that %s wrote are in %s until a gc; --output saves them in the record",
                   hd_job_task_name(job, slot).text, dir);
            return;
        }
    }
}
