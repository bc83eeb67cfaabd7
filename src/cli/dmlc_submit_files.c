/* dmlc-submit's file cache, as a job's files and archives. */
#include <string.h>

#include "base/file.h"
#include "cli/dmlc_submit.h"
#include "job/attachment.h"
#include "job/option.h"
#include "job/variables.h"
#include "pack/environment.h"
#include "pack/pack.h"

static int attach(hd_job *job, const char *key, const char *source, const char *place,
                  hd_error *err)
{
    return hd_option_set(job, NULL, hd_option_find(key, false, err), source, (hd_origin){place},
                         err);
}

static int attach_archives(const hd_args *args, hd_job *job, hd_error *err)
{
    HD_AUTO(strings) hd_strings archives = {0}, names = {0};
    hd_args_values(args, "archives", &archives);
    for (size_t i = 0; i < archives.count; i++) {
        HD_AUTO(text) char *spread = hd_format("%s#" HD_SPREAD, archives.items[i]);
        if (attach(job, "archive", spread, "--archives", err) < 0)
            return -1;
        hd_strings_take(&names, hd_pack_source_name(archives.items[i]));
    }
    HD_AUTO(text) char *list = hd_strings_join(&names, ":");
    return hd_variables_set(job->env, "DMLC_JOB_ARCHIVES", list, err);
}

/* An interpreter is nothing without what is installed around it. */
static bool is_installed(const char *program)
{
    HD_AUTO(text) char *path = hd_path_absolute(program, NULL);
    HD_AUTO(text) char *environment = hd_environment_of_program(path);
    return environment || hd_starts_with(path, "/usr/bin/") || hd_starts_with(path, "/bin/");
}

static int attach_named(hd_job *job, hd_strings *command, hd_error *err)
{
    for (size_t i = 0; i < command->count; i++) {
        const char *word = command->items[i];
        if (!hd_is_file(word) || is_installed(word))
            continue;
        if (attach(job, "file", word, "--auto-file-cache", err) < 0)
            return -1;
        HD_AUTO(text) char *copy = hd_format("./%s", hd_path_name(word));
        hd_replace(&command->items[i], copy);
    }
    return 0;
}

/* Puts entries around a list that the job sets, or that a local task would inherit. */
static int surround(hd_job *job, const char *name, const char *before, const char *after,
                    hd_error *err)
{
    bool inherits = hd_equal(job->engine, "local") || json_object_get(job->env, name);
    const char *parts[] = {before, hd_json_text(job->env, name, inherits ? getenv(name) : NULL),
                           after};
    HD_AUTO(strings) hd_strings entries = {0};
    for (size_t i = 0; i < HD_COUNT(parts); i++)
        if (parts[i] && *parts[i])
            hd_strings_add(&entries, parts[i]);
    HD_AUTO(text) char *list = hd_strings_join(&entries, ":");
    return hd_variables_set(job->env, name, list, err);
}

static int wants_cache(const hd_args *args, const hd_job *job, hd_error *err)
{
    const char *text = hd_args_value(args, "auto-file-cache");
    /* A local job that ships nothing else runs in place, where its user looks for what it writes.
     */
    if (!text)
        return !hd_equal(job->engine, "local") || job->files.count || job->archives.count;
    if (strcasecmp(text, "true") == 0 || hd_equal(text, "1"))
        return true;
    if (strcasecmp(text, "false") == 0 || hd_equal(text, "0") || !*text)
        return false;
    return hd_refuse(err, "write true or false", "--auto-file-cache: \"%.60s\" is neither", text);
}

int hd_dmlc_attach(const hd_args *args, hd_job *job, hd_strings *command, hd_error *err)
{
    HD_AUTO(strings) hd_strings files = {0};
    hd_args_values(args, "files", &files);
    for (size_t i = 0; i < files.count; i++)
        if (attach(job, "file", files.items[i], "--files", err) < 0)
            return -1;
    const char *given = hd_args_value(args, "ship-libcxx");
    HD_AUTO(text) char *dir = given ? hd_path_absolute(given, NULL) : NULL;
    HD_AUTO(text) char *library = dir ? hd_format("%s/libstdc++.so.6", dir) : NULL;
    if (library && !hd_is_file(library))
        return hd_refuse(err, "name the folder that holds it", "--ship-libcxx: there is no %s",
                         library);
    if ((library && attach(job, "file", library, "--ship-libcxx", err) < 0) ||
        attach_archives(args, job, err) < 0)
        return -1;
    int caches = wants_cache(args, job, err);
    if (caches < 0 || (caches && attach_named(job, command, err) < 0))
        return -1;
    if (!job->files.count && !job->archives.count)
        return 0;
    /* Shipped modules and libraries are found in the working directory. */
    HD_AUTO(text) char *first = dir ? hd_format("%s:.", dir) : NULL;
    if (surround(job, "LD_LIBRARY_PATH", first, first ? NULL : ".", err) < 0)
        return -1;
    return surround(job, "PYTHONPATH", NULL, ".", err);
}
