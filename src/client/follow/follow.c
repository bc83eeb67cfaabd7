#include "client/follow/follow.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <string.h>

#include "base/units.h"
#include "client/follow/board_forwards.h"
#include "client/session/input_feed.h"
#include "client/session/prompt.h"
#include "record/logs/log_order.h"

enum { STEP_ENTRIES = 64, LONGEST_PAUSE_MS = 100 };

typedef struct {
    hd_printed_log *printed; /* NULL if it is not wanted, or has ended */
    int64_t ended_size;      /* -1 unless it has ended */
} followed_log;

struct hd_follower {
    const hd_run *run;
    const hd_follow_options *options;
    hd_printer *printer;
    hd_stream *events;
    int64_t epoch; /* of the last coordinator whose events were read */
    int64_t seen;  /* after a rewind, how many bytes of events were read before it */
    int attempt, next_attempt;
    bool may_repeat; /* a successor may open an attempt again that the store never had */
    bool has_stepped, is_behind, is_gathering;
    hd_stream *order;          /* NULL unless an attempt is being printed */
    hd_log_order_sizes *sizes; /* NULL unless that is from the middle */
    json_t *places;            /* a log's name to its place in logs */
    followed_log *logs;
    hd_error gap;         /* the first, if its cause is set */
    hd_prompt *prompt;    /* NULL unless it takes breakpoints */
    hd_input_feed *input; /* NULL unless it sends input */
    hd_board_forwards *boards;
    bool is_finishing;
};

static void yield_to_prompt(void *printer)
{
    hd_printer_yield(printer);
}

static void hide_prompt(void *prompt)
{
    hd_prompt_hide(prompt);
}

hd_follower *hd_follower_new(const hd_run *run, const hd_follow_options *options)
{
    hd_follower *follower = HD_NEW(hd_follower);
    *follower = (hd_follower){
        run,
        options,
        hd_printer_new(options->raw, options->filter, options->give_up, options->context),
        hd_stream_new(run, HD_EVENTS_FILE),
        .places = hd_must(json_object()),
        .logs = HD_NEW(followed_log)};
    if (options->takes_breakpoints) {
        follower->prompt = hd_prompt_new(run, options->task, yield_to_prompt, follower->printer);
        hd_printer_before_writing(follower->printer, hide_prompt, follower->prompt);
    }
    if (options->gives_input)
        hd_printer_show_unfinished(follower->printer);
    follower->input = options->sends_input ? hd_input_feed_new(run) : NULL;
    return follower;
}

void hd_follower_free(hd_follower *follower)
{
    hd_printer_free(follower->printer);
    hd_prompt_free(follower->prompt);
    hd_input_feed_free(follower->input);
    hd_board_forwards_free(follower->boards);
    hd_stream_free(follower->events);
    hd_stream_free(follower->order);
    hd_log_order_sizes_free(follower->sizes);
    json_decref(follower->places);
    free(follower->logs);
    free(follower);
}

/* Whether the error is a gap in the record, which is then passed over. */
static bool note_gap(hd_follower *follower, const hd_error *err)
{
    if (err->cause != ENODATA || follower->gap.cause)
        return err->cause == ENODATA;
    follower->gap = *err;
    if (follower->has_stepped)
        hd_follower_say(follower, "%s", err->text);
    return true;
}

static int next_line(hd_follower *follower, hd_stream *lines, char **line, size_t *len,
                     hd_error *err)
{
    int got;
    while ((got = hd_stream_next_line(lines, line, len, err)) < 0 && note_gap(follower, err))
        hd_stream_seek(lines, hd_stream_gap_end(lines));
    return got;
}

bool hd_name_is_within(const char *process, const char *name)
{
    if (!hd_starts_with(process, name))
        return false;
    const char *rest = process + strlen(name);
    if (*rest == '.' && isalpha((unsigned char)rest[1])) /* a task of a trial */
        return true;
    return !*rest || ((*rest == '.' || *rest == '-') && !rest[1 + strspn(rest + 1, "0123456789.")]);
}

/* NULL if the log is not wanted. */
static hd_printed_log *add_log(hd_follower *follower, const char *name)
{
    const hd_follow_options *options = follower->options;
    const char *dot = strrchr(name, '.');
    bool is_stderr = dot && hd_equal(dot, ".stderr");
    if (strchr(name, '/') || !dot || (!is_stderr && !hd_equal(dot, ".stdout")))
        return NULL;
    HD_AUTO(text) char *tag = hd_copy_part(name, dot - name);
    if ((options->task && !hd_name_is_within(tag, options->task)) ||
        (options->stream && !hd_equal(dot + 1, options->stream)))
        return NULL;
    for (size_t i = 0; options->muted && i < options->muted->count; i++)
        if (fnmatch(options->muted->items[i], name, 0) == 0)
            return NULL;
    HD_AUTO(text) char *path = hd_log_name(follower->attempt, name);
    int fd =
        options->all_to_stderr || (is_stderr && !options->stream) ? STDERR_FILENO : STDOUT_FILENO;
    return hd_printer_add(follower->printer, hd_stream_new(follower->run, path), tag, fd);
}

/* For a follower that starts in the middle: passes over what the log had by then. */
static int skip_earlier(hd_follower *follower, hd_printed_log *log, hd_log_order_line entry,
                        hd_error *err)
{
    int64_t size = entry.kind == HD_LOG_WAS
                       ? entry.number
                       : hd_log_order_size_of(follower->sizes, entry.name, err);
    return size < 0 ? -1 : hd_printer_skip_lines(follower->printer, log, size, err);
}

static int advance(hd_follower *follower, hd_log_order_line entry, hd_error *err)
{
    size_t count = json_object_size(follower->places),
           place = hd_json_int(follower->places, entry.name, (int64_t)count);
    if (place == count) {
        json_object_set_new_nocheck(follower->places, entry.name, json_integer((json_int_t)place));
        follower->logs = hd_resize(follower->logs, count + 1, sizeof(followed_log));
        follower->logs[place] = (followed_log){add_log(follower, entry.name), -1};
    }
    followed_log *log = &follower->logs[place];
    if (place == count && log->printed && follower->sizes &&
        skip_earlier(follower, log->printed, entry, err) < 0)
        return -1;
    if (log->ended_size >= 0 && entry.number > log->ended_size && entry.number < INT64_MAX) {
        hd_printer_skip(log->printed = add_log(follower, entry.name), log->ended_size);
        log->ended_size = -1;
    }
    if (!log->printed)
        return 0;
    bool ended = entry.kind == HD_LOG_ENDED;
    while (hd_printer_advance(follower->printer, log->printed, entry.number, ended, err) < 0)
        if (!note_gap(follower, err))
            return -1;
    /* A sweep has thousands, and to ask a remote store for the rest of each would take long. */
    if (ended &&
        (log->ended_size = hd_printer_retire(follower->printer, log->printed, entry.number)) >= 0)
        log->printed = NULL;
    return 0;
}

/* Returns how many entries there were. */
static int follow_order(hd_follower *follower, hd_error *err)
{
    int entries = 0;
    while (follower->order && entries < STEP_ENTRIES) {
        char *line;
        size_t len;
        int got = next_line(follower, follower->order, &line, &len, err);
        if (got <= 0)
            return got < 0 ? -1 : entries;
        entries++;
        hd_log_order_line entry = hd_log_order_parse(line);
        if (entry.name && advance(follower, entry, err) < 0)
            return -1;
    }
    return entries;
}

/* The order can lack a log's last bytes, if the coordinator died or the disk was full. */
static int print_the_rest(hd_follower *follower, hd_error *err)
{
    HD_AUTO(text) char *name = hd_format("logs/%d", follower->attempt);
    HD_AUTO(listing) hd_fs_listing logs = {0};
    if (hd_streams_list(follower->run, name, &logs, err) < 0)
        return -1;
    for (size_t i = 0; i < logs.count; i++) {
        const hd_fs_entry *log = &logs.entries[i];
        hd_log_order_line rest = {HD_LOG_ENDED, log->name, log->is_dir ? INT64_MAX : log->size};
        bool is_earlier = follower->sizes && !json_object_get(follower->places, log->name);
        if (!is_earlier && advance(follower, rest, err) < 0)
            return -1;
    }
    return 0;
}

static int end_attempt(hd_follower *follower, hd_error *err)
{
    if (!follower->order)
        return 0;
    int result;
    while ((result = follow_order(follower, err)) == STEP_ENTRIES && !hd_follower_gave_up(follower))
        continue;
    if (result >= 0)
        result = print_the_rest(follower, err);
    hd_stream_free(HD_TAKE(follower->order));
    hd_log_order_sizes_free(HD_TAKE(follower->sizes));
    hd_printer_forget(follower->printer);
    json_object_clear(follower->places);
    return result;
}

static int64_t first_offset(const hd_follower *follower)
{
    const hd_log_place *from = &follower->options->from;
    return follower->attempt == from->attempt ? from->offset : 0;
}

static void begin_attempt(hd_follower *follower, int attempt)
{
    const hd_follow_options *options = follower->options;
    follower->next_attempt = attempt + 1;
    if (attempt < options->from.attempt || (options->attempt >= 0 && options->attempt != attempt))
        return;
    HD_AUTO(text) char *name = hd_log_name(attempt, HD_ORDER_FILE);
    follower->attempt = attempt;
    follower->order = hd_stream_new(follower->run, name);
    hd_stream_seek(follower->order, first_offset(follower));
    if (first_offset(follower))
        follower->sizes = hd_log_order_sizes_new(follower->run, attempt, first_offset(follower));
}

/* Prints the attempts before this one that have logs, although the events did not name them. */
static int catch_up(hd_follower *follower, int64_t before, hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing found = {0};
    if (before > follower->next_attempt && hd_streams_list(follower->run, "logs", &found, err) < 0)
        return -1;
    for (size_t i = 0; i < found.count; i++) {
        int attempt = hd_attempt_named(found.entries[i].name);
        if (attempt < follower->next_attempt || attempt >= before)
            continue;
        begin_attempt(follower, attempt);
        if (end_attempt(follower, err) < 0)
            return -1;
    }
    return 0;
}

static int open_attempt(hd_follower *follower, int64_t attempt, hd_error *err)
{
    if (attempt < (follower->may_repeat ? 0 : follower->next_attempt) || attempt >= INT32_MAX)
        return 0;
    follower->may_repeat = false;
    if (catch_up(follower, attempt, err) < 0)
        return -1;
    begin_attempt(follower, (int)attempt);
    return 0;
}

void hd_follower_say(hd_follower *follower, const char *fmt, ...)
{
    char text[4000];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    HD_AUTO(text) char *printable = hd_text_printable(text, strlen(text));
    hd_printer_yield(follower->printer);
    if (follower->prompt)
        hd_prompt_hide(follower->prompt);
    hd_say("%s", printable);
}

static void narrate_restart(hd_follower *follower, const json_t *event)
{
    int64_t delay_ms = hd_json_int(event, "delay_ms", 0);
    hd_follower_say(follower, "attempt %d %s: %s; restarting%s%s",
                    (int)hd_json_int(event, "attempt", 0), hd_json_text(event, "status", "failed"),
                    hd_json_text(json_object_get(event, "cause"), "message", ""),
                    delay_ms ? " in " : "", delay_ms ? hd_show_duration(delay_ms).text : "");
}

static void narrate_notice(hd_follower *follower, const char *notice)
{
    HD_AUTO(text)
    char *nearer = follower->is_finishing
                       ? NULL
                       : hd_board_forwards_add(&follower->boards, follower->run, notice);
    hd_follower_say(follower, "%s", nearer ?: notice);
}

static int use_event(hd_follower *follower, const char *line, size_t len, hd_error *err)
{
    /* Most events are of no use here, and parsing them all would slow a large gang's start. */
    bool opened = hd_starts_with(line, "{\"event\":\"attempt_opened\"");
    bool closed = hd_starts_with(line, "{\"event\":\"attempt_closed\"");
    bool notice = hd_starts_with(line, "{\"event\":\"notice\"");
    if (follower->prompt && hd_starts_with(line, "{\"event\":\"paused\""))
        hd_prompt_note_breakpoint(follower->prompt);
    if (opened || closed || hd_starts_with(line, "{\"event\":\"attempt_started\""))
        follower->is_gathering = opened;
    if (!opened && !closed && !notice)
        return 0;
    HD_AUTO(json) json_t *event = json_loadb(line, len, JSON_ALLOW_NUL, NULL);
    if (!notice && end_attempt(follower, err) < 0)
        return -1;
    if (opened && open_attempt(follower, hd_json_int(event, "attempt", -1), err) < 0)
        return -1;
    const hd_follow_options *options = follower->options;
    bool narrates = options->narrate && hd_json_int(event, "time_ms", 0) >= options->from.time_ms;
    if (narrates && notice)
        narrate_notice(follower, hd_json_text(event, "message", ""));
    else if (narrates && hd_json_flag(event, "restarts"))
        narrate_restart(follower, event);
    return 0;
}

/* A successor goes on from what the store has, which may be less than its predecessor showed us. */
static bool is_new(hd_follower *follower, const char *line)
{
    if (hd_starts_with(line, "{\"event\":\"begun\"")) {
        HD_AUTO(json) json_t *event = json_loads(line, 0, NULL);
        if (hd_json_int(event, "epoch", 0) > follower->epoch) {
            follower->may_repeat = follower->seen > 0;
            follower->seen = 0;
        }
        follower->epoch = HD_MAX(follower->epoch, hd_json_int(event, "epoch", 0));
    }
    return hd_stream_position(follower->events) > follower->seen;
}

void hd_follower_rewind(hd_follower *follower)
{
    follower->seen = HD_MAX(follower->seen, hd_stream_position(follower->events));
    hd_stream_seek(follower->events, 0);
    if (follower->order)
        hd_stream_seek(follower->order, first_offset(follower));
}

/* Returns 1 if there were any. */
static int follow_events(hd_follower *follower, hd_error *err)
{
    char *line;
    size_t len;
    int got, any = 0;
    while ((got = next_line(follower, follower->events, &line, &len, err)) > 0) {
        any = 1;
        if (is_new(follower, line) && use_event(follower, line, len, err) < 0)
            return -1;
    }
    return got < 0 ? -1 : any;
}

int hd_follower_step(hd_follower *follower, hd_error *err)
{
    /* One listing of a remote record may be good for many steps. */
    if (!follower->is_behind)
        hd_streams_refresh(follower->run);
    follower->has_stepped = true;
    int events = follow_events(follower, err),
        entries = events < 0 ? -1 : follow_order(follower, err);
    if (entries < 0 || hd_printer_flush(follower->printer, err) < 0)
        return -1;
    follower->is_behind = entries == STEP_ENTRIES;
    return entries > 0;
}

int hd_follower_finish(hd_follower *follower, hd_error *err)
{
    follower->is_finishing = true;
    if (follower->has_stepped)
        hd_streams_refresh(follower->run);
    if (follow_events(follower, err) < 0 || end_attempt(follower, err) < 0 ||
        catch_up(follower, INT32_MAX, err) < 0)
        return -1;
    hd_printer_yield(follower->printer);
    int problem = hd_printer_problem(follower->printer, STDOUT_FILENO);
    if (problem && problem != EPIPE && problem != ECANCELED)
        return hd_fail(err, problem, "the record has all the output", "writing to standard output");
    if (follower->gap.cause)
        *err = follower->gap;
    return follower->gap.cause ? -1 : 0;
}

bool hd_follower_converse(hd_follower *follower, int wait_ms)
{
    bool is_prompting = follower->prompt && hd_prompt_run(follower->prompt, wait_ms);
    bool is_sending = follower->input &&
                      hd_input_feed_run(follower->input, !is_prompting, is_prompting ? 0 : wait_ms);
    return is_prompting || is_sending;
}

bool hd_follower_is_gathering(const hd_follower *follower)
{
    return follower->is_gathering;
}

bool hd_follower_lost_reader(const hd_follower *follower)
{
    return hd_printer_problem(follower->printer, STDOUT_FILENO) == EPIPE ||
           hd_printer_problem(follower->printer, STDERR_FILENO) == EPIPE;
}

bool hd_follower_gave_up(const hd_follower *follower)
{
    return hd_printer_problem(follower->printer, STDOUT_FILENO) == ECANCELED;
}

/* It grows quickly, since on a full machine each look takes a core from a rank. */
int hd_follow_pause_ms(int last_ms)
{
    return HD_MIN(last_ms * 4 + 2, LONGEST_PAUSE_MS);
}
