#ifndef HD_COORDINATOR_POOL_SPARES_H
#define HD_COORDINATOR_POOL_SPARES_H
#include "coordinator/pool/pool.h"

/* The slots of --spares. A spare has the job's environment and code in place, and takes the place
 * of a worker that has no slot. The request that was made for that worker then brings the next
 * spare. The gang never hears of them: to it, a slot that it asked for has joined very soon. */
typedef struct hd_spares hd_spares;

/* Borrows its arguments. */
hd_spares *hd_spares_new(struct event_base *loop, const hd_job *job, hd_slot_pool *pool,
                         hd_recorder *recorder);
void hd_spares_free(hd_spares *spares);

/* Asks for those that are not held; gives all back. A replay makes these calls too. */
void hd_spares_request(hd_spares *spares);
void hd_spares_release(hd_spares *spares);

/* A slot has been requested, and may be taken by a spare. */
void hd_spares_offer(hd_spares *spares);

/* Passes the bytes of a worker's import log to each spare, now and once it is ready. */
void hd_spares_set_import_log(hd_spares *spares, json_t *log);

/* Takes a message of the pool about a spare. */
void hd_spares_hear(hd_spares *spares, const hd_message *message);

/* Takes an event of a spare from the journal. False if it cannot be right. */
bool hd_spares_replay(hd_spares *spares, const hd_message *event);

#endif
