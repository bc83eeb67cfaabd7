#ifndef HD_EXPERIMENT_UI_SERVER_H
#define HD_EXPERIMENT_UI_SERVER_H
#include "base/error.h"

/* Serves the page on loopback until SIGINT or SIGTERM, having printed its URL. `store` is the
 * --store flag, or NULL; a port of 0 is any; the URL leads to the run with this id, or with NULL to
 * the list. */
int hd_ui_serve(const char *store, int port, const char *run_id, hd_error *err);

#endif
