#ifndef HD_ENGINE_SSH_SLOTS_H
#define HD_ENGINE_SSH_SLOTS_H
#include "engine/host.h"

/* The engine's part in the coordinator: see engine.h. */

/* Comes before the coordinator runs. Borrows the launch context, and takes over the socket on which
 * the client waits to hear that the hosts have answered. */
void hd_ssh_slots_prepare(const json_t *launch_context, int client);
/* Tells that client why the run cannot start, unless it has been told something. */
void hd_ssh_slots_tell_client(const hd_error *problem);

int hd_ssh_slots_own_address(const hd_job *job, hd_address *address, hd_error *err);
void *hd_ssh_slots_open(const hd_engine_host *host, json_t **handle, hd_error *err);
void hd_ssh_slots_request(void *engine, int slot, int grant);
void hd_ssh_slots_release(void *engine, int slot, int grant);
bool hd_ssh_slots_avoid(void *engine, const char *label);
void hd_ssh_slots_forward(void *engine, const char *endpoint, bool is_open);
void hd_ssh_slots_close(void *engine, const json_t *summary);

#endif
