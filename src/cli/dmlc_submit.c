/* dmlc-submit's command line, as a job of the framework `dmlc`. */
#include "cli/dmlc_submit.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>

#include "base/file.h"
#include "engine/engine.h"
#include "job/option.h"
#include "job/variables.h"

/* Sets a key of the role, or with NULL of the job, and has messages about it name the flag. */
static int set(hd_job *job, hd_role *role, const char *key, const char *text, const char *flag,
               hd_error *err)
{
    HD_AUTO(text) char *place = hd_format("--%s", flag);
    return hd_option_set(job, role, hd_option_find(key, role, err), text, (hd_origin){place}, err);
}

static int choose_engine(const hd_args *args, hd_job *job, hd_error *err)
{
    static const char *const others[] = {"ssh", "mpi", "sge", "mesos", "kubernetes"};
    const char *name = hd_args_value(args, "cluster") ?: hd_getenv("DMLC_SUBMIT_CLUSTER");
    if (!name)
        return hd_refuse(err, "give --cluster local or yarn, or set DMLC_SUBMIT_CLUSTER",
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

/* A local job is held to no default, as with dmlc-submit, but its variables still tell of them. */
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
        if (!given && hd_equal(job->engine, "local"))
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
                       hd_starts_with(name, "AWS_") || hd_equal(name, "LIBHDFS_OPTS");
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
    if (dir)
        job->store = hd_format("%s%s/howdah-%s", strstr(dir, "://") ? "" : "hdfs://", dir,
                               user ? user->pw_name : "store");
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
        if (hd_dmlc_flag_is_idle(flag))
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
    if (choose_engine(args, job, err) < 0 || add_roles(args, job, err) < 0 ||
        name_job(args, job, err) < 0 ||
        (hd_equal(job->engine, "local") ? apply_local_flags : apply_cluster_flags)(args, job, err) <
            0 ||
        apply_common_flags(args, job, err) < 0 || hd_dmlc_attach(args, job, &command, err) < 0 ||
        hd_job_set_command(job, command.items, err) < 0)
        return -1;
    return hd_cli_start(args, job, err);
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
    .flags = hd_dmlc_flags,
    .arrange = hd_dmlc_arrange,
    .least_words = 1,
    .most_words = HD_ANY_WORDS,
    .ends_in_program = true,
    .run = submit,
};
