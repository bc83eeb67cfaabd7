#ifndef HD_AGENT_PROCESS_POSITION_H
#define HD_AGENT_PROCESS_POSITION_H
#include "agent/process/diagnosis.h"

/* Where one of the user's processes stands among its peers, put together from its stack, its
 * failure, and what torch_hooks.py says. That sends an object in which any member may be missing:
 *     state        "waiting" in a collective, "working", or "left"
 *     collectives  its latest, each with `group`, `number` and `operation`
 *     waited_ms    since it entered the last of them
 *     error        the exception that it is handling
 *     first_error  the one that led to that, or the same
 *     stack        where that one was raised, in faulthandler's form
 *     lines        its traceback, or else the place from which the process left
 * Or it sends only `is_held_up`: the process waits in a collective, and handles an exception. */
typedef struct hd_position_tracker hd_position_tracker;

/* Borrows all three. */
hd_position_tracker *hd_position_tracker_new(const hd_agent_context *agent, const hd_child *child,
                                             const hd_diagnosis *diagnosis);
void hd_position_tracker_free(hd_position_tracker *self);

/* Takes the hook's messages about its position, and about training alone. */
void hd_position_tracker_note(hd_position_tracker *self, const hd_hook_message *message);

/* The Python that has joined the group, which may be below a wrapper; 0 if none has. */
pid_t hd_position_tracker_member(const hd_position_tracker *self);

/* Asks that Python anew. It answers once it can get the GIL. */
void hd_position_tracker_ask(hd_position_tracker *self);
bool hd_position_tracker_awaits_answer(const hd_position_tracker *self);

/* No position will be asked for again, so a Python that fails now need not work one out. */
void hd_position_tracker_waive(const hd_position_tracker *self);

/* An item of `positions` in the message `stacks`: see protocol/message.h. `dump` is its stack, and
 * `problem` why it has none; both are NULL if it could not be asked at all. The caller owns it. */
json_t *hd_position_tracker_describe(const hd_position_tracker *self, const char *dump,
                                     const char *problem, bool is_suspended);

#endif
