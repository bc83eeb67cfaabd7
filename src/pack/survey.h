#ifndef HD_PACK_SURVEY_H
#define HD_PACK_SURVEY_H
#include "base/text.h"
#include "pack/cache.h"

/* What is in a cache that nobody else has open. */

#define HD_IN_USE INT64_MAX

typedef struct {
    const char *area;
    char *name;
    hd_strings files; /* their names in the area, sorted */
    /* By the wall clock, or HD_IN_USE. A layer is used whenever an environment made of it is. */
    int64_t used_ms;
} hd_cache_entry;

typedef struct {
    hd_cache_entry *entries; /* in the order of hd_cache_areas */
    size_t count;
} hd_survey;

void hd_drop_survey(hd_survey *survey);

int hd_survey_take(const hd_cache *cache, hd_survey *survey, hd_error *err);

/* Without an environment's links to layers. It reads every directory of the entry. */
int64_t hd_cache_entry_size(const hd_cache *cache, const hd_cache_entry *entry);

int hd_cache_entry_remove(const hd_cache *cache, const hd_cache_entry *entry, hd_error *err);

#endif
