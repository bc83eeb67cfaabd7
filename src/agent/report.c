#include "agent/report.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* For each look, so that a flood of reports cannot keep the agent from its other work. */
enum { MOST_BYTES = 4 << 20, MOST_BYTES_AT_END = 64 << 20 };

struct hd_reports {
    char *path;
    int64_t offset, line_number, time_ms;
    bool skipping; /* the rest of a line that is too long */
    bool complained;
    json_t *metrics, *fresh_metrics;
    json_t *result;
    bool fresh_result;
};

hd_reports *hd_reports_new(const char *path)
{
    hd_reports *reports = HD_NEW(hd_reports);
    reports->path = hd_copy(path);
    return reports;
}

void hd_reports_free(hd_reports *reports)
{
    if (!reports)
        return;
    json_decref(reports->metrics);
    json_decref(reports->fresh_metrics);
    json_decref(reports->result);
    free(reports->path);
    free(reports);
}

/* Python writes NaN, Infinity and integers of any size, none of which jansson reads. A diverged
 * loss is just what a user wants to see, so the first two become strings, and the last reals. */
static char *standard_json(const char *line, size_t len)
{
    char *text = hd_alloc(len * 2 + 8, 1), *out = text;
    for (const char *at = line, *end = line + len; at < end;) {
        const char *start = at++;
        if (*start == '"') {
            while (at < end && *at != '"')
                at += *at == '\\' && at + 1 < end ? 2 : 1;
            at += at < end;
        } else if (*start == '-' || isalnum((unsigned char)*start)) {
            while (at < end &&
                   (isalnum((unsigned char)*at) || *at == '.' || *at == '-' || *at == '+'))
                at++;
        }
        const char *digits = start + (*start == '-');
        bool special = (at - digits == 3 && memcmp(digits, "NaN", 3) == 0) ||
                       (at - digits == 8 && memcmp(digits, "Infinity", 8) == 0);
        bool huge = at - digits > 18;
        for (const char *digit = digits; huge && digit < at; digit++)
            huge = isdigit((unsigned char)*digit);
        huge = huge && (at - digits > 19 || memcmp(digits, "9223372036854775807", 19) > 0);
        out = mempcpy(special ? stpcpy(out, "\"") : out, start, at - start);
        out = stpcpy(out, special ? "\"" : huge ? ".0" : "");
    }
    return text;
}

static int keep_metric(hd_reports *reports, const char *name, json_t *value, json_t *step,
                       int64_t time_ms, hd_error *err)
{
    if (json_is_object(value) || json_is_array(value) ||
        json_string_length(value) > HD_LONGEST_METRIC_NAME || strlen(name) > HD_LONGEST_METRIC_NAME)
        return hd_fail(err, 0, NULL, "\"%.40s\" is not a short name with a single value", name);
    reports->metrics = reports->metrics ?: hd_must(json_object());
    reports->fresh_metrics = reports->fresh_metrics ?: hd_must(json_object());
    if (json_object_size(reports->metrics) == HD_MOST_METRICS &&
        !json_object_get(reports->metrics, name))
        return hd_fail(err, 0, NULL, "there are more than %d metrics", HD_MOST_METRICS);
    json_t *entry =
        json_pack("[O O? I]", value, json_is_number(step) ? step : NULL, (json_int_t)time_ms);
    json_object_set(reports->metrics, name, entry);
    json_object_set_new(reports->fresh_metrics, name, entry);
    return 0;
}

static int use_line(hd_reports *reports, const char *line, size_t len, int64_t time_ms,
                    hd_error *err)
{
    HD_AUTO(text) char *text = standard_json(line, len);
    const char *start = hd_starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
    if (!start[strspn(start, " \t\r")])
        return 0;
    json_error_t problem;
    HD_AUTO(json) json_t *report = json_loads(start, JSON_ALLOW_NUL, &problem);
    if (!report)
        return hd_fail(err, 0, NULL, "%s", problem.text);
    json_t *metrics = json_object_get(report, "metrics"),
           *result = json_object_get(report, "result");
    if (!result && !json_is_object(metrics))
        return hd_fail(err, 0, NULL, "it has no \"metrics\" object and no \"result\"");
    if (result) {
        json_decref(reports->result);
        reports->result = json_incref(result);
        reports->fresh_result = true;
    }
    int outcome = 0;
    const char *name;
    json_t *value;
    json_object_foreach (metrics, name, value)
        outcome |= keep_metric(reports, name, value, json_object_get(report, "step"), time_ms, err);
    return outcome;
}

/* Uses the whole lines among the bytes, and returns how many bytes that was. */
static size_t use_lines(hd_reports *reports, const char *bytes, size_t len, bool last,
                        int64_t time_ms, hd_error *first_problem)
{
    size_t used = 0;
    while (used < len) {
        const char *line = bytes + used, *newline = memchr(line, '\n', len - used);
        size_t line_len = newline ? (size_t)(newline - line) : len - used;
        bool too_long = line_len > HD_LONGEST_REPORT;
        if (!newline && !last && !too_long)
            break;
        hd_error err;
        int outcome = reports->skipping ? 0
                      : too_long        ? hd_fail(&err, 0, NULL, "it is longer than 1 MiB")
                                        : use_line(reports, line, line_len, time_ms, &err);
        if (outcome < 0 && !reports->complained) {
            *first_problem = err;
            hd_wrap(first_problem, "line %lld", (long long)reports->line_number + 1);
            reports->complained = true;
        }
        reports->skipping = !newline;
        reports->line_number += newline != NULL;
        used += line_len + (newline != NULL);
    }
    return used;
}

int hd_reports_read(hd_reports *reports, bool ended, hd_error *err)
{
    struct stat info;
    if (stat(reports->path, &info) < 0 || !S_ISREG(info.st_mode))
        return 0;
    int64_t time_ms = info.st_mtim.tv_sec * 1000 + info.st_mtim.tv_nsec / 1000000;
    /* It was overwritten, not appended to. */
    if (info.st_size < reports->offset ||
        (info.st_size == reports->offset && time_ms != reports->time_ms))
        reports->offset = reports->line_number = 0;
    reports->time_ms = time_ms;
    int64_t most = ended ? MOST_BYTES_AT_END : MOST_BYTES;
    if (ended && info.st_size - reports->offset > most) {
        reports->offset = info.st_size - most; /* the last values are in the last lines */
        reports->skipping = true;
    }
    if (info.st_size == reports->offset)
        return 0;
    HD_AUTO(fd) int fd = open(reports->path, O_RDONLY | O_CLOEXEC);
    size_t capacity = HD_MIN(info.st_size - reports->offset, HD_LONGEST_REPORT + 1);
    HD_AUTO(text) char *bytes = hd_resize(NULL, capacity, 1);
    bool complained = reports->complained;
    for (int64_t stop = reports->offset + most; reports->offset < stop;) {
        ssize_t got = pread(fd, bytes, capacity, reports->offset);
        bool last = ended && reports->offset + got >= info.st_size;
        size_t used = got > 0 ? use_lines(reports, bytes, got, last, time_ms, err) : 0;
        if (!used)
            break;
        reports->offset += (int64_t)used;
    }
    return reports->complained && !complained ? -1 : 0;
}

void hd_reports_rewind(hd_reports *reports)
{
    if (!reports)
        return;
    json_decref(reports->fresh_metrics);
    reports->fresh_metrics = json_copy(reports->metrics);
    reports->fresh_result = reports->result != NULL;
}

bool hd_reports_take(hd_reports *reports, bool all, json_t *message)
{
    if (all)
        hd_reports_rewind(reports);
    bool any = reports->fresh_metrics || reports->fresh_result;
    if (reports->fresh_metrics)
        json_object_set_new(message, "metrics", HD_TAKE(reports->fresh_metrics));
    if (reports->fresh_result)
        json_object_set(message, "result", reports->result);
    reports->fresh_result = false;
    return any;
}
