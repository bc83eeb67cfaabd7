#include "fs/served/wire.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/units.h"
#include "fs/driver.h"

enum { INTERRUPT_MS = 200 };
#define LONGEST_JSON HD_GIB

static int transfer(int socket, char *bytes, size_t len, bool sends, hd_error *err)
{
    for (size_t done = 0; done < len;) {
        if (hd_fs_check_interrupt(err) < 0)
            return -1;
        ssize_t count = sends ? send(socket, bytes + done, len - done, MSG_DONTWAIT | MSG_NOSIGNAL)
                              : recv(socket, bytes + done, len - done, MSG_DONTWAIT);
        if (count > 0)
            done += count;
        else if (count < 0 && (errno == EAGAIN || errno == EINTR))
            poll(&(struct pollfd){socket, sends ? POLLOUT : POLLIN}, 1, INTERRUPT_MS);
        else
            return hd_fs_fail_as(err, EAGAIN, NULL, "the link to the run's store has closed");
    }
    return 0;
}

int hd_served_send(int socket, const void *bytes, size_t len, hd_error *err)
{
    uint32_t size = (uint32_t)len;
    return transfer(socket, (char *)&size, sizeof size, true, err) < 0
               ? -1
               : transfer(socket, (char *)bytes, len, true, err);
}

int hd_served_send_json(int socket, const json_t *value, hd_error *err)
{
    HD_AUTO(text) char *line = hd_json_line(value);
    return hd_served_send(socket, line, strlen(line), err);
}

/* The caller frees. */
static char *receive(int socket, int64_t limit, uint32_t *size, hd_error *err)
{
    if (transfer(socket, (char *)size, sizeof *size, false, err) < 0)
        return NULL;
    if (*size > limit) {
        hd_fs_fail(err, EPROTO, NULL);
        return NULL;
    }
    HD_AUTO(text) char *bytes = hd_resize(NULL, (size_t)*size + 1, 1);
    return transfer(socket, bytes, *size, false, err) < 0 ? NULL : HD_TAKE(bytes);
}

int hd_served_receive_content(int socket, hd_fs_sink *sink, void *context, hd_error *err)
{
    for (;;) {
        uint32_t size;
        HD_AUTO(text) char *bytes = receive(socket, HD_SERVED_CHUNK, &size, err);
        if (!bytes || (size && sink(context, bytes, size, err) < 0))
            return -1;
        if (!size)
            return 0;
    }
}

json_t *hd_served_receive_json(int socket, hd_error *err)
{
    uint32_t size;
    HD_AUTO(text) char *bytes = receive(socket, LONGEST_JSON, &size, err);
    return bytes ? hd_json_parse(bytes, size, "a message about the run's store", err) : NULL;
}

json_t *hd_served_entry_to_json(const hd_fs_entry *entry)
{
    HD_AUTO(text) char *name = entry->name ? hd_url_encode(entry->name, false) : NULL;
    return hd_must(json_pack("{ss* sb sb sb sI sI si sI}", "name", name, "is_dir", entry->is_dir,
                             "is_link", entry->is_link, "is_special", entry->is_special, "size",
                             (json_int_t)entry->size, "mtime_ms", (json_int_t)entry->mtime_ms,
                             "mode", entry->mode, "version", (json_int_t)entry->version));
}

hd_fs_entry hd_served_entry_from_json(const json_t *json)
{
    const char *name = hd_json_text(json, "name", NULL);
    return (hd_fs_entry){.name = name ? hd_url_decode(name, false) : NULL,
                         .is_dir = hd_json_flag(json, "is_dir"),
                         .is_link = hd_json_flag(json, "is_link"),
                         .is_special = hd_json_flag(json, "is_special"),
                         .size = hd_json_int(json, "size", 0),
                         .mtime_ms = hd_json_int(json, "mtime_ms", 0),
                         .mode = (int)hd_json_int(json, "mode", -1),
                         .version = (uint64_t)hd_json_int(json, "version", 0)};
}
