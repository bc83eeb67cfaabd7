#ifndef HD_AGENT_CHORE_H
#define HD_AGENT_CHORE_H
#include <sys/types.h>

#include "base/json.h"

/* Blocking work, done in a forked child so that the agent goes on answering. */
typedef struct hd_chore hd_chore;

/* Runs in the child. Returns a JSON object, or NULL with err set. */
typedef json_t *hd_chore_work(void *context, hd_error *err);
/* Runs in the agent, with the result (borrowed) or else the problem. A cancelled chore has the
 * cause ECANCELED. */
typedef void hd_chore_done(void *context, const json_t *result, const hd_error *problem);

/* Leaves the chore in *chore until it is done. `done` is called exactly once. */
void hd_chore_start(hd_chore **chore, const char *run_id, hd_chore_work *work, hd_chore_done *done,
                    void *context);

/* 0 for NULL. */
pid_t hd_chore_pid(const hd_chore *chore);

/* Its process was reaped. */
void hd_chore_ended(hd_chore **chore, int wait_status);

/* Kills it, if there is one. */
void hd_chore_cancel(hd_chore **chore);

#endif
