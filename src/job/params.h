#ifndef HD_JOB_PARAMS_H
#define HD_JOB_PARAMS_H
#include "base/json.h"

/* A run's parameters: an object from name to a single JSON value. They only describe the run. */

enum { HD_MOST_PARAMS = 1000, HD_LONGEST_PARAM_NAME = 250, HD_LONGEST_PARAM = 6000 };

/* A number, true, false or null if the text is that in JSON, and otherwise the text. */
json_t *hd_param_parse(const char *text);

/* A single value as one would type it: text without quotes, and a real number with the fewest
 * digits that give it again. The caller frees. */
char *hd_param_text(const json_t *value);

/* Borrows the value. Refuses one that is not single, or is past a limit. */
int hd_params_set(json_t *params, const char *name, json_t *value, hd_error *err);

/* "NAME=VALUE" */
int hd_params_add(json_t *params, const char *assignment, hd_error *err);

#endif
