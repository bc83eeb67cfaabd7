#ifndef HD_CLIENT_FOLLOW_FOLLOW_H
#define HD_CLIENT_FOLLOW_FOLLOW_H
#include "client/follow/printer.h"

/* Prints a run's logs, in the order in which they were written, from its record alone. So a
 * client that is slow, late or far away costs the run nothing and misses nothing. */
typedef struct hd_follower hd_follower;

/* A position in a run's logs: a line in an attempt's order file, and its time. {0} is the start. */
typedef struct {
    int attempt;
    int64_t offset, time_ms;
} hd_log_place;

typedef struct {
    const char *task;   /* a role, a task or a process; NULL for all */
    const char *stream; /* "stdout" or "stderr", which then goes to stdout; NULL for both */
    int attempt;        /* -1 for all */
    bool raw, all_to_stderr;
    bool narrate;            /* also print restarts and warnings */
    const hd_strings *muted; /* patterns for the names of logs to leave out; may be NULL */
    hd_give_up *give_up;
    void *context;
    hd_log_place from;
    hd_line_filter filter;
    bool takes_breakpoints; /* gives them the user's terminal, if there is one */
    bool gives_input;       /* a task reads our standard input */
    bool sends_input;       /* over the network, since that task cannot inherit it */
} hd_follow_options;

/* Borrows the run and the options. */
hd_follower *hd_follower_new(const hd_run *run, const hd_follow_options *options);
void hd_follower_free(hd_follower *follower);
HD_DEFINE_DROP(follower, hd_follower, hd_follower_free)

/* Prints some of what is new. Returns 1, or 0 if there was nothing. */
int hd_follower_step(hd_follower *follower, hd_error *err);

/* Prints all that the record holds now, unfinished lines too. If the record had a gap, it then
 * fails with cause ENODATA. */
int hd_follower_finish(hd_follower *follower, hd_error *err);

/* As hd_say, on a line of its own. */
void hd_follower_say(hd_follower *follower, const char *fmt, ...) HD_PRINTF(2);

/* Whether the last attempt that was read of has yet to start. */
bool hd_follower_is_gathering(const hd_follower *follower);

/* Whether the reader of stdout or of stderr has gone, as `head` does. */
bool hd_follower_lost_reader(const hd_follower *follower);
bool hd_follower_gave_up(const hd_follower *follower);

/* Returns how long to sleep after a step that found nothing, given the previous sleep. */
int hd_follow_pause_ms(int last_ms);

/* Passes keys and input on for this long. Returns false, without waiting, if there is no task to
 * pass them to. Call it between steps. */
bool hd_follower_converse(hd_follower *follower, int wait_ms);

/* Reads the events and the order files again from their current source, without printing any line
 * twice. */
void hd_follower_rewind(hd_follower *follower);

/* Whether `name` is the process's own name, or that of its task or role. */
bool hd_name_is_within(const char *process, const char *name);

#endif
