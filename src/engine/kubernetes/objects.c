#include "engine/kubernetes/objects.h"

#include <ctype.h>
#include <string.h>

#include "engine/kubernetes/manifest.h"

#define QUEUE_LABEL "kueue.x-k8s.io/queue-name"
#define COORDINATOR "coordinator"
#define SPARE "spare"

/* As long as Kubernetes keeps the events that say why a pod ended. */
enum { TIME_TO_LIVE_S = 3600 };
/* How often a pod is replaced. An eviction counts, and the count is never reset. */
enum { COORDINATOR_REPLACEMENTS = 50, SLOT_REPLACEMENTS = 1000 };
/* With the run's id and an index, it must fit the 63 characters of a pod's host name. */
enum { LONGEST_ROLE = 20 };

static json_t *new_object(const hd_kube_plan *plan, const char *version, const char *kind,
                          const char *suffix)
{
    HD_AUTO(text)
    char *name = hd_format(HD_KUBE_PREFIX "%s%s%s", plan->id, *suffix ? "-" : "", suffix);
    return hd_must(json_pack("{ss ss s{ss s{ss ss}}}", "apiVersion", version, "kind", kind,
                             "metadata", "name", name, "labels", HD_KUBE_RUN_LABEL, plan->id,
                             "app.kubernetes.io/managed-by", "howdah"));
}

/* Takes the pod and the spec over. */
static json_t *new_job(const hd_kube_plan *plan, const char *role, json_t *pod, json_t *spec)
{
    json_t *job = new_object(plan, "batch/v1", "Job", hd_equal(role, COORDINATOR) ? "" : role);
    json_t *labels = hd_kube_at(job, "metadata.labels");
    hd_json_set_text(hd_kube_at(pod, "metadata.labels"), HD_KUBE_ROLE_LABEL, role);
    /* Kueue reads its other labels, such as a priority, from the Job. */
    json_object_update(labels, hd_kube_at(pod, "metadata.labels"));
    if (plan->job->queue)
        hd_json_set_text(labels, QUEUE_LABEL, plan->job->queue);
    json_object_set_new(spec, "template", pod);
    json_object_set_new(job, "spec", spec);
    return job;
}

/* No Job has a pod failure policy, since a pod on a lost node would then never be replaced. */
json_t *hd_kube_coordinator_job(const hd_kube_plan *plan)
{
    return new_job(plan, COORDINATOR, hd_kube_pod(plan, NULL, 0),
                   json_pack("{si si si si}", "parallelism", 1, "completions", 1, "backoffLimit",
                             COORDINATOR_REPLACEMENTS, "ttlSecondsAfterFinished", TIME_TO_LIVE_S));
}

/* A name that had to be changed gets the role's number, which keeps it apart from the others. */
static char *name_role(const hd_job *job, const hd_role *role)
{
    HD_AUTO(text)
    char *name = hd_copy_part(role->name, HD_MIN(strlen(role->name), (size_t)LONGEST_ROLE));
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)tolower(*at) : 'x';
    bool is_plain =
        hd_equal(name, role->name) && !hd_equal(name, COORDINATOR) && !hd_equal(name, SPARE);
    return is_plain ? HD_TAKE(name) : hd_format("%s-%d", name, (int)(role - job->roles));
}

static json_t *indexed_job(const hd_kube_plan *plan, const char *name, const hd_role *role,
                           int first_slot, int count)
{
    /* With a limit for each index, one pod's failures do not delay the others' replacements. */
    return new_job(plan, name, hd_kube_pod(plan, role, first_slot),
                   json_pack("{ss si si si si}", "completionMode", "Indexed", "parallelism", count,
                             "completions", count, "backoffLimit", INT32_MAX,
                             "backoffLimitPerIndex", SLOT_REPLACEMENTS));
}

json_t *hd_kube_role_jobs(const hd_kube_plan *plan)
{
    const hd_job *job = plan->job;
    json_t *jobs = hd_must(json_array());
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        HD_AUTO(text) char *name = name_role(job, role);
        if (role->instances)
            json_array_append_new(
                jobs, indexed_job(plan, name, role, role->first_slot, (int)role->instances));
    }
    if (job->spares > 0)
        json_array_append_new(jobs, indexed_job(plan, SPARE, hd_job_main_role(job), job->slot_count,
                                                (int)job->spares));
    return jobs;
}

static json_t *with_data(json_t *object, const char *member, const char *key, const char *base64)
{
    json_object_set_new(object, "immutable", json_true());
    json_object_set_new(hd_json_child(object, member), key, json_string_nocheck(base64));
    return object;
}

json_t *hd_kube_secret(const hd_kube_plan *plan, const char *launch_context)
{
    return with_data(new_object(plan, "v1", "Secret", ""), "data", HD_KUBE_LAUNCH_CONTEXT,
                     launch_context);
}

json_t *hd_kube_runtime_part(const hd_kube_plan *plan, int part, const char *bytes)
{
    HD_AUTO(text)
    char *name = hd_format("runtime-%d", part), *file = hd_format("runtime-%03d", part);
    return with_data(new_object(plan, "v1", "ConfigMap", name), "binaryData", file, bytes);
}
