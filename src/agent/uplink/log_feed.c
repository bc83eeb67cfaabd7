#include "agent/uplink/log_feed.h"

#include <fcntl.h>

#include "agent/uplink/local_view.h"
#include "agent/uplink/uplink.h"

enum { PIECE_BYTES = 64 << 10, MOST_IN_FLIGHT = 4, KEPT_OF_TRIALS = 512 };

typedef struct {
    char *name, *path;
    int attempt, proc;
    bool is_report;
    int64_t size, arrived;
    bool ended;
    bool needs_piece; /* even an empty one: it has ended, or we do not know what has arrived */
    bool in_flight, put_off;
} fed_log;

struct hd_log_feed {
    const hd_agent_context *agent;
    fed_log *logs;
    size_t count, next;
    int in_flight;
    struct event *pump, *deadline;
    void (*then)(void *context);
    void *context;
};

static bool is_behind(const fed_log *log)
{
    return log->in_flight || log->needs_piece || log->arrived < log->size;
}

static void send_piece(hd_log_feed *feed, fed_log *log)
{
    static char bytes[PIECE_BYTES];
    size_t wanted = HD_MIN(HD_MAX(log->size - log->arrived, 0), (int64_t)PIECE_BYTES);
    HD_AUTO(fd) int fd = wanted ? open(log->path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t got = fd < 0 ? 0 : pread(fd, bytes, wanted, log->arrived);
    if (wanted && got <= 0) /* someone has removed it */
        log->size = log->arrived;
    got = HD_MAX(got, 0);
    HD_AUTO(json) json_t *payload = hd_must(json_stringn_nocheck(bytes, got));
    hd_message *piece = HD_MESSAGE(HD_MSG_LOG, .attempt = log->attempt, .proc = log->proc,
                                   .log = {.name = log->name,
                                           .offset = log->arrived,
                                           .ended = log->ended && log->arrived + got >= log->size,
                                           .payload = payload});
    hd_uplink_send(feed->agent->uplink, piece);
    log->needs_piece = false;
    log->in_flight = true;
    feed->in_flight++;
}

HD_CALLBACK(on_awaited)
{
    hd_log_feed *feed = context;
    event_del(feed->deadline);
    if (feed->then)
        HD_TAKE(feed->then)(feed->context);
}

HD_CALLBACK(on_pump)
{
    hd_log_feed *feed = context;
    bool behind = false;
    size_t first = feed->next;
    /* Round robin, so that a flood in one log does not hold up the others. */
    for (size_t i = 0; i < feed->count; i++) {
        fed_log *log = &feed->logs[(first + i) % feed->count];
        behind = behind || is_behind(log);
        if (!is_behind(log) || log->in_flight || log->put_off ||
            !hd_uplink_is_connected(feed->agent->uplink) || feed->in_flight == MOST_IN_FLIGHT)
            continue;
        send_piece(feed, log);
        feed->next = first + i + 1;
    }
    if (!behind && feed->then)
        hd_loop_soon(feed->deadline);
}

hd_log_feed *hd_log_feed_new(const hd_agent_context *agent)
{
    hd_log_feed *feed = HD_NEW(hd_log_feed);
    *feed = (hd_log_feed){agent, .pump = hd_loop_timer(agent->node->loop, on_pump, feed),
                          .deadline = hd_loop_timer(agent->node->loop, on_awaited, feed)};
    return feed;
}

static void clear_log(fed_log *log)
{
    free(log->name);
    free(log->path);
}

void hd_log_feed_free(hd_log_feed *feed)
{
    if (!feed)
        return;
    for (size_t i = 0; i < feed->count; i++)
        clear_log(&feed->logs[i]);
    event_free(feed->pump);
    event_free(feed->deadline);
    free(feed->logs);
    free(feed);
}

static fed_log *find(const hd_log_feed *feed, int attempt, const char *name)
{
    for (size_t i = 0; i < feed->count; i++)
        if (feed->logs[i].attempt == attempt && hd_equal(feed->logs[i].name, name))
            return &feed->logs[i];
    return NULL;
}

/* The last attempt's logs are remembered, since a successor may lack their ends. In a sweep, only
 * those of the latest trials are. */
static void forget_old_logs(hd_log_feed *feed)
{
    size_t kept = 0;
    for (size_t i = 0; i < feed->count; i++) {
        bool is_of_old_trial = feed->agent->node->job->lanes && feed->logs[i].ended &&
                               i + KEPT_OF_TRIALS < feed->count;
        if (is_behind(&feed->logs[i]) ||
            (feed->logs[i].attempt >= feed->agent->attempt - 1 && !is_of_old_trial))
            feed->logs[kept++] = feed->logs[i];
        else
            clear_log(&feed->logs[i]);
    }
    feed->count = kept;
}

void hd_log_feed_note_size(hd_log_feed *feed, const hd_fed_file *file, int64_t size, bool ended)
{
    if (!feed)
        return;
    if (!file->is_report)
        hd_local_view_note_log(feed->agent->view, file->name, size, ended);
    fed_log *log = find(feed, feed->agent->attempt, file->name);
    if (!log) {
        forget_old_logs(feed);
        feed->logs = hd_resize(feed->logs, feed->count + 1, sizeof *log);
        log = &feed->logs[feed->count++];
        *log = (fed_log){hd_copy(file->name), hd_copy(file->path), feed->agent->attempt, file->proc,
                         file->is_report};
    }
    log->size = size;
    log->ended = ended;
    log->needs_piece = log->needs_piece || ended;
    hd_loop_soon(feed->pump);
}

void hd_log_feed_confirm(hd_log_feed *feed, const hd_message *logged)
{
    fed_log *log = feed ? find(feed, logged->attempt, logged->log.name) : NULL;
    if (!log || !log->in_flight)
        return;
    if (!log->is_report)
        feed->agent->node->log_budget->sent += logged->log.size - log->arrived;
    log->arrived = logged->log.size;
    log->put_off = logged->log.later;
    log->in_flight = false;
    feed->in_flight--;
    hd_loop_soon(feed->pump);
}

void hd_log_feed_resume(hd_log_feed *feed, bool reconnected)
{
    if (!feed)
        return;
    for (size_t i = 0; i < feed->count; i++) {
        fed_log *log = &feed->logs[i];
        log->put_off = false;
        log->in_flight = log->in_flight && !reconnected;
        log->needs_piece = log->needs_piece || reconnected;
    }
    feed->in_flight = reconnected ? 0 : feed->in_flight;
    hd_loop_soon(feed->pump);
}

void hd_log_feed_await(hd_log_feed *feed, int64_t timeout_ms, void (*then)(void *context),
                       void *context)
{
    if (!feed) {
        then(context);
        return;
    }
    feed->then = then;
    feed->context = context;
    hd_loop_after(feed->deadline, timeout_ms);
    hd_loop_soon(feed->pump);
}
