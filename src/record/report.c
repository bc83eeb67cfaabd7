#include "record/report.h"

#include <ctype.h>
#include <string.h>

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

json_t *hd_report_parse(const char *line, size_t len, hd_error *err)
{
    HD_AUTO(text) char *text = standard_json(line, len);
    const char *start = hd_starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
    if (!start[strspn(start, " \t\r")])
        return json_null();
    json_error_t problem;
    json_t *report = json_loads(start, JSON_ALLOW_NUL, &problem);
    if (!report)
        hd_fail(err, 0, NULL, "%s", problem.text);
    return report;
}

int64_t hd_report_time_ms(const json_t *report)
{
    double time_ms = json_number_value(json_object_get(report, "time_ms"));
    return time_ms >= 1 && time_ms < 1e15 ? (int64_t)time_ms : 0;
}
