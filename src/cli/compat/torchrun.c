/* howdah torchrun: turns torchrun's command line into a job. */
#include <ctype.h>
#include <string.h>

#include "base/process.h"
#include "base/units.h"
#include "cli/runs.h"
#include "engine/engine.h"
#include "engine/rendezvous.h"
#include "gpu/devices.h"
#include "job/option.h"
#include "job/program.h"
#include "job/settings.h"

/* How many nodes there are, and how they find each other. */
typedef struct {
    hd_rendezvous terms;
    int count, restarts;
    int fewest;           /* nodes that can train; 0 if all must come */
    int64_t last_call_ms; /* how long to wait for more, once there are enough to start or to grow */
    char *host, *id, *role; /* copies, since a forked role overwrites the arguments */
    hd_address local_address;
} torchrun_nodes;

static inline void hd_drop_torchrun_nodes(torchrun_nodes *nodes)
{
    free(nodes->host);
    free(nodes->id);
    free(nodes->role);
}

/* A flag's value, or else that of its PET_ variable; NULL if there is none, or it is empty. */
static const char *flag_value(const hd_args *args, const char *name)
{
    HD_AUTO(text) char *variable = hd_format("PET_%s", name);
    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    const char *value = hd_args_value(args, name) ?: getenv(variable);
    return value && *value ? value : NULL;
}

static bool flag_is_on(const hd_args *args, const char *name)
{
    return !hd_equal(flag_value(args, name) ?: "0", "0");
}

/* Leaves *count alone if the flag is not given. */
static int flag_count(const hd_args *args, const char *name, int least, int most, int *count,
                      hd_error *err)
{
    const char *text = flag_value(args, name);
    int64_t value = *count;
    if (text && hd_parse_count(text, least, most, &value, err) < 0)
        return hd_wrap(err, "--%s", name);
    *count = (int)value;
    return 0;
}

enum { STDOUT = 1, STDERR = 2, BOTH = 3 };

/* "3" is for every local rank, and "0:1,1:2" for some. */
static int read_streams(const hd_args *args, const char *flag, int procs, int *streams,
                        hd_error *err)
{
    HD_AUTO(text) char *list = hd_copy(flag_value(args, flag));
    bool for_all = list && !strpbrk(list, ":,");
    for (char *rest = list, *item; (item = strsep(&rest, ","));) {
        int64_t rank = 0, which;
        if ((!for_all && hd_parse_count(strsep(&item, ":"), 0, INT32_MAX, &rank, err) < 0) ||
            hd_parse_count(item ?: "", 0, BOTH, &which, err) < 0)
            return hd_refuse(err, "give 1 for stdout, 2 for stderr or 3 for both; by rank, 0:1,1:2",
                             "--%s: cannot read \"%.60s\"", flag, flag_value(args, flag));
        for (int i = 0; i < procs; i++)
            streams[i] = for_all || i == rank ? (int)which : streams[i];
    }
    return 0;
}

static int read_filter(const hd_args *args, int procs, bool *hidden, hd_error *err)
{
    HD_AUTO(text) char *list = hd_copy(flag_value(args, "local-ranks-filter"));
    for (int i = 0; i < procs; i++)
        hidden[i] = list != NULL;
    for (char *rest = list, *item; (item = strsep(&rest, ","));) {
        int64_t rank;
        if (hd_parse_count(item, 0, INT32_MAX, &rank, err) < 0)
            return hd_wrap(err, "--local-ranks-filter");
        if (rank < procs)
            hidden[rank] = false;
    }
    return 0;
}

/* Reads the flags about output. The job's procs must be set first. */
static int read_logs(const hd_args *args, hd_job *job, hd_error *err)
{
    int procs = (int)job->top.procs, redirected[HD_MOST_PROCS] = {0}, teed[HD_MOST_PROCS] = {0};
    bool hidden[HD_MOST_PROCS];
    if (read_streams(args, "redirects", procs, redirected, err) < 0 ||
        read_streams(args, "tee", procs, teed, err) < 0 ||
        read_filter(args, procs, hidden, err) < 0)
        return -1;
    for (int i = 0; i < procs; i++) {
        int muted = hidden[i] ? BOTH : redirected[i] & ~teed[i];
        const char *stream = muted == BOTH ? "std*" : muted == STDOUT ? "stdout" : "stderr";
        if (muted)
            hd_strings_take(&job->muted, procs > 1 ? hd_format("*.%d.%s", i, stream)
                                                   : hd_format("*.%s", stream));
    }
    const char *dir = flag_value(args, "log-dir");
    if (dir && hd_args_has(args, "store"))
        return hd_refuse(err, "give one of them", "--log-dir and --store both say where logs go");
    if (hd_equal(dir, "/dev/null"))
        return hd_refuse(err, "leave it out; `howdah rm` removes a run's record",
                         "--log-dir /dev/null cannot be honoured: logs are always recorded");
    return dir ? hd_option_set(job, NULL, hd_option_find("store", false, err), dir,
                               (hd_origin){"--log-dir"}, err)
               : 0;
}

/* torchrun's own defaults. */
enum { STATIC_PORT = 29500, C10D_PORT = 29400, TIMEOUT_MS = 600000, LAST_CALL_MS = 30000 };

static int read_count(const hd_args *args, torchrun_nodes *nodes, hd_error *err)
{
    HD_AUTO(text) char *range = hd_copy(flag_value(args, "nnodes") ?: "1");
    char *second = range;
    int64_t least, most;
    if (hd_parse_count(strsep(&second, ":"), 1, HD_MOST_TASKS, &least, err) < 0 ||
        hd_parse_count(second ?: range, least, HD_MOST_TASKS, &most, err) < 0)
        return hd_wrap(err, "--nnodes");
    /* No other node can find one that stands alone. */
    nodes->count = (int)(flag_is_on(args, "standalone") ? least : most);
    nodes->fewest = least < nodes->count ? (int)least : 0;
    return 0;
}

static int read_conf(const hd_args *args, torchrun_nodes *nodes, hd_error *err)
{
    hd_rendezvous *terms = &nodes->terms;
    HD_AUTO(text) char *list = hd_copy(flag_value(args, "rdzv-conf"));
    for (char *rest = list, *item; (item = strsep(&rest, ","));) {
        HD_AUTO(text) char *key = hd_text_trimmed(strsep(&item, "="));
        HD_AUTO(text) char *value = hd_text_trimmed(item ?: "");
        if (hd_equal(key, "timeout") || hd_equal(key, "join_timeout")) {
            if (hd_parse_duration(value, &terms->timeout_ms, err) < 0)
                return hd_wrap(err, "--rdzv-conf %s", key);
        } else if (hd_equal(key, "last_call_timeout")) {
            if (hd_parse_duration(value, &nodes->last_call_ms, err) < 0)
                return hd_wrap(err, "--rdzv-conf %s", key);
        } else if (hd_equal(key, "is_host") && *value && strchr("1tTyY0fFnN", *value)) {
            terms->hosting = strchr("1tTyY", *value) ? HD_HOST_YES : HD_HOST_NO;
        } else {
            return hd_refuse(err,
                             "it takes timeout, join_timeout and last_call_timeout in seconds, and "
                             "is_host=1 or 0",
                             "--rdzv-conf %.60s=%.60s cannot be honoured", key, value);
        }
    }
    return 0;
}

static char *without_brackets(const char *host, size_t len)
{
    return len > 1 && host[0] == '[' && host[len - 1] == ']' ? hd_copy_part(host + 1, len - 2)
                                                             : hd_copy_part(host, len);
}

/* Leaves the host NULL and the port 0 where they are not given. */
static int read_endpoint(const hd_args *args, torchrun_nodes *nodes, hd_error *err)
{
    const char *master = flag_value(args, "master-addr");
    const char *endpoint = flag_value(args, "rdzv-endpoint");
    int *port = &nodes->terms.port;
    if (flag_count(args, "master-port", 0, 65535, port, err) < 0)
        return -1;
    nodes->host = master ? without_brackets(master, strlen(master)) : NULL;
    if (!endpoint)
        return 0;
    const char *colon = hd_ends_with(endpoint, "]") ? NULL : strrchr(endpoint, ':');
    int64_t number = *port;
    if (colon && hd_parse_count(colon + 1, 0, 65535, &number, err) < 0)
        return hd_wrap(err, "--rdzv-endpoint's port");
    HD_AUTO(text)
    char *host = without_brackets(endpoint, colon ? (size_t)(colon - endpoint) : strlen(endpoint));
    if (!*host)
        return hd_refuse(err, "write HOST:PORT", "--rdzv-endpoint %s has no host", endpoint);
    if ((master && !hd_equal(host, nodes->host)) || (*port && *port != number))
        return hd_refuse(err, "give only one of them", "--%s and --rdzv-endpoint disagree",
                         *port && *port != number ? "master-port" : "master-addr");
    hd_replace(&nodes->host, host);
    *port = (int)number;
    return 0;
}

static int refuse_any(const hd_args *args, const char *const *flags, const char *reason,
                      hd_error *err)
{
    for (; *flags; flags++)
        if (flag_value(args, *flags))
            return hd_refuse(err, "leave it out", "--%s cannot be honoured %s", *flags, reason);
    return 0;
}

static int check_company(const hd_args *args, const hd_job *job, int nodes, hd_error *err)
{
    static const char *const by_hand[] = {"node-rank",     "master-addr", "master-port",
                                          "rdzv-endpoint", "local-addr",  "rdzv-conf",
                                          "secret-file",   NULL};
    if (job->engine)
        return refuse_any(args, by_hand, "with --on, where Howdah places and joins the nodes", err);
    if (nodes > 1 && flag_is_on(args, "standalone"))
        return hd_refuse(err, "leave one out, or add `--on local` to start all nodes here",
                         "--standalone is for one node, and --nnodes is %d", nodes);
    if (nodes > 1 && hd_args_has(args, "detach"))
        return hd_refuse(err, "use nohup, or let Howdah start the nodes with --on",
                         "--detach cannot be honoured for nodes that are started by hand");
    return 0;
}

static int read_local_address(const hd_args *args, torchrun_nodes *nodes, hd_error *err)
{
    const char *name = flag_value(args, "local-addr");
    if (!name)
        return 0;
    nodes->terms.local_address = nodes->local_address.text;
    if (hd_rendezvous_resolve(name, &nodes->local_address, err) == 0)
        return 0;
    return hd_refuse(err, "give this machine's address", "--local-addr %s", err->text);
}

static void set_number(hd_job *job, const char *name, int value)
{
    json_object_set_new(job->env, name, json_sprintf("%d", value));
}

static void plan_rendezvous(torchrun_nodes *nodes, bool is_static, hd_job *job)
{
    hd_rendezvous *terms = &nodes->terms;
    terms->host = nodes->host ?: "127.0.0.1";
    terms->port = terms->port ?: is_static ? STATIC_PORT : C10D_PORT;
    if (is_static)
        terms->node_rank = HD_MAX(terms->node_rank, 0);
    if (is_static && terms->hosting == HD_HOST_IF_HERE)
        terms->hosting = terms->node_rank == 0 ? HD_HOST_YES : HD_HOST_NO;
    hd_json_set_text(job->env, "TORCHELASTIC_RUN_ID", terms->id);
    /* The gang's time counts from the run's start, and so includes the wait for the nodes. */
    hd_fall_back(&job->start_timeout_ms, HD_START_TIMEOUT_MS);
    job->start_timeout_ms += terms->timeout_ms;
    job->last_call_ms = HD_MAX(nodes->last_call_ms, 1);
    if (nodes->fewest)
        hd_fall_back(&job->resize_interval_ms, 0);
    hd_rendezvous_attach(terms, job);
}

static void set_master(const torchrun_nodes *nodes, hd_job *job)
{
    const hd_rendezvous *terms = &nodes->terms;
    if (nodes->host || terms->local_address)
        hd_json_set_text(job->env, "MASTER_ADDR", terms->local_address ?: nodes->host);
    if (terms->port)
        set_number(job, "MASTER_PORT", terms->port);
}

static int read_nodes(const hd_args *args, hd_job *job, torchrun_nodes *nodes, hd_error *err)
{
    hd_rendezvous *terms = &nodes->terms;
    nodes->id = hd_copy(flag_value(args, "rdzv-id") ?: "none");
    nodes->role = hd_copy(flag_value(args, "role") ?: "default");
    *terms = (hd_rendezvous){
        .hosting = HD_HOST_IF_HERE,
        .id = nodes->id,
        .role = nodes->role,
        .node_rank = -1,
        .timeout_ms = job->start_timeout_ms == HD_UNSET ? TIMEOUT_MS : job->start_timeout_ms,
    };
    nodes->last_call_ms = LAST_CALL_MS;
    const char *backend = flag_value(args, "rdzv-backend") ?: "static";
    if (!hd_equal(backend, "static") && !hd_equal(backend, "c10d"))
        return hd_refuse(err, "use c10d, with one of the nodes as --rdzv-endpoint",
                         "--rdzv-backend %.60s cannot be honoured", backend);
    if (read_count(args, nodes, err) < 0 || check_company(args, job, nodes->count, err) < 0 ||
        flag_count(args, "node-rank", 0, nodes->count - 1, &terms->node_rank, err) < 0 ||
        flag_count(args, "max-restarts", 0, 10000, &nodes->restarts, err) < 0 ||
        read_conf(args, nodes, err) < 0 || read_endpoint(args, nodes, err) < 0 ||
        read_local_address(args, nodes, err) < 0)
        return -1;
    hd_json_set_text(job->env, "ROLE_NAME", terms->role);
    if (flag_value(args, "rdzv-id"))
        hd_json_set_text(job->env, "TORCHELASTIC_RUN_ID", terms->id);
    bool by_hand = nodes->count > 1 && !job->engine;
    if (by_hand && nodes->fewest && (hd_equal(backend, "static") || terms->node_rank >= 0))
        return hd_refuse(err, "use --rdzv-backend c10d without --node-rank, or give one number",
                         "--nnodes %d:%d cannot be honoured for nodes whose ranks are fixed",
                         nodes->fewest, nodes->count);
    job->top.instances = nodes->count; /* a profile's give way to torchrun's flags */
    job->top.fewest = nodes->fewest;
    job->restarts = nodes->restarts;
    /* As in torchrun, such an endpoint is no store's, so jobs on one machine may all name it. */
    bool meets_alone = !by_hand && flag_value(args, "rdzv-endpoint") &&
                       (hd_equal(backend, "c10d") || flag_is_on(args, "standalone"));
    if (meets_alone && !flag_value(args, "master-port"))
        terms->port = 0;
    if (meets_alone && !flag_value(args, "master-addr"))
        hd_replace(&nodes->host, NULL);
    if (by_hand)
        plan_rendezvous(nodes, hd_equal(backend, "static"), job);
    else
        set_master(nodes, job);
    const char *secret_file = by_hand ? flag_value(args, "secret-file") : NULL;
    return secret_file ? hd_job_set_flag(job, "secret-file", secret_file, err) : 0;
}

static int check_signals(const hd_args *args, hd_error *err)
{
    HD_AUTO(text) char *list = hd_copy(flag_value(args, "signals-to-handle"));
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
        const char *value = flag_value(args, table[i].flag);
        if (value && !hd_equal(value, table[i].harmless))
            return hd_refuse(err, table[i].hint, "--%s %.60s cannot be honoured", table[i].flag,
                             value);
    }
    /* An exit is seen at once, which is within any interval. */
    const char *interval = flag_value(args, "monitor-interval");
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
    const char *flag = "nproc-per-node", *word = flag_value(args, flag);
    bool here = !hd_engine_traits_of(job->engine).is_remote;
    bool either = hd_equal(word, "auto"), gpu = hd_equal(word, "gpu"), cpu = hd_equal(word, "cpu");
    int procs = either || gpu ? count_gpus(job, here) : cpu ? 0 : 1;
    if (!procs && !gpu)
        procs = job->top.cores != HD_UNSET ? (int)job->top.cores : here ? hd_process_cores() : 0;
    if (!procs)
        return hd_refuse(err,
                         here ? "check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
                              : "say how many each node gets, with --gpus or --cores",
                         "--%s %s finds none", flag, word);
    if (!either && !gpu && !cpu && flag_count(args, flag, 1, HD_MOST_PROCS, &procs, err) < 0)
        return hd_hint(err, "give a number from 1 to %d, or auto, cpu or gpu", HD_MOST_PROCS);
    job->top.procs = HD_MIN(procs, HD_MOST_PROCS);
    const char *threads = "OMP_NUM_THREADS";
    if (procs > 1 && job->top.cores == HD_UNSET && !json_object_get(job->env, threads) &&
        !(here && getenv(threads)))
        hd_json_set_text(job->env, threads, "1");
    if (flag_is_on(args, "virtual-local-rank"))
        hd_json_set_text(job->env, "LOCAL_RANK", "0");
    return 0;
}

static int read_command(const hd_args *args, hd_job *job, hd_error *err)
{
    bool by_path = flag_is_on(args, "run-path"), module = flag_is_on(args, "module");
    bool direct = flag_is_on(args, "no-python") && !by_path;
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
    HD_AUTO(torchrun_nodes) torchrun_nodes nodes = {0};
    /* A command line that was written for torchrun means the same on every account. */
    hd_settings_part part = hd_args_has(args, "profile") ? HD_SETTINGS_ALL : HD_SETTINGS_STORE;
    if (refuse_unsupported(args, err) < 0 || hd_settings_apply(job, part, err) < 0 ||
        apply_own_flags(args, job, err) < 0 || read_command(args, job, err) < 0 ||
        read_procs(args, job, err) < 0 || read_nodes(args, job, &nodes, err) < 0 ||
        read_logs(args, job, err) < 0)
        return -1;
    hd_cli_hide_secrets(args);
    hd_start_options options = hd_cli_start_options(args);
    options.offers_input = true;
    return hd_client_start(job, options, err);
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
    {"rdzv-conf", 0, "KEY=VALUE,...", "timeout, join_timeout, last_call_timeout, is_host"},
    {"secret-file", 0, "FILE", "the nodes that you start authenticate with this file's content"},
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
    HD_PROFILE_FLAG,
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
