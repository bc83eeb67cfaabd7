#include "engine/spark/submit.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/file.h"
#include "base/process.h"
#include "engine/coordinator_process.h"
#include "engine/hadoop.h"
#include "engine/launch_context.h"
#include "engine/runtime.h"
#include "engine/spark/driver.h"
#include "engine/spark/options.h"
#include "env/cache/cache.h"
#include "fs/fs.h"
#include "gang/gang.h"
#include "hadoop/config/config.h"

enum { FIRST_NEWS_MS = 20000 };

char *hd_spark_default_store(hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    if (!config)
        return NULL;
    HD_AUTO(text) char *root = hd_hadoop_get(config, "fs.defaultFS");
    if (!root || (!hd_starts_with(root, "hdfs:") && !hd_starts_with(root, "viewfs:")))
        return hd_store_url(NULL, err);
    return hd_hadoop_default_store(err);
}

static int check_settings(const hd_job *job, hd_error *err)
{
    for (size_t i = 0; i < hd_spark_options_of(job)->conf.count; i++) {
        const char *setting = hd_spark_options_of(job)->conf.items[i];
        if (!hd_starts_with(setting, "spark.") || !strchr(setting, '='))
            return hd_refuse(err, "write it like spark.master=spark://HOST:7077",
                             "\"%.100s\" is not one of Spark's settings with its value", setting);
        if (hd_getenv(HD_SPARK_SESSION))
            return hd_refuse(err, "give it to SparkSession.builder.config instead",
                             "the SparkSession is running, so its settings cannot change");
    }
    return 0;
}

int hd_spark_check(hd_job *job, hd_error *err)
{
    if (check_settings(job, err) < 0)
        return hd_job_locate(job, NULL, "spark-conf", err);
    HD_AUTO(text) char *submit = NULL;
    if (!hd_getenv(HD_SPARK_SESSION) && !(submit = hd_spark_find_submit(err)))
        return -1;
    hd_launch_context_add_settings(job);
    return 0;
}

/* The driver reads the archive, so it must be on this machine. */
static int add_runtime(json_t *launch_context, const hd_job *job, const hd_cache *cache,
                       hd_error *err)
{
    HD_AUTO(runtime) hd_runtime runtime = {0};
    HD_AUTO(text)
    char *dir = hd_format("%s/runtimes", hd_fs_local_path(job->store) ?: hd_cache_root(cache));
    if (hd_runtime_publish(dir, &runtime, err) < 0)
        return -1;
    HD_AUTO(text) char *folder = hd_path_parent(runtime.url);
    hd_json_set_text(launch_context, "runtime", runtime.url);
    hd_json_set_text(launch_context, "digest", hd_path_name(folder));
    return 0;
}

static json_t *make_launch_context(const hd_job *job, const hd_run *run, hd_error *err)
{
    HD_AUTO(cache) hd_cache *cache = hd_cache_open_for_holds(err);
    HD_AUTO(json) json_t *launch_context = cache ? hd_launch_context_pack(job, run, err) : NULL;
    if (!launch_context || hd_launch_context_add_hadoop(launch_context, err) < 0 ||
        add_runtime(launch_context, job, cache, err) < 0)
        return NULL;
    HD_AUTO(text) char *scratch = hd_format("%s/spark/%s", hd_cache_root(cache), run->id);
    hd_json_set_text(launch_context, "scratch", scratch);
    return HD_TAKE(launch_context);
}

static int await_answer(int socket, const char *scratch, hd_error *err)
{
    struct pollfd answer = {socket, POLLIN};
    int ready = poll(&answer, 1, FIRST_NEWS_MS);
    if (ready == 0) {
        hd_say("waiting for Spark to start the application; see %s/spark.log", scratch);
        ready = poll(&answer, 1, -1); /* the coordinator minds the time */
    }
    if (ready > 0)
        return 0;
    hd_error_set(err, HD_EXIT_STOPPED, 0, NULL, "stopped before Spark had started");
    return -1;
}

int hd_spark_submit(const hd_job *job, const hd_run *run, hd_error *err)
{
    HD_AUTO(json) json_t *launch_context = make_launch_context(job, run, err);
    if (!launch_context)
        return -1;
    pid_t pid;
    HD_AUTO(fd) int socket = hd_coordinator_process_start("spark", run->id, &pid, err);
    if (socket < 0)
        return -1;
    hd_coordinator_process_send(socket, launch_context);
    if (await_answer(socket, hd_json_text(launch_context, "scratch", ""), err) < 0) {
        hd_drop_fd(&socket); /* at which it gives up */
        hd_process_wait(pid, HD_KILL_MS, NULL);
        return -1;
    }
    HD_AUTO(json) json_t *json = json_loadfd(socket, JSON_DISABLE_EOF_CHECK, NULL);
    HD_AUTO(message)
    hd_message *answer = json ? hd_message_decode(json, HD_COORDINATOR_TO_SPARK_CLIENT, err) : NULL;
    if (!answer)
        return hd_fail(err, 0, NULL, "the coordinator died as it started");
    if (answer->kind == HD_MSG_SPARK_REFUSED) {
        hd_error_set(err, answer->spark.status, 0, answer->spark.hint, "%s", answer->spark.problem);
        return -1;
    }
    const char *application = answer->spark.application;
    hd_say("in %s, on %s", application, answer->spark.master);
    /* A session's name would stand for many runs. */
    if (!hd_getenv(HD_SPARK_SESSION) && hd_run_add_alias(run, application, err) < 0)
        hd_say("the run cannot be found by that name: %s", err->text);
    return 0;
}
