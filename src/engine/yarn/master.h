#ifndef HD_ENGINE_YARN_MASTER_H
#define HD_ENGINE_YARN_MASTER_H
#include "engine/host.h"

/* The engine in the coordinator, which is YARN's ApplicationMaster. It registers with the
 * ResourceManager and sends it heartbeats. Each call is made on a thread, while all state stays in
 * the loop. These are the engine's functions of the same names. */

int hd_master_own_address(const hd_job *job, hd_address *address, hd_error *err);
void *hd_master_open(const hd_engine_host *host, json_t **handle, hd_error *err);
void hd_master_request(void *engine, int slot, int grant);
void hd_master_release(void *engine, int slot, int grant);
void hd_master_hung_up(void *engine);
bool hd_master_avoid(void *engine, const char *host);
void hd_master_close(void *engine, const json_t *summary);

#endif
