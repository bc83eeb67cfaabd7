#ifndef HD_CLIENT_STOP_H
#define HD_CLIENT_STOP_H
#include "client/line.h"

/* Asks a run's coordinator to stop it. With `force` there is no grace time. The caller frees the
 * line, which closes when the coordinator has cleaned up. */
hd_line *hd_client_ask_stop(const hd_run *run, bool force, const char *message, hd_error *err);

/* Has its cluster kill the run. The cause is ENOTSUP if it is not on one. */
int hd_client_kill(const hd_run *run, const char *message, hd_error *err);

/* Stops it, by killing if its coordinator is out of reach, and waits until nothing of it is left.
 * Returns the final summary, also of a run that had already ended. */
json_t *hd_client_stop(const hd_run *run, bool force, hd_error *err);

#endif
