/* howdah://SOCKET/PATH is a path on the machine of a run's coordinator, as a node sees it. An
 * engine listens on that abstract Unix socket, and carries each connection to hd_fs_serve. */
#include <errno.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/net.h"
#include "fs/driver.h"
#include "fs/served/wire.h"

enum { BUSY_MS = 10 };

static int connect_to(const hd_url *url, hd_error *err)
{
    int socket;
    while ((socket = hd_net_connect_name(url->authority)) < 0 && errno == EAGAIN)
        hd_clock_sleep_ms(BUSY_MS);
    if (socket >= 0 && hd_net_peer_is_our_user(socket))
        return socket;
    hd_drop_fd(&socket);
    return hd_fs_fail_as(err, EAGAIN, "on the machine that started the run, use the path alone",
                         "such a URL works only on a run's hosts, while it runs");
}

static int send_content(int socket, const hd_fs_source *source, bool *has_closed, hd_error *err)
{
    HD_AUTO(text) char *buffer = hd_resize(NULL, HD_SERVED_CHUNK, 1);
    for (int64_t offset = 0;;) {
        ssize_t got = hd_fs_source_read(source, offset, buffer, HD_SERVED_CHUNK, err);
        if (got < 0)
            return -1;
        if (hd_served_send(socket, buffer, got, err) < 0) {
            *has_closed = err->cause == EAGAIN;
            return -1;
        }
        if (!got)
            return 0;
        hd_progress_add(source->progress, got);
        offset += got;
    }
}

static int give(void *reading, const void *bytes, size_t len, hd_error *err)
{
    return reading ? hd_fs_reading_give(reading, bytes, len, err) : hd_fs_fail(err, EPROTO, NULL);
}

typedef struct {
    const char *verb;
    const hd_url *url, *to;
    int mode;
    bool is_recursive;
    const hd_fs_source *source;
    hd_fs_reading *reading;
} call;

static json_t *request_for(const call *one)
{
    HD_AUTO(text) char *path = hd_url_encode(one->url->path, true);
    HD_AUTO(text) char *to = one->to ? hd_url_encode(one->to->path, true) : NULL;
    json_t *request = hd_must(json_pack("{ss ss ss* si sb}", "verb", one->verb, "path", path, "to",
                                        to, "mode", one->mode, "is_recursive", one->is_recursive));
    if (one->reading) {
        hd_json_set_int(request, "offset", one->reading->offset);
        hd_json_set_int(request, "length", one->reading->length);
    }
    if (one->source)
        hd_json_set_int(request, "length", one->source->size);
    return request;
}

/* Returns the reply, which the caller owns. */
static json_t *ask(const call *one, hd_error *err)
{
    HD_AUTO(fd) int socket = connect_to(one->url, err);
    HD_AUTO(json) json_t *request = request_for(one);
    if (socket < 0 || hd_served_send_json(socket, request, err) < 0)
        return NULL;
    /* A server that cannot take the content says why, and closes. */
    bool has_closed = false;
    if ((one->source && send_content(socket, one->source, &has_closed, err) < 0 && !has_closed) ||
        hd_served_receive_content(socket, give, one->reading, err) < 0)
        return NULL;
    HD_AUTO(json) json_t *reply = hd_served_receive_json(socket, err);
    const char *problem = hd_json_text(reply, "problem", NULL);
    if (!problem)
        return HD_TAKE(reply);
    hd_fs_fail_as(err, (int)hd_json_int(reply, "cause", 0), hd_json_text(reply, "hint", NULL), "%s",
                  problem);
    return NULL;
}

static int perform(const call *one, hd_error *err)
{
    HD_AUTO(json) json_t *reply = ask(one, err);
    return reply ? 0 : -1;
}

static int served_stat(const hd_url *url, hd_fs_entry *entry, hd_error *err)
{
    HD_AUTO(json) json_t *reply = ask(&(call){"stat", url}, err);
    if (reply)
        *entry = hd_served_entry_from_json(json_object_get(reply, "entry"));
    return reply ? 0 : -1;
}

static int served_list(const hd_url *url, hd_fs_listing *listing, hd_error *err)
{
    HD_AUTO(json) json_t *reply = ask(&(call){"list", url}, err);
    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(reply, "entries"), i, entry)
        if (hd_json_text(entry, "name", NULL))
            hd_fs_listing_add(listing, hd_served_entry_from_json(entry));
    return reply ? 0 : -1;
}

static int served_read(const hd_url *url, const hd_fs_reading *reading, hd_error *err)
{
    hd_fs_reading rest = *reading;
    return perform(&(call){"read", url, .reading = &rest}, err);
}

static int served_write(const hd_url *url, const hd_fs_source *source, int mode, hd_error *err)
{
    return perform(&(call){"write", url, .mode = mode, .source = source}, err);
}

static int served_mkdir(const hd_url *url, int mode, hd_error *err)
{
    return perform(&(call){"mkdir", url, .mode = mode}, err);
}

static int served_remove(const hd_url *url, bool recursive, hd_error *err)
{
    return perform(&(call){"remove", url, .is_recursive = recursive}, err);
}

static int served_rename(const hd_url *from, const hd_url *to, hd_error *err)
{
    return hd_equal(from->authority, to->authority) ? perform(&(call){"rename", from, to}, err)
                                                    : hd_fs_refuse_crossing(err);
}

static int served_chmod(const hd_url *url, int mode, hd_error *err)
{
    return perform(&(call){"chmod", url, .mode = mode}, err);
}

static int served_append(const hd_url *url, const void *bytes, size_t len, hd_error *err)
{
    return perform(&(call){"append", url, .source = &(hd_fs_source){bytes, .size = (int64_t)len}},
                   err);
}

const hd_fs_driver hd_fs_served = {
    .schemes = (const char *const[]){HD_SERVED_SCHEME, NULL},
    .stat = served_stat,
    .list = served_list,
    .read = served_read,
    .write = served_write,
    .mkdir = served_mkdir,
    .remove = served_remove,
    .rename = served_rename,
    .chmod = served_chmod,
    .append = served_append,
};
