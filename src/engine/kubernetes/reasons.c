#include "engine/kubernetes/reasons.h"

#include <string.h>

#include "engine/kubernetes/manifest.h"
#include "engine/kubernetes/pod.h"
#include "fs/url.h"

enum { LONGEST_REASON = 600, MOST_REASONS = 3, MOST_PODS = 200 };

static json_t *list(const hd_kube_api *api, const char *resource, const char *query)
{
    hd_error ignored;
    HD_AUTO(json)
    json_t *answer = hd_kube_api_call(
        api, &(hd_kube_call){"GET", resource, NULL, query, .is_tried_once = true}, &ignored);
    return json_incref(json_object_get(answer, "items"));
}

json_t *hd_kube_list_of_run(const hd_kube_api *api, const char *resource, const char *id,
                            const char *fields)
{
    HD_AUTO(text) char *encoded = hd_url_encode(id, false);
    HD_AUTO(text)
    char *query = hd_format("labelSelector=" HD_KUBE_RUN_LABEL "%%3D%s&fieldSelector=%s&limit=%d",
                            encoded, fields, MOST_PODS);
    return list(api, resource, query);
}

json_t *hd_kube_events_of(const hd_kube_api *api, const char *name)
{
    HD_AUTO(text) char *encoded = hd_url_encode(name ?: "", false);
    HD_AUTO(text) char *query = hd_format("fieldSelector=involvedObject.name%%3D%s", encoded);
    return list(api, "events", query);
}

/* On one line, and safe for a terminal. */
static char *gist(const char *text)
{
    HD_AUTO(text) char *trimmed = hd_text_trimmed(text ?: "");
    char *shown = hd_text_printable(trimmed, HD_MIN(strlen(trimmed), (size_t)LONGEST_REASON));
    for (char *at = shown; (at = strchr(at, '\n'));)
        *at = ' ';
    return shown;
}

static char *with_detail(const char *words, const char *detail)
{
    HD_AUTO(text) char *shown = gist(detail);
    return hd_format("%s%s%s", words, *shown ? ": " : "", shown);
}

/* Events are listed in the order in which they first happened. */
static const char *last_message(const json_t *events, const char *reason)
{
    const char *message = NULL;
    const json_t *event;
    HD_EACH_ITEM (events, event)
        if (hd_equal(hd_kube_text(event, "reason"), reason))
            message = hd_json_text(event, "message", "");
    return message;
}

static const json_t *condition_of(const json_t *pod, const char *type, const char *status)
{
    const json_t *condition = hd_kube_find(hd_kube_at(pod, "status.conditions"), "type", type);
    return hd_equal(hd_kube_text(condition, "status"), status) ? condition : NULL;
}

/* Why a pod ended */

const json_t *hd_kube_termination(const json_t *pod)
{
    const json_t *status;
    HD_EACH_ITEM (hd_kube_at(pod, "status.containerStatuses"), status)
        if (hd_kube_at(status, "state.terminated"))
            return hd_kube_at(status, "state.terminated");
    return NULL;
}

/* The message is the end of the pod's log, where a task's lines start with its tag. */
static char *last_words(const json_t *termination)
{
    HD_AUTO(text) char *log = hd_copy(hd_json_text(termination, "message", ""));
    HD_AUTO(strings) hd_strings lines = {0};
    for (char *rest = log, *line; (line = strsep(&rest, "\n"));)
        if (*line && *line != '[')
            hd_strings_add(&lines,
                           line + (hd_starts_with(line, "howdah: ") ? strlen("howdah: ") : 0));
    return hd_strings_join(&lines, "; ");
}

static char *explain_exit(const json_t *termination)
{
    HD_AUTO(text) char *said = last_words(termination);
    bool lacks_tools = strstr(said, "GLIBC_") || strstr(said, "not found") ||
                       strstr(said, "executable file") || strstr(said, "format error");
    HD_AUTO(text)
    char *words = hd_format(
        "ended with status %d%s", (int)hd_json_int(termination, "exitCode", 0),
        lacks_tools ? " (--image needs sh, cat, tar, gzip, glibc and this machine's architecture)"
                    : "");
    return with_detail(words, said);
}

char *hd_kube_explain_end(const hd_kube_api *api, const char *name, const json_t *pod,
                          hd_fault_kind *kind)
{
    const json_t *termination = hd_kube_termination(pod);
    const json_t *disruption = condition_of(pod, "DisruptionTarget", "True");
    const char *why = hd_kube_text(disruption, "reason"),
               *detail = hd_kube_text(disruption, "message");
    if (hd_equal(hd_kube_text(termination, "reason"), "OOMKilled") && !disruption) {
        *kind = HD_FAULT_OOM;
        return hd_format("ran out of memory, and its pod %s was OOMKilled", name);
    }
    HD_AUTO(json) json_t *events = hd_kube_events_of(api, name);
    const char *preempted = last_message(events, "Preempted"),
               *evicted = last_message(events, "Evicted");
    if (preempted || hd_equal(why, "PreemptionByScheduler")) {
        *kind = HD_FAULT_PREEMPTED;
        return with_detail("was preempted by Kubernetes", preempted ?: detail);
    }
    if (last_message(events, "NodeNotReady") && (!termination || disruption) &&
        *kind == HD_FAULT_LOST)
        return hd_copy("was lost with its node, which Kubernetes found not ready");
    if (evicted || disruption) {
        *kind = HD_FAULT_PREEMPTED;
        return with_detail("was evicted", evicted ?: detail);
    }
    if (*kind != HD_FAULT_LOST || !hd_equal(hd_kube_text(pod, "status.phase"), "Failed"))
        return NULL;
    HD_AUTO(text)
    char *end = termination ? explain_exit(termination)
                            : with_detail("failed", hd_kube_text(pod, "status.message"));
    return hd_format("was lost: its pod %s %s", name, end);
}

/* Why pods wait */

static char *explain_waiting_container(const json_t *pod, const char *statuses)
{
    const json_t *status;
    HD_EACH_ITEM (hd_kube_at(pod, statuses), status) {
        const char *reason = hd_kube_text(status, "state.waiting.reason");
        const char *message = hd_kube_text(status, "state.waiting.message");
        if (reason && strstr(reason, "Image")) {
            HD_AUTO(text)
            char *words =
                hd_format("cannot pull the image %.200s", hd_json_text(status, "image", ""));
            return with_detail(words, message);
        }
        if (message)
            return with_detail("cannot start", message);
    }
    return NULL;
}

static char *explain_pending(const json_t *pod)
{
    const json_t *unplaced = condition_of(pod, "PodScheduled", "False");
    if (!unplaced)
        return explain_waiting_container(pod, "status.initContainerStatuses")
                   ?: explain_waiting_container(pod, "status.containerStatuses");
    const char *message = hd_json_text(unplaced, "message", ""),
               *rest = strstr(message, " no new claims") ?: strstr(message, " preemption: ");
    HD_AUTO(text)
    char *first = hd_copy_part(message, rest ? (size_t)(rest - message) : strlen(message));
    return with_detail("cannot be scheduled", first);
}

static char *explain_start(const hd_kube_api *api, const json_t *pod)
{
    HD_AUTO(json) json_t *events = hd_kube_events_of(api, hd_kube_text(pod, "metadata.name"));
    const json_t *last = json_array_get(events, json_array_size(events) - 1);
    bool is_slow = hd_equal(hd_kube_text(last, "type"), "Warning") ||
                   hd_equal(hd_kube_text(last, "reason"), "Pulling");
    return is_slow ? with_detail("is starting", hd_kube_text(last, "message")) : NULL;
}

static char *explain_missing_pods(const hd_kube_api *api, const json_t *job)
{
    const json_t *status = json_object_get(job, "status"), *spec = json_object_get(job, "spec");
    if (hd_json_flag(spec, "suspend"))
        return hd_copy("is suspended until its queue admits it");
    if (hd_json_int(status, "active", 0) + hd_json_int(status, "succeeded", 0) >=
        hd_json_int(spec, "completions", 0))
        return NULL;
    HD_AUTO(json) json_t *events = hd_kube_events_of(api, hd_kube_text(job, "metadata.name"));
    const char *refusal = last_message(events, "FailedCreate");
    /* What comes before this names a pod, and another at each try. */
    const char *cause = refusal ? strstr(refusal, "forbidden: ") : NULL;
    if (refusal)
        return with_detail("cannot get a pod", cause ? cause + strlen("forbidden: ") : refusal);
    return hd_json_int(status, "failed", 0) ? hd_copy("waits for Kubernetes to replace a pod")
                                            : NULL;
}

/* Takes the words over. Each role gives one reason. */
static void add_reason(json_t *reasons, const json_t *object, char *words)
{
    HD_AUTO(text) char *owned = words;
    const char *role = hd_json_text(hd_kube_at(object, "metadata.labels"), HD_KUBE_ROLE_LABEL, "");
    if (words && !json_object_get(reasons, role))
        hd_json_set_text(reasons, role, words);
}

static bool is_recent_failure(const json_t *pod, const json_t *latest)
{
    return hd_equal(hd_kube_text(pod, "status.phase"), "Failed") &&
           strcmp(hd_kube_text(pod, "metadata.creationTimestamp") ?: "",
                  hd_kube_text(latest, "metadata.creationTimestamp") ?: "") >= 0;
}

char *hd_kube_explain_wait(const hd_kube_api *api, const char *id, const json_t *pods)
{
    HD_AUTO(json) json_t *reasons = hd_must(json_object());
    const json_t *item, *starting = NULL;
    HD_EACH_ITEM (pods, item) {
        if (!hd_equal(hd_kube_text(item, "status.phase"), "Pending"))
            continue;
        char *words = explain_pending(item);
        starting = starting ?: words ? NULL : item;
        add_reason(reasons, item, words);
    }
    if (starting)
        add_reason(reasons, starting, explain_start(api, starting));
    HD_AUTO(json) json_t *jobs = hd_kube_list_of_run(api, "jobs", id, "");
    HD_EACH_ITEM (jobs, item) {
        HD_AUTO(text) char *words = explain_missing_pods(api, item);
        const json_t *pod, *failed = NULL;
        HD_EACH_ITEM (pods, pod)
            if (hd_kube_find(hd_kube_at(pod, "metadata.ownerReferences"), "name",
                             hd_kube_text(item, "metadata.name")) &&
                is_recent_failure(pod, failed))
                failed = pod;
        HD_AUTO(text)
        char *end =
            words && hd_kube_termination(failed) ? explain_exit(hd_kube_termination(failed)) : NULL;
        add_reason(reasons, item,
                   end ? hd_format("%s; the last one %s", words, end) : HD_TAKE(words));
    }
    HD_AUTO(strings) hd_strings sentences = {0};
    const char *role;
    json_object_foreach (reasons, role, item)
        if (sentences.count < MOST_REASONS)
            hd_strings_take(&sentences, hd_format("%s %s", role, json_string_value(item)));
    return sentences.count ? hd_strings_join(&sentences, "; ") : NULL;
}
