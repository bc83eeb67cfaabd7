/* A framework's companion: a process that serves one slot's children, from before they start until
 * the last has gone. It lets SIGTERM pass, since they may need it in order to end well. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/node.h"
#include "base/process.h"
#include "base/scratch.h"

struct hd_companion_process {
    pid_t pid; /* 0 once it is reaped */
    hd_scratch scratch;
    json_t *order;
    FILE *answer;
    struct event *answered;
    json_t *variables; /* for each child */
};

static void fail(hd_agent *agent, const char *what, const char *hint)
{
    HD_AUTO(text)
    char *message = hd_format("has no %s: %s", agent->node->framework->companion->name, what);
    hd_agent_tell(agent, hd_fault_message(HD_FAULT_SETUP, message, hint));
}

static json_t *open_companion(hd_agent *agent)
{
    const hd_node *node = agent->node;
    const struct hd_companion_process *self = agent->companion;
    hd_child first = {agent, .name = hd_job_process_name(agent->job, agent->slot, 0)};
    /* Both are in use for as long as this process lives. */
    static hd_env env;
    hd_child_environment(&first, self->order, &env);
    environ = hd_env_list(&env);
    hd_member member = hd_child_member(&first, self->order, getenv("HOWDAH_LOGDIR"));

    json_t *variables = hd_must(json_array());
    for (int i = 0; i < agent->role->procs; i++)
        json_array_append_new(variables, json_object());
    hd_error err;
    /* A program that is missing is reported when the children start. */
    const hd_program *program = hd_agent_find_program(agent, &env, &err);
    if (!program || node->framework->companion->open(&member, program->path, self->scratch.path,
                                                     variables, &err) == 0)
        return json_pack("{so}", "variables", variables);
    return json_pack("{so so}", "text", hd_json_string(err.text), "hint", hd_json_string(err.hint));
}

static void accompany(hd_agent *agent, int answer)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    HD_AUTO(json) json_t *said = open_companion(agent);
    /* This fails if the agent died before the line above. */
    if (json_dumpfd(said, answer, JSON_COMPACT) < 0)
        _exit(HD_EXIT_FAILURE);
    for (close(answer);;)
        pause();
}

static void on_answer(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    hd_agent *agent = context;
    struct hd_companion_process *self = agent->companion;
    if (what & EV_TIMEOUT) {
        fail(agent, "it was not ready within --start-timeout", NULL);
        return;
    }
    /* The answer is written in one go, so this does not wait. Without one, its exit tells why. */
    HD_AUTO(json) json_t *answer = json_loadf(self->answer, JSON_DISABLE_EOF_CHECK, NULL);
    hd_drop_file(&self->answer);
    self->answer = NULL;
    if (!answer || agent->order != HD_ORDER_START || agent->leave_by_ms)
        return;
    if ((self->variables = json_incref(json_object_get(answer, "variables"))))
        hd_agent_start_children(agent, self->order);
    else
        fail(agent, hd_json_text(answer, "text", ""), hd_json_text(answer, "hint", NULL));
}

static int start(hd_agent *agent, struct hd_companion_process *self, hd_error *err)
{
    const hd_node *node = agent->node;
    int ends[2];
    if (hd_scratch_make(&self->scratch, node->setup->run->id, err) < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return hd_fail(err, errno, "check `ulimit -n`", "opening a pipe");
    self->answer = hd_must(fdopen(ends[0], "r"));
    HD_AUTO(fd) int theirs = ends[1];
    pid_t pid =
        hd_process_fork_role(node->framework->companion->role, node->setup->run->id, theirs, err);
    if (pid == 0)
        accompany(agent, theirs);
    if (pid < 0)
        return -1;
    self->pid = pid;
    self->answered = hd_must(event_new(node->loop, ends[0], EV_READ, on_answer, agent));
    hd_loop_after(self->answered, node->job->start_timeout_ms);
    return 0;
}

void hd_companion_start(hd_agent *agent, const json_t *order)
{
    struct hd_companion_process *self = agent->companion = HD_NEW(struct hd_companion_process);
    self->order = hd_must(json_deep_copy(order));
    hd_error err;
    if (start(agent, self, &err) < 0)
        fail(agent, err.text, err.hint);
}

json_t *hd_companion_variables(const hd_child *child)
{
    const struct hd_companion_process *self = child->agent->companion;
    return self ? json_array_get(self->variables, child->proc) : NULL;
}

bool hd_companion_exited(hd_agent *agent, pid_t pid, int wait_status)
{
    if (!agent->companion || agent->companion->pid != pid)
        return false;
    agent->companion->pid = 0;
    HD_AUTO(text)
    char *end = hd_process_describe_end(wait_status), *how = hd_format("it %s", end);
    if (!hd_agent_is_stopping(agent))
        fail(agent, how, NULL);
    return true;
}

void hd_companion_end(hd_agent *agent)
{
    struct hd_companion_process *self = HD_TAKE(agent->companion);
    if (!self)
        return;
    /* It is reaped as a stray. */
    if (self->pid)
        kill(self->pid, SIGKILL);
    hd_scratch_remove(&self->scratch);
    hd_loop_drop(&self->answered);
    hd_drop_file(&self->answer);
    json_decref(self->order);
    json_decref(self->variables);
    free(self);
}
