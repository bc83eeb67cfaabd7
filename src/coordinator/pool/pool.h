#ifndef HD_COORDINATOR_POOL_POOL_H
#define HD_COORDINATOR_POOL_POOL_H
#include "coordinator/record/recorder.h"
#include "engine/engine.h"
#include "protocol/link.h"

/* The run's slots. The pool asks the engine for them and gives them back, numbers their grants,
 * knows where each is, holds the links to their agents, and notices when one falls silent. It knows
 * nothing of what runs in them.
 *
 * The job's instances come first, and then its spares. The engine numbers them the same way at
 * first, but keeps its own numbers when a spare takes another slot's place.
 *
 * A new pool only keeps its books, so that a successor can replay its predecessor's requests. It
 * calls the engine from hd_slot_pool_activate on. */
typedef struct hd_slot_pool hd_slot_pool;

/* Gets each message of an agent, and the pool's own `placed` and `lost` events. Their slot and
 * proc are within bounds, and their grant is the current one. */
typedef void hd_slot_pool_listener(void *context, const hd_message *message);

/* Borrows the job and the recorder. */
hd_slot_pool *hd_slot_pool_new(const hd_job *job, const hd_engine *engine, hd_recorder *recorder,
                               int64_t epoch);
void hd_slot_pool_free(hd_slot_pool *pool);
void hd_slot_pool_listen(hd_slot_pool *pool, hd_slot_pool_listener *listener, void *context);

/* The engine */

/* Sets *handle as the engine's `open` does. */
int hd_slot_pool_open_engine(hd_slot_pool *pool, const hd_engine_host *host, json_t **handle,
                             hd_error *err);
void hd_slot_pool_activate(hd_slot_pool *pool);
/* These two take the engine's numbers. */
int hd_slot_pool_slot_at(const hd_slot_pool *pool, int engine_slot);
void hd_slot_pool_engine_lost(hd_slot_pool *pool, int engine_slot, int engine_grant,
                              hd_fault_kind kind, const char *message);
/* These pass a call on to the engine, if it is open and has that function. */
void hd_slot_pool_reap(hd_slot_pool *pool);
bool hd_slot_pool_inquire(hd_slot_pool *pool, hd_eviction_sign sign); /* true if it was asked */
bool hd_slot_pool_allow_requeue(hd_slot_pool *pool); /* false if the answer comes later */
/* The engine's `forward`, if it has that. */
void hd_slot_pool_forward(hd_slot_pool *pool, const char *address, int port, bool is_open);
void hd_slot_pool_close_engine(hd_slot_pool *pool, const json_t *summary);

/* Grants */

void hd_slot_pool_request(hd_slot_pool *pool, int slot);
void hd_slot_pool_release(hd_slot_pool *pool, int slot);
/* In a successor whose slots have outlived its predecessor: tells the engine which it holds. */
void hd_slot_pool_reclaim(hd_slot_pool *pool);
/* `slot`, whose agent has not joined, gets the place and the agent of `other`, which gets the open
 * request in return. Both have a new grant. If the agent is connected, a `joined` is reported. */
void hd_slot_pool_swap(hd_slot_pool *pool, int slot, int other);
/* 0 if the slot is not held. */
int hd_slot_pool_grant(const hd_slot_pool *pool, int slot);
/* Whether any slot and process that the message names exist. */
bool hd_slot_pool_fits(const hd_slot_pool *pool, const hd_message *message);
/* Reports a `lost` event, if the slot is held. The message follows the task's name. */
void hd_slot_pool_lose(hd_slot_pool *pool, int slot, hd_fault_kind kind, const char *message);

/* Places */

/* Reports a `placed` event. No agent from another place is let in afterwards. */
void hd_slot_pool_place(hd_slot_pool *pool, int slot, const char *place, const char *host);
/* Sees each event of the journal. It learns places from them, and moves the run off a host on which
 * attempts keep failing. */
void hd_slot_pool_apply(hd_slot_pool *pool, const hd_message *event);
/* These two are about the current grant. */
const char *hd_slot_pool_placement(const hd_slot_pool *pool, int slot);
bool hd_slot_pool_has_joined(const hd_slot_pool *pool, int slot);
/* Where the slot is, or last was: NULL, -1 and "" until then. Slots on one host have one number. */
const char *hd_slot_pool_host(const hd_slot_pool *pool, int slot);
int hd_slot_pool_host_number(const hd_slot_pool *pool, int slot);
const char *hd_slot_pool_address(const hd_slot_pool *pool, int slot);

/* Links */

/* Takes over a link whose first message is `joined`. An agent that is not expected is sent away. */
void hd_slot_pool_admit(hd_slot_pool *pool, hd_link *link, const hd_message *joined);
bool hd_slot_pool_is_connected(const hd_slot_pool *pool, int slot);
/* False for a node that was started by hand without a secret. */
bool hd_slot_pool_is_authenticated(const hd_slot_pool *pool, int slot);
/* False if the agent has no link now, or is not to be trusted with the message. */
bool hd_slot_pool_send(hd_slot_pool *pool, int slot, const hd_message *message);
/* Keeps a private file of this name in every remote slot, also in those that join later. */
void hd_slot_pool_share(hd_slot_pool *pool, const char *name, const void *bytes, size_t len);
/* Closes all links. If `dismisses`, the agents are first told to leave. */
void hd_slot_pool_hang_up(hd_slot_pool *pool, bool dismisses);

/* Liveness */

/* Call it every HD_BEAT_MS. */
void hd_slot_pool_beat(hd_slot_pool *pool);
/* In a successor: an agent that never comes back is from now on given up like any silent one. */
void hd_slot_pool_expect_agents(hd_slot_pool *pool);
/* The slots' silence so far counts for nothing. */
void hd_slot_pool_excuse_silence(hd_slot_pool *pool);
/* Whether its agent has no link, and may yet come back. */
bool hd_slot_pool_is_reconnecting(const hd_slot_pool *pool, int slot);
/* Whether its agent stopped answering without hanging up, as when its node dies. */
bool hd_slot_pool_is_silent(const hd_slot_pool *pool, int slot);

#endif
