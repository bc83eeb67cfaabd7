#ifndef HD_RECORD_RESTORE_H
#define HD_RECORD_RESTORE_H

#include "record/run.h"

/* Fills an empty spool from the store, for a coordinator that takes over on another node. The lease
 * and the events are copied. Logs may be large, so each gets a hole of the size that the store has,
 * and is listed in run->restored. */
int hd_spool_restore(hd_run *run, hd_error *err);

/* Copies one growing file, which the spool does not have yet. */
int hd_spool_fetch(const hd_run *run, const char *name, hd_error *err);

#endif
