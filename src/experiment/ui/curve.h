#ifndef HD_EXPERIMENT_UI_CURVE_H
#define HD_EXPERIMENT_UI_CURVE_H
#include "record/history.h"

/* A series of any length, in fixed memory. Past some hundreds of points it keeps the first, the
 * last, and the lowest and highest of each stretch, so that no spike is lost. */
typedef struct hd_curve hd_curve;

hd_curve *hd_curve_new(void);
void hd_curve_free(hd_curve *curve);

/* A value that is not finite is only counted. */
void hd_curve_add(hd_curve *curve, const hd_point *point);

/* {points: [[time_ms, value, step or null, attempt], ...], not_finite} */
json_t *hd_curve_json(const hd_curve *curve);

#endif
