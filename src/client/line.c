#include "client/line.h"

#include <errno.h>
#include <signal.h>

#include "channel/address.h"

enum { ANSWER_MS = 3000 };

struct hd_line {
    struct event_base *loop;
    struct event *deadline;
    hd_link *link;
    char *secret;
    json_t *heard;
    bool closed, late;
};

static void on_message(void *context, hd_link *link, json_t *message)
{
    (void)link;
    hd_line *line = context;
    if (message)
        json_array_append(line->heard, message);
    line->closed = !message;
}

HD_CALLBACK(on_deadline)
{
    ((hd_line *)context)->late = true;
}

static int greet(hd_line *line, const char *endpoint, hd_error *err)
{
    hd_line_send(line, hd_message_new("hello"));
    HD_AUTO(json) json_t *answer = hd_line_hear(line, ANSWER_MS);
    return answer ? 0
                  : hd_fail(err, line->closed ? ECONNRESET : ETIMEDOUT, NULL,
                            "reaching the coordinator at %s", endpoint);
}

static int connect_line(hd_line *line, const hd_run *run, const hd_lease *lease, hd_error *err)
{
    if (!lease->epoch || !*lease->address)
        return hd_fail(err, ENOENT, NULL, "looking for the run's coordinator");
    const char *endpoint = hd_channel_endpoint(lease->address);
    if (endpoint && !(line->secret = hd_copy(run->secret) ?: hd_run_load_secret(run, err)))
        return -1;
    if (!(line->loop = hd_loop_new(err)))
        return -1;
    line->deadline = hd_loop_timer(line->loop, on_deadline, line);
    line->link =
        hd_channel_connect(line->loop, lease->address, line->secret, on_message, line, err);
    return !line->link ? -1 : endpoint ? greet(line, endpoint, err) : 0;
}

hd_line *hd_line_open(const hd_run *run, const hd_lease *lease, hd_error *err)
{
    signal(SIGPIPE, SIG_IGN);
    HD_AUTO(line) hd_line *line = HD_NEW(hd_line);
    line->heard = hd_must(json_array());
    return connect_line(line, run, lease, err) < 0 ? NULL : HD_TAKE(line);
}

void hd_line_free(hd_line *line)
{
    if (!line)
        return;
    hd_link_free(line->link);
    hd_loop_drop(&line->deadline);
    if (line->loop)
        event_base_free(line->loop);
    json_decref(line->heard);
    free(line->secret);
    free(line);
}

void hd_line_send(hd_line *line, json_t *message)
{
    hd_link_send(line->link, message);
    hd_link_flush(line->link);
    json_decref(message);
}

json_t *hd_line_hear(hd_line *line, int64_t wait_ms)
{
    line->late = false;
    hd_loop_after(line->deadline, wait_ms);
    while (!json_array_size(line->heard) && !line->closed && !line->late &&
           event_base_loop(line->loop, EVLOOP_ONCE) == 0)
        continue;
    json_t *message = json_incref(json_array_get(line->heard, 0));
    json_array_remove(line->heard, 0);
    return message;
}

bool hd_line_is_open(const hd_line *line)
{
    return !line->closed;
}
