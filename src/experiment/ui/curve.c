#include "experiment/ui/curve.h"

#include <math.h>

enum { STRETCHES = 256 };

typedef struct {
    int64_t index, time_ms;
    double value, step;
    int attempt;
} sample;

typedef struct {
    sample low, high;
} stretch;

struct hd_curve {
    int64_t count, not_finite;
    int64_t stride; /* how many samples a stretch stands for */
    sample first, last;
    stretch stretches[STRETCHES];
};

hd_curve *hd_curve_new(void)
{
    hd_curve *curve = HD_NEW(hd_curve);
    curve->stride = 2;
    return curve;
}

void hd_curve_free(hd_curve *curve)
{
    free(curve);
}

/* Of equal values, the earliest is the low and the latest the high, so both ends stay. */
static stretch joined(stretch earlier, stretch later)
{
    return (stretch){later.low.value < earlier.low.value ? later.low : earlier.low,
                     later.high.value >= earlier.high.value ? later.high : earlier.high};
}

void hd_curve_add(hd_curve *curve, const hd_point *point)
{
    if (!isfinite(point->value)) {
        curve->not_finite++;
        return;
    }
    if (curve->count == STRETCHES * curve->stride) {
        for (size_t i = 0; i < STRETCHES / 2; i++)
            curve->stretches[i] = joined(curve->stretches[2 * i], curve->stretches[2 * i + 1]);
        curve->stride *= 2;
    }
    curve->last = (sample){curve->count, point->time_ms, point->value, point->step, point->attempt};
    if (!curve->count)
        curve->first = curve->last;
    stretch *at = &curve->stretches[curve->count / curve->stride], own = {curve->last, curve->last};
    *at = curve->count % curve->stride ? joined(*at, own) : own;
    curve->count++;
}

static void add_once(json_t *points, const sample *one, int64_t *next)
{
    if (one->index < *next)
        return;
    *next = one->index + 1;
    json_array_append_new(
        points, json_pack("[I f o i]", (json_int_t)one->time_ms, one->value,
                          isfinite(one->step) ? json_real(one->step) : json_null(), one->attempt));
}

json_t *hd_curve_json(const hd_curve *curve)
{
    json_t *points = hd_must(json_array());
    int64_t next = 0;
    if (curve->count) {
        add_once(points, &curve->first, &next);
        for (int64_t i = 0; i * curve->stride < curve->count; i++) {
            const stretch *at = &curve->stretches[i];
            bool rises = at->low.index < at->high.index;
            add_once(points, rises ? &at->low : &at->high, &next);
            add_once(points, rises ? &at->high : &at->low, &next);
        }
        add_once(points, &curve->last, &next);
    }
    return hd_must(
        json_pack("{so sI}", "points", points, "not_finite", (json_int_t)curve->not_finite));
}
