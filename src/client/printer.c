#include "client/printer.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"

enum { CHUNK = 256 << 10 };
/* Off a terminal each drawing of a bar is a line, so one that may be half written waits a bit. */
enum { BAR_SETTLES_MS = 300 };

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
    bool is_terminal[3];
    int problem[3];
    int bar_fd; /* where a drawing is on the screen, or 0 */
    int fd;     /* that the buffer is for */
    size_t used;
    char *buffer, *chunk;
};

hd_printer *hd_printer_new(bool raw, hd_give_up *give_up, void *context)
{
    hd_printer *printer = HD_NEW(hd_printer);
    bool dumb = hd_equal(getenv("TERM"), "dumb");
    *printer = (hd_printer){raw,
                            give_up,
                            context,
                            .is_terminal = {false, !dumb && isatty(1), !dumb && isatty(2)},
                            .buffer = hd_resize(NULL, CHUNK, 1),
                            .chunk = hd_resize(NULL, CHUNK, 1)};
    return printer;
}

void hd_printer_forget(hd_printer *printer)
{
    for (hd_printed_log *log; (log = printer->logs); free(log)) {
        printer->logs = log->next;
        hd_stream_free(log->stream);
        free(log->tag);
    }
}

void hd_printer_free(hd_printer *printer)
{
    hd_printer_yield(printer);
    hd_printer_forget(printer);
    free(printer->buffer);
    free(printer->chunk);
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

/* Prints `earlier` and then `rest` as one line, or on a terminal as a drawing that the next
 * output replaces. */
static int print(hd_printer *printer, const hd_printed_log *log, span earlier, const char *rest,
                 size_t len, bool drawing, hd_error *err)
{
    drawing = drawing && printer->is_terminal[log->fd];
    erase_bar(printer);
    switch_to(printer, log->fd);
    if (drawing)
        put_text(printer, WRAP_OFF);
    /* Keeps a line in one write where it can be. */
    if (log->tag_len + len + 1 > CHUNK - printer->used)
        write_out(printer);
    put(printer, log->tag, log->tag_len);
    int result = put_again(printer, log, earlier, err);
    put(printer, rest, len);
    put_text(printer, drawing ? WRAP_ON : "\n");
    printer->bar_fd = drawing ? log->fd : 0;
    return result;
}

/* The piece is complete with these bytes, and `ending` follows it. */
static int end_piece(hd_printer *printer, hd_printed_log *log, const char *rest, size_t len,
                     char ending, hd_error *err)
{
    span earlier = log->piece, whole = {earlier.start, earlier.end + (int64_t)len};
    bool empty = whole.start == whole.end, was_redrawing = log->redrawing;
    bool shown = was_redrawing && log->drawn.start == whole.start && log->drawn.end == whole.end;
    log->piece = (span){whole.end + 1, whole.end + 1};
    log->redrawing = ending == '\r';
    if (ending == '\r') {
        log->drawn = empty ? log->drawn : whole;
        return empty || shown ? 0 : print(printer, log, earlier, rest, len, true, err);
    }
    span last = log->drawn;
    log->drawn = (span){0};
    if (!was_redrawing || !(empty || shown) || last.start == last.end)
        return print(printer, log, earlier, rest, len, false, err);
    /* A bar has ended. On a terminal its last drawing must become a line that stays. */
    return printer->is_terminal[log->fd] ? print(printer, log, last, "", 0, false, err) : 0;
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
    bool has_returns = memchr(at, '\r', len);
    for (const char *ending; (ending = find_ending(at, end, has_returns)); at = ending + 1) {
        size_t size = ending + 1 - at;
        bool plain = *ending == '\n' && !log->redrawing && log->piece.start == log->piece.end &&
                     printer->fd == log->fd && !printer->bar_fd;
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
            result = print(printer, log, log->piece, "", 0, true, err);
        }
    }
    write_out(printer);
    return result;
}
