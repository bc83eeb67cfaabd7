#include "channel/link.h"

#include <errno.h>
#include <event2/buffer.h>
#include <string.h>
#include <sys/socket.h>

enum { CONGESTED_BYTES = 64 << 10 };

struct hd_link {
    int fd;
    struct event *readable, *writable;
    struct evbuffer *in, *out;
    hd_link_handler *handler;
    void *context;
    bool dispatching, freed;
};

static void destroy(hd_link *link)
{
    event_free(link->readable);
    event_free(link->writable);
    evbuffer_free(link->in);
    evbuffer_free(link->out);
    close(link->fd);
    free(link);
}

void hd_link_flush(hd_link *link)
{
    while (link && evbuffer_get_length(link->out)) {
        if (evbuffer_write(link->out, link->fd) >= 0 || errno == EINTR)
            continue;
        if (errno == EAGAIN)
            event_add(link->writable, NULL);
        else /* Reading finds the break, after the peer's last words. */
            evbuffer_drain(link->out, evbuffer_get_length(link->out));
        return;
    }
}

HD_CALLBACK(on_writable)
{
    hd_link_flush(context);
}

/* False if the peer broke the protocol. */
static bool dispatch(hd_link *link)
{
    while (!link->freed) {
        size_t len;
        HD_AUTO(text) char *line = evbuffer_readln(link->in, &len, EVBUFFER_EOL_LF);
        if (!line)
            return evbuffer_get_length(link->in) <= HD_LINK_MESSAGE_LIMIT;
        HD_AUTO(json) json_t *message = json_loadb(line, len, JSON_ALLOW_NUL, NULL);
        if (!hd_json_text(message, "event", NULL))
            return false;
        link->handler(link->context, link, message);
    }
    return true;
}

HD_CALLBACK(on_readable)
{
    hd_link *link = context;
    static char bytes[64 << 10];
    ssize_t got = read(link->fd, bytes, sizeof bytes);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got > 0)
        evbuffer_add(link->in, bytes, got);
    link->dispatching = true;
    if (got <= 0 || !dispatch(link)) {
        event_del(link->readable);
        link->handler(link->context, link, NULL);
    }
    link->dispatching = false;
    if (link->freed)
        destroy(link);
}

hd_link *hd_link_new(struct event_base *loop, int fd, hd_link_handler *handler, void *context)
{
    hd_link *link = HD_NEW(hd_link);
    *link = (hd_link){
        .fd = fd,
        .readable = hd_loop_watch(loop, fd, on_readable, link),
        .writable = hd_must(event_new(loop, fd, EV_WRITE, on_writable, link)),
        .in = hd_must(evbuffer_new()),
        .out = hd_must(evbuffer_new()),
        .handler = handler,
        .context = context,
    };
    return link;
}

void hd_link_free(hd_link *link)
{
    if (!link)
        return;
    hd_link_flush(link);
    link->freed = true;
    if (!link->dispatching)
        destroy(link);
}

void hd_link_send(hd_link *link, const json_t *message)
{
    if (!link)
        return;
    HD_AUTO(text) char *line = hd_json_line(message);
    size_t len = strlen(line);
    line[len] = '\n';
    if (evbuffer_get_length(link->out) == 0)
        event_active(link->writable, EV_WRITE, 0);
    evbuffer_add(link->out, line, len + 1);
}

bool hd_link_is_congested(const hd_link *link)
{
    return !link || evbuffer_get_length(link->out) > CONGESTED_BYTES;
}

json_t *hd_message_new(const char *event)
{
    json_t *message = hd_must(json_object());
    hd_json_set_text(message, "event", event);
    return message;
}

const char *hd_message_event(const json_t *message)
{
    return hd_json_text(message, "event", "");
}

bool hd_message_is(const json_t *message, const char *event)
{
    return hd_equal(hd_message_event(message), event);
}
