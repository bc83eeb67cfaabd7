/* A run's metrics or usage: a plot for each name, with a line for each process or device. */
#include <string.h>

#include "client/settle.h"
#include "experiment/ui/curve.h"
#include "experiment/ui/route.h"

enum { MOST_PLOTS = 48, MOST_LINES = 8 };

typedef struct {
    json_t *names;     /* every plot's, to {every line's: its place in curves, or -1} */
    json_t *devices;   /* a task's name to {uuid: its number there} */
    const char *match; /* a part of the names that are wanted, or NULL */
    hd_strings trials; /* those that are wanted, such as "trial-7"; none for all */
    hd_curve *curves[MOST_PLOTS * MOST_LINES];
    int curve_count;
} collection;

static int64_t device_number(collection *all, const hd_point *point)
{
    json_t *own = hd_json_child(all->devices, point->process);
    if (!json_object_get(own, point->device))
        hd_json_set_int(own, point->device, (int64_t)json_object_size(own));
    return hd_json_int(own, point->device, 0);
}

static bool is_wanted(const collection *all, const hd_point *point)
{
    HD_AUTO(text) char *trial = hd_copy_part(point->process, strcspn(point->process, "."));
    return (!all->match || strcasestr(point->name, all->match)) &&
           (!all->trials.count || hd_strings_has(&all->trials, trial)) &&
           hd_text_is_utf8(point->process, strlen(point->process));
}

static int collect(void *context, const hd_point *point, hd_error *err)
{
    (void)err;
    collection *all = context;
    if (!is_wanted(all, point))
        return 0;
    json_t *lines = json_object_get(all->names, point->name);
    if (!lines) {
        lines = json_object_size(all->names) < MOST_PLOTS ? hd_must(json_object()) : json_null();
        json_object_set_new_nocheck(all->names, point->name, lines);
    }
    if (json_is_null(lines))
        return 0;
    HD_AUTO(text) char *of_device = NULL;
    if (point->device)
        of_device = hd_format("%s GPU %d", point->process, (int)device_number(all, point));
    const char *line = of_device ?: point->process;
    if (!json_object_get(lines, line)) {
        bool fits = json_object_size(lines) < MOST_LINES;
        hd_json_set_int(lines, line, fits ? all->curve_count : -1);
        if (fits)
            all->curves[all->curve_count++] = hd_curve_new();
    }
    int64_t place = hd_json_int(lines, line, -1);
    if (place >= 0)
        hd_curve_add(all->curves[place], point);
    return 0;
}

static json_t *describe_plot(const collection *all, const char *name, json_t *known)
{
    json_t *lines = hd_must(json_array()), *place;
    const char *line_name;
    json_object_foreach (known, line_name, place) {
        if (json_integer_value(place) < 0)
            continue;
        json_t *line = hd_curve_json(all->curves[json_integer_value(place)]);
        hd_json_set_text(line, "name", line_name);
        json_array_append_new(lines, line);
    }
    json_int_t left_out = (json_int_t)(json_object_size(known) - json_array_size(lines));
    return json_pack("{so so sI}", "name", hd_json_string(name), "lines", lines, "lines_left_out",
                     left_out);
}

static int answer(hd_ui_call *call, __typeof__(hd_history_usage) *read_history, hd_error *err)
{
    HD_AUTO(json) json_t *summary = hd_settle(call->run, err);
    HD_AUTO(json) json_t *names = hd_must(json_object()), *devices = hd_must(json_object());
    HD_AUTO(history) hd_history *history = hd_history_new(call->run);
    collection all = {names, devices, hd_ui_text(call, "match")};
    hd_ui_words(call, "trials", &all.trials);
    int result = summary ? read_history(history, summary, collect, &all, err) : -1;
    json_t *plots = hd_must(json_array()), *lines;
    const char *name;
    json_object_foreach (names, name, lines)
        if (!json_is_null(lines))
            json_array_append_new(plots, describe_plot(&all, name, lines));
    json_int_t left_out = (json_int_t)(json_object_size(names) - json_array_size(plots));
    call->json = hd_must(json_pack("{so sI}", "plots", plots, "plots_left_out", left_out));
    for (int i = 0; i < all.curve_count; i++)
        hd_curve_free(all.curves[i]);
    hd_strings_clear(&all.trials);
    return result;
}

int hd_ui_metrics(hd_ui_call *call, hd_error *err)
{
    return answer(call, hd_history_metrics, err);
}

int hd_ui_usage(hd_ui_call *call, hd_error *err)
{
    return answer(call, hd_history_usage, err);
}
