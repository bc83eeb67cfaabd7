#include "engine/kubernetes/job_state.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/lock.h"
#include "engine/kubernetes/manifest.h"
#include "engine/kubernetes/pod.h"
#include "engine/kubernetes/reasons.h"
#include "fs/url.h"

#define NOT_RUNNING "status.phase!%3DRunning,status.phase!%3DSucceeded"

/* A client asks many times a second while it waits, and `ls` asks about many runs. */
enum { ALIVE_FOR_MS = 1000, UNREACHABLE_FOR_MS = 10000 };

static hd_lock lock;
static json_t *recent; /* by Job or by server: "until_ms", and "news" */

json_t *hd_kube_handle(const hd_kube_api *api, const char *id, const char *uid)
{
    return hd_must(json_pack("{ss+ ss so so so ss}", "application", HD_KUBE_PREFIX, id, "uid", uid,
                             "server", hd_json_string(api->url), "context",
                             hd_json_string(api->context), "namespace",
                             hd_json_string(api->namespace), "tunnel", "kubernetes"));
}

static const char *job_of(const json_t *handle)
{
    return hd_json_text(handle, "application", "");
}

static const char *id_of(const json_t *handle)
{
    return job_of(handle) + strlen(HD_KUBE_PREFIX);
}

int hd_kube_open_handle(const json_t *handle, hd_kube_api *api, hd_error *err)
{
    if (!hd_starts_with(job_of(handle), HD_KUBE_PREFIX) || !hd_is_run_id(id_of(handle)))
        return hd_fail(err, 0, NULL, "the run's lease names no Job");
    return hd_kube_api_open(api, hd_kube_text(handle, "context"), true,
                            hd_kube_text(handle, "namespace"), err);
}

/* The cause is ENOENT only if this is the run's own cluster. */
static json_t *get_job(const hd_kube_api *api, const json_t *handle, bool is_tried_once,
                       hd_error *err)
{
    json_t *job = hd_kube_api_call(
        api, &(hd_kube_call){"GET", "jobs", job_of(handle), .is_tried_once = is_tried_once}, err);
    const char *server = hd_json_text(handle, "server", "");
    if (!job && err->cause == ENOENT && !hd_equal(server, api->url)) {
        HD_AUTO(text) char *shown = hd_url_shown(server);
        hd_fail(err, 0, "switch to a context for that cluster",
                "the run is on the cluster at %s, and kubeconfig leads to %s", shown, api->url);
    }
    return job;
}

static bool recall(const char *key, char **news)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    const json_t *entry = json_object_get(recent, key);
    if (hd_clock_steady_ms() >= hd_json_int(entry, "until_ms", 0))
        return false;
    *news = hd_copy(hd_json_text(entry, "news", NULL));
    return true;
}

static void remember(const char *key, const char *news, int64_t for_ms)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    recent = recent ?: hd_must(json_object());
    json_object_set_new(recent, key,
                        json_pack("{sI so}", "until_ms", (json_int_t)hd_clock_steady_ms() + for_ms,
                                  "news", hd_json_string(news)));
}

static bool has_condition(const json_t *job, const char *type)
{
    const json_t *condition = hd_kube_find(hd_kube_at(job, "status.conditions"), "type", type);
    return hd_equal(hd_kube_text(condition, "status"), "True");
}

static hd_job_state state_of_absent_job(const hd_kube_api *api, const json_t *handle, char **news)
{
    HD_AUTO(json) json_t *events = hd_kube_events_of(api, job_of(handle));
    bool has_failed = hd_kube_find(events, "reason", "BackoffLimitExceeded") ||
                      hd_kube_find(events, "reason", "DeadlineExceeded");
    *news = hd_format("its Job %s %s", job_of(handle), has_failed ? "failed" : "was deleted");
    return has_failed ? HD_JOB_STATE_DEAD : HD_JOB_STATE_KILLED;
}

/* A coordinator's pod that ended by itself with an error, rather than by a signal; or NULL. */
static const json_t *find_failed_coordinator(const json_t *pods, const json_t *handle)
{
    const json_t *pod;
    HD_EACH_ITEM (pods, pod) {
        int64_t status = hd_json_int(hd_kube_termination(pod), "exitCode", 0);
        if (status && status <= 128 && !hd_kube_at(pod, "metadata.deletionTimestamp") &&
            hd_kube_find(hd_kube_at(pod, "metadata.ownerReferences"), "name", job_of(handle)))
            return pod;
    }
    return NULL;
}

static hd_job_state state_of_job(const hd_kube_api *api, const json_t *handle, const json_t *job,
                                 char **news)
{
    HD_AUTO(json) json_t *pods = hd_kube_list_of_run(api, "pods", id_of(handle), NOT_RUNNING);
    const json_t *failed = find_failed_coordinator(pods, handle);
    bool has_failed = has_condition(job, "Failed");
    /* If the first coordinator cannot even begin, its replacements would fare no better. */
    if (failed && (has_failed || !json_object_get(handle, "pod"))) {
        HD_AUTO(text)
        char *words =
            hd_kube_explain_end(api, hd_json_text(json_object_get(failed, "metadata"), "name", ""),
                                failed, &(hd_fault_kind){HD_FAULT_LOST});
        *news = words ? hd_format("it %s", words) : NULL;
        if (words || has_failed)
            return HD_JOB_STATE_DEAD;
    }
    *news = has_failed ? hd_copy("Kubernetes has given up its Job")
                       : hd_kube_explain_wait(api, id_of(handle), pods);
    if (!*news && !json_object_get(handle, "pod"))
        *news = hd_copy("its pods are starting");
    return has_failed || has_condition(job, "Complete") ? HD_JOB_STATE_DEAD : HD_JOB_STATE_ALIVE;
}

hd_job_state hd_kube_job_state(const json_t *handle, char **news)
{
    hd_kube_api api;
    hd_error err;
    if (hd_kube_open_handle(handle, &api, &err) < 0) {
        *news = hd_copy(err.text);
        return HD_JOB_STATE_UNKNOWN;
    }
    if (recall(job_of(handle), news))
        return HD_JOB_STATE_ALIVE;
    if (recall(api.url, news))
        return HD_JOB_STATE_UNKNOWN;
    HD_AUTO(json) json_t *job = get_job(&api, handle, true, &err);
    if (job ? hd_kube_at(job, "metadata.deletionTimestamp") != NULL : err.cause == ENOENT)
        return state_of_absent_job(&api, handle, news);
    if (!job) {
        *news = hd_copy(err.text);
        if (err.cause == ETIMEDOUT || err.cause == ECONNREFUSED)
            remember(api.url, *news, UNREACHABLE_FOR_MS);
        return HD_JOB_STATE_UNKNOWN;
    }
    hd_job_state state = state_of_job(&api, handle, job, news);
    if (state == HD_JOB_STATE_ALIVE)
        remember(job_of(handle), *news, ALIVE_FOR_MS);
    return state;
}

char *hd_kube_explain_loss(const json_t *handle, const char *place, hd_fault_kind *kind)
{
    hd_kube_api api;
    hd_error ignored; /* a pod that was evicted is gone, and only its events are left */
    if (hd_kube_open_handle(handle, &api, &ignored) < 0)
        return NULL;
    HD_AUTO(json)
    json_t *pod = hd_kube_api_call(&api, &(hd_kube_call){"GET", "pods", place}, &ignored);
    return hd_kube_explain_end(&api, place, pod, kind);
}

static int delete_objects(const hd_kube_api *api, const char *resource, const char *name,
                          const char *query, hd_error *err)
{
    HD_AUTO(json)
    json_t *answer = hd_kube_api_call(api, &(hd_kube_call){"DELETE", resource, name, query}, err);
    return answer || err->cause == ENOENT ? 0 : -1;
}

/* Left to the garbage collector, the pods would get their grace time. */
int hd_kube_kill(const json_t *handle, const char *why, hd_error *err)
{
    (void)why;
    hd_kube_api api;
    if (hd_kube_open_handle(handle, &api, err) < 0)
        return -1;
    HD_AUTO(json) json_t *job = get_job(&api, handle, false, err);
    HD_AUTO(text)
    char *query = hd_format("labelSelector=" HD_KUBE_RUN_LABEL
                            "%%3D%s&propagationPolicy=Background&gracePeriodSeconds=1",
                            id_of(handle));
    bool has_failed = (!job && err->cause != ENOENT) ||
                      delete_objects(&api, "jobs", NULL, query, err) < 0 ||
                      delete_objects(&api, "pods", NULL, query, err) < 0;
    remember(job_of(handle), NULL, 0);
    return has_failed ? hd_wrap(err, "deleting the run's Jobs") : 0;
}

void hd_kube_clean_up(const hd_run *run, const json_t *handle)
{
    (void)run;
    hd_kube_api api;
    hd_error ignored; /* the Job's time to live then does it */
    if (hd_kube_open_handle(handle, &api, &ignored) == 0)
        delete_objects(&api, "jobs", job_of(handle), "propagationPolicy=Background", &ignored);
    remember(job_of(handle), NULL, 0);
}
