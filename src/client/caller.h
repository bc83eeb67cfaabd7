#ifndef HD_CLIENT_CALLER_H
#define HD_CLIENT_CALLER_H
#include "record/run.h"

/* A program, such as the Python package, that runs a command on its user's behalf. It names a
 * pipe in HOWDAH_CALLER_FD, and gets JSON lines there, so that stdout and stderr stay the user's.
 */

/* Takes the pipe, if there is one. From now on the death of the calling thread is a SIGTERM. */
void hd_caller_adopt(void);

/* {KEY: value}. Takes the value over. False if there is no caller. */
bool hd_caller_tell(const char *key, json_t *value);

/* {"run": {"id": ..., "dir": ...}}, and then perhaps {"summary": ...}. */
void hd_caller_tell_run(const hd_run *run, bool with_summary);

/* {"error": ...}. Without a caller it is printed instead. Returns the exit status. */
int hd_caller_tell_error(const hd_error *err);

/* The error's text, hint, cause and status. The caller frees. */
json_t *hd_error_to_json(const hd_error *err);

#endif
