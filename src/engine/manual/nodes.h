#ifndef HD_ENGINE_MANUAL_NODES_H
#define HD_ENGINE_MANUAL_NODES_H
#include "engine/host.h"
#include "protocol/message.h"

/* The engine's part in the coordinator: it gives the nodes that come the slots that are asked for.
 * See engine.h for each function. */

void *hd_manual_open(const hd_engine_host *host, json_t **handle, hd_error *err);
void hd_manual_request(void *engine, int slot, int grant);
void hd_manual_release(void *engine, int slot, int grant);
void hd_manual_reap(void *engine);
void hd_manual_observe(void *engine, const hd_message *event);
const char *hd_manual_address_of(void *engine, int slot);
bool hd_manual_is_authenticated(void *engine, int slot);
void hd_manual_close(void *engine, const json_t *summary);

#endif
