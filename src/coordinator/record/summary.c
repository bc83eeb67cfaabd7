#include "coordinator/record/summary.h"

#include <string.h>

#include "coordinator/record/goodput.h"
#include "coordinator/record/last_values.h"
#include "gpu/meter.h"
#include "job/params.h"

/* As many metrics as the run has are shared out among the tasks, but each has at least these. */
enum { FEWEST_OF_A_TASK = 8 };
enum { MOST_WARNINGS = 40, LONGEST_WARNING = 1000 };

typedef struct {
    int pid;
    int status; /* -1 until it has exited */
    bool clean, failed;
    int64_t peak_bytes, cpu_ms;
} process_facts;

typedef struct {
    char *host, *place;
    json_t *rank;
    hd_last_values *metrics; /* NULL until it reports one */
    json_t *gpus;            /* by id, with their use in this attempt */
    bool lost, has_more_metrics;
    int64_t earlier_peak_bytes, earlier_cpu_ms; /* in attempts before this one */
} task_facts;

struct hd_summary {
    const hd_job *job;
    json_t *top;
    task_facts *tasks;
    process_facts *processes;
    hd_last_values *metrics;
    hd_goodput *goodput;
    int attempt;
    bool over;
};

static void reset_processes(hd_summary *summary)
{
    for (int i = 0; i < hd_job_process_limit(summary->job); i++)
        summary->processes[i] = (process_facts){.status = -1};
}

hd_summary *hd_summary_new(const hd_run *run, const hd_job *job)
{
    hd_summary *summary = HD_NEW(hd_summary);
    *summary = (hd_summary){job,
                            hd_run_first_summary(run, job),
                            hd_alloc(job->slot_count, sizeof(task_facts)),
                            hd_alloc(hd_job_process_limit(job), sizeof(process_facts)),
                            hd_last_values_new(HD_MOST_SUMMARIZED_METRICS),
                            hd_goodput_new(hd_run_created_ms(run->id))};
    reset_processes(summary);
    return summary;
}

void hd_summary_free(hd_summary *summary)
{
    for (int i = 0; i < summary->job->slot_count; i++) {
        free(summary->tasks[i].host);
        free(summary->tasks[i].place);
        json_decref(summary->tasks[i].rank);
        hd_last_values_free(summary->tasks[i].metrics);
        json_decref(summary->tasks[i].gpus);
    }
    hd_goodput_free(summary->goodput);
    json_decref(summary->top);
    hd_last_values_free(summary->metrics);
    free(summary->tasks);
    free(summary->processes);
    free(summary);
}

static process_facts *process_at(const hd_summary *summary, int slot, int64_t proc)
{
    return &summary->processes[hd_job_process_number(summary->job, slot, (int)proc)];
}

/* A task's processes added up: the first failure, or else the first status that is not 0. */
static process_facts add_up(const hd_summary *summary, int slot)
{
    process_facts sum = {.clean = true};
    bool running = false;
    for (int proc = 0; proc < hd_job_shape_of(summary->job, slot).procs; proc++) {
        const process_facts *process = process_at(summary, slot, proc);
        if (process->status > 0 && (!sum.status || (process->failed && !sum.failed)))
            sum.status = process->status;
        running = running || process->status < 0;
        sum.pid = sum.pid ?: process->pid;
        sum.clean = sum.clean && process->clean;
        sum.failed = sum.failed || (process->failed && !process->clean);
        sum.peak_bytes += process->peak_bytes;
        sum.cpu_ms += process->cpu_ms;
    }
    sum.status = running ? -1 : sum.status;
    return sum;
}

static void open_attempt(hd_summary *summary, int attempt)
{
    for (int i = 0; i < summary->job->slot_count && attempt > 0; i++) {
        task_facts *task = &summary->tasks[i];
        process_facts sum = add_up(summary, i);
        task->earlier_peak_bytes = HD_MAX(task->earlier_peak_bytes, sum.peak_bytes);
        task->earlier_cpu_ms += sum.cpu_ms;
        task->lost = false;
    }
    reset_processes(summary);
    summary->attempt = attempt;
    hd_json_set_int(summary->top, "attempts", attempt + 1);
    json_object_clear(hd_json_child(summary->top, "results"));
}

static void add_metrics(hd_summary *summary, const hd_message *event)
{
    task_facts *task = &summary->tasks[event->slot];
    json_t *metrics = event->status.metrics;
    int process = hd_job_process_number(summary->job, event->slot, event->proc);
    int share =
        HD_MAX(HD_MOST_SUMMARIZED_METRICS / summary->job->slot_count, (int)FEWEST_OF_A_TASK);
    task->metrics = task->metrics ?: hd_last_values_new(share);
    if (!hd_last_values_add(task->metrics, summary->attempt, process, metrics) ||
        event->status.metrics_left_out)
        task->has_more_metrics = true;
    if (!hd_last_values_add(summary->metrics, summary->attempt, process, metrics))
        json_object_set_new(summary->top, "metrics_left_out", json_true());
}

json_t *hd_summary_kept_metrics(const hd_summary *summary, const hd_message *exited,
                                bool *has_left_out)
{
    const task_facts *task = &summary->tasks[exited->slot];
    if (!task->metrics || json_object_size(exited->status.metrics) * summary->job->slot_count <=
                              HD_MOST_SUMMARIZED_METRICS)
        return NULL;
    int process = hd_job_process_number(summary->job, exited->slot, exited->proc);
    json_t *kept = hd_must(json_object()), *reported;
    const char *name;
    json_object_foreach (exited->status.metrics, name, reported)
        if (hd_last_values_is_from(task->metrics, name, summary->attempt, process) ||
            hd_last_values_is_from(summary->metrics, name, summary->attempt, process))
            json_object_set(kept, name, reported);
    *has_left_out = task->has_more_metrics;
    return kept;
}

static void apply_status(hd_summary *summary, const hd_message *event)
{
    const hd_status_message *status = &event->status;
    process_facts *process = process_at(summary, event->slot, event->proc);
    if (event->kind == HD_MSG_EXITED) {
        process->status = status->status;
        process->clean = status->clean;
    }
    process->peak_bytes = HD_MAX(process->peak_bytes, status->peak_bytes);
    process->cpu_ms = HD_MAX(process->cpu_ms, status->cpu_ms);
    if (status->metrics)
        add_metrics(summary, event);
    json_t *params = hd_json_child(summary->top, "params"), *value;
    const char *name;
    hd_error ignored; /* the agent has checked all but the count over all processes */
    json_object_foreach (status->params, name, value)
        if (!json_object_get(params, name))
            hd_params_set(params, name, value, &ignored);
    if (status->result)
        json_object_set(hd_json_child(summary->top, "results"),
                        hd_job_process_name(summary->job, event->slot, event->proc).text,
                        status->result);
}

/* Borrowed. */
static json_t *note_gpu(task_facts *task, json_t *device)
{
    task->gpus = task->gpus ?: hd_must(json_object());
    json_t *known = hd_json_child(task->gpus, hd_json_text(device, "id", ""));
    json_object_update(known, device);
    json_object_del(known, "by_bus");
    return known;
}

static void note_shares(hd_summary *summary, const json_t *shares)
{
    for (int slot = 0; slot < summary->job->slot_count; slot++) {
        json_decref(HD_TAKE(summary->tasks[slot].gpus));
        json_t *device;
        size_t index;
        json_array_foreach (json_array_get(shares, slot), index, device)
            note_gpu(&summary->tasks[slot], device);
    }
}

static void note_gpu_use(task_facts *task, const json_t *used)
{
    const json_t *one;
    size_t index;
    json_array_foreach (used, index, one)
        hd_gpu_reading_add(note_gpu(task, json_object_get(one, "device")),
                           json_object_get(one, "reading"));
}

/* NULL if it has none. */
static json_t *list_gpus(const task_facts *task)
{
    json_t *list = task->gpus ? hd_must(json_array()) : NULL;
    for (void *at = json_object_iter(task->gpus); at; at = json_object_iter_next(task->gpus, at))
        json_array_append(list, json_object_iter_value(at));
    return list;
}

static void note_pids(hd_summary *summary, int slot, const json_t *pids)
{
    int count =
        (int)HD_MIN((int64_t)json_array_size(pids), hd_job_shape_of(summary->job, slot).procs);
    for (int proc = 0; proc < count; proc++)
        process_at(summary, slot, proc)->pid = (int)json_integer_value(json_array_get(pids, proc));
}

static void apply_to_task(hd_summary *summary, const hd_message *event)
{
    task_facts *task = &summary->tasks[event->slot];
    hd_message_kind kind = event->kind;
    if (kind == HD_MSG_JOINED || kind == HD_MSG_PLACED) {
        hd_replace(&task->place, event->place.place);
        hd_replace(&task->host, event->place.host);
    } else if (kind == HD_MSG_LOST) {
        task->lost = true;
    } else if (event->attempt != summary->attempt) {
        return;
    } else if (kind == HD_MSG_STARTED) {
        note_pids(summary, event->slot, event->started.pids);
    } else if (kind == HD_MSG_GPU_USE) {
        note_gpu_use(task, event->gpu_use.used);
    } else if (kind == HD_MSG_STATUS || kind == HD_MSG_EXITED) {
        apply_status(summary, event);
    } else if ((kind == HD_MSG_FAULT || kind == HD_MSG_CLEARED) && event->proc >= 0) {
        process_at(summary, event->slot, event->proc)->failed = kind == HD_MSG_FAULT;
    }
}

/* The first and the latest, each once. The events have them all. */
static void add_warning(json_t *top, const char *message)
{
    HD_AUTO(text) char *start = hd_copy_part(message, strnlen(message, LONGEST_WARNING));
    HD_AUTO(json) json_t *warning = hd_json_string(start);
    json_t *warnings = json_object_get(top, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_equal(json_array_get(warnings, i), warning))
            return;
    if (json_array_size(warnings) == MOST_WARNINGS)
        json_array_remove(warnings, MOST_WARNINGS / 2);
    json_array_append(warnings, warning);
}

/* A sweep's tasks are its slots, which have done their work once no trial is left. */
static void complete_search(hd_summary *summary)
{
    for (int i = 0; i < hd_job_process_limit(summary->job); i++) {
        summary->processes[i].status = 0;
        summary->processes[i].clean = true;
    }
}

static void start_attempt(hd_summary *summary, const hd_message *event)
{
    note_shares(summary, event->launch.gpus);
    HD_AUTO(text) char *number = hd_format("%d", event->attempt);
    if (hd_job_elastic_role(summary->job))
        hd_json_set_int(hd_json_child(summary->top, "sizes"), number, event->launch.size);
    if (hd_json_int(summary->top, "started_ms", 0))
        return;
    hd_json_set_text(summary->top, "status", "running");
    hd_json_set_int(summary->top, "started_ms", event->time_ms);
}

static void finish(hd_summary *summary, const hd_message *event)
{
    summary->over = true;
    hd_json_set_text(summary->top, "status", event->end.status);
    hd_json_set_int(summary->top, "exit_status", event->end.exit_status);
    json_object_set(summary->top, "cause", event->end.cause);
    hd_json_set_int(summary->top, "ended_ms", event->time_ms);
}

/* A run may restart hundreds of times, so only a stall keeps its stacks here. The journal has all.
 */
static void add_restart(hd_summary *summary, json_t *cause)
{
    json_t *entry = json_copy(cause);
    if (!hd_equal(hd_json_text(cause, "kind", NULL), hd_faults[HD_FAULT_STALL].name))
        json_object_del(entry, "stacks");
    json_array_append_new(json_object_get(summary->top, "restarts"), entry);
}

void hd_summary_apply(hd_summary *summary, const hd_message *event)
{
    if (event->slot >= summary->job->slot_count) /* a spare is no task */
        return;
    hd_goodput_apply(summary->goodput, event);
    if (event->slot >= 0)
        apply_to_task(summary, event);
    else if (event->kind == HD_MSG_NOTICE && !event->notice.is_news)
        add_warning(summary->top, event->notice.message);
    else if (event->kind == HD_MSG_BEGUN && event->begun.application)
        hd_json_set_text(summary->top, "application", event->begun.application);
    else if (event->kind == HD_MSG_ATTEMPT_OPENED)
        open_attempt(summary, event->attempt);
    else if (event->kind == HD_MSG_ATTEMPT_STARTED)
        start_attempt(summary, event);
    else if (event->kind == HD_MSG_SEARCH_COMPLETE)
        complete_search(summary);
    else if (event->kind == HD_MSG_ATTEMPT_CLOSED && event->end.restarts)
        add_restart(summary, event->end.cause);
    else if (event->kind == HD_MSG_FINISHED)
        finish(summary, event);
}

static const char *status_of(const hd_summary *summary, const task_facts *task, process_facts sum)
{
    if (sum.failed && (sum.status >= 0 || summary->over))
        return "failed";
    if (sum.status >= 0)
        return sum.clean ? "succeeded" : "stopped";
    if (task->lost || (summary->over && sum.pid))
        return "lost";
    return summary->over ? "stopped" : sum.pid ? "running" : "pending";
}

static json_t *describe_task(const hd_summary *summary, int slot)
{
    const hd_role *role = hd_job_role_of(summary->job, slot);
    const task_facts *task = &summary->tasks[slot];
    process_facts sum = add_up(summary, slot);
    json_t *pids = hd_must(json_array());
    for (int proc = 0; proc < hd_job_shape_of(summary->job, slot).procs; proc++)
        if (process_at(summary, slot, proc)->pid)
            json_array_append_new(pids, json_integer(process_at(summary, slot, proc)->pid));
    return hd_must(json_pack(
        "{ss ss si ss so so* sO* so ss so sI sI so so* so*}", "name",
        hd_job_task_name(summary->job, slot).text, "role", role->name, "index",
        slot - role->first_slot, "kind", hd_role_kind_names[role->kind], "host",
        hd_json_string(task->host), "place", task->place ? hd_json_string(task->place) : NULL,
        "rank", task->rank, "pids", pids, "status", status_of(summary, task, sum), "exit_status",
        sum.status < 0 ? json_null() : json_integer(sum.status), "peak_memory_bytes",
        (json_int_t)HD_MAX(sum.peak_bytes, task->earlier_peak_bytes), "cpu_ms",
        (json_int_t)sum.cpu_ms + task->earlier_cpu_ms, "metrics",
        hd_last_values_json(task->metrics), "metrics_left_out",
        task->has_more_metrics ? json_true() : NULL, "gpus", list_gpus(task)));
}

void hd_summary_set_rank(hd_summary *summary, int slot, int rank)
{
    json_decref(summary->tasks[slot].rank);
    summary->tasks[slot].rank = rank < 0 ? NULL : json_integer(rank);
}

void hd_summary_note_failure(hd_summary *summary)
{
    hd_goodput_note_failure(summary->goodput);
}

void hd_summary_set(hd_summary *summary, const char *key, json_t *value)
{
    json_object_set_new(summary->top, key, value);
}

json_t *hd_summary_json(hd_summary *summary)
{
    json_t *tasks = json_object_get(summary->top, "tasks");
    json_array_clear(tasks);
    for (int i = 0; i < summary->job->slot_count; i++)
        json_array_append_new(tasks, describe_task(summary, i));
    json_t *metrics = hd_last_values_json(summary->metrics);
    /* A sweep's own metric is that of its best trial. */
    const json_t *sweep = json_object_get(summary->top, "sweep");
    json_object_set(metrics, hd_json_text(sweep, "metric", NULL),
                    json_object_get(json_object_get(sweep, "best"), "value"));
    json_object_set_new(summary->top, "metrics", metrics);
    if (!sweep)
        json_object_set_new(summary->top, "goodput",
                            hd_goodput_json(summary->goodput) ?: json_null());
    return summary->top;
}

double hd_summary_progress(const hd_summary *summary)
{
    const json_t *reported = hd_last_values_get(summary->metrics, "progress");
    if (reported)
        return HD_MIN(HD_MAX(json_number_value(reported), 0), 1);
    const json_t *sweep = json_object_get(summary->top, "sweep");
    if (sweep)
        return (double)hd_json_int(sweep, "finished", 0) / summary->job->sweep.size;
    int all = 0, finished = 0;
    for (int slot = 0; slot < summary->job->slot_count; slot++) {
        const hd_role *role = hd_job_role_of(summary->job, slot);
        for (int proc = 0;
             role->kind == HD_KIND_TASK && proc < hd_job_shape_of(summary->job, slot).procs;
             proc++, all++)
            finished += process_at(summary, slot, proc)->clean;
    }
    return (double)finished / HD_MAX(all, 1);
}

json_t *hd_summary_outline(const hd_summary *summary)
{
    json_t *outline = hd_must(json_copy(summary->top));
    json_object_del(outline, "tasks");
    json_object_del(outline, "metrics");
    json_object_del(outline, "params");
    json_object_del(outline, "results");
    json_object_del(outline, "restarts");
    return outline;
}
