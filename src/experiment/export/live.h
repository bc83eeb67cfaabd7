#ifndef HD_EXPERIMENT_EXPORT_LIVE_H
#define HD_EXPERIMENT_EXPORT_LIVE_H
#include "client/start.h"

/* Exports a run as it goes, to each tracker that the variables name. Each gets a process on the
 * client's machine, which reads the record as any reader does. So no tracker is in the way of the
 * run, and one learns of the run's end even if the coordinator died. */
extern const hd_start_witness hd_live_export;

#endif
