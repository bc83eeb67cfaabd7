#include "engine/kubernetes/submit.h"

#include <errno.h>
#include <pwd.h>
#include <string.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/pool.h"
#include "base/units.h"
#include "engine/kubernetes/check.h"
#include "engine/kubernetes/job_state.h"
#include "engine/kubernetes/manifest.h"
#include "engine/kubernetes/objects.h"
#include "engine/launch_context.h"
#include "engine/runtime.h"
#include "env/cache/cache.h"
#include "record/lease.h"

/* A ConfigMap or a Secret holds up to 1 MiB. */
enum { OBJECT_BYTES = 1000000, SENDING_THREADS = 4 };
/* If the client dies halfway, what it has created ends after this long. */
enum { SUBMISSION_S = 600 };

typedef struct {
    hd_kube_api api;
    hd_kube_plan plan;
    char *runtime; /* a tar.gz */
    size_t runtime_len;
    json_t *handle, *owners;
} submission;

static void hd_drop_submission(submission *self)
{
    hd_drop_kube_plan(&self->plan);
    free(self->runtime);
    json_decref(self->handle);
    json_decref(self->owners);
}

/* No pod can read the store before it has Howdah, so that goes through the API server. */
static int load_runtime(submission *self, hd_error *err)
{
    HD_AUTO(cache) hd_cache *cache = hd_cache_open(err);
    HD_AUTO(text) char *dir = cache ? hd_format("%s/runtimes", hd_cache_root(cache)) : NULL;
    HD_AUTO(runtime) hd_runtime runtime = {0};
    if (!dir || hd_runtime_publish_as(dir, ".tar.gz", &runtime, err) < 0 ||
        !(self->runtime = hd_file_read(runtime.url, 256 * HD_MIB, &self->runtime_len, err)))
        return -1;
    self->plan.runtime_parts = (int)((self->runtime_len + OBJECT_BYTES - 1) / OBJECT_BYTES);
    return 0;
}

static int prepare(submission *self, const hd_job *job, const char *id, hd_error *err)
{
    return hd_crypto_load(err) < 0 || hd_kube_open_for(job, &self->api, err) < 0 ||
                   hd_kube_plan_init(&self->plan, job, id, err) < 0
               ? -1
               : load_runtime(self, err);
}

static char *encode_launch_context(const hd_job *job, const hd_run *run, hd_error *err)
{
    HD_AUTO(json) json_t *launch_context = hd_launch_context_pack(job, run, err);
    if (!launch_context || hd_launch_context_add_hadoop(launch_context, err) < 0)
        return NULL;
    const struct passwd *account = getpwuid(geteuid());
    hd_json_set_text(launch_context, "login", account ? account->pw_name : hd_getenv("USER"));
    HD_AUTO(text) char *text = hd_json_line(launch_context);
    if (strlen(text) <= OBJECT_BYTES)
        return hd_base64(text, strlen(text));
    hd_refuse(err, "put long arguments and variables in a file, and ship it with --file",
              "the job, Hadoop's settings and any HOWDAH_CA_BUNDLE take %s, and a Secret holds %s",
              hd_show_size((int64_t)strlen(text)).text, hd_show_size(OBJECT_BYTES).text);
    return NULL;
}

/* Takes the object over, and returns its metadata. */
static json_t *create(const submission *self, const char *resource, json_t *object, hd_error *err)
{
    HD_AUTO(json) json_t *owned = object;
    if (self->owners)
        json_object_set_new(json_object_get(object, "metadata"), "ownerReferences",
                            json_deep_copy(self->owners));
    json_t *created =
        hd_kube_api_call(&self->api, &(hd_kube_call){"POST", resource, .body = object, true}, err);
    /* An earlier try got through, and only its answer was lost. */
    if (!created && err->cause == EEXIST)
        return hd_kube_api_call(&self->api,
                                &(hd_kube_call){"GET", resource,
                                                hd_kube_text(object, "metadata.name"),
                                                .is_brief = true},
                                err);
    return created;
}

static int add(const submission *self, const char *resource, json_t *object, hd_error *err)
{
    HD_AUTO(json) json_t *created = create(self, resource, object, err);
    return created ? 0 : -1;
}

static int add_runtime_part(void *context, size_t part, hd_error *err)
{
    const submission *self = context;
    size_t start = part * OBJECT_BYTES;
    HD_AUTO(text)
    char *bytes =
        hd_base64(self->runtime + start, HD_MIN(self->runtime_len - start, (size_t)OBJECT_BYTES));
    return add(self, "configmaps", hd_kube_runtime_part(&self->plan, (int)part, bytes), err);
}

/* It comes first, since it owns the rest. It has no pod until that pod's files exist, for which a
 * node would look at growing intervals. A queue is shown the Job as it is to stay. */
static int create_owner(submission *self, hd_error *err)
{
    json_t *job = hd_kube_coordinator_job(&self->plan), *spec = json_object_get(job, "spec");
    hd_json_set_int(spec, "activeDeadlineSeconds", SUBMISSION_S);
    hd_json_set_int(spec, "parallelism", self->plan.job->queue != NULL);
    HD_AUTO(json) json_t *created = create(self, "jobs", job, err);
    if (!created)
        return -1;
    const char *uid = hd_kube_text(created, "metadata.uid") ?: "";
    self->handle = hd_kube_handle(&self->api, self->plan.id, uid);
    self->owners = json_pack("[{ss ss ss+ ss}]", "apiVersion", "batch/v1", "kind", "Job", "name",
                             HD_KUBE_PREFIX, self->plan.id, "uid", uid);
    return 0;
}

static int start_coordinator(const submission *self, hd_error *err)
{
    HD_AUTO(json)
    json_t *patch = json_pack("{s{si sn}}", "spec", "parallelism", 1, "activeDeadlineSeconds");
    HD_AUTO(json)
    json_t *job = hd_kube_api_call(&self->api,
                                   &(hd_kube_call){"PATCH", "jobs",
                                                   hd_json_text(self->handle, "application", ""),
                                                   NULL, patch, true},
                                   err);
    return job ? 0 : -1;
}

/* The lease comes before the Secret, without which no coordinator starts and writes its own. */
static int create_the_rest(submission *self, const hd_run *run, const char *launch_context,
                           hd_error *err)
{
    HD_AUTO(lease) hd_lease lease = {.handle = json_incref(self->handle)};
    if (hd_lease_renew(run, &lease, err) < 0 ||
        add(self, "secrets", hd_kube_secret(&self->plan, launch_context), err) < 0 ||
        hd_pool_run(self->plan.runtime_parts, SENDING_THREADS, add_runtime_part, self, err) < 0 ||
        start_coordinator(self, err) < 0)
        return -1;
    HD_AUTO(json) json_t *jobs = hd_kube_role_jobs(&self->plan);
    json_t *job;
    HD_EACH_ITEM (jobs, job)
        if (add(self, "jobs", json_incref(job), err) < 0)
            return -1;
    return 0;
}

int hd_kube_submit(const hd_job *job, const hd_run *run, hd_error *err)
{
    HD_AUTO(submission) submission self = {0};
    HD_AUTO(text) char *launch_context = NULL;
    if (prepare(&self, job, run->id, err) < 0 ||
        !(launch_context = encode_launch_context(job, run, err)))
        return -1;
    if (create_owner(&self, err) < 0 || create_the_rest(&self, run, launch_context, err) < 0) {
        hd_error ignored; /* its deadline then ends it */
        if (!self.handle || hd_kube_kill(self.handle, NULL, &ignored) == 0)
            err->cause = 0; /* the run will never start */
        return hd_wrap(err, "submitting the run");
    }
    const char *name = hd_json_text(self.handle, "application", "");
    hd_say("submitted as the Job %s in the namespace %s", name, self.api.namespace);
    if (hd_run_add_alias(run, name, err) < 0)
        hd_say("the run cannot be found by that name: %s", err->text);
    return 0;
}

json_t *hd_kube_list_objects(const hd_job *job, hd_error *err)
{
    HD_AUTO(submission) submission self = {0};
    if (prepare(&self, job, HD_KUBE_SAMPLE_ID, err) < 0)
        return NULL;
    json_t *items = json_pack("[oo]", hd_kube_coordinator_job(&self.plan),
                              hd_kube_secret(&self.plan, "")),
           *item;
    for (int part = 0; part < self.plan.runtime_parts; part++)
        json_array_append_new(items, hd_kube_runtime_part(&self.plan, part, ""));
    HD_AUTO(json) json_t *jobs = hd_kube_role_jobs(&self.plan);
    json_array_extend(items, jobs);
    HD_EACH_ITEM (items, item)
        hd_json_set_text(json_object_get(item, "metadata"), "namespace", self.api.namespace);
    return json_pack("{ss ss so}", "apiVersion", "v1", "kind", "List", "items", items);
}
