#include "engine/kubernetes/check.h"

#include <errno.h>
#include <string.h>

#include "engine/kubernetes/manifest.h"
#include "engine/kubernetes/options.h"
#include "engine/launch_context.h"
#include "fs/fs.h"
#include "hadoop/security/kerberos.h"

/* Kubernetes waits up to this long before it replaces a pod that keeps being lost. */
#define LONGEST_BACK_OFF_MS INT64_C(600000)
#define YEAR_MS (INT64_C(365) * 24 * 3600 * 1000)

int hd_kube_open_for(const hd_job *job, hd_kube_api *api, hd_error *err)
{
    const hd_kube_options *options = hd_kube_options_of(job);
    return hd_kube_api_open(api, options->context, false, options->namespace, err);
}

int hd_kube_check_pod(const hd_kube_api *api, const hd_kube_plan *plan, const hd_role *role,
                      hd_error *err)
{
    HD_AUTO(json) json_t *pod = hd_kube_pod(plan, role, 0);
    hd_json_set_text(pod, "apiVersion", "v1");
    hd_json_set_text(pod, "kind", "Pod");
    hd_json_set_text(json_object_get(pod, "metadata"), "name", HD_KUBE_PREFIX "dry-run");
    HD_AUTO(json)
    json_t *admitted = hd_kube_api_call(
        api, &(hd_kube_call){"POST", "pods", NULL, "dryRun=All&fieldValidation=Strict", pod, true},
        err);
    if (admitted)
        return 0;
    if (err->hint[0] || (err->cause != EACCES && err->cause != EINVAL && err->cause != ENOENT))
        return -1;
    if (strstr(err->text, "exceeded quota") || strstr(err->text, "status unknown for quota"))
        err->cause = EDQUOT;
    err->status = HD_EXIT_USAGE;
    hd_hint(err, err->cause == ENOENT                ? "check --namespace"
                 : strstr(err->text, "failed quota") ? "give --cores and --memory"
                 : err->cause == EDQUOT              ? "ask for less, or wait for other jobs to end"
                                        : "change that with a flag, or in --pod-template");
    return hd_wrap(err, "the pod of %s", role ? role->name : "the coordinator");
}

int hd_kube_check_store(const hd_kube_plan *plan, const char *store, hd_error *err)
{
    if (!hd_fs_local_path(store))
        return !hd_starts_with(store, "s3") && hd_kerberos_is_required()
                   ? hd_refuse(err, "keep the store on S3 or on a claim",
                               "the pods have no Kerberos ticket for the store %s", store)
                   : 0;
    HD_AUTO(json) json_t *pod = hd_kube_pod(plan, plan->job->roles ?: &plan->job->top, 0);
    if (!hd_kube_pod_shares(pod, store))
        return hd_refuse(err,
                         "give --store an s3:// or hdfs:// URL, or a path on a claim that is "
                         "mounted here as it is by --volume",
                         "the pods cannot reach the store %s", store);
    const json_t *container = json_array_get(hd_kube_at(pod, "spec.containers"), 0);
    int64_t user =
        hd_json_int(json_object_get(container, "securityContext"), "runAsUser",
                    hd_json_int(hd_kube_at(pod, "spec.securityContext"), "runAsUser", geteuid()));
    if (user != geteuid())
        return hd_refuse(err,
                         "run Howdah as a user other than root, or set runAsUser in --pod-template",
                         "the store %s is private to the user %u, and the pods run as %d", store,
                         geteuid(), (int)user);
    return 0;
}

/* The coordinator starts at once, so it is the one that waits for the tasks' pods. */
static void allow_for_waits(hd_job *job)
{
    if (json_object_get(job->origins, "start-timeout"))
        return;
    int64_t queue_ms = job->queue_timeout_ms ?: YEAR_MS;
    job->start_timeout_ms =
        HD_MIN(job->start_timeout_ms + HD_MAX(queue_ms, LONGEST_BACK_OFF_MS), YEAR_MS);
}

int hd_kube_check(hd_job *job, hd_error *err)
{
    HD_AUTO(kube_plan) hd_kube_plan plan = {0};
    hd_kube_api api;
    if (hd_kube_plan_init(&plan, job, HD_KUBE_SAMPLE_ID, err) < 0 ||
        hd_kube_open_for(job, &api, err) < 0)
        return -1;
    if (hd_kube_check_store(&plan, job->store, err) < 0)
        return hd_job_locate(job, NULL, "store", err);
    for (int i = 0; i <= job->role_count; i++)
        if (hd_kube_check_pod(&api, &plan, i < job->role_count ? &job->roles[i] : NULL, err) < 0 &&
            err->cause != EDQUOT)
            return -1;
    allow_for_waits(job);
    hd_launch_context_add_settings(job);
    return 0;
}
