#ifndef HD_ENGINE_SSH_COMMAND_H
#define HD_ENGINE_SSH_COMMAND_H
#include "base/env.h"
#include "engine/ssh/hosts.h"

/* Running the user's own ssh. */

/* Refuses a machine without ssh, and an --ssh-option that is not one. */
int hd_ssh_check_command(const hd_job *job, hd_error *err);

/* The words and the variables that run a script in the host's sh, and never ask the user anything.
 * Any login shell must pass it on unchanged, so it has no newline, backslash, "!" or "'". */
void hd_ssh_command(const hd_job *job, const hd_ssh_host *host, const char *script, bool has_input,
                    hd_strings *words, hd_env *env);

/* Makes an error that names the host, the cause and the fix, of all that a failed ssh printed on
 * stderr. Returns -1. */
int hd_ssh_explain(const hd_ssh_host *host, const char *said, hd_error *err);

#endif
