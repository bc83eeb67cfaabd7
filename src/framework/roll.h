#ifndef HD_FRAMEWORK_ROLL_H
#define HD_FRAMEWORK_ROLL_H
#include "framework/framework.h"

/* Which ranks have joined a service. The attempt fails, naming those that are absent, unless all
 * have within --start-timeout of the first. */
typedef struct hd_roll hd_roll;

/* `place` follows "joined" in the message. Borrows it and the hint. */
hd_roll *hd_roll_new(const hd_service_host *host, const char *place, const char *how_to_join);
void hd_roll_free(hd_roll *roll);

/* A rank that is out of range, or has joined before, changes nothing. */
void hd_roll_mark(hd_roll *roll, int64_t rank);
/* A rank that has left again. The deadline stands. */
void hd_roll_unmark(hd_roll *roll, int64_t rank);
bool hd_roll_is_complete(const hd_roll *roll);

#endif
