#ifndef HD_AGENT_STACKS_H
#define HD_AGENT_STACKS_H
#include "agent/node.h"

/* The Python stacks of a slot's processes. sitecustomize.py has faulthandler write the stack of a
 * thread that gets SIGURG to a file. That needs neither ptrace nor the GIL, and since the signal is
 * ignored by default, it could not end a process even if the handler had just gone. */

/* Names the child's file. */
void hd_child_wire_stacks(const hd_child *child, hd_env *env);

/* Answers the coordinator's `stacks` message with another, within some seconds. */
void hd_agent_take_stacks(hd_agent *agent, const json_t *query);

/* Before its children are forgotten. */
void hd_agent_abandon_stacks(hd_agent *agent);

#endif
