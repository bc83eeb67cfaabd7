#ifndef HD_CLIENT_SETTLE_H
#define HD_CLIENT_SETTLE_H
#include "record/run.h"

/* A run's summary as it truly stands, with `dir` added. If the record says that the run goes on,
 * the engine is asked; a run whose coordinator is gone is `lost`, or `stopped` if the engine
 * killed it. Where that is certain, the record is corrected, what the run left is killed, and a
 * spool that it left is sent to the store. */
json_t *hd_settle(const hd_run *run, hd_error *err);

/* For a run that is known never to have had a coordinator. */
void hd_settle_as_lost(const hd_run *run, const char *message);

#endif
