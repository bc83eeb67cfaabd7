#include "job/space.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/late.h"
#include "base/units.h"
#include "job/params.h"

#define HD_MATH_SYMBOLS(X) X(exp) X(log)
HD_LATE_DECLARE(math, HD_MATH_SYMBOLS)
HD_LATE_DEFINE(math, HD_MATH_SYMBOLS, "libm.so.6")

/* Together they keep HOWDAH_PARAMS within what Linux allows a variable. */
enum { MOST_DIMENSIONS = 100, LONGEST_NAME = 64, LONGEST_VALUE = 1000 };
enum { MOST_POINTS = 10000, DIGITS = 6 };
#define LARGEST_WHOLE 1e15
#define FORMS "write lr=0.1,0.01 for choices, depth=2..8 for a range, or lr=1e-4..0.1:log"

/* Values */

static double between(const hd_dimension *range, double low, double high, double share)
{
    if (!range->is_log)
        return low + (high - low) * share;
    return hd_math.exp(hd_math.log(low) + (hd_math.log(high) - hd_math.log(low)) * share);
}

static json_t *whole_value(const hd_dimension *range, double value)
{
    value = HD_MIN(HD_MAX(value, range->low), range->high);
    return json_integer((json_int_t)range->low + (json_int_t)(value - range->low));
}

/* Few digits are easier to read and to type, and hide the last bits, in which machines differ. */
static json_t *real_value(const hd_dimension *range, double value)
{
    int digits = DIGITS;
    double size = HD_MAX(range->high, -range->low), width = range->high - range->low;
    while (digits < 17 && (width *= 10) < size)
        digits++;
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, value);
    value = strtod(text, NULL);
    return json_real(HD_MIN(HD_MAX(value, range->low), range->high));
}

static json_t *value_at(const hd_dimension *dimension, double share)
{
    size_t count = json_array_size(dimension->choices);
    if (count)
        return json_incref(
            json_array_get(dimension->choices, HD_MIN((size_t)(share * (double)count), count - 1)));
    if (dimension->is_whole)
        return whole_value(dimension,
                           between(dimension, dimension->low, dimension->high + 1, share));
    return real_value(dimension, between(dimension, dimension->low, dimension->high, share));
}

static int64_t count_values(const hd_dimension *dimension)
{
    if (dimension->choices)
        return (int64_t)json_array_size(dimension->choices);
    return dimension->is_whole ? (int64_t)(dimension->high - dimension->low) + 1 : 0;
}

int64_t hd_space_size(const hd_space *space)
{
    int64_t size = 1;
    for (size_t i = 0; i < space->count; i++) {
        int64_t count = count_values(&space->items[i]);
        size *= HD_MIN(count, INT32_MAX);
        size = HD_MIN(size, INT32_MAX);
    }
    return size;
}

json_t *hd_space_nth(const hd_space *space, int64_t index)
{
    json_t *params = hd_must(json_object());
    int64_t stride = hd_space_size(space);
    for (const hd_dimension *one = space->items; one < space->items + space->count; one++) {
        int64_t count = count_values(one) ?: 1;
        stride = HD_MAX(stride / count, 1);
        int64_t nth = index / stride % count;
        json_object_set_new(params, one->name,
                            one->choices ? json_incref(json_array_get(one->choices, nth))
                                         : json_integer((json_int_t)one->low + nth));
    }
    return params;
}

json_t *hd_space_at(const hd_space *space, const double *position)
{
    json_t *params = hd_must(json_object());
    for (size_t i = 0; i < space->count; i++)
        json_object_set_new(params, space->items[i].name, value_at(&space->items[i], position[i]));
    return params;
}

/* Reading */

static bool read_bound(const char *text, size_t len, double *bound, bool *is_whole)
{
    HD_AUTO(text) char *part = hd_copy_part(text, len);
    char *end;
    *bound = strtod(part, &end);
    *is_whole = *is_whole && strspn(part, "+-0123456789") == len;
    return len && !*end && strspn(part, "+-.eE0123456789") == len;
}

static void spread(hd_dimension *range, int64_t points)
{
    json_t *choices = hd_must(json_array());
    for (int64_t i = 0; i < points; i++) {
        double at = between(range, range->low, range->high, (double)i / (double)(points - 1));
        HD_AUTO(json)
        json_t *value = range->is_whole ? whole_value(range, at + 0.5) : real_value(range, at);
        if (!json_equal(value, json_array_get(choices, json_array_size(choices) - 1)))
            json_array_append(choices, value);
    }
    range->choices = choices;
}

/* `suffixes` is what follows the bounds, as in ":log:5". */
static int finish_range(hd_dimension *range, const char *suffixes, hd_error *err)
{
    int64_t points = 0;
    HD_AUTO(text) char *copy = hd_copy(suffixes);
    for (char *rest = *copy ? copy + 1 : NULL, *word; (word = strsep(&rest, ":"));) {
        if (hd_equal(word, "log"))
            range->is_log = true;
        else if (hd_parse_count(word, 2, MOST_POINTS, &points, err) < 0)
            return hd_hint(err, "a range may end in :log, and in :N for 2 to %d points",
                           MOST_POINTS);
    }
    if (!isfinite(range->high - range->low) ||
        (range->is_whole && HD_MAX(range->high, -range->low) > LARGEST_WHOLE))
        return hd_refuse(err, "list such values one by one", "the range is too wide");
    if (range->low > range->high)
        return hd_refuse(err, "put the lower bound first", "the range is empty");
    if (range->is_log && range->low <= 0)
        return hd_refuse(err, "start it at a small number, such as 1e-6",
                         "a range on a log scale must lie above 0");
    if (range->is_log && hd_math_load(err) < 0)
        return -1;
    if (points)
        spread(range, points);
    return 0;
}

static int read_list(hd_dimension *dimension, const char *text, hd_error *err)
{
    dimension->choices = hd_must(json_array());
    HD_AUTO(text) char *copy = hd_copy(text);
    HD_AUTO(json) json_t *spellings = hd_must(json_object());
    for (char *rest = copy, *part; (part = strsep(&rest, ","));) {
        HD_AUTO(text) char *word = hd_text_trimmed(part);
        if (!*word)
            return hd_refuse(err, FORMS, "a value is empty");
        HD_AUTO(json) json_t *value = hd_param_parse(word);
        HD_AUTO(text) char *given = hd_param_text(value);
        const char *first = hd_json_text(spellings, given, word);
        if (!hd_equal(first, word))
            return hd_refuse(err, "for text, write JSON, as in [\"3.1\", \"3.10\"]",
                             "%.40s and %.40s are the same number", first, word);
        hd_json_set_text(spellings, given, word);
        json_array_append(dimension->choices, value);
    }
    return 0;
}

static int read_values(hd_dimension *dimension, const char *text, hd_error *err)
{
    const char *dots = strstr(text, "..");
    size_t len = dots ? strcspn(dots + 2, ":") : 0;
    dimension->is_whole = true;
    if (dots && read_bound(text, dots - text, &dimension->low, &dimension->is_whole)) {
        if (read_bound(dots + 2, len, &dimension->high, &dimension->is_whole))
            return finish_range(dimension, dots + 2 + len, err);
        return hd_refuse(err, FORMS, "the range does not end in a number");
    }
    json_error_t problem;
    if (*text == '[' && !(dimension->choices = json_loads(text, 0, &problem)))
        return hd_refuse(err, "leave the brackets out, or write JSON, as in [\"a\", \"b\"]", "%s",
                         problem.text);
    if (!dimension->choices && read_list(dimension, text, err) < 0)
        return -1;
    if (!json_array_size(dimension->choices))
        return hd_refuse(err, FORMS, "there are no values");
    for (size_t i = 0; i < json_array_size(dimension->choices); i++) {
        HD_AUTO(text) char *value = hd_json_line(json_array_get(dimension->choices, i));
        if (strlen(value) > LONGEST_VALUE)
            return hd_refuse(err, "put it in a file, and vary the file's name",
                             "a value is longer than %d bytes", LONGEST_VALUE);
    }
    return 0;
}

static int add_dimension(hd_space *space, const char *text, hd_error *err)
{
    size_t len = hd_param_name_length(text);
    if (!strchr(text, '='))
        return hd_refuse(err, FORMS, "it is not NAME=VALUES");
    if (!len || len > LONGEST_NAME || text[len] != '=')
        return hd_refuse(err, "use at most 64 letters, digits, _, - and .",
                         "that cannot be a parameter's name");
    hd_dimension *dimension = &space->items[space->count++];
    dimension->name = hd_copy_part(text, len);
    if (hd_equal(dimension->name, "trial"))
        return hd_refuse(err, "choose another name", "{trial} stands for the trial's number");
    for (const hd_dimension *other = space->items; other < dimension; other++)
        if (hd_equal(other->name, dimension->name))
            return hd_refuse(err, "give all of its values at once", "%s is varied twice",
                             other->name);
    return read_values(dimension, text + len + 1, err);
}

int hd_space_parse(const hd_strings *texts, hd_space *space, hd_error *err)
{
    if (texts->count > MOST_DIMENSIONS)
        return hd_refuse(err, "vary fewer", "a sweep has at most %d parameters", MOST_DIMENSIONS);
    space->items = hd_alloc(texts->count, sizeof(hd_dimension));
    for (size_t i = 0; i < texts->count; i++)
        if (add_dimension(space, texts->items[i], err) < 0)
            return hd_wrap(err, "\"%.80s\"", texts->items[i]);
    return 0;
}

void hd_drop_space(hd_space *space)
{
    for (size_t i = 0; i < space->count; i++) {
        free(space->items[i].name);
        json_decref(space->items[i].choices);
    }
    free(space->items);
}
