/* TF_CONFIG, which distribution strategies and Estimators read. */
#include <inttypes.h>

#include "framework/grpc.h"

/* An Estimator's evaluator looks for a new checkpoint every 10 minutes unless told otherwise, and
 * then has to evaluate it. */
enum { EVALUATOR_LINGER_MS = 15 * 60 * 1000, WORKER_LINGER_MS = 10000 };

static bool is_chief(const hd_role *role)
{
    return hd_equal(role->name, "chief") || hd_equal(role->name, "master");
}

static bool trains(const hd_role *role)
{
    return is_chief(role) || hd_equal(role->name, "worker");
}

/* TensorFlow refuses a cluster with any other name, and would wait for an evaluator in it. */
static bool is_in_cluster(const hd_role *role)
{
    return role->kind != HD_KIND_SIDECAR && (trains(role) || hd_equal(role->name, "ps"));
}

/* Scripts make their strategy in every role, and MultiWorkerMirroredStrategy looks its own task up
 * in the cluster. No other task calls an evaluator, so any port will do. */
static void list_evaluators(json_t *cluster, const hd_role *role)
{
    json_t *addresses = hd_must(json_array());
    for (int i = 0; i < role->instances; i++)
        json_array_append_new(addresses, json_string("localhost:0"));
    json_object_set_new(cluster, role->name, addresses);
}

static void wire(const hd_member *member, hd_env *env)
{
    const hd_job *job = member->job;
    bool is_evaluator = hd_equal(member->role->name, "evaluator");
    if (!is_in_cluster(member->role) && !is_evaluator) {
        hd_env_set(env, "TF_CONFIG", NULL);
        return;
    }
    json_t *cluster = json_loads(member->cluster, 0, NULL);
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++)
        if (!is_in_cluster(role))
            json_object_del(cluster, role->name);
    if (is_evaluator)
        list_evaluators(cluster, member->role);
    HD_AUTO(json)
    json_t *config = hd_must(json_pack("{so s{ss si}}", "cluster", cluster, "task", "type",
                                       member->role->name, "index", member->index));
    HD_AUTO(text) char *text = hd_json_line(config);
    hd_env_set(env, "TF_CONFIG", text);
    hd_grpc_avoid_proxy(member, env);
}

static int complete(hd_job *job, hd_error *err)
{
    (void)err;
    hd_role *evaluator = hd_job_find_role(job, "evaluator");
    if (evaluator && (evaluator->kind == HD_UNSET || evaluator->kind == HD_KIND_SIDECAR) &&
        evaluator->linger_ms == HD_UNSET && job->top.linger_ms == HD_UNSET)
        evaluator->linger_ms = EVALUATOR_LINGER_MS;
    /* With parameter servers, training is over when the chief ends: no one else saves the model.
     * An Estimator's workers then leave, but those of ParameterServerStrategy never do. */
    hd_role *worker = hd_job_find_role(job, "worker");
    bool has_chief = hd_job_find_role(job, "chief") || hd_job_find_role(job, "master");
    if (worker && worker->kind == HD_UNSET && has_chief && hd_job_find_role(job, "ps")) {
        worker->kind = HD_KIND_SERVICE;
        if (worker->linger_ms == HD_UNSET)
            worker->linger_ms = WORKER_LINGER_MS;
    }
    return 0;
}

static int check(const hd_job *job, hd_error *err)
{
    int64_t chiefs = 0;
    bool has_trainer = false;
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        if (!is_in_cluster(role))
            continue;
        has_trainer = has_trainer || trains(role);
        if (role->procs > 1) {
            hd_refuse(err, "ask for more instances; one process can use all GPUs of its instance",
                      "TensorFlow runs one process in each instance, and \"%s\" has %" PRId64,
                      role->name, role->procs);
            return hd_job_locate(job, role, "procs", err);
        }
        if (is_chief(role) && (chiefs += role->instances) > 1) {
            hd_refuse(err, "put the others in the role `worker`", "TensorFlow has one chief");
            return hd_job_locate(job, role, "instances", err);
        }
    }
    if (has_trainer)
        return 0;
    hd_refuse(err, "TensorFlow's roles are chief, worker, ps and evaluator",
              "no role is named chief or worker, so nothing would train together");
    return hd_job_locate(job, NULL, "roles", err);
}

const hd_framework hd_tensorflow = {
    "tensorflow",
    wire,
    .wires_every_kind = true,
    .complete = complete,
    .check = check,
    .signs = HD_PHRASES("MultiWorkerMirroredStrategy", "ParameterServerStrategy",
                        "estimator.train_and_evaluate", "TF_CONFIG"),
    .uses_all_gpus = true,
    .phrases =
        {
            [HD_PHRASE_LOST_PEER] = HD_PHRASES("failed to connect to all addresses"),
            [HD_PHRASE_COLLECTIVE] = HD_PHRASES("/job:"),
            [HD_PHRASE_OWN_PORT_TAKEN] = HD_PHRASES("Could not start gRPC server"),
        },
    .long_variable = "TF_CONFIG",
};
