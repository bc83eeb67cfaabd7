#include "agent/preload/preloader.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/preload/fork_server.h"
#include "agent/process/hooks.h"
#include "agent/uplink/uplink.h"
#include "base/clock.h"
#include "base/file.h"

enum {
    /* Outside a sweep, the server takes no CPU time from a start: it loads only once the program
     * has imported nothing for this long, and forks standbys this long after a restart. */
    SETTLE_MS = 2000,
    LOOK_MS = 100,
    RARE_LOOK_MS = 2000, /* at a log that has stopped growing */
    /* After this long, an import that takes some seconds from a first attempt is about 1% of it. */
    LONGEST_PAUSE_MS = 600000,
    LONGEST_LOG = 5 << 20, /* with its last entry */
    MOST_STANDBYS = 16,
    MOST_WASTED_SERVERS = 3,
    MOST_PERCENT_OF_LIMIT = 80,
};

struct hd_preloader {
    const hd_agent_context *agent;
    char *program, *workdir;
    hd_strings head; /* the command up to the script; empty if it is not Python's */
    bool own_session;
    hd_env variables; /* those of the process that logs */

    char *log;
    off_t log_size, loaded_size;
    int64_t log_grew_ms;
    struct event *look;

    hd_fork_server *server;
    int limit;    /* how many of the log's entries may be repeated; with 0, it has given up */
    char *reason; /* why a start is cold, or partly so */
    int wasted;   /* servers that went stale since the last warm start */
    bool has_started, has_explained;
    bool is_paused; /* for want of a free core */
    int64_t created_ms;
};

int hd_python_first_argument(char *const *argv)
{
    if (!hd_starts_with(hd_path_name(argv[0]), "python"))
        return 0;
    for (int i = 1; argv[i]; i++) {
        const char *word = argv[i];
        if (*word != '-')
            return i + 1;
        if (hd_equal(word, "-m"))
            return argv[i + 1] ? i + 2 : 0;
        if (word[1] == 'W' || word[1] == 'X')
            i += !word[2] && argv[i + 1];
        else if (!word[1] || word[1 + strspn(word + 1, "bBOPqsu")])
            return 0;
    }
    return 0;
}

static bool is_sweep(const hd_preloader *self)
{
    return self->agent->node->job->lanes;
}

/* 0 for none. */
static int64_t memory_limit_of(const hd_agent_context *agent)
{
    if (agent->role->memory_mib != HD_UNSET)
        return agent->role->memory_mib * HD_MIB;
    return hd_engine_traits_of(agent->node->job->engine).default_mib_per_process *
           agent->role->procs * HD_MIB;
}

static void end_server(hd_preloader *self)
{
    hd_fork_server_free(HD_TAKE(self->server));
    self->loaded_size = 0;
}

static void give_up(hd_preloader *self, const char *why)
{
    end_server(self);
    self->limit = 0;
    free(self->reason);
    self->reason = hd_format("nothing is preloaded, since %s", why);
}

void hd_preloader_send_log(const hd_preloader *self)
{
    const hd_agent_context *agent = self->agent;
    const hd_job *job = agent->node->job;
    if (!job->spares || !agent->node->remote || !self->server ||
        !hd_fork_server_has_imports(self->server) ||
        agent->run_slot != hd_job_main_role(job)->first_slot)
        return;
    size_t len;
    hd_error ignored; /* the spares then start cold */
    HD_AUTO(text) char *log = hd_file_read(self->log, LONGEST_LOG, &len, &ignored);
    HD_AUTO(json) json_t *bytes = log ? hd_must(json_stringn_nocheck(log, len)) : NULL;
    if (bytes)
        hd_uplink_send(agent->uplink, HD_MESSAGE(HD_MSG_IMPORT_LOG, .share.payload = bytes));
}

static void start_over(hd_preloader *self)
{
    end_server(self);
    self->limit = INT_MAX;
    free(HD_TAKE(self->reason));
}

static void on_outcome(void *context, hd_fork_server_outcome outcome, int entry, const char *reason)
{
    hd_preloader *self = context;
    if (*reason && (outcome == HD_FORK_SERVER_UNSAFE || !self->reason))
        hd_replace(&self->reason, reason);
    if (outcome == HD_FORK_SERVER_FAILED) {
        give_up(self, "howdah-preload failed or was killed");
    } else if (outcome == HD_FORK_SERVER_UNSAFE) {
        end_server(self);
        self->limit = HD_MIN(entry, self->limit - 1);
    } else if (outcome == HD_FORK_SERVER_STALE && ++self->wasted == MOST_WASTED_SERVERS) {
        give_up(self, "the code or the installed packages keep changing");
    } else if (outcome == HD_FORK_SERVER_STALE) {
        start_over(self);
        unlink(self->log);
        self->log_size = 0;
    } else {
        hd_preloader_send_log(self);
    }
    hd_loop_after(self->look, LOOK_MS);
}

static void set_packages(const hd_job *job, hd_env *env)
{
    HD_AUTO(text) char *names = hd_strings_join(&job->preload, " ");
    hd_env_set(env, "HOWDAH_IMPORT_PACKAGES", names);
}

static int count_standbys(const hd_agent_context *agent)
{
    const hd_agent_node *node = agent->node;
    /* YARN adds up the resident sizes of a container's processes, shared pages and all. */
    if (node->remote && memory_limit_of(agent))
        return 0;
    size_t slots = hd_job_has_own_workdir(node->job) ? 1 : node->setup->grant_count;
    return (int)HD_MIN((int64_t)slots * agent->role->procs, MOST_STANDBYS);
}

static void start_server(hd_preloader *self)
{
    const hd_agent_node *node = self->agent->node;
    HD_AUTO(env) hd_env env = {0};
    hd_strings_extend(&env.changes, &self->variables.changes);
    HD_AUTO(text) char *task = hd_format("%d %s", self->limit, self->log);
    hd_env_set(&env, "HOWDAH_FORK_SERVER", task);
    set_packages(node->job, &env);
    HD_AUTO(memory) char **envp = hd_env_list(&env);
    hd_spawn python = {self->program, self->head.items, envp, self->workdir,
                       .own_session = self->own_session};
    self->server = hd_fork_server_new(
        &(hd_fork_server_setup){node, &python, count_standbys(self->agent),
                                is_sweep(self) ? 0 : SETTLE_MS, on_outcome, self});
    if (!self->server)
        give_up(self, strerror(errno));
}

static void look_at_log(hd_preloader *self)
{
    int64_t now_ms = hd_clock_steady_ms();
    struct stat info;
    if (self->limit && stat(self->log, &info) == 0 && info.st_size != self->log_size) {
        self->log_size = info.st_size;
        self->log_grew_ms = now_ms;
    }
    bool is_due = !self->is_paused && (is_sweep(self) || now_ms - self->log_grew_ms >= SETTLE_MS);
    if (self->limit && self->log_size && !self->head.count)
        give_up(self, "the command is not `python SCRIPT` or `python -m MODULE`");
    if (self->limit && self->log_size && is_due && !self->server)
        start_server(self);
    if (self->server && self->log_size != self->loaded_size && is_due &&
        hd_fork_server_load(self->server))
        self->loaded_size = self->log_size;
    bool is_active = self->log_size != self->loaded_size || now_ms - self->log_grew_ms < SETTLE_MS;
    if (self->limit)
        hd_loop_after(self->look, is_active ? LOOK_MS : RARE_LOOK_MS);
}

HD_CALLBACK(on_look)
{
    look_at_log(context);
}

static void set_paused(hd_preloader *self, bool is_paused)
{
    self->is_paused = is_paused;
    if (self->server)
        hd_fork_server_set_paused(self->server, is_paused);
}

/* A low priority would be simpler, but only root could give the forked processes theirs back. */
void hd_preloader_pace(hd_preloader *self, double free_cores)
{
    /* An import that is under way takes a core, and has slowed the processes unless more was free.
     */
    bool is_importing = !self->is_paused && self->server && hd_fork_server_is_loading(self->server);
    set_paused(self, free_cores < (is_importing ? 1.1 : 0.5) && self->agent->attempt == 0 &&
                         !is_sweep(self) &&
                         hd_clock_steady_ms() - self->created_ms < LONGEST_PAUSE_MS);
}

void hd_preloader_take_log(hd_preloader *self, const hd_env *env, const char *log, size_t len)
{
    size_t known_len;
    hd_error ignored; /* it starts cold */
    HD_AUTO(text) char *known = hd_file_read(self->log, LONGEST_LOG, &known_len, &ignored);
    if (known && (known_len > len || memcmp(known, log, known_len) != 0))
        start_over(self);
    if (hd_file_replace(self->log, log, len, 0600, &ignored) < 0)
        return;
    hd_drop_env(&self->variables);
    hd_strings_extend(&self->variables.changes, &env->changes);
    self->log_size = (off_t)len;
    self->log_grew_ms = hd_clock_steady_ms() - SETTLE_MS;
    look_at_log(self);
}

hd_preloader *hd_preloader_new(const hd_agent_context *agent, const hd_spawn *spawn, int number)
{
    hd_preloader *self = HD_NEW(hd_preloader);
    HD_AUTO(text) char *name = hd_format("%d-%d", getpid(), number);
    *self = (hd_preloader){
        .agent = agent,
        .program = hd_copy(spawn->program),
        .workdir = hd_copy(spawn->workdir),
        .own_session = spawn->own_session,
        .log = hd_hooks_path(agent->node, name, "imports"),
        .log_grew_ms = hd_clock_steady_ms(),
        .look = hd_loop_timer(agent->node->loop, on_look, self),
        .limit = INT_MAX,
        .created_ms = hd_clock_steady_ms(),
    };
    for (int i = 0; i < hd_python_first_argument(spawn->argv); i++)
        hd_strings_add(&self->head, spawn->argv[i]);
    return self;
}

void hd_preloader_free(hd_preloader *self)
{
    end_server(self);
    unlink(self->log);
    event_free(self->look);
    hd_strings_clear(&self->head);
    hd_drop_env(&self->variables);
    free(self->program);
    free(self->workdir);
    free(self->log);
    free(self->reason);
    free(self);
}

bool hd_preloader_serves(const hd_preloader *self, const hd_agent_context *agent,
                         const hd_spawn *spawn)
{
    bool is_same = hd_equal(self->agent->role->name, agent->role->name) &&
                   hd_equal(self->program, spawn->program) &&
                   hd_equal(self->workdir, spawn->workdir) &&
                   (int)self->head.count == hd_python_first_argument(spawn->argv);
    for (size_t i = 0; is_same && i < self->head.count; i++)
        is_same = hd_equal(self->head.items[i], spawn->argv[i]);
    return is_same;
}

static void explain_once(hd_preloader *self)
{
    const hd_agent_context *agent = self->agent;
    if (!self->reason || self->has_explained || agent->run_slot >= agent->job->slot_count ||
        agent->slot != agent->role->first_slot)
        return;
    self->has_explained = true;
    HD_AUTO(text) char *message = hd_format("for the role %s, %s", agent->role->name, self->reason);
    hd_uplink_send(agent->uplink, HD_MESSAGE(HD_MSG_NOTICE, .notice = {message, .is_news = true}));
}

static pid_t start_warm(hd_preloader *self, const hd_spawn *spawn)
{
    /* The server's sys.stdin was made for /dev/null, which can seek. */
    if (spawn->stdin_fd && self->server && !self->reason)
        self->reason = hd_copy("nothing is preloaded in a process that reads --stdin");
    if (!self->server || spawn->stdin_fd)
        return 0;
    pid_t pid = hd_fork_server_start(self->server, spawn, (int)self->head.count);
    self->wasted = pid ? 0 : self->wasted;
    return pid;
}

/* A warm process logs too, since a program that resumes may import more. */
static pid_t start_logging(hd_preloader *self, const hd_env *env, const hd_spawn *spawn)
{
    hd_drop_env(&self->variables);
    hd_strings_extend(&self->variables.changes, &env->changes);
    HD_AUTO(env) hd_env logging = {0};
    hd_strings_extend(&logging.changes, &env->changes);
    hd_env_set(&logging, "HOWDAH_IMPORT_LOG", self->log);
    set_packages(self->agent->node->job, &logging);
    HD_AUTO(memory) char **envp = hd_env_list(&logging);
    hd_spawn with_log = *spawn;
    with_log.envp = envp;
    pid_t pid = start_warm(self, &with_log) ?: hd_process_spawn(&with_log);
    hd_loop_after(self->look, LOOK_MS);
    return HD_MAX(pid, 0); /* exec tries again, and explains its failure */
}

pid_t hd_preloader_start(hd_preloader *self, const hd_agent_context *agent, int proc,
                         const hd_env *env, const hd_spawn *spawn)
{
    bool leads = agent == self->agent && proc == 0;
    set_paused(self, false);
    if (leads && self->has_started && !self->server)
        look_at_log(self);
    pid_t pid = leads && self->limit ? start_logging(self, env, spawn) : start_warm(self, spawn);
    if (self->has_started && (agent->attempt || agent->turn > 1))
        explain_once(self);
    self->has_started = true;
    return pid;
}

void hd_preloader_check_memory(hd_preloader *self, const hd_agent_context *agent,
                               int64_t resident_bytes)
{
    int64_t limit = memory_limit_of(agent);
    if (!self->server || !limit || !hd_equal(self->agent->role->name, agent->role->name) ||
        !hd_equal(self->workdir, agent->workdir))
        return;
    if (resident_bytes + hd_fork_server_resident_bytes(self->server) >
        limit / 100 * MOST_PERCENT_OF_LIMIT)
        give_up(self, "the task leaves too little of its memory free; a higher --memory allows it");
}
