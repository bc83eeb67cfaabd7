#include "engine/kubernetes/doctor.h"

#include <errno.h>

#include "engine/kubernetes/check.h"
#include "engine/kubernetes/manifest.h"
#include "record/run.h"

#define ASK_FOR_EDIT "check --namespace, or ask for the `edit` role there"

static const struct right {
    const char *group, *resource, *subresource, *verb;
} rights[] = {
    {"batch", "jobs", "", "create"},    {"batch", "jobs", "", "get"},
    {"batch", "jobs", "", "list"},      {"batch", "jobs", "", "patch"},
    {"batch", "jobs", "", "delete"},    {"batch", "jobs", "", "deletecollection"},
    {"", "secrets", "", "create"},      {"", "configmaps", "", "create"},
    {"", "pods", "", "create"},         {"", "pods", "", "get"},
    {"", "pods", "", "list"},           {"", "pods", "", "deletecollection"},
    {"", "pods", "portforward", "get"}, {"", "pods", "portforward", "create"},
    {"", "events", "", "list"},
};

static int check_cluster(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    hd_kube_api api;
    HD_AUTO(json)
    json_t *version = hd_kube_open_for(job, &api, err) < 0
                          ? NULL
                          : hd_kube_api_call(&api, &(hd_kube_call){"GET", "/version"}, err);
    if (!version)
        return -1;
    hd_doctor_pass(doctor, "Kubernetes %s at %s, with %s%s",
                   hd_json_text(version, "gitVersion", ""), api.url,
                   api.context ? "the context " : "this pod's account", api.context ?: "");
    return 0;
}

static int check_rights(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    hd_kube_api api;
    if (hd_kube_open_for(job, &api, err) < 0)
        return -1;
    HD_AUTO(strings) hd_strings missing = {0};
    for (const struct right *right = rights; right < rights + HD_COUNT(rights); right++) {
        HD_AUTO(json)
        json_t *question =
            json_pack("{s{s{so ss ss ss ss}}}", "spec", "resourceAttributes", "namespace",
                      hd_json_string(api.namespace), "group", right->group, "resource",
                      right->resource, "subresource", right->subresource, "verb", right->verb);
        HD_AUTO(json)
        json_t *answer = hd_kube_api_call(
            &api,
            &(hd_kube_call){"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                            .body = question},
            err);
        if (!answer)
            return -1;
        if (!hd_json_flag(json_object_get(answer, "status"), "allowed"))
            hd_strings_take(&missing,
                            hd_format("%s %s%s%s", right->verb, right->resource,
                                      *right->subresource ? "/" : "", right->subresource));
    }
    HD_AUTO(text) char *list = hd_strings_join(&missing, ", ");
    if (missing.count)
        return hd_fail(err, 0, ASK_FOR_EDIT, "in the namespace %s you may not %s", api.namespace,
                       list);
    hd_doctor_pass(doctor, "you may start, follow and stop runs in the namespace %s",
                   api.namespace);
    return 0;
}

static int check_quota(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    hd_kube_api api;
    HD_AUTO(json)
    json_t *quotas = hd_kube_open_for(job, &api, err) < 0
                         ? NULL
                         : hd_kube_api_call(&api, &(hd_kube_call){"GET", "resourcequotas"}, err);
    if (!quotas && err->cause != EACCES)
        return -1;
    const json_t *quota, *limit;
    HD_EACH_ITEM (json_object_get(quotas, "items"), quota) {
        HD_AUTO(strings) hd_strings uses = {0};
        bool is_full = false;
        const char *name;
        json_object_foreach (hd_kube_at(quota, "status.hard"), name, limit) {
            const char *used = hd_json_text(hd_kube_at(quota, "status.used"), name, "0");
            is_full = is_full || (hd_equal(used, json_string_value(limit)) && !hd_equal(used, "0"));
            hd_strings_take(&uses,
                            hd_format("%s %s of %s", name, used, json_string_value(limit) ?: ""));
        }
        HD_AUTO(text) char *list = hd_strings_join(&uses, ", ");
        name = hd_kube_text(quota, "metadata.name") ?: "";
        if (is_full)
            hd_doctor_warn(doctor, "wait for other jobs to end, or ask for more",
                           "%s is used up: %s", name, list);
        else
            hd_doctor_pass(doctor, "%s: %s", name, list);
    }
    if (!json_array_size(json_object_get(quotas, "items")))
        hd_doctor_pass(doctor, "the namespace %s has none that you can see", api.namespace);
    return 0;
}

static int check_pod(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    hd_kube_api api;
    HD_AUTO(kube_plan) hd_kube_plan plan = {0};
    if (hd_kube_open_for(job, &api, err) < 0 ||
        hd_kube_plan_init(&plan, job, HD_KUBE_SAMPLE_ID, err) < 0)
        return -1;
    if (hd_kube_check_pod(&api, &plan, NULL, err) == 0)
        hd_doctor_pass(doctor, "the namespace admits a coordinator's pod");
    else if (err->cause == EDQUOT)
        hd_doctor_warn(doctor, err->hint, "%s", err->text);
    else
        return -1;
    return 0;
}

static int check_store(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    HD_AUTO(text) char *store = hd_store_url(job->store, err);
    HD_AUTO(kube_plan) hd_kube_plan plan = {0};
    return !store || hd_kube_plan_init(&plan, job, HD_KUBE_SAMPLE_ID, err) < 0 ||
                   hd_kube_check_store(&plan, store, err) < 0
               ? -1
               : hd_doctor_check_store(doctor, store, err);
}

static void examine(hd_doctor *doctor, const hd_job *job)
{
    if (hd_doctor_try(doctor, "cluster", check_cluster, job) &&
        hd_doctor_try(doctor, "rights", check_rights, job)) {
        hd_doctor_try(doctor, "quota", check_quota, job);
        hd_doctor_try(doctor, "pod", check_pod, job);
    }
    hd_doctor_try(doctor, "store", check_store, job);
}

const hd_doctor_ops hd_kube_doctor = {examine};
