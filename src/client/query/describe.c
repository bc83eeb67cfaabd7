#include "client/query/describe.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "client/query/reconcile.h"
#include "client/query/stores.h"
#include "fs/fs.h"
#include "protocol/fault.h"

enum { LONGEST_VALUE = 200, MOST_MEMBERS = 8, BRIEF_GROUPS = 4, BRIEF_FRAMES = 10 };

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

/* `origin` may be NULL. */
static void end_line(const char *origin)
{
    HD_AUTO(text) char *shown = origin ? hd_text_printable(origin, strcspn(origin, "\n")) : NULL;
    printf("%s%s\n", shown ? "  # " : "", shown ?: "");
}

/* With a job, the keys are its options or those of its role, and each says where it was given. */
static void print_mapping(json_t *mapping, int indent, const hd_job *job, const hd_role *role)
{
    const char *key;
    json_t *value;
    json_object_foreach (mapping, key, value) {
        HD_AUTO(json) json_t *name = hd_json_string(key);
        HD_AUTO(text) char *quoted = key[strspn(key, PLAIN)] ? hd_json_line(name) : NULL;
        /* JSON is YAML, so its quoting serves. */
        HD_AUTO(text)
        char *text = json_is_object(value) ? NULL : hd_must(json_dumps(value, JSON_ENCODE_ANY));
        HD_AUTO(text) char *origin = job ? hd_job_origin_of(job, role, key) : NULL;
        printf("%*s%s:%s%s", indent, "", quoted ?: key, text ? " " : "", text ?: "");
        end_line(origin);
        if (!job || role || !hd_equal(key, "roles")) {
            print_mapping(value, indent + 2, NULL, NULL);
            continue;
        }
        for (const hd_role *one = job->roles; one < job->roles + job->role_count; one++) {
            printf("  %s:\n", one->name);
            print_mapping(json_object_get(value, one->name), 4, job, one);
        }
    }
}

void hd_describe_job(const hd_job *job, json_t *description)
{
    print_mapping(description, 0, job, NULL);
}

/* A record may have come from anywhere, so its text is never trusted with the terminal. */
static void print_field(FILE *out, const char *label, const char *text)
{
    HD_AUTO(text) char *printable = text ? hd_text_printable(text, strlen(text)) : NULL;
    if (printable)
        fprintf(out, "  %-6s %s\n", label, printable);
}

static char *heading_of(const json_t *group)
{
    HD_AUTO(strings) hd_strings names = {0};
    const json_t *members = json_object_get(group, "members");
    for (size_t i = 0; i < HD_MIN(json_array_size(members), MOST_MEMBERS); i++)
        hd_strings_add(&names, json_string_value(json_array_get(members, i)) ?: "?");
    int count = (int)hd_json_int(group, "count", 0);
    const char *of = hd_json_text(group, "of", "");
    HD_AUTO(text) char *list = hd_strings_join(&names, ", ");
    return hd_format("%d %s%s: %s%s", count, hd_equal(of, "child") ? "child process" : of,
                     count == 1               ? ""
                     : hd_equal(of, "thread") ? "s"
                                              : "es",
                     list, count > (int)names.count ? ", ..." : "");
}

static void print_line(FILE *out, bool in_brief, const char *label, const char *indent,
                       const char *text)
{
    HD_AUTO(text) char *printable = hd_text_printable(text, strlen(text));
    fprintf(out, "%*s%s%s\n", in_brief ? -9 : 0, in_brief ? label : "", indent, printable);
}

void hd_describe_stacks(FILE *out, const json_t *groups, bool with_threads, bool in_brief)
{
    const json_t *group;
    size_t index;
    json_array_foreach (groups, index, group) {
        if (!with_threads && hd_equal(hd_json_text(group, "of", ""), "thread"))
            continue;
        if (in_brief && index == BRIEF_GROUPS) {
            print_line(out, true, "", "", "... `howdah stacks` prints the rest");
            return;
        }
        HD_AUTO(text) char *heading = heading_of(group);
        fputs(index && !in_brief ? "\n" : "", out);
        print_line(out, in_brief, "  stack:", "", heading);
        const json_t *frames = json_object_get(group, "frames");
        size_t count = json_array_size(frames);
        size_t first = in_brief && count > BRIEF_FRAMES ? count - BRIEF_FRAMES : 0;
        if (first || !count)
            print_line(out, in_brief, "", "  ", first ? "..." : hd_json_text(group, "problem", ""));
        for (size_t i = first; i < count; i++)
            print_line(out, in_brief, "", "  ", json_string_value(json_array_get(frames, i)) ?: "");
    }
}

/* Returns whether it has printed the stacks. */
static bool print_cause(FILE *out, const json_t *cause)
{
    const json_t *item;
    print_field(out, "cause:", hd_json_text(cause, "message", NULL));
    print_field(out, "host:", hd_json_text(cause, "host", NULL));
    size_t index;
    json_array_foreach (json_object_get(cause, "lines"), index, item)
        print_field(out, "     |", json_string_value(item));
    print_field(out, "peer:", hd_json_text(cause, "noticed", NULL));
    hd_fault_kind kind = hd_fault_kind_named(hd_json_text(cause, "kind", ""));
    bool has_hung = kind == HD_FAULT_STALL || kind == HD_FAULT_TIMEOUT;
    bool is_inferred = has_hung || (kind < HD_FAULT_KINDS && hd_faults[kind].inferred);
    json_array_foreach (json_object_get(cause, "also"), index, item) {
        HD_AUTO(text)
        char *text = hd_format("%s, on %s%s", hd_json_text(item, "message", ""),
                               hd_json_text(item, "host", "the coordinator"),
                               is_inferred ? "" : ", too close in time to tell which was first");
        print_field(out, "also:", text);
    }
    if (has_hung)
        hd_describe_stacks(out, json_object_get(cause, "stacks"), false, true);
    print_field(out, "hint:", hd_json_text(cause, "hint", NULL));
    return has_hung;
}

void hd_describe_cause(FILE *out, const hd_run *run, const json_t *summary)
{
    const json_t *cause = json_object_get(summary, "cause");
    if (!json_is_object(cause))
        return;
    bool has_hung = print_cause(out, cause);
    const json_t *stacks = json_object_get(cause, "stacks");
    HD_AUTO(text) char *words = hd_stores_words_for(run);
    const char *process = hd_json_text(cause, "process", NULL);
    HD_AUTO(text)
    char *logs = hd_format("%s/logs/%d", run->url, (int)hd_json_int(cause, "attempt", 0));
    HD_AUTO(text)
    char *command =
        hd_format("howdah logs %s%s%s", words, process ? " --task " : "", process ? process : "");
    /* A remote store has no such folder. */
    bool has_folder = hd_fs_local_path(run->url);
    print_field(out, "logs:", has_folder ? logs : command);
    print_field(out, "", has_folder ? command : NULL);
    HD_AUTO(text) char *for_stacks = hd_format("howdah stacks %s", words);
    print_field(out, "", stacks && !has_hung ? for_stacks : NULL);
}

static void say_status(const char *id, const json_t *summary)
{
    const char *status = hd_json_text(summary, "status", "");
    int attempts = (int)hd_json_int(summary, "attempts", 0);
    HD_AUTO(text) char *count = hd_format(" and %d attempts", attempts);
    bool passive = hd_equal(status, "stopped") || hd_equal(status, "lost");
    HD_AUTO(text)
    char *line = hd_format("run %.100s %s%.20s after %s%s", id, passive ? "was " : "", status,
                           hd_run_duration(summary).text, attempts > 1 ? count : ""),
         *printable = hd_text_printable(line, strlen(line));
    hd_say("%s", printable);
}

static int conclude(const json_t *summary, bool json)
{
    if (json)
        hd_json_print(summary);
    return (int)(hd_json_int(summary, "exit_status", HD_EXIT_FAILURE) & 255);
}

int hd_describe_outcome(const hd_run *run, json_t *summary, bool json)
{
    say_status(run->id, summary);
    hd_describe_cause(stderr, run, summary);
    hd_json_set_text(summary, "dir", run->url);
    return conclude(summary, json);
}

int hd_describe_outcome_elsewhere(const json_t *summary, const char *host, bool json)
{
    say_status(hd_json_text(summary, "id", "?"), summary);
    const json_t *cause = json_object_get(summary, "cause");
    if (json_is_object(cause)) {
        print_cause(stderr, cause);
        HD_AUTO(text) char *place = hd_format("in the run's record, on %s", host);
        print_field(stderr, "logs:", place);
    }
    return conclude(summary, json);
}

int hd_describe_detached(const hd_run *run, bool json, hd_error *err)
{
    if (!json) {
        puts(run->id);
        return 0;
    }
    HD_AUTO(json) json_t *summary = hd_reconcile(run, err);
    if (summary)
        hd_json_print(summary);
    return summary ? 0 : -1;
}

int64_t hd_run_duration_ms(const json_t *summary)
{
    int64_t start_ms = hd_json_int(summary, "started_ms", hd_json_int(summary, "created_ms", 0));
    return HD_MAX(hd_json_int(summary, "ended_ms", hd_clock_wall_ms()) - start_ms, 0);
}

hd_short_text hd_run_duration(const json_t *summary)
{
    return hd_show_duration(hd_run_duration_ms(summary));
}

hd_short_text hd_show_time(int64_t wall_ms)
{
    hd_short_text shown = {"?"};
    struct tm local;
    if (localtime_r(&(time_t){wall_ms / 1000}, &local))
        strftime(shown.text, sizeof shown.text, "%Y-%m-%d %H:%M:%S", &local);
    return shown;
}

char *hd_show_value(const json_t *value)
{
    if (json_is_real(value))
        return hd_format("%.6g", json_real_value(value));
    HD_AUTO(text)
    char *text = hd_must(json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12)));
    HD_AUTO(text) char *shown = hd_text_printable(text, strnlen(text, LONGEST_VALUE));
    return hd_format("%s%s", shown, strlen(text) > LONGEST_VALUE ? "... (see --json)" : "");
}
