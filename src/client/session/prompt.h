#ifndef HD_CLIENT_SESSION_PROMPT_H
#define HD_CLIENT_SESSION_PROMPT_H
#include "record/run.h"

/* Gives the user's terminal to the processes of a run that are at a breakpoint, one at a time,
 * while the run's logs go on being printed there. Without a terminal it does nothing. */
typedef struct hd_prompt hd_prompt;

/* Borrows the run and the task, which is NULL for all. Before it writes, it calls `make_room`,
 * which is to erase any progress bar. */
hd_prompt *hd_prompt_new(const hd_run *run, const char *task, void (*make_room)(void *context),
                         void *context);
/* Restores the terminal. Accepts NULL. */
void hd_prompt_free(hd_prompt *prompt);

/* A process has stopped at a breakpoint, though perhaps long ago. */
void hd_prompt_note_breakpoint(hd_prompt *prompt);

/* Passes keys and output on for this long. Returns false, without waiting, if no process has the
 * terminal. */
bool hd_prompt_run(hd_prompt *prompt, int64_t wait_ms);

/* Erases the line that the user is typing, so that others can be printed. The next run draws it. */
void hd_prompt_hide(hd_prompt *prompt);

#endif
