#ifndef HD_CLIENT_INDEX_H
#define HD_CLIENT_INDEX_H
#include "client/fields.h"

/* The rows of a store's runs. Those of runs that have ended are kept in the cache, so a summary is
 * read once. The file may be deleted at any time. */
typedef struct hd_index hd_index;

typedef struct {
    const char *id; /* HD_ID_LENGTH bytes, with no NUL */
    hd_row row;     /* may be empty until the index is complete */
} hd_index_entry;

/* Lists the store, which it borrows, and reads no summary. */
hd_index *hd_index_open(const char *store, hd_error *err);
void hd_index_free(hd_index *index);

/* Oldest first. Borrowed. */
const hd_index_entry *hd_index_entries(const hd_index *index, size_t *count);

/* Reads the summaries that it lacks. A run whose summary cannot be read stays without a row. */
void hd_index_complete(hd_index *index);

/* Instead of that: only keeps the listing for the next time. */
void hd_index_keep(const hd_index *index);

/* Fills each summary as hd_settle does, several at once. One that cannot be read is NULL, and
 * unless it is just being made, that is said on stderr. */
typedef struct {
    const char *store, *id; /* the id needs no NUL */
    json_t *summary;
} hd_wanted_run;

void hd_index_load(hd_wanted_run *runs, size_t count);

#endif
