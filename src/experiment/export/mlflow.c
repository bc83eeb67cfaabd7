/* Exports a run as an MLflow run, through the tracking server's REST API. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/crypto.h"
#include "base/units.h"
#include "experiment/export/counter.h"
#include "experiment/export/exporter.h"
#include "experiment/export/rest.h"
#include "fs/url.h"
#include "job/params.h"
#include "record/history.h"

#define API "/api/2.0/mlflow/"

typedef struct {
    hd_rest rest;
    const hd_run *run;
    char *id;              /* of the MLflow run */
    bool is_adopted;       /* the user made the MLflow run, and names and ends it */
    json_t *params, *tags; /* those that the server already has */

    hd_history *history;
    char *first_process; /* the process whose metrics keep their plain names */
    json_t *had;         /* each metric that the server had: true until its points are fetched */
    hd_counter *stored;  /* those points, as "METRIC STEP TIME" */
    json_t *counts;      /* "ATTEMPT METRIC" to its points so far, which stands in for a step */
    json_t *batch;
} mlflow_run;

enum { LONGEST_KEY = 250 }; /* MLflow's limit */

/* Returns a name as MLflow accepts it, which the caller frees. To MLflow a key is also a relative
 * path, which must be in its simplest form. */
static char *mlflow_key(const char *name)
{
    char *key = hd_alloc(strlen(name) * 2 + 2, 1), *out = key;
    for (const char *at = name; *at; at++) {
        unsigned char byte = *at;
        bool starts_part = out == key || out[-1] == '/';
        bool is_kept = byte == '/'   ? !starts_part && at[1]
                       : byte == '.' ? !starts_part
                                     : isalnum(byte) || strchr("_- ", byte);
        if (byte >= 0x80)
            out += snprintf(out, 3, "%02x", byte);
        else
            *out++ = (char)(is_kept ? byte : '_');
    }
    if (out == key)
        *key = '_';
    if (out - key > LONGEST_KEY)
        snprintf(key + LONGEST_KEY - 16, 17, "%016" PRIx64, hd_hash(name, strlen(name)));
    return key;
}

/* Sends a batch, and takes ownership of the list. `kind` is "metrics", "params" or "tags". */
static int mlflow_log(const mlflow_run *self, const char *kind, json_t *list, hd_error *err)
{
    if (!list)
        return 0;
    return hd_rest_send(&self->rest, "POST", API "runs/log-batch",
                        hd_must(json_pack("{ss so}", "run_id", self->id, kind, list)), err);
}

/* Metrics over time. MLflow keeps whatever it is sent, so what it has already is left out. */

/* MLflow's limits. */
enum { POINTS_IN_A_BATCH = 1000, POINTS_IN_A_PAGE = 25000 };

/* The caller frees. */
static char *place_of(const char *key, double step, double time_ms)
{
    return hd_format("%s %.0f %.0f", key, step, time_ms);
}

/* Protobuf's JSON may give a 64-bit number as text. */
static double number_in(const json_t *point, const char *key)
{
    const json_t *value = json_object_get(point, key);
    return json_is_string(value) ? strtod(json_string_value(value), NULL)
                                 : json_number_value(value);
}

static int fetch_places(const mlflow_run *self, const char *key, hd_error *err)
{
    HD_AUTO(text) char *encoded = hd_url_encode(key, false), *token = NULL;
    HD_AUTO(text) char *id = hd_url_encode(self->id, false);
    for (;;) {
        HD_AUTO(text)
        char *path =
            hd_format(API "metrics/get-history?run_id=%s&metric_key=%s"
                          "&max_results=%d%s%s",
                      id, encoded, POINTS_IN_A_PAGE, token ? "&page_token=" : "", token ?: "");
        HD_AUTO(json) json_t *page = hd_rest_call(&self->rest, "GET", path, NULL, err);
        if (!page)
            return -1;
        const json_t *point;
        size_t index;
        json_array_foreach (json_object_get(page, "metrics"), index, point) {
            HD_AUTO(text)
            char *place = place_of(key, number_in(point, "step"), number_in(point, "timestamp"));
            if (hd_counter_add(self->stored, place, err) < 0)
                return -1;
        }
        HD_AUTO(text) char *next = hd_url_encode(hd_json_text(page, "next_page_token", ""), false);
        if (!*next || !index || hd_equal(next, token))
            return 0;
        hd_replace(&token, next);
    }
}

/* 1 if the server has it, which then accounts for one of its points. */
static int claim(mlflow_run *self, const char *key, int64_t step, int64_t time_ms, hd_error *err)
{
    const json_t *had = json_object_get(self->had, key);
    if (!had)
        return 0;
    if (json_is_true(had) && fetch_places(self, key, err) < 0)
        return -1;
    json_object_set_new(self->had, key, json_false());
    HD_AUTO(text) char *place = place_of(key, (double)step, (double)time_ms);
    return hd_counter_take(self->stored, place, err);
}

static int flush(mlflow_run *self, hd_error *err)
{
    return mlflow_log(self, "metrics", HD_TAKE(self->batch), err);
}

static int add(mlflow_run *self, const char *name, const hd_point *point, hd_error *err)
{
    HD_AUTO(text)
    char *key = mlflow_key(name), *series = hd_format("%d %s", point->attempt, key);
    int64_t count = hd_json_int(self->counts, series, 0);
    hd_json_set_int(self->counts, series, count + 1);
    int64_t step = fabs(point->step) < 0x1p53 ? (int64_t)point->step : count;
    int had = claim(self, key, step, point->time_ms, err);
    if (had)
        return had < 0 ? -1 : 0;
    json_t *value = json_real(point->value)
                        ?: json_string(isnan(point->value) ? "NaN"
                                       : point->value > 0  ? "Infinity"
                                                           : "-Infinity");
    self->batch = self->batch ?: hd_must(json_array());
    json_array_append_new(self->batch,
                          json_pack("{ss so sI sI}", "key", key, "value", value, "timestamp",
                                    (json_int_t)point->time_ms, "step", (json_int_t)step));
    return json_array_size(self->batch) == POINTS_IN_A_BATCH ? flush(self, err) : 0;
}

static int add_metric(void *context, const hd_point *point, hd_error *err)
{
    mlflow_run *self = context;
    if (!self->first_process || hd_equal(point->process, self->first_process))
        return add(self, point->name, point, err);
    HD_AUTO(text) char *name = hd_format("%s/%s", point->process, point->name);
    return add(self, name, point, err);
}

/* MLflow shows the names under system/ apart. */
static int add_usage(void *context, const hd_point *point, hd_error *err)
{
    hd_point scaled = *point;
    bool is_size = hd_ends_with(point->name, "_bytes");
    scaled.value /= is_size ? (double)HD_MIB : 1;
    HD_AUTO(text)
    char *name = hd_format("system/%s/%s%s%.*s%s", point->process, point->device ?: "",
                           point->device ? "/" : "",
                           (int)(strlen(point->name) - (is_size ? strlen("_bytes") : 0)),
                           point->name, is_size ? "_mib" : "");
    return add(context, name, &scaled, err);
}

static int add_best_of_sweep(mlflow_run *self, const json_t *summary, hd_error *err)
{
    const json_t *sweep = json_object_get(summary, "sweep");
    hd_point point = {.time_ms = hd_json_int(summary, "ended_ms", 0)};
    if (!point.time_ms ||
        !hd_metric_number(json_object_get(json_object_get(sweep, "best"), "value"), &point.value))
        return 0;
    HD_AUTO(text) char *name = hd_format("best.%s", hd_json_text(sweep, "metric", "value"));
    return add(self, name, &point, err);
}

static int mlflow_send_points(mlflow_run *self, const json_t *summary, hd_error *err)
{
    if (hd_history_metrics(self->history, summary, add_metric, self, err) < 0 ||
        hd_history_usage(self->history, summary, add_usage, self, err) < 0 ||
        add_best_of_sweep(self, summary, err) < 0)
        return -1;
    return flush(self, err);
}

#define RUN_ID "MLFLOW_RUN_ID"
#define OUR_TAG "howdah.run_id"

/* MLflow's limits. */
enum { PAIRS_IN_A_BATCH = 100, LONGEST_TAG = 1500, OLDEST_LONGEST_PARAM = 250 };

static json_t *post(const mlflow_run *self, const char *call, json_t *body, hd_error *err)
{
    HD_AUTO(text) char *path = hd_format(API "%s", call);
    return hd_rest_call(&self->rest, "POST", path, hd_must(body), err);
}

static json_t *get(const mlflow_run *self, const char *call, const char *value, hd_error *err)
{
    HD_AUTO(text) char *encoded = hd_url_encode(value, false);
    HD_AUTO(text) char *path = hd_format(API "%s=%s", call, encoded);
    return hd_rest_call(&self->rest, "GET", path, NULL, err);
}

static bool is_missing(const hd_error *err)
{
    return strstr(err->text, "RESOURCE_DOES_NOT_EXIST") != NULL;
}

static int log_in(hd_rest *rest, const char *url, hd_error *err)
{
    if (hd_rest_open(rest, url,
                     "set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and "
                     "MLFLOW_TRACKING_PASSWORD",
                     err) < 0)
        return -1;
    rest->ca_bundle = hd_getenv("MLFLOW_TRACKING_SERVER_CERT_PATH");
    const char *user = hd_getenv("MLFLOW_TRACKING_USERNAME");
    const char *password = hd_getenv("MLFLOW_TRACKING_PASSWORD");
    if (!user || !password)
        return hd_rest_authorize(rest, "Bearer", "MLFLOW_TRACKING_TOKEN", err);
    if (hd_crypto_load(err) < 0)
        return -1;
    HD_AUTO(text) char *pair = hd_format("%s:%s", user, password);
    HD_AUTO(text) char *encoded = hd_base64(pair, strlen(pair));
    hd_strings_take(&rest->headers, hd_format("Authorization: Basic %s", encoded));
    return 0;
}

static void remember_experiment(json_t *note)
{
    hd_json_set_text(note, "experiment_name", hd_getenv("MLFLOW_EXPERIMENT_NAME"));
    hd_json_set_text(note, "experiment_id", hd_getenv("MLFLOW_EXPERIMENT_ID"));
}

static void remember(json_t *note)
{
    remember_experiment(note);
    hd_json_set_text(note, "run_id", hd_getenv(RUN_ID));
    json_object_set_new(note, "adopted", json_boolean(hd_getenv(RUN_ID)));
}

/* The caller frees. */
static char *find_experiment(const mlflow_run *self, json_t *note, hd_error *err)
{
    if (!hd_json_text(note, "experiment_name", hd_json_text(note, "experiment_id", NULL)))
        remember_experiment(note);
    const char *name = hd_json_text(note, "experiment_name", NULL);
    if (!name)
        return hd_copy(hd_json_text(note, "experiment_id", "0"));
    /* Twice, since another run may make it at the same moment. */
    for (int i = 0; i < 2; i++) {
        HD_AUTO(json)
        json_t *found = get(self, "experiments/get-by-name?experiment_name", name, err);
        if (found)
            return hd_copy(hd_json_text(json_object_get(found, "experiment"), "experiment_id", ""));
        if (!is_missing(err))
            break;
        HD_AUTO(json)
        json_t *made = post(self, "experiments/create", json_pack("{ss}", "name", name), err);
        if (made)
            return hd_copy(hd_json_text(made, "experiment_id", ""));
    }
    return NULL;
}

/* The answer to an earlier creation may have been lost, so the run is first sought by its tag. */
static json_t *find_or_create(const mlflow_run *self, json_t *note, const json_t *summary,
                              hd_error *err)
{
    HD_AUTO(text) char *experiment = find_experiment(self, note, err);
    if (!experiment)
        return NULL;
    HD_AUTO(text) char *filter = hd_format("tags.`" OUR_TAG "` = '%s'", self->run->id);
    HD_AUTO(json)
    json_t *found = post(self, "runs/search",
                         json_pack("{s[s] so si}", "experiment_ids", experiment, "filter",
                                   hd_json_string(filter), "max_results", 1),
                         err);
    json_t *run = json_array_get(json_object_get(found, "runs"), 0);
    if (!found || run)
        return json_incref(run);
    HD_AUTO(text) char *name = hd_format("%.240s", hd_json_text(summary, "name", ""));
    HD_AUTO(json)
    json_t *made = post(self, "runs/create",
                        json_pack("{ss so sI s[{ss so}]}", "experiment_id", experiment, "run_name",
                                  hd_json_string(name), "start_time",
                                  (json_int_t)hd_json_int(summary, "created_ms", 0), "tags", "key",
                                  OUR_TAG, "value", hd_json_string(self->run->id)),
                        err);
    return made ? json_incref(json_object_get(made, "run")) ?: json_null() : NULL;
}

static json_t *find_run(const mlflow_run *self, json_t *note, const json_t *summary, hd_error *err)
{
    const char *id = hd_json_text(note, "run_id", NULL);
    HD_AUTO(json) json_t *found = id ? get(self, "runs/get?run_id", id, err) : NULL;
    if (id && !found && !is_missing(err))
        return NULL;
    json_t *run = json_object_get(found, "run");
    if (run &&
        !hd_equal(hd_json_text(json_object_get(run, "info"), "lifecycle_stage", ""), "deleted"))
        return json_incref(run);
    json_object_set_new(note, "adopted", json_false());
    return find_or_create(self, note, summary, err);
}

/* From a list of {key, value} to an object. */
static json_t *index_pairs(const json_t *run, const char *kind, bool with_values)
{
    json_t *pairs = hd_must(json_object());
    const json_t *pair;
    size_t index;
    json_array_foreach (json_object_get(json_object_get(run, "data"), kind), index, pair)
        json_object_set(pairs, hd_json_text(pair, "key", ""),
                        with_values ? json_object_get(pair, "value") : json_true());
    return pairs;
}

/* The caller frees. */
static char *first_process_of(const hd_run *run, hd_error *err)
{
    HD_AUTO(job) hd_job *job = hd_run_load_job(run, err);
    for (int i = 0; job && i < job->role_count; i++)
        if (job->roles[i].kind == HD_KIND_TASK)
            return hd_format("%s-0%s", job->roles[i].name, job->roles[i].procs > 1 ? ".0" : "");
    return job ? hd_copy("") : NULL;
}

static void close_mlflow(void *state)
{
    mlflow_run *self = state;
    if (!self)
        return;
    hd_drop_rest(&self->rest);
    hd_history_free(self->history);
    json_decref(self->params);
    json_decref(self->tags);
    json_decref(self->had);
    hd_counter_free(self->stored);
    json_decref(self->counts);
    json_decref(self->batch);
    free(self->first_process);
    free(self->id);
    free(self);
}

HD_DEFINE_DROP(mlflow, mlflow_run, close_mlflow)

static void *open_mlflow(const hd_export_target *target, const json_t *summary, hd_error *err)
{
    HD_AUTO(mlflow) mlflow_run *self = HD_NEW(mlflow_run);
    self->run = target->run;
    HD_AUTO(json)
    json_t *run = log_in(&self->rest, target->url, err) < 0
                      ? NULL
                      : find_run(self, target->note, summary, err);
    const json_t *info = json_object_get(run, "info");
    if (!(self->id = hd_copy(hd_json_text(info, "run_id", NULL)))) {
        if (run)
            hd_fail(err, 0, "check that the URL is MLflow's", "the server gave no run");
        return NULL;
    }
    self->is_adopted = hd_json_flag(target->note, "adopted");
    self->params = index_pairs(run, "params", true);
    self->tags = index_pairs(run, "tags", true);
    self->had = index_pairs(run, "metrics", false);
    self->stored = hd_counter_new();
    self->counts = hd_must(json_object());
    self->history = hd_history_new(self->run, NULL);
    HD_AUTO(text) char *server = hd_rest_public_url(&self->rest);
    HD_AUTO(text)
    char *link = hd_format("%s/#/experiments/%s/runs/%s", server,
                           hd_json_text(info, "experiment_id", "0"), self->id);
    hd_json_set_text(target->note, "run_id", self->id);
    hd_json_set_text(target->note, "link", link);
    return HD_TAKE(self);
}

/* As Python's str. MLflow refuses a second value, and the user's code may log the same parameter.
 */
static char *as_python_writes(const json_t *value)
{
    if (json_is_boolean(value) || json_is_null(value))
        return hd_copy(json_is_null(value) ? "None" : json_is_true(value) ? "True" : "False");
    char *text = hd_param_text(value);
    char *power = json_is_real(value) ? strchr(text, 'e') : NULL;
    if (!power)
        return text;
    HD_AUTO(text) char *owned = text;
    return hd_format("%.*se%+03ld", (int)(power - text), text, strtol(power + 1, NULL, 10));
}

static void add_params(json_t *wanted, const json_t *had, const char *prefix, json_t *params)
{
    const char *name;
    const json_t *value;
    json_object_foreach (params, name, value) {
        HD_AUTO(text) char *full = hd_format("%s%s", prefix, name), *key = mlflow_key(full);
        HD_AUTO(text) char *text = as_python_writes(value);
        if (!json_object_get(had, key))
            hd_json_set_text(wanted, key, text);
    }
}

static void add_tag(json_t *wanted, const char *key, const json_t *owner, const char *member)
{
    const json_t *value = json_object_get(owner, member);
    if (!value || json_is_null(value))
        return;
    HD_AUTO(text) char *text = hd_param_text(value), *cut = hd_format("%.*s", LONGEST_TAG, text);
    hd_json_set_text(wanted, key, cut);
}

static json_t *tags_of(const mlflow_run *self, const json_t *summary)
{
    json_t *tags = hd_must(json_object());
    const json_t *git = json_object_get(summary, "git");
    add_tag(tags, OUR_TAG, summary, "id");
    add_tag(tags, "howdah.dir", summary, "dir");
    add_tag(tags, "howdah.status", summary, "status");
    add_tag(tags, "howdah.engine", summary, "engine");
    add_tag(tags, "howdah.application", summary, "application");
    add_tag(tags, "howdah.attempts", summary, "attempts");
    add_tag(tags, "howdah.cause", json_object_get(summary, "cause"), "message");
    add_tag(tags, "howdah.git.dirty", git, "dirty");
    if (self->is_adopted)
        return tags;
    add_tag(tags, "mlflow.source.git.commit", git, "commit");
    add_tag(tags, "mlflow.source.git.branch", git, "branch");
    add_tag(tags, "mlflow.source.name", summary, "name");
    add_tag(tags, "mlflow.user", json_object_get(summary, "environment"), "user");
    return tags;
}

/* Takes the batch. Newer servers cut a value that is too long, and older ones refuse its batch. */
static int send_batch(const mlflow_run *self, const char *kind, json_t *batch, hd_error *err)
{
    HD_AUTO(json) json_t *kept = batch;
    if (mlflow_log(self, kind, json_incref(batch), err) == 0)
        return 0;
    bool was_cut = false;
    json_t *pair;
    size_t index;
    json_array_foreach (batch, index, pair) {
        const char *value = hd_json_text(pair, "value", "");
        if (strlen(value) > OLDEST_LONGEST_PARAM && strstr(err->text, "INVALID_PARAMETER_VALUE")) {
            HD_AUTO(text) char *cut = hd_format("%.*s", OLDEST_LONGEST_PARAM, value);
            hd_json_set_text(pair, "value", cut);
            was_cut = true;
        }
    }
    return was_cut ? mlflow_log(self, kind, HD_TAKE(kept), err) : -1;
}

/* Those that differ from what the server has. */
static int send_pairs(const mlflow_run *self, const char *kind, json_t *wanted, json_t *had,
                      hd_error *err)
{
    json_t *batch = NULL, *value;
    const char *key;
    json_object_foreach (wanted, key, value) {
        if (json_equal(value, json_object_get(had, key)))
            continue;
        json_object_set(had, key, value);
        batch = batch ?: hd_must(json_array());
        json_array_append_new(batch, json_pack("{ss sO}", "key", key, "value", value));
        if (json_array_size(batch) == PAIRS_IN_A_BATCH &&
            send_batch(self, kind, HD_TAKE(batch), err) < 0)
            return -1;
    }
    return send_batch(self, kind, batch, err);
}

/* The tasks' own clients end the run as they exit, so the last word must be ours. */
static int send_end(const mlflow_run *self, const json_t *summary, hd_error *err)
{
    if (self->is_adopted || !hd_summary_is_final(summary))
        return 0;
    const char *status = hd_json_text(summary, "status", "");
    json_t *update = json_pack("{ss ss sI}", "run_id", self->id, "status",
                               hd_equal(status, "succeeded") ? "FINISHED"
                               : hd_equal(status, "stopped") ? "KILLED"
                                                             : "FAILED",
                               "end_time", (json_int_t)hd_json_int(summary, "ended_ms", 0));
    return hd_rest_send(&self->rest, "POST", API "runs/update", update, err);
}

static int send_mlflow(void *state, const json_t *summary, hd_error *err)
{
    mlflow_run *self = state;
    HD_AUTO(json) json_t *params = hd_must(json_object()), *tags = tags_of(self, summary);
    add_params(params, self->params, "", json_object_get(summary, "params"));
    const json_t *best = json_object_get(json_object_get(summary, "sweep"), "best");
    if (hd_summary_is_final(summary))
        add_params(params, self->params, "best.", json_object_get(best, "params"));
    if (!self->first_process && !(self->first_process = first_process_of(self->run, err)) &&
        err->cause != ENOENT)
        return -1;
    if (send_pairs(self, "params", params, self->params, err) < 0 ||
        mlflow_send_points(self, summary, err) < 0 ||
        send_pairs(self, "tags", tags, self->tags, err) < 0)
        return -1;
    return send_end(self, summary, err);
}

static void wire(const json_t *note, hd_job *job)
{
    static const char *const names[] = {"MLFLOW_TRACKING_URI",
                                        "MLFLOW_TRACKING_TOKEN",
                                        "MLFLOW_TRACKING_USERNAME",
                                        "MLFLOW_TRACKING_PASSWORD",
                                        "MLFLOW_EXPERIMENT_NAME",
                                        "MLFLOW_EXPERIMENT_ID",
                                        RUN_ID};
    for (size_t i = 0; i < HD_COUNT(names); i++)
        if (hd_getenv(names[i]) && !json_object_get(job->env, names[i]))
            hd_json_set_text(job->env, names[i], hd_getenv(names[i]));
    /* In one run, MLflow would refuse the second trial's parameters. */
    if (!job->lanes && !*hd_json_text(job->env, RUN_ID, "") && hd_json_text(note, "run_id", NULL))
        hd_json_set_text(job->env, RUN_ID, hd_json_text(note, "run_id", NULL));
}

const hd_exporter hd_mlflow_exporter = {
    .name = "mlflow",
    .title = "MLflow",
    .variable = "MLFLOW_TRACKING_URI",
    .prefix = "MLFLOW_",
    .open = open_mlflow,
    .send = send_mlflow,
    .close = close_mlflow,
    .remember = remember,
    .wire = wire,
};
