#ifndef HD_CLI_DMLC_SUBMIT_H
#define HD_CLI_DMLC_SUBMIT_H
#include "cli/runs.h"

/* dmlc-submit's flags, and after them some of Howdah's own. */
extern const hd_flag hd_dmlc_flags[];

/* Whether dmlc-submit takes the flag for a way of working that Howdah does not have. */
bool hd_dmlc_flag_is_idle(const hd_flag *flag);

/* Sorts a command line as dmlc-submit does, into flags, "--" and the command. */
void hd_dmlc_arrange(char **argv, hd_strings *arranged);

/* Attaches the files that the flags and the command name, and has the command name the copies. */
int hd_dmlc_attach(const hd_args *args, hd_job *job, hd_strings *command, hd_error *err);

#endif
