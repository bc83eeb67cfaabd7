#include "agent/workspace/workspace.h"

#include <errno.h>
#include <string.h>

#include "agent/process/subprocess_job.h"
#include "agent/workspace/pyenv.h"
#include "agent/workspace/workdir.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "env/layer/manifest.h"
#include "env/scan/editable.h"
#include "fs/http/retry.h"
#include "job/attachment.h"

enum { RETRY_MS = 500 };

struct hd_workspace {
    const hd_agent_node *node;
    int slot;
    hd_workspace_ready *ready;
    void *context;
    hd_subprocess_job *job; /* while it is being prepared */
    bool is_ready;

    char *dir, *python;
    bool has_code;
    json_t *pyenv;  /* what pyenv.h prepared, or NULL */
    json_t *placed; /* what workdir.h put in dir, or NULL */
    int *holds;     /* locks that keep gc from what is in the cache */
    size_t hold_count;
};

static char *workdir_name(const hd_workspace *self)
{
    return hd_cache_work_name(self->node->run->id,
                              hd_job_task_name(self->node->job, self->slot).text);
}

static int hold(hd_workspace *workspace, const hd_cache *cache, const char *area, const char *name,
                hd_error *err)
{
    int fd = hd_cache_hold(cache, area, name, err);
    if (fd < 0)
        return -1;
    workspace->holds = hd_resize(workspace->holds, workspace->hold_count + 1, sizeof fd);
    workspace->holds[workspace->hold_count++] = fd;
    return 0;
}

/* Keeps gc from all that the slot uses. It does not wait for a gc, which would stop the agent. */
static int hold_all(hd_workspace *self, hd_error *err)
{
    const hd_job *job = self->node->job;
    HD_AUTO(cache) hd_cache *cache = hd_cache_open_for_holds(err);
    HD_AUTO(text) char *workdir = workdir_name(self);
    if (!cache || (hd_job_has_own_workdir(job) && !self->node->remote &&
                   hold(self, cache, "work", workdir, err) < 0))
        return -1;
    HD_AUTO(strings) hd_strings shared = {0};
    if (job->pyenv)
        hd_strings_add(&shared, job->pyenv);
    hd_strings_extend(&shared, &job->files);
    hd_strings_extend(&shared, &job->archives);
    for (size_t i = 0; i < shared.count; i++) {
        HD_AUTO(attachment) hd_attachment one = hd_attachment_parse(shared.items[i]);
        const char *digest = hd_reference_parse(one.source, err);
        if (!digest || hold(self, cache, "envs", digest, err) < 0)
            return -1;
    }
    return 0;
}

static json_t *try_localizing(const hd_workspace *self, hd_error *err)
{
    const hd_job *job = self->node->job;
    HD_AUTO(cache) hd_cache *cache = hd_cache_open(err);
    if (!cache)
        return NULL;
    HD_AUTO(text) char *name = workdir_name(self);
    HD_AUTO(text)
    char *dir = !hd_job_has_own_workdir(job) ? NULL
                : self->node->remote         ? hd_path_join(self->node->remote->scratch, "work")
                                             : hd_cache_path(cache, "work", name, "");
    if (dir && ((!self->node->remote && hd_workdir_move_aside(dir, err) < 0) ||
                hd_workdir_fill(cache, job, dir, err) < 0))
        return NULL;
    json_t *pyenv =
        job->pyenv ? hd_pyenv_prepare(cache, job, hd_job_role_of(job, self->slot), err) : NULL;
    if (job->pyenv && !pyenv)
        return NULL;
    return json_pack("{s:o, s:o*, s:o*}", "dir", hd_json_string(dir), "pyenv", pyenv, "placed",
                     dir && !self->node->remote ? hd_workdir_survey(dir) : NULL);
}

/* A filesystem soon gives up on an address that has never answered. The client has just used the
 * store, though, so here a refusal is more likely an outage than a mistake. */
static json_t *localize(void *context, hd_error *err)
{
    int64_t began_ms = hd_clock_steady_ms(), patience_ms;
    if (hd_retry_patience(&patience_ms, err) < 0)
        return NULL;
    json_t *result;
    while (!(result = try_localizing(context, err)) && err->cause == EAGAIN &&
           hd_clock_steady_ms() - began_ms < patience_ms)
        hd_clock_sleep_ms(RETRY_MS);
    return result;
}

static void on_localized(void *context, const json_t *result, const hd_error *problem)
{
    hd_workspace *self = context;
    hd_subprocess_job_free(HD_TAKE(self->job));
    hd_error err;
    /* A gc that was under way may have removed the files that were held before. */
    if (problem || hold_all(self, &err) < 0) {
        self->ready(self->context, problem ?: &err);
        return;
    }
    const char *dir = hd_json_text(result, "dir", NULL);
    if (dir) {
        hd_replace(&self->dir, dir);
        self->placed = json_incref(json_object_get(result, "placed"));
        self->has_code = self->node->job->code;
    }
    self->pyenv = json_incref(json_object_get(result, "pyenv"));
    if (self->pyenv)
        hd_replace(&self->python, hd_json_text(self->pyenv, "python", NULL));
    self->is_ready = true;
    self->ready(self->context, NULL);
}

hd_workspace *hd_workspace_new(const hd_agent_node *node, int slot)
{
    hd_workspace *self = HD_NEW(hd_workspace);
    *self = (hd_workspace){node, slot, .dir = hd_copy(node->job->workdir),
                           .python = hd_copy(node->job->python)};
    return self;
}

void hd_workspace_prepare(hd_workspace *self, hd_workspace_ready *ready, void *context)
{
    const hd_agent_node *node = self->node;
    self->ready = ready;
    self->context = context;
    hd_error err;
    if (!node->job->pyenv && !hd_job_has_own_workdir(node->job)) {
        self->is_ready = true;
        ready(context, NULL);
    } else if (hold_all(self, &err) < 0 || !(self->job = hd_subprocess_job_start(
                                                 node->processes, "howdah-unpack", node->run->id,
                                                 localize, on_localized, self, &err))) {
        ready(context, &err);
    }
}

bool hd_workspace_is_ready(const hd_workspace *workspace)
{
    return workspace && workspace->is_ready;
}

const char *hd_workspace_dir(const hd_workspace *workspace)
{
    return workspace->dir;
}

const char *hd_workspace_python(const hd_workspace *workspace)
{
    return workspace->python;
}

/* Relative entries are made absolute, so that they hold for a child in another directory. */
static void wire_python_path(const char *dir, hd_env *env)
{
    HD_AUTO(text) char *old = hd_copy(hd_env_get(env, "PYTHONPATH"));
    HD_AUTO(strings) hd_strings entries = {0};
    hd_strings_add(&entries, dir);
    for (char *rest = old, *entry; (entry = strsep(&rest, ":"));)
        if (!hd_equal(entry, "."))
            hd_strings_take(&entries, hd_path_join(*entry && *entry != '/' ? dir : "", entry));
    HD_AUTO(text) char *list = hd_strings_join(&entries, ":");
    hd_env_set(env, "PYTHONPATH", list);
}

void hd_workspace_wire(const hd_workspace *workspace, hd_env *env)
{
    hd_env_set(env, "PWD", workspace->dir);
    if (workspace->pyenv)
        hd_pyenv_wire(workspace->pyenv, env);
    if (workspace->has_code)
        hd_env_set(env, HD_CODE_DIR_VARIABLE, workspace->dir);
    if (workspace->has_code && !strchr(workspace->dir, ':'))
        wire_python_path(workspace->dir, env);
}

void hd_workspace_free(hd_workspace *workspace, bool is_saved)
{
    if (!workspace)
        return;
    hd_subprocess_job_free(workspace->job);
    hd_error ignored; /* whatever stays is left to gc */
    /* We may be ended before a large one has gone, and the rest must not pass for unsaved files. */
    HD_AUTO(text) char *saved = is_saved ? hd_format("%s.saved", workspace->dir) : NULL;
    if (workspace->placed && saved)
        hd_tree_remove(rename(workspace->dir, saved) == 0 ? saved : workspace->dir, &ignored);
    else if (workspace->placed)
        hd_workdir_prune(workspace->dir, workspace->placed);
    for (size_t i = 0; i < workspace->hold_count; i++)
        close(workspace->holds[i]);
    free(workspace->holds);
    json_decref(workspace->pyenv);
    json_decref(workspace->placed);
    free(workspace->dir);
    free(workspace->python);
    free(workspace);
}
