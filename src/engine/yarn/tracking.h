#ifndef HD_ENGINE_YARN_TRACKING_H
#define HD_ENGINE_YARN_TRACKING_H
#include "channel/gate.h"
#include "engine/engine.h"

/* Serves the page that YARN's tracking link leads to. Borrows the host. */
hd_gate *hd_tracking_open(hd_engine_host *host, const char *address, hd_error *err);

#endif
