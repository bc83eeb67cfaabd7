#include "client/describe.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "client/settle.h"

enum { LONGEST_VALUE = 200 };

static void print_mapping(json_t *mapping, int indent)
{
    const char *key;
    json_t *value;
    json_object_foreach (mapping, key, value) {
        if (json_is_object(value)) {
            printf("%*s%s:\n", indent, "", key);
            print_mapping(value, indent + 2);
            continue;
        }
        /* JSON is YAML, and spares us the rules for when to quote. */
        HD_AUTO(text) char *text = hd_must(json_dumps(value, JSON_ENCODE_ANY));
        printf("%*s%s: %s\n", indent, "", key, text);
    }
}

void hd_describe_job(json_t *job)
{
    print_mapping(job, 0);
}

/* A record may have come from anywhere, so its text is never trusted with the terminal. */
static void print_field(FILE *out, const char *label, const char *text)
{
    HD_AUTO(text) char *printable = text ? hd_text_printable(text, strlen(text)) : NULL;
    if (printable)
        fprintf(out, "  %-6s %s\n", label, printable);
}

void hd_describe_cause(FILE *out, const hd_run *run, const json_t *summary)
{
    const json_t *cause = json_object_get(summary, "cause"), *item;
    if (!json_is_object(cause))
        return;
    print_field(out, "cause:", hd_json_text(cause, "message", NULL));
    print_field(out, "host:", hd_json_text(cause, "host", NULL));
    size_t index;
    json_array_foreach (json_object_get(cause, "lines"), index, item)
        print_field(out, "     |", json_string_value(item));
    json_array_foreach (json_object_get(cause, "also"), index, item) {
        HD_AUTO(text)
        char *text = hd_format("%s, on %s, too close in time to tell which was first",
                               hd_json_text(item, "message", ""),
                               hd_json_text(item, "host", "the coordinator"));
        print_field(out, "also:", text);
    }
    print_field(out, "hint:", hd_json_text(cause, "hint", NULL));
    const char *process = hd_json_text(cause, "process", NULL);
    HD_AUTO(text)
    char *logs = hd_format("%s/logs/%d", run->url, (int)hd_json_int(cause, "attempt", 0));
    HD_AUTO(text)
    char *command =
        hd_format("howdah logs %s%s%s", run->id, process ? " --task " : "", process ? process : "");
    print_field(out, "logs:", logs);
    print_field(out, "", command);
}

int hd_describe_outcome(const hd_run *run, json_t *summary, bool json)
{
    const char *status = hd_json_text(summary, "status", "");
    int attempts = (int)hd_json_int(summary, "attempts", 0);
    HD_AUTO(text) char *count = hd_format(" and %d attempts", attempts);
    bool passive = hd_equal(status, "stopped") || hd_equal(status, "lost");
    hd_say("run %s %s%.20s after %s%s", run->id, passive ? "was " : "", status,
           hd_run_duration(summary).text, attempts > 1 ? count : "");
    hd_describe_cause(stderr, run, summary);
    hd_json_set_text(summary, "dir", run->url);
    if (json)
        hd_json_print(summary);
    return (int)(hd_json_int(summary, "exit_status", HD_EXIT_FAILURE) & 255);
}

int hd_describe_detached(const hd_run *run, bool json, hd_error *err)
{
    if (!json) {
        puts(run->id);
        return 0;
    }
    HD_AUTO(json) json_t *summary = hd_settle(run, err);
    if (summary)
        hd_json_print(summary);
    return summary ? 0 : -1;
}

hd_short_text hd_run_duration(const json_t *summary)
{
    int64_t start_ms = hd_json_int(summary, "started_ms", hd_json_int(summary, "created_ms", 0));
    return hd_show_duration(
        HD_MAX(hd_json_int(summary, "ended_ms", hd_clock_wall_ms()) - start_ms, 0));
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
