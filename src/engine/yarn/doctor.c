#include "engine/yarn/doctor.h"

#include "base/clock.h"
#include "base/units.h"
#include "engine/hadoop.h"
#include "engine/yarn/cluster.h"
#include "engine/yarn/localize.h"
#include "engine/yarn/tokens.h"
#include "fs/fs.h"
#include "fs/hdfs/tokens.h"
#include "hadoop/security/kerberos.h"
#include "hadoop/security/mechanism.h"
#include "record/run.h"

#define VMEM_CHECK "yarn.nodemanager.vmem-check-enabled"

enum { SHORT_TICKET_MS = 15 * 60 * 1000, MAY_SUBMIT = 1, MAY_ADMINISTER = 2 };

static bool is_configured(void)
{
    return hd_getenv("HADOOP_CONF_DIR") || hd_getenv("HADOOP_HOME") ||
           hd_getenv(HD_HADOOP_SETTINGS);
}

static int explain_absence(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    (void)job, (void)err;
    hd_doctor_warn(doctor, "for runs on YARN, set HADOOP_CONF_DIR, often to /etc/hadoop/conf",
                   "no cluster was checked, since neither HADOOP_CONF_DIR nor HADOOP_HOME is set");
    return 0;
}

/* Once the first check has passed. */
static const hd_hadoop_config *settings(void)
{
    return hd_hadoop_config_current(&(hd_error){0});
}

static int check_configuration(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    (void)job;
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    HD_AUTO(manager) hd_manager *clients = config ? hd_manager_new(HD_MANAGER_CLIENTS, err) : NULL;
    HD_AUTO(manager)
    hd_manager *scheduler = clients ? hd_manager_new(HD_MANAGER_SCHEDULER, err) : NULL;
    if (!scheduler ||
        hd_protections_read(config, "hadoop.rpc.protection", &(hd_protections){0}, err) < 0)
        return -1;
    HD_AUTO(text) char *renewer = hd_kerberos_is_required() ? hd_manager_principal(err) : NULL;
    if (hd_kerberos_is_required() && !renewer)
        return -1;
    HD_AUTO(text) char *usual = hd_hadoop_get(config, "fs.defaultFS");
    HD_AUTO(text) char *protection = hd_hadoop_get(config, "hadoop.rpc.protection");
    hd_doctor_pass(doctor, "%s: default filesystem %s, %s, protection %s",
                   hd_hadoop_config_dir(config) ?: "the run's settings", usual ?: "unset",
                   renewer ? "Kerberos" : "no Kerberos", protection ?: "authentication");
    return 0;
}

static int check_credentials(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    if (hd_hadoop_log_in(job, err) < 0)
        return -1;
    int64_t expires_ms = 0;
    HD_AUTO(text)
    char *name =
        hd_kerberos_is_required() ? hd_kerberos_identity(&expires_ms, err) : hd_hadoop_user();
    if (!name)
        return hd_kerberos_is_required()
                   ? -1
                   : hd_refuse(err, "set HADOOP_USER_NAME", "this process's user has no name");
    int64_t left_ms = (expires_ms - hd_clock_wall_ms()) / 1000 * 1000;
    if (!expires_ms)
        hd_doctor_pass(doctor, "%s, whose word the cluster takes", name);
    else if (hd_hadoop_options_of(job)->keytab)
        hd_doctor_pass(doctor, "%s, from %s", name, hd_hadoop_options_of(job)->keytab);
    else if (left_ms < SHORT_TICKET_MS)
        hd_doctor_warn(doctor, "run kinit", "the ticket of %s ends in %s", name,
                       hd_show_duration(left_ms).text);
    else
        hd_doctor_pass(doctor, "%s, with a ticket for another %s", name,
                       hd_show_duration(left_ms).text);
    return 0;
}

static int check_store(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    bool is_named = job->store || hd_getenv("HOWDAH_STORE");
    HD_AUTO(text)
    char *store = is_named ? hd_store_url(job->store, err) : hd_hadoop_default_store(err);
    if (!store)
        return -1;
    if (hd_fs_local_path(store))
        return hd_refuse(err,
                         "give --store an hdfs:// or s3:// URL, or leave it and HOWDAH_STORE out",
                         "the cluster's nodes cannot reach %s", store);
    return hd_doctor_check_store(doctor, store, err);
}

/* Howdah's own program goes to the default store, unless the one that was named is on HDFS. */
static int check_home(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    HD_AUTO(text) char *home = hd_hadoop_default_store(err);
    (void)job;
    return home ? hd_doctor_check_store(doctor, home, err) : -1;
}

static int check_tokens(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    HD_AUTO(strings) hd_strings urls = {0};
    hd_yarn_list_filesystems(job, hd_getenv("HOWDAH_STORE"), &urls);
    HD_AUTO(credentials) hd_credentials *tokens = hd_credentials_new();
    HD_AUTO(text) char *renewer = hd_manager_principal(err);
    for (size_t i = 0; i < urls.count; i++)
        if (!renewer || hd_hdfs_add_token(urls.items[i], renewer, tokens, err) < 0)
            return -1;
    int64_t issued_ms, max_ms;
    if (!hd_yarn_tokens_life(tokens, &issued_ms, &max_ms))
        hd_doctor_pass(doctor, "HDFS asks for none");
    else
        hd_doctor_pass(doctor, "they last for %s, %s", hd_show_duration(max_ms - issued_ms).text,
                       hd_hadoop_options_of(job)->keytab ? "and a run gets new ones with the keytab"
                                                         : "so a longer run needs --keytab");
    return 0;
}

/* The one question that is not repeated, so that a cluster which is down costs no wait. */
static int check_manager(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    (void)job;
    HD_AUTO(proto)
    Yarn__MetricsReply *reply = hd_yarn_call("getClusterMetrics", &HD_YARN(Nothing, nothing).base,
                                             &yarn__metrics_reply__descriptor, 0, err);
    if (!reply)
        return -1;
    int nodes = reply->metrics ? reply->metrics->nodes : 0;
    if (nodes)
        hd_doctor_pass(doctor, "the ResourceManager answers, and has %d node%s", nodes,
                       nodes == 1 ? "" : "s");
    else
        hd_doctor_warn(doctor, "unless the cluster grows on demand, tell its administrator",
                       "the ResourceManager has no node, so a run would wait");
    return 0;
}

/* Some releases give a queue's path here, and some only its last part. 1, 0 or -1. */
static int may_submit(const char *queue, hd_error *err)
{
    HD_AUTO(proto)
    Yarn__RightsReply *reply =
        hd_yarn_call("getQueueUserAcls", &HD_YARN(Nothing, nothing).base,
                     &yarn__rights_reply__descriptor, HD_YARN_PATIENCE_MS, err);
    HD_AUTO(text) char *wanted = hd_format(".%s", queue);
    for (size_t i = 0; reply && i < reply->n_queues; i++) {
        const Yarn__Rights *rights = reply->queues[i];
        HD_AUTO(text) char *listed = hd_format(".%s", rights->queue);
        for (size_t k = 0; k < rights->n_rights; k++)
            if ((hd_ends_with(listed, wanted) || hd_ends_with(wanted, listed)) &&
                (rights->rights[k] == MAY_SUBMIT || rights->rights[k] == MAY_ADMINISTER))
                return 1;
    }
    return reply ? 0 : -1;
}

static char *describe_room(const Yarn__Queue *queue)
{
    HD_AUTO(strings) hd_strings parts = {0};
    hd_strings_add(&parts, "is running");
    for (size_t i = 0; i < queue->n_partitions; i++) {
        const Yarn__Partition *part = queue->partitions[i];
        hd_size most =
            part->limits && part->limits->most ? hd_yarn_size(part->limits->most) : (hd_size){0};
        bool labelled = part->label && *part->label;
        if (most.memory_mib)
            hd_strings_take(&parts,
                            hd_format("%s%s%sit can have %s", labelled ? "with the label " : "",
                                      labelled ? part->label : "", labelled ? " " : "",
                                      hd_size_show(most).text));
    }
    return hd_strings_join(&parts, "; ");
}

static int check_queue(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    const char *name = job->queue ?: "default";
    HD_AUTO(proto) Yarn__QueueReply *reply = hd_yarn_queue(name, err);
    int usable = reply ? hd_yarn_check_queue(name, reply->queue, err) : -1;
    if (!reply || (usable < 0 && job->queue))
        return -1;
    int allowed = usable == 0 && reply->queue ? may_submit(name, err) : 1;
    if (allowed < 0)
        return -1;
    HD_AUTO(text) char *room = reply->queue ? describe_room(reply->queue) : NULL;
    /* Rules that no client can read may place a run elsewhere, and rights may not be enforced. */
    if (usable < 0)
        hd_doctor_warn(doctor, err->hint, "%s, so a run may need --queue", err->text);
    else if (!room)
        hd_doctor_warn(doctor, "check its spelling",
                       "there is no queue %s, unless the scheduler makes it on demand", name);
    else if (!allowed)
        hd_doctor_warn(doctor, "choose another --queue, or ask the administrator",
                       "the ACL of the queue %s does not let you submit", name);
    else
        hd_doctor_pass(doctor, "%s %s", name, room);
    return 0;
}

static int check_limits(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    /* A client's files often leave the daemons' settings out, so only what they do say counts. */
    static const struct {
        const char *key, *value, *effect;
    } risks[] = {
        {"yarn.resourcemanager.am.max-attempts", "1", "a run ends if its coordinator's node does"},
        {"yarn.resourcemanager.recovery.enabled", "false",
         "a run ends if the ResourceManager restarts"},
    };
    (void)job;
    const Yarn__NewApp *app = hd_yarn_new_app(err);
    if (!app)
        return -1;
    hd_size largest = hd_yarn_size(app->largest);
    hd_size usual =
        hd_yarn_role_size(&(hd_role){.procs = 1, .cores = HD_UNSET, .memory_mib = HD_UNSET});
    if (hd_size_fits(usual, largest))
        hd_doctor_pass(doctor, "a container can have up to %s", hd_size_show(largest).text);
    else
        hd_doctor_warn(doctor, "give each run a smaller --memory",
                       "a container can have up to %s, and a task asks for %s by default",
                       hd_size_show(largest).text, hd_size_show(usual).text);
    for (size_t i = 0; i < HD_COUNT(risks); i++)
        if (hd_hadoop_is(settings(), risks[i].key, risks[i].value))
            hd_doctor_warn(doctor, "ask the administrator to change it", "%s is %s, so %s",
                           risks[i].key, risks[i].value, risks[i].effect);
    /* This one is on by default, and cannot be read from the cluster. */
    if (!hd_hadoop_is(settings(), VMEM_CHECK, "false"))
        hd_doctor_warn(doctor, "ask the administrator to set it to false",
                       VMEM_CHECK " is %s, so CUDA or a large library can get a task killed for "
                                  "addresses that it never uses",
                       hd_hadoop_is(settings(), VMEM_CHECK, "true")
                           ? "true"
                           : "true unless the nodes' own settings turn it off");
    return 0;
}

static void examine(hd_doctor *doctor, const hd_job *job)
{
    if (!hd_doctor_try(doctor, "configuration", check_configuration, job) ||
        !hd_doctor_try(doctor, "credentials", check_credentials, job))
        return;
    const char *named = job->store ?: hd_getenv("HOWDAH_STORE");
    if (hd_doctor_try(doctor, "store", check_store, job) &&
        (!named || hd_yarn_can_localize(named) || hd_doctor_try(doctor, "home", check_home, job)) &&
        hd_kerberos_is_required())
        hd_doctor_try(doctor, "tokens", check_tokens, job);
    if (!hd_doctor_try(doctor, "cluster", check_manager, job))
        return;
    hd_doctor_try(doctor, "queue", check_queue, job);
    hd_doctor_try(doctor, "limits", check_limits, job);
}

const hd_doctor_ops hd_yarn_doctor = {examine, is_configured, explain_absence};
