#ifndef HD_JOB_SPACE_H
#define HD_JOB_SPACE_H
#include "base/json.h"

/* The values that a sweep's parameters may take, as --vary gives them. */

typedef struct {
    char *name;
    json_t *choices; /* NULL for a range */
    double low, high;
    bool is_whole, is_log;
} hd_dimension;

typedef struct {
    hd_dimension *items;
    size_t count;
} hd_space;

/* Each text is NAME=VALUES. The space is {0} at first, and must be dropped even after an error. */
int hd_space_parse(const hd_strings *texts, hd_space *space, hd_error *err);
void hd_drop_space(hd_space *space);

/* How many points its grid has, up to INT32_MAX; 0 if one of its ranges is continuous. */
int64_t hd_space_size(const hd_space *space);

/* Both give an object from name to value, which the caller owns. */
/* A point of the grid, in which the last parameter changes fastest. */
json_t *hd_space_nth(const hd_space *space, int64_t index);
/* The point at a position, which has a number from 0 to 1 for each dimension. */
json_t *hd_space_at(const hd_space *space, const double *position);

#endif
