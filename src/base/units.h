#ifndef HD_BASE_UNITS_H
#define HD_BASE_UNITS_H
#include <stdint.h>

#include "base/error.h"

#define HD_KIB INT64_C(1024)
#define HD_MIB (HD_KIB * 1024)
#define HD_GIB (HD_MIB * 1024)

/* A whole decimal number from least to most. */
int hd_parse_count(const char *text, int64_t least, int64_t most, int64_t *count, hd_error *err);

/* "4g", "4 GiB", "1.5GB", "100b". Units are powers of 1024 however they are spelled, as in
 * YARN, Spark and Slurm. A bare number is multiplied by bare_unit. */
int hd_parse_size(const char *text, int64_t bare_unit, int64_t *bytes, hd_error *err);

/* "90s", "2h", "1h30m", "250ms", "1.5 days", "01:30:00". A bare number is seconds. */
int hd_parse_duration(const char *text, int64_t *ms, hd_error *err);

/* Returned by value, so that hd_show_size(n).text can be an argument of printf. */
typedef struct {
    char text[32];
} hd_short_text;

hd_short_text hd_show_size(int64_t bytes);
hd_short_text hd_show_duration(int64_t ms);

#endif
