#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

typedef struct {
    const char *spellings; /* each between spaces */
    int64_t factor;
} unit;

static const unit size_units[] = {
    {" b byte bytes ", 1},     {" k kb ki kib ", HD_KIB},        {" m mb mi mib ", HD_MIB},
    {" g gb gi gib ", HD_GIB}, {" t tb ti tib ", HD_GIB * 1024}, {0},
};

static const unit time_units[] = {
    {" ms ", 1},
    {" s sec secs second seconds ", SECOND},
    {" m min mins minute minutes ", MINUTE},
    {" h hr hrs hour hours ", HOUR},
    {" d day days ", DAY},
    {0},
};

/* Spaces, and the no-break space that comes with text pasted from a page. */
static const char *skip_blanks(const char *at)
{
    while (*at == ' ' || *at == '\t' || strncmp(at, "\xc2\xa0", 2) == 0)
        at += *at == '\xc2' ? 2 : 1;
    return at;
}

int hd_parse_count(const char *text, int64_t least, int64_t most, int64_t *count, hd_error *err)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (end == text || *skip_blanks(end))
        hd_refuse(err, NULL, "\"%.60s\" is not a whole number", text);
    else if (errno || value < least || value > most)
        hd_refuse(err, NULL, "%.60s is out of range", text);
    else {
        *count = value;
        return 0;
    }
    return hd_hint(err, "give a number from %" PRId64 " to %" PRId64, least, most);
}

/* Reads "NUMBER [UNIT]" and moves past it. A bare_unit of 0 requires the unit. */
static bool read_quantity(const char **cursor, const unit *units, int64_t bare_unit, double *value)
{
    const char *at = *cursor;
    size_t len = strspn(at, DIGITS), digits = len;
    if (at[len] == '.') {
        digits += strspn(at + len + 1, DIGITS);
        len = digits + 1;
    }
    if (digits == 0 || len > 24)
        return false;
    char number[32] = "", word[16] = " ";
    memcpy(number, at, len);
    at = skip_blanks(at + len);
    for (len = 1; isalpha((unsigned char)*at) && len < sizeof word - 2; at++)
        word[len++] = (char)tolower((unsigned char)*at);
    word[len] = ' ';
    int64_t factor = len == 1 ? bare_unit : 0;
    for (; units->spellings; units++)
        if (strstr(units->spellings, word))
            factor = units->factor;
    *cursor = skip_blanks(at);
    *value = strtod(number, NULL) * (double)factor;
    return factor != 0;
}

int hd_parse_size(const char *text, int64_t bare_unit, int64_t *bytes, hd_error *err)
{
    const char *at = skip_blanks(text);
    double value;
    if (!read_quantity(&at, size_units, bare_unit, &value) || *at || value > 0x1p53)
        return hd_refuse(err, "write it like 512m, 4g or \"1.5 GiB\"",
                         "cannot read the size \"%.60s\"", text);
    *bytes = (int64_t)value;
    return 0;
}

/* Slurm's H:MM:SS. Two fields would be ambiguous, so they are not read. */
static bool read_clock_time(const char *at, double *ms)
{
    *ms = 0;
    for (int field = 0; field < 3; field++) {
        size_t len = strspn(at, DIGITS);
        if (len == 0 || (field && (len != 2 || *at > '5')) || at[len] != (field < 2 ? ':' : '\0'))
            return false;
        *ms = *ms * 60 + strtod(at, NULL) * SECOND;
        at += len + 1;
    }
    return true;
}

static bool read_duration(const char *at, double *ms)
{
    if (strchr(at, ':'))
        return read_clock_time(at, ms);
    *ms = 0;
    int64_t bare_unit = SECOND;
    do {
        double part;
        if (!read_quantity(&at, time_units, bare_unit, &part))
            return false;
        *ms += part;
        bare_unit = 0; /* "1h30" could mean minutes or seconds */
    } while (*at);
    return true;
}

int hd_parse_duration(const char *text, int64_t *ms, hd_error *err)
{
    double value;
    if (!read_duration(skip_blanks(text), &value))
        return hd_refuse(err, "write it like 500ms, 90s, 15m, 1h30m or 01:30:00",
                         "cannot read the duration \"%.60s\"", text);
    if (value > 3650.0 * DAY)
        return hd_refuse(err, "the longest is 3650d", "the duration \"%.60s\" is too long", text);
    /* Rounding a tiny time down to zero would turn a limit off. */
    *ms = value > 0 && value < 1 ? 1 : (int64_t)(value + 0.5);
    return 0;
}

hd_short_text hd_show_size(int64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t step = 0;
    for (; value >= 1024 && step < 6; step++)
        value /= 1024;
    bool whole = value >= 100 || value == (double)(int64_t)value;
    hd_short_text shown;
    snprintf(shown.text, sizeof shown.text, "%.*f %s", whole ? 0 : 1, value, names[step]);
    return shown;
}

hd_short_text hd_show_duration(int64_t ms)
{
    hd_short_text shown;
    if (ms < SECOND)
        snprintf(shown.text, sizeof shown.text, "%dms", (int)ms);
    else if (ms < MINUTE)
        snprintf(shown.text, sizeof shown.text, "%.*fs", ms % SECOND ? 1 : 0, (double)ms / SECOND);
    else if (ms < HOUR)
        snprintf(shown.text, sizeof shown.text, "%dm%02ds", (int)(ms / MINUTE),
                 (int)(ms % MINUTE / SECOND));
    else if (ms % DAY == 0)
        snprintf(shown.text, sizeof shown.text, "%" PRId64 "d", ms / DAY);
    else
        snprintf(shown.text, sizeof shown.text, "%" PRId64 "h%02dm", ms / HOUR,
                 (int)(ms % HOUR / MINUTE));
    return shown;
}
