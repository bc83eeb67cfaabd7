#include "engine/spark/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "engine/spark/options.h"
#include "fs/fs.h"
#include "protocol/address.h"

#define LOG_FILE "%s/spark.log"

enum { LOOK_MS = 200, EXIT_MS = 20000, LOG_LINES = 8, LOG_LINE_BYTES = 200 };
/* Spark's own least allowance for an executor's JVM, beyond its heap. */
enum { JVM_OVERHEAD_MIB = 384 };
/* What the driver asks for where neither --memory nor a setting says. */
enum { MIB_FOR_EACH_PROCESS = 2048 };

static const char driver_source[] = {
#include "_spark_driver.inc"
};

typedef struct {
    const hd_run *run;
    json_t *launch_context;
    const char *scratch;
    int client;
    int socket;
    pid_t pid; /* of spark-submit; -1 once it has ended, and 0 in a caller's session */
    hd_message *hello;
} hd_spark_driver;

static hd_spark_driver own = {.socket = -1};

char *hd_spark_find_submit(hd_error *err)
{
    const char *home = hd_getenv("SPARK_HOME");
    HD_AUTO(text) char *name = home ? hd_format("%s/bin/spark-submit", home) : NULL;
    char *path = hd_process_find(name ?: "spark-submit", getenv("PATH"), NULL, X_OK);
    if (!path)
        hd_refuse(err, "set SPARK_HOME to Spark's folder, or `pip install pyspark`",
                  home ? "SPARK_HOME has no bin/spark-submit" : "spark-submit is not on PATH");
    return path;
}

static void set(hd_strings *words, char *setting)
{
    hd_strings_add(words, "--conf");
    hd_strings_take(words, setting);
}

/* An executor for each slot. The user's settings come last, and so win. */
static void add_settings(hd_strings *words, const hd_job *job)
{
    const hd_role *role = job->roles;
    int64_t cores = HD_MAX(role->cores, 1);
    set(words, hd_format("spark.app.name=%s", job->name));
    set(words, hd_copy("spark.submit.deployMode=client"));
    set(words, hd_copy("spark.dynamicAllocation.enabled=false"));
    /* PySpark would make this a hard limit on the addresses of every process of a task. */
    set(words, hd_copy("spark.executor.pyspark.memory=0"));
    set(words, hd_format("spark.task.cpus=%" PRId64, cores));
    set(words, hd_format("spark.executor.cores=%" PRId64, cores));
    set(words, hd_format("spark.executor.instances=%d", job->slot_count));
    set(words, hd_format("spark.cores.max=%" PRId64, cores * job->slot_count));
    if (role->memory_mib != HD_UNSET)
        set(words, hd_format("spark.executor.memoryOverhead=%" PRId64 "m",
                             role->memory_mib + JVM_OVERHEAD_MIB));
    if (role->gpus > 0) {
        set(words, hd_format("spark.task.resource.gpu.amount=%" PRId64, role->gpus));
        set(words, hd_format("spark.executor.resource.gpu.amount=%" PRId64, role->gpus));
    }
    if (job->queue)
        set(words, hd_format("spark.yarn.queue=%s", job->queue));
    if (role->label)
        set(words, hd_format("spark.yarn.executor.nodeLabelExpression=%s", role->label));
    for (size_t i = 0; i < hd_spark_options_of(job)->conf.count; i++)
        set(words, hd_copy(hd_spark_options_of(job)->conf.items[i]));
}

static int start_own(hd_spark_driver *self, const hd_job *job, const char *address, hd_error *err)
{
    HD_AUTO(text) char *script = hd_format("%s/howdah_driver.py", self->scratch);
    HD_AUTO(text) char *log_path = hd_format(LOG_FILE, self->scratch);
    HD_AUTO(text) char *program = hd_spark_find_submit(err);
    if (!program || hd_file_replace(script, driver_source, sizeof driver_source, 0600, err) < 0)
        return -1;
    HD_AUTO(strings) hd_strings words = {0};
    hd_strings_add(&words, program);
    add_settings(&words, job);
    hd_strings_add(&words, script);
    hd_strings_add(&words, address);
    hd_strings_take(
        &words, hd_format("%" PRId64, MIB_FOR_EACH_PROCESS * job->roles->procs + JVM_OVERHEAD_MIB));
    HD_AUTO(fd) int log = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    hd_spawn spawn = {program, words.items, environ, ".", log, log};
    if (log < 0 || (self->pid = hd_process_spawn(&spawn)) < 0)
        return hd_fail(err, errno, NULL, "starting %s", program);
    return 0;
}

/* The log's last lines that are neither routine nor part of a stack. */
static char *log_gist(const hd_spark_driver *self)
{
    HD_AUTO(text) char *path = hd_format(LOG_FILE, self->scratch);
    hd_error ignored;
    HD_AUTO(text) char *log = hd_file_read(path, 64 * HD_MIB, NULL, &ignored);
    HD_AUTO(strings) hd_strings lines = {0};
    for (char *rest = log, *line; (line = strsep(&rest, "\n"));)
        if (*line && !strchr(" \t", *line) && !strstr(line, " INFO "))
            hd_strings_take(&lines, hd_text_printable(line, strnlen(line, LOG_LINE_BYTES)));
    size_t count = HD_MIN(lines.count, (size_t)LOG_LINES);
    return hd_strings_join(&(hd_strings){lines.items + lines.count - count, count}, "\n  ");
}

/* Until the descriptor can be read, while the client waits and there is time. */
static int await(hd_spark_driver *self, int fd, int64_t until_ms, hd_error *err)
{
    struct pollfd watched[] = {{fd, POLLIN}, {self->client}};
    while (poll(watched, HD_COUNT(watched), LOOK_MS) <= 0) {
        if (self->pid > 0 && waitpid(self->pid, NULL, WNOHANG) == self->pid) {
            self->pid = -1;
            return hd_fail(err, 0, NULL, "spark-submit ended");
        }
        if (hd_clock_steady_ms() > until_ms) {
            hd_error_set(err, HD_EXIT_TIMEOUT, 0, "check spark.master, or raise --queue-timeout",
                         "Spark had not started the application in time");
            return -1;
        }
    }
    return watched[1].revents ? hd_fail(err, 0, NULL, "the client has left") : 0;
}

static int hear_hello(hd_spark_driver *self, int64_t until_ms, hd_error *err)
{
    if (await(self, self->socket, until_ms, err) < 0)
        return -1;
    /* Nothing follows it until the driver is given an order. */
    char line[16384];
    ssize_t got = read(self->socket, line, sizeof line);
    HD_AUTO(json) json_t *json = json_loadb(line, HD_MAX(got, 0), 0, NULL);
    HD_AUTO(message)
    hd_message *first = json ? hd_message_decode(json, HD_SPARK_TO_COORDINATOR, err) : NULL;
    if (first && first->kind == HD_MSG_SPARK_HELLO) {
        self->hello = HD_TAKE(first);
        return 0;
    }
    HD_AUTO(text) char *problem = hd_copy(first ? first->spark.problem : json ? err->text : NULL);
    if (self->pid > 0 && hd_process_wait(self->pid, EXIT_MS, NULL))
        self->pid = -1;
    return hd_fail(err, 0, NULL, "Spark did not start the application%s%s", problem ? ": " : "",
                   problem ?: "");
}

static int reach_own(hd_spark_driver *self, const hd_job *job, int64_t until_ms, hd_error *err)
{
    hd_listener listener = HD_NO_LISTENER;
    HD_AUTO(text) char *address = NULL;
    if (hd_listener_open_unix(&listener, &address, err) == 0 &&
        start_own(self, job, address, err) == 0)
        while (self->socket < 0 && await(self, listener.socket, until_ms, err) == 0)
            self->socket = hd_listener_accept(&listener);
    hd_listener_close(&listener);
    if (self->socket >= 0 && hear_hello(self, until_ms, err) == 0)
        return 0;
    hd_error problem = *err;
    HD_AUTO(text) char *gist = log_gist(self);
    hd_error_set(err, problem.status, 0,
                 *problem.hint ? problem.hint : "check --spark-conf and spark-defaults.conf",
                 "%s%s%s", problem.text, *gist ? ". Its log ends:\n  " : "", gist);
    if (self->pid > 0)
        kill(-self->pid, SIGTERM);
    return -1;
}

int hd_spark_driver_open(const hd_job *job, const hd_run *run, json_t *launch_context, int client,
                         hd_error *err)
{
    own = (hd_spark_driver){run, launch_context, hd_json_text(launch_context, "scratch", ""),
                            client, .socket = -1};
    hd_spark_driver *self = &own;
    int64_t limit_ms =
        job->queue_timeout_ms == HD_UNSET ? job->start_timeout_ms : job->queue_timeout_ms;
    int64_t until_ms = limit_ms ? hd_clock_steady_ms() + limit_ms : INT64_MAX;
    const char *session = hd_getenv(HD_SPARK_SESSION);
    if (!session)
        return reach_own(self, job, until_ms, err);
    if ((self->socket = hd_net_connect_name(session)) < 0)
        return hd_fail(err, errno, NULL, "reaching the SparkSession");
    return hear_hello(self, until_ms, err);
}

void hd_spark_driver_close(void)
{
    hd_spark_driver *self = &own;
    if (self->socket >= 0 && shutdown(self->socket, SHUT_WR) == 0)
        poll(&(struct pollfd){self->socket, POLLRDHUP}, 1, EXIT_MS);
    hd_drop_fd(&self->socket);
    hd_message_free(HD_TAKE(self->hello));
    if (!self->pid)
        return;
    if (self->pid > 0)
        hd_process_wait(self->pid, EXIT_MS, NULL);
    self->pid = 0;
    hd_process_end_descendants(0, NULL, NULL, NULL);
    HD_AUTO(text) char *path = hd_format(LOG_FILE, self->scratch);
    HD_AUTO(text) char *url = hd_format(LOG_FILE, self->run->url);
    hd_error ignored; /* the record is whole without it */
    hd_fs_upload(path, url, 0600, &ignored);
}

int hd_spark_driver_socket(void)
{
    return own.socket;
}

bool hd_spark_driver_is_own(void)
{
    return own.pid;
}

json_t *hd_spark_launch_context(void)
{
    return own.launch_context;
}

const hd_message *hd_spark_hello(void)
{
    return own.hello;
}

double hd_spark_setting(const char *name, double otherwise)
{
    const char *text = hd_json_text(own.hello->spark.settings, name, NULL);
    return !text ? otherwise : strcasecmp(text, "true") == 0 ? 1 : strtod(text, NULL);
}
