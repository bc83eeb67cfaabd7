#ifndef HD_CLIENT_STOP_H
#define HD_CLIENT_STOP_H
#include "record/run.h"

/* Asks a run's coordinator to stop it, and waits until nothing of it is left. With `force` there
 * is no grace time. Returns the final summary, also of a run that had already ended. */
json_t *hd_client_stop(const hd_run *run, bool force, hd_error *err);

#endif
