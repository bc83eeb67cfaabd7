#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(char *text, size_t capacity, const char *more)
{
    size_t used = strlen(text);
    size_t len = strnlen(more, capacity - used - 1);
    memcpy(text + used, more, len);
    text[used + len] = '\0';
}

void hd_error_set(hd_error *err, int status, int cause, const char *hint, const char *fmt, ...)
{
    /* Built aside, since the arguments may point into err. */
    hd_error fresh = {.cause = cause, .status = status};
    va_list args;
    va_start(args, fmt);
    vsnprintf(fresh.text, sizeof fresh.text, fmt, args);
    va_end(args);
    if (cause) {
        append(fresh.text, sizeof fresh.text, ": ");
        append(fresh.text, sizeof fresh.text, strerror(cause));
    }
    if (hint)
        append(fresh.hint, sizeof fresh.hint, hint);
    *err = fresh;
}

void hd_error_wrap(hd_error *err, const char *fmt, ...)
{
    char text[sizeof err->text];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text / 2, fmt, args);
    va_end(args);
    append(text, sizeof text, ": ");
    append(text, sizeof text, err->text);
    memcpy(err->text, text, sizeof text);
}

void hd_error_hint(hd_error *err, const char *fmt, ...)
{
    char hint[sizeof err->hint];
    va_list args;
    va_start(args, fmt);
    vsnprintf(hint, sizeof hint, fmt, args);
    va_end(args);
    memcpy(err->hint, hint, sizeof hint);
}

int hd_error_print(const hd_error *err)
{
    hd_say("%s", err->text);
    if (err->hint[0])
        fprintf(stderr, "  hint: %s\n", err->hint);
    return err->status ? err->status : HD_EXIT_FAILURE;
}

void hd_say(const char *fmt, ...)
{
    char line[4096];
    va_list args;
    va_start(args, fmt);
    vsnprintf(line, sizeof line, fmt, args);
    va_end(args);
    fprintf(stderr, "howdah: %s\n", line);
}

int hd_stdout_flush(void)
{
    static int first_problem;
    if (fflush(stdout) != 0 && !first_problem)
        first_problem = errno;
    return first_problem;
}
