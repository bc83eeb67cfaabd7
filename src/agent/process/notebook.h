#ifndef HD_AGENT_PROCESS_NOTEBOOK_H
#define HD_AGENT_PROCESS_NOTEBOOK_H
#include "agent/context.h"
#include "job/program.h"

/* Turns `python NOTEBOOK ARG...` into a command that runs its cells, and adds a warning for each
 * line that is skipped. */
int hd_agent_convert_notebook(const hd_agent_context *agent, hd_program *program,
                              hd_strings *warnings, hd_error *err);

#endif
