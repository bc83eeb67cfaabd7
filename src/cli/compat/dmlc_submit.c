/* howdah dmlc-submit: turns dmlc-submit's command line into a job. */
#include <inttypes.h>
#include <pwd.h>
#include <string.h>

#include "base/file.h"
#include "cli/compat/dmlc_clusters.h"
#include "cli/runs.h"
#include "engine/engine.h"
#include "env/pack.h"
#include "env/scan/environment.h"
#include "job/attachment.h"
#include "job/option.h"
#include "job/settings.h"
#include "job/variables.h"

/* dmlc-submit finds its flags on both sides of the command, and leaves the rest to it. */

#define IDLE "has no effect: "
#define FOR_OTHERS IDLE "it is for another kind of cluster"
#define FIRST_OF_OURS "pyenv"

/* dmlc-submit's flags, and after them some of Howdah's own. */
static const hd_flag dmlc_flags[] = {
    {"cluster", 0, "NAME", "local, yarn, slurm, ssh or kubernetes (default: DMLC_SUBMIT_CLUSTER)"},
    {"num-workers", 0, "N", "required"},
    {"worker-cores", 0, "N", "for each worker (default 1)"},
    {"worker-memory", 0, "SIZE", "for each worker (default 1g)"},
    {"num-servers", 0, "N", "ps-lite's servers; with none, a rabit tracker runs (default 0)"},
    {"server-cores", 0, "N", "for each server, and the scheduler (default 1)"},
    {"server-memory", 0, "SIZE", "for each server, and the scheduler (default 1g)"},
    {"jobname", 0, "NAME", "the run's name (default: DMLC[nworker=N]:PROGRAM)"},
    {"queue", 0, "QUEUE", "queue, on a cluster"},
    {"env", 0, "NAME[=VALUE]", "set a variable, or pass on your own; repeatable"},
    {"files", 0, "FILE", "put this in the working directory; repeatable"},
    {"archives", 0, "FILE", "unpack this in the working directory; repeatable"},
    {"auto-file-cache", 0, "BOOL", "ship the files that the command names (default true)"},
    {"ship-libcxx", 0, "DIR", "ship DIR/libstdc++.so.6, and have programs load it"},
    {"hdfs-tempdir", 0, "DIR", "on a cluster, keep the store in DIR/howdah-USER on HDFS"},
    {"host-ip", 0, "ADDRESS", "locally, use the interface that has this address"},
    {"local-num-attempt", 0, "N", "locally, restart the gang up to N times"},
    {"host-file", 0, "FILE", "for ssh, a line HOST or HOST:PORT for each host"},
    {"sync-dst-dir", 0, "DIR", "for ssh, ship this folder; each task gets a copy in place of DIR"},
    {"kube-namespace", 0, "NAME", "for kubernetes (default: the context's)"},
    {"kube-worker-image", 0, "IMAGE", "for kubernetes"},
    {"kube-server-image", 0, "IMAGE", "must be the workers'"},
    {"kube-worker-template", 0, "FILE", "for kubernetes, a Job whose pod is the template"},
    {"kube-server-template", 0, "FILE", "must be the workers'"},
    {"log-level", 0, "LEVEL", IDLE "there is one level"},
    {"log-file", 0, "FILE", IDLE "the record keeps the logs, and `howdah logs` prints them"},
    {"yarn-app-classpath", 0, "PATH", IDLE "Howdah runs no Java"},
    {"yarn-app-dir", 0, "DIR", IDLE "Howdah runs no Java"},
    {"sge-log-dir", 0, "DIR", FOR_OTHERS},
    {"mesos-master", 0, "ADDRESS", FOR_OTHERS},
    {"slurm-worker-nodes", 0, "N", FOR_OTHERS},
    {"slurm-server-nodes", 0, "N", FOR_OTHERS},
    {FIRST_OF_OURS, 0, "SOURCE", "as for run, like all below; these go before the command"},
    {"code", 0, "DIR", "ship this project, and start in a copy of it"},
    {"output", 0, "PATH", "save this file or folder in the record; repeatable"},
    {"store", 0, "URL", "where records go (default: HOWDAH_STORE)"},
    {"keytab", 0, "FILE", "log in to Kerberos with this"},
    {"principal", 0, "NAME", "the keytab's principal"},
    {"interface", 0, "NAME", "network interface for the gang"},
    {"port-range", 0, "FIRST-LAST", "ports for the tasks and the tracker"},
    {"start-timeout", 0, "TIME", "for the gang to be complete (default 10m)"},
    {"timeout", 0, "TIME", "for the whole run"},
    HD_START_FLAGS,
    {0},
};

/* Whether the flag configures a feature of dmlc-submit that Howdah does not have. */
static bool dmlc_flag_is_idle(const hd_flag *flag)
{
    return hd_starts_with(flag->help, IDLE);
}

/* Once the command has begun, a word is ours only if it is exactly one of dmlc-submit's flags.
 * Before that, the start of one is enough if no other starts so. */
static const hd_flag *find_flag(const char *word, bool in_command)
{
    if (!hd_starts_with(word, "--"))
        return NULL;
    size_t len = strcspn(word += 2, "="), near_count = 0;
    const hd_flag *near = NULL;
    bool is_ours = false;
    for (const hd_flag *flag = dmlc_flags; flag->name; flag++) {
        is_ours = is_ours || hd_equal(flag->name, FIRST_OF_OURS);
        if (strncmp(flag->name, word, len) != 0 || (is_ours && in_command))
            continue;
        if (!flag->name[len])
            return flag;
        if (!is_ours && near_count++ == 0)
            near = flag;
    }
    return near_count == 1 && !in_command ? near : NULL;
}

/* Sorts a command line as dmlc-submit does, into flags, "--" and the command. */
static void dmlc_arrange(char **argv, hd_strings *arranged)
{
    HD_AUTO(strings) hd_strings command = {0}, strays = {0};
    for (bool flags_ended = false; *argv; argv++) {
        const char *word = *argv, *value = strchr(word, '=');
        const hd_flag *flag = flags_ended ? NULL : find_flag(word, command.count);
        if (!flags_ended && hd_equal(word, "--")) {
            flags_ended = true;
            if (command.count)
                hd_strings_add(&command, word);
        } else if (flag) {
            hd_strings_take(arranged, hd_format("--%s%s", flag->name, value ?: ""));
            if (flag->value && !value && argv[1])
                hd_strings_add(arranged, *++argv);
        } else if (flags_ended || command.count || *word != '-') {
            hd_strings_add(&command, word);
        } else {
            /* Without "=" there is no telling where the command starts, so the parser refuses. */
            hd_strings_add(value ? &strays : arranged, word);
        }
    }
    hd_strings_add(arranged, "--");
    hd_strings_extend(arranged, &command);
    if (command.count)
        hd_strings_extend(arranged, &strays);
}

/* dmlc-submit's file cache, as a job's files and archives. */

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
    bool inherits = !hd_engine_traits_of(job->engine).is_remote || json_object_get(job->env, name);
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
    /* A job that ships nothing else may run in place, where its user looks for what it writes. */
    if (!text)
        return (hd_engine_traits_of(job->engine).is_remote &&
                !hd_dmlc_cluster_of(job)->works_in_place) ||
               job->files.count || job->archives.count;
    if (strcasecmp(text, "true") == 0 || hd_equal(text, "1"))
        return true;
    if (strcasecmp(text, "false") == 0 || hd_equal(text, "0") || !*text)
        return false;
    return hd_refuse(err, "write true or false", "--auto-file-cache: \"%.60s\" is neither", text);
}

/* Attaches the files that the flags and the command name, and rewrites the command to use the
 * shipped copies. */
static int dmlc_attach(const hd_args *args, hd_job *job, hd_strings *command, hd_error *err)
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

/* Sets a key of the role, or with NULL of the job, and has messages about it name the flag. */
static int set(hd_job *job, hd_role *role, const char *key, const char *text, const char *flag,
               hd_error *err)
{
    HD_AUTO(text) char *place = hd_format("--%s", flag);
    return hd_option_set(job, role, hd_option_find(key, role, err), text, (hd_origin){place}, err);
}

static int choose_engine(const hd_args *args, hd_job *job, hd_error *err)
{
    static const char *const others[] = {"mpi", "sge", "mesos"};
    const char *name = hd_args_value(args, "cluster") ?: hd_getenv("DMLC_SUBMIT_CLUSTER");
    if (!name)
        return hd_refuse(
            err, "give --cluster local, yarn, ssh or kubernetes, or set DMLC_SUBMIT_CLUSTER",
            "no cluster is named");
    if (hd_engine_find(name, err))
        return set(job, NULL, "on", name, "cluster", err);
    for (size_t i = 0; i < HD_COUNT(others); i++)
        if (hd_equal(name, others[i]))
            hd_refuse(err,
                      "use --cluster yarn, or --cluster local on one machine; for a program that "
                      "itself calls MPI, `howdah run --framework mpi`",
                      "Howdah cannot start tasks through %s", name);
    return hd_wrap(err, "--cluster");
}

/* Only where dmlc-submit reserves them is a job held to the defaults. Its variables tell of them.
 */
static int size_role(const hd_args *args, hd_job *job, hd_role *role, const char *variable,
                     hd_error *err)
{
    const struct {
        const char *key, *usual, *suffix;
        int64_t *field;
    } sizes[] = {{"cores", "1", "CORES", &role->cores},
                 {"memory", "1g", "MEMORY_MB", &role->memory_mib}};
    for (size_t i = 0; i < HD_COUNT(sizes); i++) {
        HD_AUTO(text) char *flag = hd_format("%s-%s", role->name, sizes[i].key);
        const char *given = hd_args_value(args, flag);
        if (set(job, role, sizes[i].key, given ?: sizes[i].usual, flag, err) < 0)
            return -1;
        HD_AUTO(text) char *name = hd_format("%s_%s", variable, sizes[i].suffix);
        HD_AUTO(text) char *value = hd_format("%" PRId64, *sizes[i].field);
        hd_json_set_text(job->env, name, value);
        if (!given && (!hd_engine_traits_of(job->engine).is_remote ||
                       hd_dmlc_cluster_of(job)->reserves_nothing))
            *sizes[i].field = HD_UNSET;
    }
    return 0;
}

static int add_roles(const hd_args *args, hd_job *job, hd_error *err)
{
    const char *workers = hd_args_value(args, "num-workers");
    int64_t servers;
    if (!workers)
        return hd_refuse(err, "give --num-workers N", "the number of workers is missing");
    if (hd_parse_count(hd_args_value(args, "num-servers") ?: "0", 0, HD_MOST_TASKS, &servers, err) <
        0)
        return hd_wrap(err, "--num-servers");
    hd_role *role = hd_job_add_role(job, "worker", err);
    if (set(job, role, "instances", workers, "num-workers", err) < 0 ||
        size_role(args, job, role, "DMLC_WORKER", err) < 0)
        return -1;
    hd_role absent = {.name = "server"}; /* its variables are set all the same */
    role = servers ? hd_job_add_role(job, "server", err) : &absent;
    role->instances = servers;
    return size_role(args, job, role, "DMLC_SERVER", err);
}

static int name_job(const hd_args *args, hd_job *job, hd_error *err)
{
    HD_AUTO(text) char *program = hd_copy_part(args->words[0], strcspn(args->words[0], " "));
    /* "nsever" is how dmlc-submit spells it. */
    HD_AUTO(text)
    char *servers =
        job->role_count > 1 ? hd_format(",nsever=%" PRId64, job->roles[1].instances) : hd_copy("");
    HD_AUTO(text)
    char *usual = hd_format("DMLC[nworker=%" PRId64 "%s]:%s", job->roles[0].instances, servers,
                            hd_path_name(program));
    return set(job, NULL, "name", hd_args_value(args, "jobname") ?: usual, "jobname", err);
}

static int apply_local_flags(const hd_args *args, hd_job *job, hd_error *err)
{
    const char *retries = hd_args_value(args, "local-num-attempt");
    const char *address = hd_args_value(args, "host-ip");
    if (retries && set(job, NULL, "restarts", retries, "local-num-attempt", err) < 0)
        return -1;
    if (!address || hd_equal(address, "auto") || hd_equal(address, "ip") ||
        hd_equal(address, "dns"))
        return 0;
    HD_AUTO(text) char *interface = hd_net_interface_of(address);
    if (!interface)
        return hd_refuse(err, "give a numeric address of this machine, or leave it out",
                         "--host-ip: no interface has the address \"%.60s\"", address);
    return set(job, NULL, "interface", interface, "host-ip", err);
}

/* Remote tasks inherit nothing, so those that dmlc-submit would carry are named. */
static int pass_variables(hd_job *job, hd_error *err)
{
    for (char **entry = environ; *entry; entry++) {
        HD_AUTO(text) char *name = hd_copy_part(*entry, strcspn(*entry, "="));
        bool travels = hd_starts_with(name, "DMLC_") || hd_starts_with(name, "rabit_") ||
                       hd_starts_with(name, "AWS_") || hd_equal(name, "LIBHDFS_OPTS") ||
                       hd_strings_has(&hd_dmlc_cluster_of(job)->variables, name);
        if (travels && !json_object_get(job->env, name) &&
            hd_variables_set(job->env, name, NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int apply_cluster_flags(const hd_args *args, hd_job *job, hd_error *err)
{
    if (hd_args_has(args, "host-ip"))
        hd_say("--host-ip has no effect: the tracker runs on the cluster");
    const char *attempts = hd_getenv("DMLC_MAX_ATTEMPT"),
               *dir = hd_args_value(args, "hdfs-tempdir");
    if (attempts && hd_parse_count(attempts, 1, 10000, &job->restarts, err) < 0)
        return hd_wrap(err, "DMLC_MAX_ATTEMPT");
    job->restarts -= attempts != NULL;
    const struct passwd *user = dir ? getpwuid(getuid()) : NULL;
    if (dir) {
        free(job->store);
        job->store = hd_format("%s%s/howdah-%s", strstr(dir, "://") ? "" : "hdfs://", dir,
                               user ? user->pw_name : "store");
    }
    /* Only what is named travels. */
    return hd_job_set_flag(job, "ship", "false", err) < 0 ? -1 : pass_variables(job, err);
}

/* These mean the same to `run`. */
static int apply_common_flags(const hd_args *args, hd_job *job, hd_error *err)
{
    hd_error unknown;
    for (const struct hd_given_flag *given = args->flags; given < args->flags + args->flag_count;
         given++) {
        const hd_flag *flag = given->flag;
        if (dmlc_flag_is_idle(flag))
            hd_say("--%s %s", flag->name, flag->help);
        else if (hd_option_find(flag->name, false, &unknown) &&
                 hd_job_set_flag(job, flag->name, given->value, err) < 0)
            return -1;
    }
    return 0;
}

/* dmlc-submit hands its command to a shell, so users quote a whole line that has pipes in it. */
static void take_command(const hd_args *args, hd_strings *command)
{
    const char *first = args->words[0];
    if (args->word_count == 1 && strchr(first, ' ') && !hd_is_file(first)) {
        hd_strings_add(command, "bash");
        hd_strings_add(command, "-c");
    } else if (!strchr(first, '/') && hd_is_file(first)) {
        hd_strings_take(command, hd_format("./%s", first));
    }
    for (size_t i = command->count == 1; i < args->word_count; i++)
        hd_strings_add(command, args->words[i]);
}

static int submit(const hd_args *args, hd_error *err)
{
    HD_AUTO(job) hd_job *job = hd_job_new();
    HD_AUTO(strings) hd_strings command = {0};
    job->framework = hd_copy("dmlc");
    take_command(args, &command);
    if (hd_settings_apply(job, HD_SETTINGS_STORE, err) < 0 || choose_engine(args, job, err) < 0 ||
        add_roles(args, job, err) < 0 || name_job(args, job, err) < 0 ||
        (hd_engine_traits_of(job->engine).is_remote ? apply_cluster_flags
                                                    : apply_local_flags)(args, job, err) < 0 ||
        hd_dmlc_cluster_apply(args, job, err) < 0 || apply_common_flags(args, job, err) < 0 ||
        dmlc_attach(args, job, &command, err) < 0)
        return -1;
    hd_dmlc_cluster_wrap(job, &command);
    return hd_job_set_command(job, command.items, err) < 0 ? -1 : hd_cli_start(args, job, err);
}

const hd_command hd_command_dmlc_submit = {
    .name = "dmlc-submit",
    .summary = "Start a rabit or ps-lite job, with the flags of dmlc-submit",
    .usage = "dmlc-submit --cluster NAME --num-workers N [options] [--] PROGRAM [ARG...]",
    .about =
        "As with dmlc-submit, its flags may also follow PROGRAM, which gets all others. After\n"
        "--, everything is PROGRAM's. The exit status is as for run.",
    .examples =
        "  howdah dmlc-submit --cluster local --num-workers 4 ./xgboost train.conf\n"
        "  howdah dmlc-submit --cluster yarn --num-workers 8 --num-servers 2 python train.py",
    .flags = dmlc_flags,
    .arrange = dmlc_arrange,
    .least_words = 1,
    .most_words = HD_ANY_WORDS,
    .ends_in_program = true,
    .run = submit,
};
