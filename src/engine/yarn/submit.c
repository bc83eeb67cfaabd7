#include "engine/yarn/submit.h"

#include <errno.h>

#include "engine/hadoop.h"
#include "engine/launch_context.h"
#include "engine/runtime.h"
#include "engine/yarn/cluster.h"
#include "engine/yarn/job_state.h"
#include "engine/yarn/keytab.h"
#include "engine/yarn/launch.h"
#include "engine/yarn/localize.h"
#include "engine/yarn/options.h"
#include "engine/yarn/tokens.h"
#include "hadoop/security/kerberos.h"
#include "record/lease.h"

/* The cluster's own limit on attempts applies if it is lower. Older failures do not count. */
enum { MOST_ATTEMPTS = 10, FAILURES_COUNT_MS = 600000, MOST_SUBMISSIONS = 3 };

int hd_yarn_check(hd_job *job, hd_error *err)
{
    return hd_launch_context_check(job, err) < 0 ? -1 : hd_yarn_check_job(job, err);
}

static int publish_on_cluster(const hd_job *job, hd_runtime *runtime, hd_error *err)
{
    bool in_store = hd_yarn_can_localize(job->store);
    HD_AUTO(text) char *store = in_store ? hd_copy(job->store) : hd_hadoop_default_store(err);
    if (!store)
        return hd_wrap(err, "putting Howdah on HDFS");
    /* A gc of the default store would not know of this run. */
    HD_AUTO(text) char *dir = hd_format("%s/%sruntimes", store, in_store ? "" : "other-");
    return hd_runtime_publish(dir, runtime, err);
}

static int publish_runtime(const hd_job *job, hd_runtime *runtime, hd_error *err)
{
    if (publish_on_cluster(job, runtime, err) == 0)
        return 0;
    /* This machine may reach HDFS only through the store's gateway, which NodeManagers can fetch
     * from too. With Kerberos, the run would still need tokens from a NameNode. */
    if (err->cause == EINTR || !hd_starts_with(job->store, "webhdfs://") ||
        hd_kerberos_is_required())
        return -1;
    HD_AUTO(text) char *dir = hd_format("%s/runtimes", job->store);
    return hd_runtime_publish(dir, runtime, err);
}

static int make_launch(const hd_job *job, const hd_run *run, hd_packet *launch, hd_error *err)
{
    HD_AUTO(runtime) hd_runtime runtime = {0};
    HD_AUTO(credentials) hd_credentials *credentials = hd_credentials_new();
    HD_AUTO(json) json_t *launch_context = hd_launch_context_pack(job, run, err);
    if (!launch_context || hd_launch_context_add_hadoop(launch_context, err) < 0 ||
        hd_launch_context_add_aws(launch_context, job, err) < 0 ||
        publish_runtime(job, &runtime, err) < 0 ||
        hd_yarn_gather_tokens(job, runtime.url, credentials, err) < 0 ||
        hd_yarn_keytab_send(job, run, launch_context, credentials, err) < 0)
        return -1;
    json_object_set_new(launch_context, "runtime",
                        hd_yarn_describe_file(runtime.url, runtime.size, runtime.mtime_ms));
    return hd_yarn_launch(job, launch_context, credentials, launch, err);
}

static int send_submission(const hd_job *job, const hd_run *run, const Yarn__NewApp *app,
                           hd_bytes launch, hd_error *err)
{
    HD_AUTO(strings) hd_strings tags = {0};
    hd_strings_add(&tags, run->id);
    hd_strings_extend(&tags, &hd_yarn_options_of(job)->tags);
    hd_size size = hd_yarn_coordinator_size(job);
    size.memory_mib = HD_MIN(size.memory_mib, app->largest->memory_mib);
    HD_AUTO(proto) Yarn__Resource *resource = hd_yarn_resource(size);
    Yarn__Submission submission =
        HD_YARN(Submission, submission, .id = app->id, .name = job->name, .queue = job->queue,
                .launch = hd_bytes_to_proto(launch), .most_attempts = MOST_ATTEMPTS,
                .resource = resource, .type = "HOWDAH", .keep_containers = true,
                .n_tags = tags.count, .tags = tags.items, .failures_count_ms = FAILURES_COUNT_MS);
    HD_AUTO(proto)
    Yarn__Nothing *reply =
        hd_yarn_call("submitApplication", &HD_YARN(Submit, submit, .submission = &submission).base,
                     &yarn__nothing__descriptor, HD_YARN_PATIENCE_MS, err);
    return reply ? 0 : -1;
}

static int submit(const hd_job *job, const hd_run *run, hd_error *err)
{
    const Yarn__NewApp *app = hd_yarn_new_app(err);
    HD_AUTO(packet) hd_packet launch = {0};
    if (!app || make_launch(job, run, &launch, err) < 0)
        return -1;
    hd_name name = hd_yarn_app_name(app->id);
    HD_AUTO(lease) hd_lease lease = {.handle = json_pack("{ss}", "application", name.text)};
    if (hd_lease_renew(run, &lease, err) < 0)
        return -1;
    for (int tries = 1; send_submission(job, run, app, hd_packet_bytes(&launch), err) < 0 ||
                        hd_yarn_await_acceptance(lease.handle, err) < 0;
         tries++)
        if (err->cause != ENOENT || tries == MOST_SUBMISSIONS)
            return hd_wrap(err, "submitting to YARN");
    hd_say("submitted as %s", name.text);
    if (hd_run_add_alias(run, name.text, err) < 0)
        hd_say("the run cannot be found by that name: %s", err->text);
    return 0;
}

int hd_yarn_submit(const hd_job *job, const hd_run *run, hd_error *err)
{
    if (submit(job, run, err) == 0)
        return 0;
    /* If the answer was only lost, the run may yet start. */
    if (hd_hadoop_options_of(job)->keytab && err->cause != EAGAIN)
        hd_yarn_keytab_clean_up(run, NULL);
    return -1;
}
