#ifndef HD_BASE_ERROR_H
#define HD_BASE_ERROR_H

/* Exit statuses that are Howdah's own. Any other is that of the user's process. */
enum {
    HD_EXIT_USAGE = 2,
    HD_EXIT_TIMEOUT = 124,
    HD_EXIT_FAILURE = 125,
    HD_EXIT_NOT_EXECUTABLE = 126,
    HD_EXIT_NOT_FOUND = 127,
    HD_EXIT_STOPPED = 130,
};

/* The failing call records the cause, each caller adds what it was doing, the top prints. */
typedef struct {
    int cause;  /* an errno value that callers may branch on, or 0 */
    int status; /* what the command exits with */
    char text[2048];
    char hint[512]; /* how to fix it; may be empty */
} hd_error;

#define HD_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void hd_error_set(hd_error *err, int status, int cause, const char *hint, const char *fmt, ...)
    HD_PRINTF(5);
void hd_error_wrap(hd_error *err, const char *fmt, ...) HD_PRINTF(2);
void hd_error_hint(hd_error *err, const char *fmt, ...) HD_PRINTF(2);

/* A function, so that a caller may ignore it and the analyser still sees the value. */
static inline int hd_failed(void)
{
    return -1;
}

/* All four give -1, so reporting and leaving are one statement. The hint may be NULL. */

/* Something went wrong (status 125). A nonzero cause appends its strerror to the text. */
#define hd_fail(err, cause, hint, ...)                                                             \
    (hd_error_set(err, HD_EXIT_FAILURE, cause, hint, __VA_ARGS__), hd_failed())
/* The user's input is wrong (status 2). */
#define hd_refuse(err, hint, ...)                                                                  \
    (hd_error_set(err, HD_EXIT_USAGE, 0, hint, __VA_ARGS__), hd_failed())
/* Puts "context: " before the text. */
#define hd_wrap(err, ...) (hd_error_wrap(err, __VA_ARGS__), hd_failed())
/* Replaces the hint with a formatted one. */
#define hd_hint(err, ...) (hd_error_hint(err, __VA_ARGS__), hd_failed())

/* Prints text and hint on stderr and returns the exit status. */
int hd_error_print(const hd_error *err);

/* One line of Howdah's own words on stderr, as "howdah: ...". */
void hd_say(const char *fmt, ...) HD_PRINTF(1);

/* Returns the errno of the first flush that failed, or 0. */
int hd_stdout_flush(void);

#endif
