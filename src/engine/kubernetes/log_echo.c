#include "engine/kubernetes/log_echo.h"

#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/file.h"
#include "base/json.h"

enum { CHUNK = 1 << 20 };

struct hd_log_echo {
    const char *dir;
    int changes;     /* inotify's descriptor; -1 if the node has none to give */
    json_t *offsets; /* by name, how much has been printed */
    json_t *grown;   /* the names of those that may have more, as keys */
    char *bytes;
};

hd_log_echo *hd_log_echo_new(const char *dir)
{
    hd_log_echo *self = HD_NEW(hd_log_echo);
    *self = (hd_log_echo){dir, inotify_init1(IN_NONBLOCK | IN_CLOEXEC), hd_must(json_object()),
                          hd_must(json_object()), hd_alloc(CHUNK, 1)};
    if (inotify_add_watch(self->changes, dir, IN_MODIFY) < 0)
        hd_drop_fd(&self->changes);
    return self;
}

void hd_log_echo_free(hd_log_echo *self)
{
    hd_drop_fd(&self->changes);
    json_decref(self->offsets);
    json_decref(self->grown);
    free(self->bytes);
    free(self);
}

static void find_grown(hd_log_echo *self, bool takes_all)
{
    for (ssize_t got; (got = read(self->changes, self->bytes, CHUNK)) > 0;) {
        for (const char *at = self->bytes; at < self->bytes + got;) {
            const struct inotify_event *event = (const void *)at;
            takes_all = takes_all || event->mask & IN_Q_OVERFLOW;
            if (event->len)
                json_object_set_new(self->grown, event->name, json_true());
            at += sizeof *event + event->len;
        }
    }
    HD_AUTO(strings) hd_strings names = {0};
    hd_error ignored;
    if (takes_all)
        hd_dir_list(self->dir, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        json_object_set_new(self->grown, names.items[i], json_true());
}

/* A log is named attempt-N.TAG.STREAM. Returns whether it may have more. */
static bool print_some(hd_log_echo *self, const char *name, bool is_last)
{
    const char *tag = strchr(name, '.'), *stream = strrchr(name, '.');
    if (tag == stream)
        return false;
    HD_AUTO(text) char *path = hd_format("%s/%s", self->dir, name);
    HD_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    int64_t offset = hd_json_int(self->offsets, name, 0);
    ssize_t got = pread(fd, self->bytes, CHUNK, offset);
    const char *at = self->bytes, *end = at + HD_MAX(got, 0);
    while (at < end) {
        const char *newline = memchr(at, '\n', end - at);
        if (!newline && !is_last && end - at < CHUNK)
            break;
        printf("[%.*s] ", (int)(stream - tag - 1), tag + 1);
        fwrite(at, 1, (newline ?: end) - at, stdout);
        putchar('\n');
        at = newline ? newline + 1 : end;
    }
    hd_json_set_int(self->offsets, name, offset + (at - self->bytes));
    return got == CHUNK;
}

void hd_log_echo_step(hd_log_echo *self, bool is_last)
{
    find_grown(self, is_last || self->changes < 0);
    const char *name;
    const json_t *value;
    void *next;
    json_object_foreach_safe (self->grown, next, name, value)
        if (!print_some(self, name, is_last))
            json_object_del(self->grown, name);
    fflush(stdout);
}
