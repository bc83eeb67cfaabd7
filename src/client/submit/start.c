#include "client/submit/start.h"

#include <inttypes.h>

#include "client/caller.h"
#include "client/manual/joined_node.h"
#include "client/query/describe.h"
#include "client/query/kept.h"
#include "client/query/reconcile.h"
#include "client/query/stores.h"
#include "client/submit/cluster_run.h"
#include "client/submit/earlier_files.h"
#include "client/submit/input.h"
#include "client/submit/local_run.h"
#include "client/submit/notebooks.h"
#include "client/submit/ship.h"
#include "client/submit/suggest.h"
#include "client/submit/sweeps.h"
#include "coordinator/coordinator.h"
#include "engine/engine.h"
#include "engine/rendezvous.h"
#include "framework/framework.h"
#include "job/option.h"
#include "job/placeholders.h"
#include "keep/plan.h"
#include "record/notify.h"
#include "record/provenance.h"
#include "record/trials.h"
#include "record/upload/mirror.h"

enum { NOTIFY_MS = 3000 };

static const hd_engine *check(hd_job *job, hd_error *err)
{
    if (hd_framework_resolve(job, err) < 0 || hd_placeholders_check(job, err) < 0)
        return NULL;
    const hd_engine *engine = hd_engine_find(job->engine, err);
    if (engine && engine->log_in && engine->log_in(job, err) < 0)
        return NULL;
    char *store = engine ? hd_engine_choose_store(engine, job->store, err) : NULL;
    if (!store) {
        hd_job_locate(job, NULL, engine && job->store ? "store" : "on", err);
        return NULL;
    }
    free(job->store);
    job->store = store;
    hd_suggest_framework(job);
    hd_sweeps_check_use(job);
    int64_t limit;
    return hd_mirror_read_limit(&limit, err) < 0 || hd_keep_read_patience(&limit, err) < 0 ||
                   hd_engine_fit(engine, job, err) < 0
               ? NULL
               : engine;
}

static int check_stdin(const hd_job *job, bool detach, hd_error *err)
{
    int slot, proc;
    if (!job->stdin_task)
        return 0;
    if (job->lanes)
        hd_refuse(err, "send the data with --file", "a sweep's trials cannot share one input");
    else if (detach)
        hd_refuse(err, "leave out one of --stdin and --detach",
                  "a detached run has no client to give it input");
    else if (hd_job_find_process(job, job->stdin_task, &slot, &proc))
        return 0;
    else {
        hd_refuse(err, NULL, "the job has no task or process \"%.100s\"", job->stdin_task);
        hd_hint(err, "name one as its lines are tagged, such as %s", hd_job_task_name(job, 0).text);
    }
    return hd_job_locate(job, NULL, "stdin", err);
}

/* The first task on this machine. */
static hd_name own_task(const hd_engine *engine, const hd_job *job)
{
    return hd_job_task_name(job,
                            engine->traits.is_started_by_hand ? hd_rendezvous_host_slot(job) : 0);
}

/* A task on this machine inherits the descriptor, so it takes no more of the input than it reads.
 */
static void share_stdin(const hd_engine *engine, hd_job *job, hd_start_options options)
{
    if ((engine->traits.is_remote && !engine->traits.is_started_by_hand) || options.detach)
        return;
    if (options.offers_input && !job->stdin_task)
        job->stdin_task = hd_copy(own_task(engine, job).text);
    if (job->stdin_task)
        hd_process_keep_input();
}

static int check_adopted(const hd_job *job, const hd_engine *engine, hd_error *err)
{
    if (engine->traits.is_remote || job->process_count > 1 || job->restarts || job->ship ||
        job->pyenv || hd_job_has_own_workdir(job))
        return hd_refuse(err, "use experiment.launch for code that Howdah is to start",
                         "experiment.begin records the calling process, which cannot be moved, "
                         "multiplied or restarted");
    return 0;
}

static void announce(const hd_run *run, const hd_job *job)
{
    HD_AUTO(strings) hd_strings roles = {0};
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        HD_AUTO(text) char *procs = hd_format(" of %" PRId64 " processes", role->procs);
        HD_AUTO(text) char *fewest = hd_format("%" PRId64 " to ", role->fewest);
        hd_strings_take(&roles, hd_format("%s%" PRId64 " x %s%s", role->fewest ? fewest : "",
                                          role->instances / (job->lanes ?: 1), role->name,
                                          role->procs > 1 && !job->shapes ? procs : ""));
    }
    if (job->spares)
        hd_strings_take(&roles, hd_format("%" PRId64 " x spare", job->spares));
    HD_AUTO(text) char *list = hd_strings_join(&roles, ", ");
    HD_AUTO(text) char *sweep = job->lanes ? hd_sweeps_introduce(job) : hd_copy("");
    hd_say("run %s: %s%s (%s, %s)", run->id, sweep, list, job->framework, job->engine);
}

static int see_through(const hd_engine *engine, const hd_job *job, hd_run *run,
                       hd_start_options options, hd_error *err)
{
    if (engine->traits.is_submitted)
        return hd_submit(engine, job, run, options, err);
    hd_name own = own_task(engine, job);
    hd_launch launch = {job, run, hd_coordinator_run,
                        engine->traits.is_started_by_hand ? own.text : NULL};
    if (options.detach)
        return hd_local_run_detached(engine, &launch, options.json, err);
    int status = hd_local_run_attached(engine, &launch, options.json, err);
    hd_ship_tell_leftovers(job, run->id);
    return status;
}

static hd_notifier start_notifier(const hd_engine *engine, const hd_job *job, const hd_run *run)
{
    hd_notifier notifier = {0};
    hd_notifier_kind kind = engine->traits.is_submitted ? HD_NOTIFIER_BACKUP : HD_NOTIFIER_ALONE;
    hd_error err;
    if (hd_notifier_start(&notifier, job, run, kind, hd_reconcile, &err) < 0)
        hd_say("this machine will send no notification: %s", err.text);
    return notifier;
}

/* A batch job that started a local run kills its processes as soon as the client exits. */
static void await_notification(const hd_engine *engine, const hd_notifier *notifier,
                               const hd_run *run)
{
    bool is_done = hd_notifier_wake(notifier, engine->traits.is_submitted ? 0 : NOTIFY_MS);
    if (engine->traits.is_submitted)
        return;
    HD_AUTO(text) char *problem = hd_notify_problem(run);
    if (problem || !is_done)
        hd_say("the notification was not delivered: %s%s", problem ?: "the webhook is slow",
               is_done ? "" : "; Howdah keeps trying in the background");
}

static int print_objects(const hd_engine *engine, const hd_job *job, hd_error *err)
{
    if (!engine->list_objects)
        return hd_refuse(err, "leave out --objects", "the %s engine creates no objects",
                         engine->name);
    HD_AUTO(json) json_t *objects = engine->list_objects(job, err);
    if (objects)
        hd_json_print(objects);
    return objects ? 0 : -1;
}

int hd_client_start(hd_job *job, hd_start_options options, hd_error *err)
{
    HD_AUTO(job) hd_job *earlier = NULL;
    HD_AUTO(json) json_t *trials = NULL;
    if (options.resumed && hd_sweeps_recall(options.resumed, job, &earlier, &trials, err) < 0)
        return -1;
    const hd_engine *engine = check(job, err);
    if (engine && earlier && hd_sweeps_check_same(earlier, job, err) < 0)
        return -1;
    HD_AUTO(packer) hd_packer *packer = NULL;
    HD_AUTO(tree) char *fetched = NULL;
    bool must_ship = engine && !engine->traits.shares_files;
    if (!engine || hd_input_check(job, err) < 0 || check_stdin(job, options.detach, err) < 0 ||
        hd_notebooks_check(job, err) < 0 ||
        hd_earlier_files_fetch(job, options.dry_run, &fetched, err) < 0 ||
        (job->adopted_socket ? check_adopted(job, engine, err)
                             : hd_ship_job(job, must_ship, options.dry_run, &packer, err)) < 0)
        return -1;
    if (options.dry_run && fetched)
        hd_earlier_files_restore(job, fetched);
    hd_drop_tree(&(char *){HD_TAKE(fetched)});
    if (options.dry_run) {
        if (hd_store_check(job->store, err) < 0)
            return -1;
        if (options.lists_objects)
            return print_objects(engine, job, err);
        HD_AUTO(json) json_t *resolved = hd_job_to_json(job);
        if (options.json)
            hd_json_print(resolved);
        else
            hd_describe_job(job, resolved);
        return 0;
    }
    HD_AUTO(meeting) hd_meeting meeting = HD_NO_MEETING;
    if (engine->traits.is_started_by_hand) {
        if (hd_meeting_hold(&meeting, job, err) < 0)
            return -1;
        if (meeting.host_lock < 0) {
            hd_packer_free(HD_TAKE(packer));
            return hd_joined_node_run(&meeting, job, options.json, err);
        }
        hd_rendezvous_wire(job, hd_rendezvous_is_host_first(job));
    }
    if (engine->traits.is_submitted)
        hd_provenance_take(job);
    if (hd_client_prepare_inheritance(job, err) < 0)
        return -1;
    HD_AUTO(text) char *input = hd_input_take(job);
    /* The coordinator of nodes that are started by hand takes clients only on its own machine. */
    bool for_cluster = engine->traits.is_remote && !engine->traits.is_started_by_hand;
    HD_AUTO(run) hd_run *run = hd_run_create(job, for_cluster, err);
    if (!run || hd_input_keep(run, input, err) < 0 || hd_trials_inherit(run, trials, err) < 0 ||
        hd_client_claim_checkpoints(run, job, err) < 0)
        return -1;
    hd_packer_free(HD_TAKE(packer));
    if (options.run_id)
        *options.run_id = hd_copy(run->id);
    announce(run, job);
    share_stdin(engine, job, options);
    void *observed = options.observer ? options.observer->begin(job, run) : NULL;
    HD_AUTO(notifier) hd_notifier notifier = start_notifier(engine, job, run);
    int status = see_through(engine, job, run, options, err);
    if (notifier.pid && status >= 0 && !options.detach)
        await_notification(engine, &notifier, run);
    if (observed)
        options.observer->end(observed, run, options.detach);
    if (status >= 0)
        hd_caller_tell_run(run, !options.detach);
    return status;
}
