#ifndef HD_AGENT_SESSION_BREAKPOINTS_H
#define HD_AGENT_SESSION_BREAKPOINTS_H
#include "agent/uplink/kv_store.h"

/* A node's processes that are stopped in pdb. debugger_hook.py connects, says PAUSED, and waits for
 * a PROMPT. That names a pseudo-terminal once a client has opened a session, or gives an error once
 * the coordinator has waited long enough for one. The terminal outlasts its clients. */
typedef struct hd_breakpoints hd_breakpoints;

hd_breakpoints *hd_breakpoints_new(const hd_agent_node *node, hd_kv_caller_lookup *find_caller,
                                   void *context, hd_error *err);
/* All but wire accept NULL. */
void hd_breakpoints_free(hd_breakpoints *breakpoints);

/* Names its socket in HOWDAH_DEBUGGER. */
void hd_breakpoints_wire(const hd_breakpoints *breakpoints, hd_env *env);

/* Takes a request to open a session at the breakpoint that it names. False if there is none. */
bool hd_breakpoints_open(hd_breakpoints *breakpoints, const hd_agent_context *agent,
                         const hd_session_message *request);
/* Acts on a PROMPT, and on the messages of its own sessions. */
void hd_breakpoints_receive(hd_breakpoints *breakpoints, const hd_agent_context *agent,
                            const hd_message *message);

/* Takes a message from the client on the slot's own node, which picks among the slot's breakpoints
 * as the coordinator's clients do among the run's. */
void hd_breakpoints_serve_local(hd_breakpoints *breakpoints, const hd_agent_context *agent,
                                const hd_message *message);

/* On a new link, which has none of the old sessions, announces each again. */
void hd_breakpoints_resume(hd_breakpoints *breakpoints, const hd_agent_context *agent);

bool hd_breakpoints_has(const hd_breakpoints *breakpoints, const hd_agent_context *agent, int proc);

#endif
