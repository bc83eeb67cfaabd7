#ifndef HD_AGENT_TELEMETRY_STACKS_H
#define HD_AGENT_TELEMETRY_STACKS_H
#include "agent/process/children.h"
#include "protocol/message.h"

/* Takes the Python stacks of a slot's processes. sitecustomize.py has faulthandler write the stack
 * of a thread that gets SIGURG to a file. That needs neither ptrace nor the GIL, and since the
 * signal is ignored by default, it could not end a process even if the handler had just gone. */
typedef struct hd_stacks_taker hd_stacks_taker;

/* Names the file of that process in HOWDAH_STACK. */
void hd_stacks_wire(const hd_agent_node *node, const char *process, hd_env *env);

/* Calls back after each answer. */
hd_stacks_taker *hd_stacks_taker_new(const hd_agent_context *agent, void (*answered)(void *context),
                                     void *context);
void hd_stacks_taker_free(hd_stacks_taker *taker);

/* Answers the coordinator's query within some seconds. Borrows the children, which may be NULL. */
void hd_stacks_taker_ask(hd_stacks_taker *taker, const hd_children *children,
                         const hd_message *query);

/* Whether the processes should not be stopped yet. That holds for a second at most. */
bool hd_stacks_taker_delays_stop(const hd_stacks_taker *taker);

/* Whether a query that it has yet to answer asks for positions. */
bool hd_stacks_taker_wants_positions(const hd_stacks_taker *taker);

/* Answers with what it has, so that the children can be freed. */
void hd_stacks_taker_abandon(hd_stacks_taker *taker);

/* Whether it is using the processes' files for a query. */
bool hd_stacks_taker_is_busy(const hd_stacks_taker *taker);

/* Whether the process is a Python that writes its stack to that file. */
bool hd_stacks_can_be_asked(pid_t pid, const char *path);

#endif
