#include "cli/torchrun.h"

#include <ctype.h>
#include <string.h>

#include "base/process.h"
#include "gpu/devices.h"
#include "job/option.h"
#include "job/program.h"

const char *hd_torchrun_value(const hd_args *args, const char *name)
{
    HD_AUTO(text) char *variable = hd_format("PET_%s", name);
    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    const char *value = hd_args_value(args, name) ?: getenv(variable);
    return value && *value ? value : NULL;
}

bool hd_torchrun_has(const hd_args *args, const char *name)
{
    return !hd_equal(hd_torchrun_value(args, name) ?: "0", "0");
}

int hd_torchrun_count(const hd_args *args, const char *name, int least, int most, int *count,
                      hd_error *err)
{
    const char *text = hd_torchrun_value(args, name);
    int64_t value = *count;
    if (text && hd_parse_count(text, least, most, &value, err) < 0)
        return hd_wrap(err, "--%s", name);
    *count = (int)value;
    return 0;
}

static int check_signals(const hd_args *args, hd_error *err)
{
    HD_AUTO(text) char *list = hd_copy(hd_torchrun_value(args, "signals-to-handle"));
    for (char *rest = list, *item; (item = strsep(&rest, ","));) {
        HD_AUTO(text) char *name = hd_text_trimmed(item);
        if (!hd_strings_has(&(hd_strings){(char *[]){"SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"}, 4},
                            name))
            return hd_refuse(err,
                             "SIGTERM, SIGINT, SIGHUP and SIGQUIT stop a run, and no other does",
                             "--signals-to-handle %.60s cannot be honoured", name);
    }
    return 0;
}

static int refuse_unsupported(const hd_args *args, hd_error *err)
{
    static const struct {
        const char *flag, *harmless, *hint;
    } table[] = {
        {"start-method", "spawn", "leave it out: each process starts afresh"},
        {"event-log-handler", "null", "read events.jsonl in the run's record"},
        {"logs-specs", "default", "logs are in the run's record; see `howdah logs`"},
        {"numa-binding", NULL, "start the script under numactl, with --no-python"},
        {"duplicate-stdout-filters", NULL, "use `howdah logs --stdout | grep`"},
        {"duplicate-stderr-filters", NULL, "use `howdah logs --stderr | grep`"},
    };
    for (size_t i = 0; i < HD_COUNT(table); i++) {
        const char *value = hd_torchrun_value(args, table[i].flag);
        if (value && !hd_equal(value, table[i].harmless))
            return hd_refuse(err, table[i].hint, "--%s %.60s cannot be honoured", table[i].flag,
                             value);
    }
    /* An exit is seen at once, which is within any interval. */
    const char *interval = hd_torchrun_value(args, "monitor-interval");
    if (interval && hd_parse_duration(interval, &(int64_t){0}, err) < 0)
        return hd_wrap(err, "--monitor-interval");
    return check_signals(args, err);
}

static int count_gpus(const hd_job *job, bool here)
{
    if (job->top.gpus != HD_UNSET || !here)
        return (int)HD_MAX(job->top.gpus, 0);
    hd_error ignored; /* without a driver there are none */
    HD_AUTO(json) json_t *survey = hd_gpu_survey(job, &ignored);
    HD_AUTO(json) json_t *devices = survey ? hd_gpu_visible_to(survey, job, &job->top) : NULL;
    return (int)json_array_size(devices);
}

static int read_procs(const hd_args *args, hd_job *job, hd_error *err)
{
    const char *flag = "nproc-per-node", *word = hd_torchrun_value(args, flag);
    bool here = hd_equal(job->engine ?: "local", "local");
    bool either = hd_equal(word, "auto"), gpu = hd_equal(word, "gpu"), cpu = hd_equal(word, "cpu");
    int procs = either || gpu ? count_gpus(job, here) : cpu ? 0 : 1;
    if (!procs && !gpu)
        procs = job->top.cores != HD_UNSET ? (int)job->top.cores : here ? hd_process_cores() : 0;
    if (!procs)
        return hd_refuse(err,
                         here ? "check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
                              : "say how many each node gets, with --gpus or --cores",
                         "--%s %s finds none", flag, word);
    if (!either && !gpu && !cpu && hd_torchrun_count(args, flag, 1, HD_MOST_PROCS, &procs, err) < 0)
        return hd_hint(err, "give a number from 1 to %d, or auto, cpu or gpu", HD_MOST_PROCS);
    job->top.procs = HD_MIN(procs, HD_MOST_PROCS);
    const char *threads = "OMP_NUM_THREADS";
    if (procs > 1 && job->top.cores == HD_UNSET && !json_object_get(job->env, threads) &&
        !(here && getenv(threads)))
        hd_json_set_text(job->env, threads, "1");
    if (hd_torchrun_has(args, "virtual-local-rank"))
        hd_json_set_text(job->env, "LOCAL_RANK", "0");
    return 0;
}

static int read_command(const hd_args *args, hd_job *job, hd_error *err)
{
    bool by_path = hd_torchrun_has(args, "run-path"), module = hd_torchrun_has(args, "module");
    bool direct = hd_torchrun_has(args, "no-python") && !by_path;
    if (module && (direct || by_path))
        return hd_refuse(err, "give one of them", "--module and --%s contradict each other",
                         direct ? "no-python" : "run-path");
    const char *python = job->python ?: hd_getenv("PYTHON_EXEC");
    HD_AUTO(strings) hd_strings words = {0};
    if (!direct && (module || !hd_program_is_python(args->words[0])))
        hd_strings_add(&words, python ?: "python3");
    else if (!direct)
        hd_replace(&job->python, python);
    if (module)
        hd_strings_add(&words, "-m");
    for (char **word = args->words; *word; word++) {
        if (strstr(*word, "${local_rank}"))
            return hd_refuse(err, "read LOCAL_RANK in the script",
                             "${local_rank} in an argument cannot be honoured");
        hd_strings_add(&words, *word);
    }
    return hd_job_set_command(job, words.items, err);
}

/* The options of `run`, but for those that torchrun has its own flags for. */
static const hd_flag *own_flags(void)
{
    static hd_flag *flags;
    if (flags)
        return flags;
    size_t count = 0;
    while (hd_cli_job_flags()[count].name)
        count++;
    hd_flag *next = flags = hd_alloc(count + 1, sizeof(hd_flag));
    const hd_strings taken = {(char *[]){"instances", "procs", "framework", "restarts", "linger"},
                              5};
    for (const hd_flag *flag = hd_cli_job_flags(); flag->name; flag++)
        if (!hd_strings_has(&taken, flag->name))
            *next++ = *flag;
    return flags;
}

static int apply_own_flags(const hd_args *args, hd_job *job, hd_error *err)
{
    for (const struct hd_given_flag *given = args->flags; given < args->flags + args->flag_count;
         given++)
        for (const hd_flag *flag = own_flags(); flag->name; flag++)
            if (flag == given->flag && hd_job_set_flag(job, flag->name, given->value, err) < 0)
                return -1;
    return hd_job_set_flag(job, "framework", "torchrun", err);
}

static int torchrun(const hd_args *args, hd_error *err)
{
    HD_AUTO(job) hd_job *job = hd_job_new();
    HD_AUTO(torchrun_nodes) hd_torchrun_nodes nodes = {0};
    if (refuse_unsupported(args, err) < 0 || apply_own_flags(args, job, err) < 0 ||
        read_command(args, job, err) < 0 || read_procs(args, job, err) < 0 ||
        hd_torchrun_read_nodes(args, job, &nodes, err) < 0 ||
        hd_torchrun_read_logs(args, job, err) < 0)
        return -1;
    hd_start_options options = hd_cli_start_options(args);
    return nodes.by_hand && !options.dry_run ? hd_meeting_attend(&nodes.terms, job, options, err)
                                             : hd_client_start(job, options, err);
}

static const hd_flag flags[] = {
    {"nnodes", 0, "N", "nodes (default 1)"},
    {"nproc-per-node", 0, "N", "processes on each: a number, auto, cpu or gpu (default 1)"},
    {"standalone", 0, NULL, "one node, on a free port"},
    {"node-rank", 0, "N", "this node's, when you start each yourself"},
    {"master-addr", 0, "HOST", "node 0's address"},
    {"master-port", 0, "PORT", "a port there (default: a free one; 29500 for several nodes)"},
    {"local-addr", 0, "HOST", "this node's address"},
    {"rdzv-backend", 0, "NAME", "static (default), or c10d, which gives out node ranks"},
    {"rdzv-endpoint", 0, "HOST:PORT", "the node at which all meet"},
    {"rdzv-id", 0, "ID", "the same on all nodes of a job"},
    {"rdzv-conf", 0, "KEY=VALUE,...", "timeout, join_timeout, is_host"},
    {"max-restarts", 0, "N", "restart all nodes after a fault, up to N times"},
    {"role", 0, "NAME", "the value of ROLE_NAME"},
    {"module", 'm', NULL, "SCRIPT is a module"},
    {"no-python", 0, NULL, "SCRIPT is a program"},
    {"run-path", 0, NULL, "run SCRIPT under Python, even with --no-python"},
    {"virtual-local-rank", 0, NULL, "each process has LOCAL_RANK 0, and sees one GPU"},
    {"log-dir", 0, "DIR", "as --store"},
    {"redirects", 'r', "STREAMS", "keep off the terminal: 1 stdout, 2 stderr, 3 both, or 0:1,1:2"},
    {"tee", 't', "STREAMS", "show these all the same"},
    {"local-ranks-filter", 0, "N,...", "show only these local ranks"},
    {"monitor-interval", 0, "TIME", "always met: an exit is seen at once"},
    {"signals-to-handle", 0, "LIST", "only SIGTERM, SIGINT, SIGHUP and SIGQUIT"},
    {"start-method", 0, "NAME", "only spawn"},
    {"event-log-handler", 0, "NAME", "only null"},
    {"logs-specs", 0, "NAME", "only default"},
    {"numa-binding", 0, "MODE", "refused"},
    {"duplicate-stdout-filters", 0, "LIST", "refused"},
    {"duplicate-stderr-filters", 0, "LIST", "refused"},
    HD_START_FLAGS,
    {0},
};

const hd_command hd_command_torchrun = {
    .name = "torchrun",
    .summary = "Run a job that is described by torchrun's flags",
    .usage = "torchrun [options] SCRIPT [ARG...]",
    .about = "As in torchrun, _ may stand for -, a flag may be cut short, and PET_NNODES and the\n"
             "like give defaults. With several nodes, run the command on each of them; or name an\n"
             "engine with --on, and Howdah starts them all.",
    .examples = "  howdah torchrun --standalone --nproc-per-node 4 train.py\n"
                "  howdah torchrun --nnodes 2 --node-rank 1 --master-addr node0 train.py\n"
                "  howdah torchrun --on yarn --nnodes 8 --gpus 4 --nproc-per-node gpu train.py",
    .flags = flags,
    .more_flags = own_flags,
    .foreign_flags = (const char *const[]){"-n", "use --nnodes", "--procs", "use --nproc-per-node",
                                           "--restarts", "use --max-restarts", NULL},
    .least_words = 1,
    .most_words = HD_ANY_WORDS,
    .ends_in_program = true,
    .like_argparse = true,
    .run = torchrun,
};
