#include "client/printer.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"

enum { CHUNK = 256 << 10, SHORT = 64 << 10 };
/* Off a terminal each drawing of a bar is a line, so one that may be half written waits a bit. */
enum { BAR_SETTLES_MS = 300 };

#define CURSOR_UP "\033[A"
#define CLEAR_LINE "\r\033[K"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

typedef struct {
    int64_t start, end;
} span;

struct hd_printed_log {
    hd_stream *stream;
    char *tag;
    size_t tag_len;
    int fd;
    span piece;     /* read, but not yet ended by a newline or a carriage return */
    bool redrawing; /* the piece follows a carriage return */
    span drawn;     /* the last drawing that was shown */
    int64_t grew_ms;
    hd_printed_log *next;
};

struct hd_printer {
    bool raw;
    hd_give_up *give_up;
    void *context;
    hd_printed_log *logs;
    bool is_terminal[3], keeps_colours;
    int problem[3];
    int bar_fd; /* where a drawing is on the screen, or 0 */
    int fd;     /* that the buffer is for */
    size_t used;
    char *buffer, *chunk, *line;
};

hd_printer *hd_printer_new(bool raw, hd_give_up *give_up, void *context)
{
    hd_printer *printer = HD_NEW(hd_printer);
    bool dumb = hd_equal(getenv("TERM"), "dumb");
    *printer = (hd_printer){raw,
                            give_up,
                            context,
                            .is_terminal = {false, !dumb && isatty(1), !dumb && isatty(2)},
                            .keeps_colours = !hd_getenv("NO_COLOR"),
                            .buffer = hd_resize(NULL, CHUNK, 1),
                            .chunk = hd_resize(NULL, CHUNK, 1),
                            .line = hd_resize(NULL, SHORT, 1)};
    return printer;
}

static void unlink_log(hd_printed_log **link)
{
    hd_printed_log *log = *link;
    *link = log->next;
    hd_stream_free(log->stream);
    free(log->tag);
    free(log);
}

void hd_printer_forget(hd_printer *printer)
{
    while (printer->logs)
        unlink_log(&printer->logs);
}

bool hd_printer_retire(hd_printer *printer, hd_printed_log *log, int64_t size)
{
    if (log->piece.end < size)
        return false;
    hd_printed_log **link = &printer->logs;
    while (*link != log)
        link = &(*link)->next;
    unlink_log(link);
    return true;
}

void hd_printer_free(hd_printer *printer)
{
    hd_printer_yield(printer);
    hd_printer_forget(printer);
    free(printer->buffer);
    free(printer->chunk);
    free(printer->line);
    free(printer);
}

hd_printed_log *hd_printer_add(hd_printer *printer, hd_stream *stream, const char *tag, int fd)
{
    hd_printed_log *log = HD_NEW(hd_printed_log);
    *log = (hd_printed_log){stream, hd_format("[%s] ", tag), strlen(tag) + 3, fd,
                            .next = printer->logs};
    return printer->logs = log;
}

int hd_printer_problem(const hd_printer *printer, int fd)
{
    return printer->problem[fd];
}

static void write_out(hd_printer *printer)
{
    int fd = printer->fd;
    for (size_t done = 0; done < printer->used && !printer->problem[fd];) {
        ssize_t written = write(fd, printer->buffer + done, printer->used - done);
        if (written >= 0)
            done += written;
        else if (errno == EAGAIN) /* someone else made our descriptor non-blocking */
            poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            printer->problem[fd] = errno;
        if (printer->give_up && printer->give_up(printer->context))
            printer->problem[1] = printer->problem[2] = ECANCELED;
    }
    printer->used = 0;
}

static inline void put(hd_printer *printer, const char *bytes, size_t len)
{
    if (len > CHUNK - printer->used)
        write_out(printer);
    memcpy(printer->buffer + printer->used, bytes, len);
    printer->used += len;
}

static void put_text(hd_printer *printer, const char *text)
{
    put(printer, text, strlen(text));
}

static void switch_to(hd_printer *printer, int fd)
{
    if (printer->fd != fd)
        write_out(printer);
    printer->fd = fd;
}

static void erase_bar(hd_printer *printer)
{
    if (!printer->bar_fd)
        return;
    switch_to(printer, printer->bar_fd);
    put_text(printer, CLEAR_LINE);
    printer->bar_fd = 0;
}

void hd_printer_yield(hd_printer *printer)
{
    erase_bar(printer);
    write_out(printer);
}

/* Reads bytes that were passed over earlier straight into the buffer. */
static int put_again(hd_printer *printer, const hd_printed_log *log, span bytes, hd_error *err)
{
    while (bytes.start < bytes.end && !printer->problem[log->fd]) {
        if (printer->used == CHUNK)
            write_out(printer);
        size_t room = HD_MIN((int64_t)(CHUNK - printer->used), bytes.end - bytes.start);
        ssize_t got =
            hd_stream_read(log->stream, bytes.start, printer->buffer + printer->used, room, err);
        if (got <= 0)
            return (int)got;
        printer->used += got;
        bytes.start += got;
    }
    return 0;
}

/* Drops what moves or hides the cursor, since the screen is shared. In place. */
static size_t drop_controls(char *text, size_t len, bool keeps_colours)
{
    char *out = text;
    for (const char *at = text, *end = text + len; at < end;) {
        size_t escape = hd_text_escape_length(at, end - at);
        if (escape && !(keeps_colours && at[escape - 1] == 'm'))
            at += escape;
        else
            *out++ = *at++;
    }
    return out - text;
}

static bool is_blank(const char *text, size_t len)
{
    while (len && text[len - 1] == ' ')
        len--;
    return len == 0;
}

/* Puts a short piece together in printer->line. Returns its length, or -1. */
static ssize_t gather(hd_printer *printer, const hd_printed_log *log, span earlier,
                      const char *rest, size_t len, hd_error *err)
{
    size_t used = 0, wanted = earlier.end - earlier.start;
    for (ssize_t got = 1; used < wanted && got > 0; used += got)
        if ((got = hd_stream_read(log->stream, earlier.start + (int64_t)used, printer->line + used,
                                  wanted - used, err)) < 0)
            return -1;
    memcpy(printer->line + used, rest, len);
    return (ssize_t)(used + len);
}

typedef enum { LINE, DRAWING, LAST_DRAWING } form;

/* Prints `earlier` and then `rest` as one line. On a terminal, the next output replaces a
 * drawing. A blank one is a bar wiping itself out. */
static int print(hd_printer *printer, const hd_printed_log *log, span earlier, const char *rest,
                 size_t len, form as, hd_error *err)
{
    erase_bar(printer);
    if (earlier.end - earlier.start + (int64_t)len <= SHORT) {
        ssize_t gathered = gather(printer, log, earlier, rest, len, err);
        if (gathered < 0)
            return -1;
        rest = printer->line;
        len = drop_controls(printer->line, gathered, printer->keeps_colours);
        earlier.start = earlier.end;
        if (as != LINE && is_blank(rest, len))
            return 0;
    }
    bool in_place = as == DRAWING && printer->is_terminal[log->fd];
    switch_to(printer, log->fd);
    if (in_place)
        put_text(printer, WRAP_OFF);
    /* Keeps a line in one write where it can be. */
    if (log->tag_len + len + 1 > CHUNK - printer->used)
        write_out(printer);
    put(printer, log->tag, log->tag_len);
    int result = put_again(printer, log, earlier, err);
    put(printer, rest, len);
    put_text(printer, in_place ? WRAP_ON : "\n");
    printer->bar_fd = in_place ? log->fd : 0;
    return result;
}

/* A nested bar is drawn one line down and climbs back, so its newline ends nothing. */
static bool climbs_back(const hd_printed_log *log, span piece)
{
    char last[sizeof CURSOR_UP] = "";
    int64_t len = (int64_t)strlen(CURSOR_UP);
    hd_error ignored; /* printing it will say */
    return piece.end - piece.start >= len &&
           hd_stream_read(log->stream, piece.end - len, last, len, &ignored) == len &&
           hd_equal(last, CURSOR_UP);
}

/* The piece is complete with these bytes, and `ending` follows it. */
static int end_piece(hd_printer *printer, hd_printed_log *log, const char *rest, size_t len,
                     char ending, hd_error *err)
{
    span earlier = log->piece, whole = {earlier.start, earlier.end + (int64_t)len};
    bool empty = whole.start == whole.end, was_redrawing = log->redrawing;
    bool shown = was_redrawing && log->drawn.start == whole.start && log->drawn.end == whole.end;
    log->piece = (span){whole.end + 1, whole.end + 1};
    log->redrawing = ending == '\r' || (was_redrawing && climbs_back(log, whole));
    if (log->redrawing) {
        log->drawn = empty ? log->drawn : whole;
        return empty || shown ? 0 : print(printer, log, earlier, rest, len, DRAWING, err);
    }
    span last = log->drawn;
    log->drawn = (span){0};
    if (!was_redrawing || !(empty || shown) || last.start == last.end)
        return print(printer, log, earlier, rest, len,
                     was_redrawing && !empty ? LAST_DRAWING : LINE, err);
    /* A bar has ended. On a terminal its last drawing must become a line that stays. */
    return printer->is_terminal[log->fd] ? print(printer, log, last, "", 0, LAST_DRAWING, err) : 0;
}

/* The end of the piece that starts here. CR LF is a newline, and keeps its CR. */
static const char *find_ending(const char *at, const char *end, bool has_returns)
{
    if (!has_returns)
        return memchr(at, '\n', end - at);
    for (; at < end; at++)
        if (*at == '\n' || (*at == '\r' && (at + 1 == end || at[1] != '\n')))
            return at;
    return NULL;
}

static int print_chunk(hd_printer *printer, hd_printed_log *log, size_t len, hd_error *err)
{
    const char *at = printer->chunk, *end = at + len;
    bool has_returns = memchr(at, '\r', len), has_escapes = memchr(at, '\033', len);
    for (const char *ending; (ending = find_ending(at, end, has_returns)); at = ending + 1) {
        size_t size = ending + 1 - at;
        bool plain = *ending == '\n' && !has_escapes && !log->redrawing &&
                     log->piece.start == log->piece.end && printer->fd == log->fd &&
                     !printer->bar_fd;
        if (plain && log->tag_len + size <= CHUNK - printer->used) {
            put(printer, log->tag, log->tag_len);
            put(printer, at, size);
            log->piece.start = log->piece.end += (int64_t)size;
        } else if (end_piece(printer, log, at, size - 1, *ending, err) < 0) {
            return -1;
        }
    }
    log->piece.end += end - at;
    return 0;
}

int hd_printer_advance(hd_printer *printer, hd_printed_log *log, int64_t size, bool ended,
                       hd_error *err)
{
    while (log->piece.end < size && !printer->problem[log->fd]) {
        size_t wanted = HD_MIN((int64_t)CHUNK, size - log->piece.end);
        ssize_t got = hd_stream_read(log->stream, log->piece.end, printer->chunk, wanted, err);
        if (got < 0)
            return -1;
        if (got == 0)
            break;
        log->grew_ms = hd_clock_steady_ms();
        if (printer->raw) {
            switch_to(printer, log->fd);
            put(printer, printer->chunk, got);
            log->piece.start = log->piece.end += got;
        } else if (print_chunk(printer, log, got, err) < 0) {
            return -1;
        }
    }
    bool unfinished = log->piece.start < log->piece.end || log->drawn.start < log->drawn.end;
    if (!ended || !unfinished)
        return 0;
    int result = end_piece(printer, log, "", 0, '\n', err);
    log->piece.start = --log->piece.end; /* that newline is not in the log */
    return result;
}

int hd_printer_flush(hd_printer *printer, hd_error *err)
{
    int result = 0;
    for (hd_printed_log *log = printer->logs; log && result == 0; log = log->next) {
        /* Most bars put the carriage return first, so their latest drawing has no ending. */
        if (!log->redrawing || log->piece.start == log->piece.end ||
            log->drawn.end == log->piece.end || log->piece.end - log->piece.start > CHUNK)
            continue;
        if (printer->is_terminal[log->fd] ||
            hd_clock_steady_ms() - log->grew_ms >= BAR_SETTLES_MS) {
            log->drawn = log->piece;
            result = print(printer, log, log->piece, "", 0, DRAWING, err);
        }
    }
    write_out(printer);
    return result;
}
