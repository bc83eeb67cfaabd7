#include "engine/kubernetes/pod.h"

#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "engine/kubernetes/manifest.h"
#include "engine/kubernetes/options.h"
#include "fs/fs.h"

#define DEFAULT_IMAGE "python:3.12"
#define GPU "nvidia.com/gpu"
#define VISIBLE_GPUS "NVIDIA_VISIBLE_DEVICES"

/* What a process is given room for if the job does not say. It may use more. */
enum { MILLICORES_PER_PROCESS = 250, MIB_PER_PROCESS = 512 };
enum { COORDINATOR_MIB = 512, SLOTS_FOR_EACH_MIB = 8 };
/* After the tasks' grace time, for their last files to reach the store. */
enum { SAVING_S = 30 };
/* As long as a coordinator waits for a silent agent. Kubernetes would wait five minutes. */
enum { LOST_NODE_S = 60 };
enum { UNPRIVILEGED_USER = 1000 };

static json_t *container_of(const json_t *pod)
{
    return json_array_get(hd_kube_at(pod, "spec.containers"), 0);
}

/* The template */

/* A Pod, a PodTemplate, a Job, or only a pod's spec. */
static json_t *extract_template(json_t *file)
{
    json_t *pod = json_object_get(file, "template") ?: hd_kube_at(file, "spec.template") ?: file;
    bool is_whole = json_object_get(pod, "spec") || json_object_get(pod, "metadata");
    json_t *template =
        json_pack("{s{sO* sO*} so}", "metadata", "labels", hd_kube_at(pod, "metadata.labels"),
                  "annotations", hd_kube_at(pod, "metadata.annotations"), "spec",
                  json_incref(is_whole ? json_object_get(pod, "spec") : pod) ?: json_object());
    return hd_must(template);
}

static int check_template(const json_t *template, hd_error *err)
{
    const json_t *containers = hd_kube_at(template, "spec.containers");
    if (!json_is_object(json_object_get(template, "spec")) ||
        (containers && !json_is_object(container_of(template))))
        return hd_refuse(err, "write it as you would a Pod",
                         "its spec must have keys and values, and `containers` a list of those");
    if (json_array_size(containers) > 1)
        return hd_refuse(err, "make the others initContainers, with `restartPolicy: Always`",
                         "it has several containers, and a pod ends only when all of them have");
    if (json_object_get(container_of(template), "command") ||
        json_object_get(container_of(template), "args"))
        return hd_refuse(err, "remove `command` and `args`, and give the command to `howdah run`",
                         "its container has a command, and Howdah's own would replace that");
    return 0;
}

/* The flags */

/* A pod that has one claim under two names never starts. */
static char *name_claim(const json_t *pod, const char *claim)
{
    const json_t *volume;
    HD_EACH_ITEM (hd_kube_at(pod, "spec.volumes"), volume)
        if (hd_equal(hd_kube_text(volume, "persistentVolumeClaim.claimName"), claim))
            return hd_copy(hd_json_text(volume, "name", ""));
    return hd_format("claim-%016" PRIx64, hd_hash(claim, strlen(claim)));
}

static int add_volume(json_t *pod, const char *volume, hd_error *err)
{
    const char *colon = strchr(volume, ':');
    HD_AUTO(text) char *path = colon && colon[1] == '/' ? hd_path_tidy(colon + 1) : NULL;
    if (!path || colon == volume || strchr(path, ':'))
        return hd_refuse(err, "write it like datasets:/data", "\"%.200s\" is not CLAIM:PATH",
                         volume);
    HD_AUTO(text) char *claim = hd_copy_part(volume, colon - volume);
    HD_AUTO(text) char *name = name_claim(pod, claim);
    HD_AUTO(json)
    json_t *spec = json_pack("{s[{ss s{so}}]}", "volumes", "name", name, "persistentVolumeClaim",
                             "claimName", hd_json_string(claim));
    HD_AUTO(json)
    json_t *container = json_pack("{s[{ss so}]}", "volumeMounts", "name", name, "mountPath",
                                  hd_json_string(colon + 1));
    if (!hd_kube_find(hd_kube_at(pod, "spec.volumes"), "name", name))
        hd_kube_merge(json_object_get(pod, "spec"), spec);
    hd_kube_merge(container_of(pod), container);
    return 0;
}

static int add_selector(json_t *pod, const char *label, hd_error *err)
{
    HD_AUTO(strings) hd_strings terms = {0};
    hd_strings_split(label, &terms);
    for (size_t i = 0; i < terms.count; i++) {
        char *value = terms.items[i];
        const char *key = strsep(&value, "=");
        if (!value || !*key || !hd_text_is_utf8(key, strlen(key)))
            return hd_refuse(err, "write it like nvidia.com/gpu.product=NVIDIA-H100",
                             "on Kubernetes a label is KEY=VALUE, and not \"%.200s\"", label);
        hd_json_set_text(hd_json_child(hd_json_child(pod, "spec"), "nodeSelector"), key, value);
    }
    return 0;
}

int hd_kube_plan_init(hd_kube_plan *plan, const hd_job *job, const char *id, hd_error *err)
{
    const hd_kube_options *options = hd_kube_options_of(job);
    *plan = (hd_kube_plan){job, id, .runtime_parts = 1};
    HD_AUTO(json)
    json_t *file = options->pod_template ? hd_kube_load(options->pod_template, err) : json_object();
    if (!file || check_template(plan->template = extract_template(file), err) < 0)
        return hd_job_locate(job, NULL, "pod-template", err);
    HD_AUTO(json) json_t *trial = json_pack("{s{s[{}]}}", "spec", "containers");
    for (size_t i = 0; i < options->volumes.count; i++)
        if (add_volume(trial, options->volumes.items[i], err) < 0)
            return hd_job_locate(job, NULL, "volume", err);
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++)
        if (add_selector(trial, role->label, err) < 0)
            return hd_job_locate(job, role, "label", err);
    return 0;
}

void hd_drop_kube_plan(hd_kube_plan *plan)
{
    json_decref(HD_TAKE(plan->template));
}

/* The defaults, which the `restricted` level of pod security accepts */

static json_t *toleration_of_loss(const char *taint)
{
    return json_pack("{ss+ ss ss si}", "key", "node.kubernetes.io/", taint, "operator", "Exists",
                     "effect", "NoExecute", "tolerationSeconds", LOST_NODE_S);
}

static json_t *default_pod(const hd_kube_plan *plan)
{
    json_t *container =
        json_pack("{ss ss s{sb s{s[s]}} s[{ss ss}]}", "name", "howdah", "image", DEFAULT_IMAGE,
                  "securityContext", "allowPrivilegeEscalation", false, "capabilities", "drop",
                  "ALL", "volumeMounts", "name", "shm", "mountPath", "/dev/shm");
    json_t *security = json_pack("{sb sI sI s{ss}}", "runAsNonRoot", true, "runAsUser",
                                 (json_int_t)(geteuid() ?: UNPRIVILEGED_USER), "runAsGroup",
                                 (json_int_t)(getegid() ?: UNPRIVILEGED_USER), "seccompProfile",
                                 "type", "RuntimeDefault");
    json_t *volumes = json_pack("[{ss s{}} {ss s{ss}}]", "name", "howdah", "emptyDir", "name",
                                "shm", "emptyDir", "medium", "Memory");
    return hd_must(json_pack(
        "{s{} s{sb sb sI so so s[oo] s[o]}}", "metadata", "spec", "automountServiceAccountToken",
        false, "enableServiceLinks", false, "terminationGracePeriodSeconds",
        (json_int_t)plan->job->grace_ms / 1000 + SAVING_S, "securityContext", security, "volumes",
        volumes, "tolerations", toleration_of_loss("not-ready"), toleration_of_loss("unreachable"),
        "containers", container));
}

/* A rule that keeps the tasks apart would also keep them off the coordinator's node. */
static void drop_repelling_labels(json_t *template)
{
    const json_t *rules = hd_kube_at(template, "spec.affinity.podAntiAffinity");
    HD_AUTO(text) char *text = json_is_object(rules) ? hd_json_line(rules) : NULL;
    json_t *labels = hd_kube_at(template, "metadata.labels"), *value;
    const char *key;
    void *next;
    json_object_foreach_safe (labels, next, key, value) {
        HD_AUTO(text) char *quoted = hd_format("\"%s\"", key);
        if (text && strstr(text, quoted))
            json_object_del(labels, key);
    }
}

static void apply_template(json_t *pod, const json_t *template, bool is_coordinator)
{
    HD_AUTO(json) json_t *changes = json_deep_copy(template);
    HD_AUTO(json) json_t *container = json_incref(container_of(changes));
    json_t *spec = json_object_get(changes, "spec");
    json_object_del(spec, "containers");
    if (is_coordinator) { /* these are about the tasks' devices, and their places beside each other
                           */
        drop_repelling_labels(changes);
        json_object_del(container, "resources");
        json_object_del(spec, "resources");
        json_object_del(spec, "resourceClaims");
        json_object_del(spec, "topologySpreadConstraints");
        json_object_del(json_object_get(spec, "affinity"), "podAffinity");
        json_object_del(json_object_get(spec, "affinity"), "podAntiAffinity");
    }
    hd_kube_merge(pod, changes);
    hd_kube_merge(container_of(pod), container);
    json_t *security = hd_kube_at(pod, "spec.securityContext");
    if (!hd_json_int(json_object_get(container, "securityContext"), "runAsUser",
                     hd_json_int(security, "runAsUser", -1)))
        json_object_del(security, "runAsNonRoot");
}

/* Resources */

static void set_amount(json_t *pod, const char *bound, const char *name, int64_t count,
                       const char *unit)
{
    HD_AUTO(text) char *amount = hd_format("%" PRId64 "%s", count, unit);
    hd_json_set_text(hd_json_child(hd_json_child(container_of(pod), "resources"), bound), name,
                     amount);
}

static void reserve(json_t *pod, const char *name, int64_t count, const char *unit)
{
    set_amount(pod, "requests", name, count, unit);
    set_amount(pod, "limits", name, count, unit);
}

static bool has_amount(const json_t *pod, const char *name)
{
    return json_object_get(hd_kube_at(container_of(pod), "resources.requests"), name) ||
           json_object_get(hd_kube_at(container_of(pod), "resources.limits"), name);
}

static void size_for_role(json_t *pod, const hd_role *role)
{
    if (role->cores != HD_UNSET)
        reserve(pod, "cpu", role->cores, "");
    else if (!has_amount(pod, "cpu"))
        set_amount(pod, "requests", "cpu", MILLICORES_PER_PROCESS * role->procs, "m");
    if (role->memory_mib != HD_UNSET)
        reserve(pod, "memory", role->memory_mib, "Mi");
    else if (!has_amount(pod, "memory"))
        set_amount(pod, "requests", "memory", MIB_PER_PROCESS * role->procs, "Mi");
    if (role->gpus <= 0)
        return;
    reserve(pod, GPU, role->gpus, "");
    HD_AUTO(json)
    json_t *spec = json_pack("{s[{ss ss ss}]}", "tolerations", "key", GPU, "operator", "Exists",
                             "effect", "NoSchedule");
    hd_kube_merge(json_object_get(pod, "spec"), spec);
}

/* A CUDA image shows a pod that asks for no GPU all those of its node, which are other pods'. */
static void hide_others_gpus(json_t *pod)
{
    json_t *container = container_of(pod);
    HD_AUTO(text) char *asked = hd_json_line(json_object_get(container, "resources"));
    if (strstr(asked, "gpu") || strstr(asked, "nvidia") ||
        hd_kube_at(container, "resources.claims") ||
        hd_kube_find(json_object_get(container, "env"), "name", VISIBLE_GPUS))
        return;
    HD_AUTO(json)
    json_t *changes = json_pack("{s[{ss ss}]}", "env", "name", VISIBLE_GPUS, "value", "void");
    hd_kube_merge(container, changes);
}

/* Limits are set too, since a quota may demand them. */
static void size_for_coordinator(json_t *pod, const hd_job *job)
{
    set_amount(pod, "requests", "cpu", MILLICORES_PER_PROCESS, "m");
    set_amount(pod, "limits", "cpu", 1, "");
    reserve(pod, "memory", COORDINATOR_MIB + job->slot_count / SLOTS_FOR_EACH_MIB, "Mi");
}

/* Howdah's own part */

static json_t *variable_from(const char *name, const char *field)
{
    return json_pack("{ss s{s{ss}}}", "name", name, "valueFrom", "fieldRef", "fieldPath", field);
}

static json_t *list_input(const hd_kube_plan *plan)
{
    json_t *sources = json_pack("[{s{ss+}}]", "secret", "name", HD_KUBE_PREFIX, plan->id);
    for (int part = 0; part < plan->runtime_parts; part++) {
        HD_AUTO(text) char *name = hd_format(HD_KUBE_PREFIX "%s-runtime-%d", plan->id, part);
        json_array_append_new(sources, json_pack("{s{ss}}", "configMap", "name", name));
    }
    return sources;
}

static void add_howdah(json_t *pod, const hd_kube_plan *plan, const hd_role *role, int first_slot)
{
    HD_AUTO(text) char *slot = hd_format("%d", first_slot);
    json_t *variables = json_pack("[ooo]", variable_from(HD_KUBE_POD, "metadata.name"),
                                  variable_from(HD_KUBE_POD_NODE, "spec.nodeName"),
                                  variable_from(HD_KUBE_POD_IP, "status.podIP"));
    if (role)
        json_array_append_new(variables,
                              json_pack("{ss ss}", "name", HD_KUBE_POD_FIRST_SLOT, "value", slot));
    HD_AUTO(text)
    char *script = hd_format("cat " HD_KUBE_INPUT "/runtime-* | tar -xozf - -C " HD_KUBE_DISK
                             " && exec " HD_KUBE_DISK "/bin/howdah node kubernetes %s",
                             plan->id);
    HD_AUTO(json)
    json_t *container = json_pack(
        "{s[sss] so ss s[{ss ss sb} {ss ss}]}", "command", "sh", "-c", script, "env", variables,
        "terminationMessagePolicy", "FallbackToLogsOnError", "volumeMounts", "name", "howdah-input",
        "mountPath", HD_KUBE_INPUT, "readOnly", true, "name", "howdah", "mountPath", HD_KUBE_DISK);
    HD_AUTO(json)
    json_t *changes =
        json_pack("{s{s{ss}} s{ss s[{ss s{so}}]}}", "metadata", "labels", HD_KUBE_RUN_LABEL,
                  plan->id, "spec", "restartPolicy", "Never", "volumes", "name", "howdah-input",
                  "projected", "sources", list_input(plan));
    hd_kube_merge(pod, changes);
    hd_kube_merge(container_of(pod), container);
}

static bool holds(const char *mount, const char *url)
{
    HD_AUTO(text) char *tidy = hd_path_tidy(mount);
    const char *path = url ? hd_fs_local_path(url) : NULL;
    return tidy && path && hd_path_below(path, tidy);
}

json_t *hd_kube_pod(const hd_kube_plan *plan, const hd_role *role, int first_slot)
{
    const hd_job *job = plan->job;
    const hd_kube_options *options = hd_kube_options_of(job);
    json_t *pod = default_pod(plan);
    apply_template(pod, plan->template, !role);
    if (options->image)
        hd_json_set_text(container_of(pod), "image", options->image);
    hd_error checked;
    for (size_t i = 0; i < options->volumes.count; i++) {
        /* A claim may be for one node at a time, so the coordinator takes none that it can spare.
         */
        const char *volume = options->volumes.items[i], *mount = strchr(volume, ':') + 1;
        if (role || holds(mount, job->store) || holds(mount, job->checkpoint_dir))
            add_volume(pod, volume, &checked);
    }
    if (role) {
        add_selector(pod, role->label, &checked);
        size_for_role(pod, role);
        hide_others_gpus(pod);
    } else {
        size_for_coordinator(pod, job);
    }
    add_howdah(pod, plan, role, first_slot);
    return pod;
}

bool hd_kube_pod_shares(const json_t *pod, const char *path)
{
    const json_t *mount;
    HD_EACH_ITEM (json_object_get(container_of(pod), "volumeMounts"), mount) {
        const json_t *volume =
            hd_kube_find(hd_kube_at(pod, "spec.volumes"), "name", hd_kube_text(mount, "name"));
        if (holds(hd_json_text(mount, "mountPath", ""), path) &&
            !json_object_get(volume, "emptyDir") && !json_object_get(volume, "ephemeral"))
            return true;
    }
    return false;
}
