#include "engine/spark/node.h"

#include <fcntl.h>

#include "base/file.h"
#include "engine/coordinator_process.h"
#include "engine/spark/driver.h"
#include "engine/spark/room.h"
#include "engine/spark/task.h"
#include "env/cache/cache.h"
#include "record/lease.h"

/* In the coordinator: the socket on which the client waits for the driver's hello, or an error. */
static int client = -1;

static void tell_client(const hd_message *message)
{
    HD_AUTO(json) json_t *json = hd_message_encode(message);
    json_dumpfd(json, client, 0);
    hd_drop_fd(&client);
}

static void tell_client_of(const hd_error *err)
{
    tell_client(
        HD_MESSAGE(HD_MSG_SPARK_REFUSED,
                   .spark = {.problem = err->text, .hint = err->hint, .status = err->status}));
}

static int describe_coordinator(hd_node_description *node, hd_error *err)
{
    client = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(STDOUT_FILENO, STDIN_FILENO); /* which is /dev/null, for spark-submit to inherit */
    node->scratch = hd_copy(hd_json_text(node->launch_context, "scratch", ""));
    /* Executors fetch the runtime from the driver, so it is held until this process ends. */
    HD_AUTO(cache) hd_cache *cache = hd_cache_open_for_holds(err);
    const char *digest = hd_json_text(node->launch_context, "digest", "");
    if (cache && hd_cache_hold(cache, "runtimes", digest, err) >= 0 &&
        hd_dir_make(node->scratch, 0700, err) == 0)
        return 0;
    tell_client_of(err);
    return -1;
}

static int describe(hd_node_description *node, hd_error *err)
{
    node->launch_context = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, 0, NULL);
    if (!hd_json_text(node->launch_context, "job", NULL))
        return hd_refuse(err, "use `howdah run --on spark`", "this is not a role of a Spark run");
    node->is_slot = json_object_get(node->launch_context, "slot");
    return node->is_slot ? hd_spark_describe_task(node, err) : describe_coordinator(node, err);
}

static int prepare_coordinator(hd_node_description *node, const hd_job *job, const hd_run *run,
                               hd_error *err)
{
    HD_AUTO(lease)
    hd_lease lease = {.handle =
                          hd_coordinator_process_handle(getpid(), "its driver", node->scratch)};
    /* Straight to the store, since no uploader runs yet. */
    const hd_run stored = {run->id, run->url};
    if (hd_lease_renew(&stored, &lease, err) < 0 ||
        hd_spark_driver_open(job, run, node->launch_context, client, err) < 0 ||
        hd_spark_check_session(job, err) < 0)
        return -1;
    tell_client(hd_spark_hello());
    return 0;
}

static int finish(const hd_node_description *node, int status, const hd_error *err)
{
    hd_spark_driver_close();
    if (client >= 0)
        tell_client_of(err);
    hd_error ignored;
    hd_tree_remove(node->scratch, &ignored);
    return status;
}

const hd_node_ops hd_spark_node = {describe, prepare_coordinator, hd_spark_describe_slot, finish};
