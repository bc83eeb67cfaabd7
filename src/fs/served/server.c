#include "fs/served/server.h"

#include <errno.h>

#include "base/file.h"
#include "base/path.h"
#include "fs/draft.h"
#include "fs/driver.h"
#include "fs/served/wire.h"

void hd_drop_fs_scope(hd_fs_scope *scope)
{
    hd_strings_clear(&scope->readable);
    hd_strings_clear(&scope->writable);
    hd_strings_clear(&scope->fixed);
}

static bool covers(const hd_strings *roots, const char *path)
{
    for (size_t i = 0; i < roots->count; i++)
        if (hd_url_path_within(path, roots->items[i]))
            return true;
    return false;
}

static bool is_allowed(const hd_fs_scope *scope, const char *path, bool writes)
{
    for (size_t i = 0; writes && i < scope->fixed.count; i++)
        if (hd_url_path_within(path, scope->fixed.items[i]) ||
            hd_url_path_within(scope->fixed.items[i], path))
            return false;
    return covers(&scope->writable, path) || (!writes && covers(&scope->readable, path));
}

/* The caller frees. */
static char *path_in(const json_t *request, const char *key, const hd_fs_scope *scope, bool writes,
                     hd_error *err)
{
    HD_AUTO(text) char *given = hd_url_decode(hd_json_text(request, key, ""), false);
    HD_AUTO(text) char *path = hd_path_tidy(given);
    if (path && *path == '/' && is_allowed(scope, path, writes))
        return HD_TAKE(path);
    hd_fs_fail_as(err, EACCES,
                  writes ? "write below $HOWDAH_CHECKPOINT_URL" : "ship it with --file",
                  "the run's hosts may not %s that", writes ? "change" : "read");
    return NULL;
}

static int send_bytes(void *socket, const void *bytes, size_t len, hd_error *err)
{
    for (size_t done = 0; done < len; done += HD_SERVED_CHUNK)
        if (hd_served_send(*(int *)socket, (const char *)bytes + done,
                           HD_MIN(len - done, (size_t)HD_SERVED_CHUNK), err) < 0)
            return -1;
    return 0;
}

static int write_bytes(void *fd, const void *bytes, size_t len, hd_error *err)
{
    return hd_write_all(*(int *)fd, bytes, len) < 0 ? hd_fs_fail(err, errno, NULL) : 0;
}

static int append_bytes(void *url, const void *bytes, size_t len, hd_error *err)
{
    return hd_fs_local.append(url, bytes, len, err);
}

static int receive_file(int socket, const char *path, int mode, int64_t size, hd_error *err)
{
    HD_AUTO(draft) hd_draft draft;
    if (hd_draft_open(&draft, path, mode, size, err) < 0 ||
        hd_served_receive_content(socket, write_bytes, &draft.fd, err) < 0)
        return -1;
    return hd_draft_commit(&draft, err);
}

static int look_up(const hd_url *url, json_t *reply, hd_error *err)
{
    hd_fs_entry entry;
    if (hd_fs_local.stat(url, &entry, err) < 0)
        return -1;
    return json_object_set_new(reply, "entry", hd_served_entry_to_json(&entry));
}

static int list(const hd_url *url, json_t *reply, hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing listing = {0};
    if (hd_fs_local.list(url, &listing, err) < 0)
        return -1;
    json_t *entries = hd_must(json_array());
    for (size_t i = 0; i < listing.count; i++)
        json_array_append_new(entries, hd_served_entry_to_json(&listing.entries[i]));
    return json_object_set_new(reply, "entries", entries);
}

static int perform(int socket, const hd_fs_scope *scope, const json_t *request, json_t *reply,
                   hd_error *err)
{
    const char *verb = hd_json_text(request, "verb", "");
    bool reads = hd_equal(verb, "stat") || hd_equal(verb, "list") || hd_equal(verb, "read");
    HD_AUTO(text) char *path = path_in(request, "path", scope, !reads, err);
    if (!path)
        return -1;
    hd_url url = {.path = path};
    int mode = (int)hd_json_int(request, "mode", 0) & 0777;
    int64_t length = hd_json_int(request, "length", -1);
    if (hd_equal(verb, "stat"))
        return look_up(&url, reply, err);
    if (hd_equal(verb, "list"))
        return list(&url, reply, err);
    if (hd_equal(verb, "read"))
        return hd_fs_local.read(
            &url,
            &(hd_fs_reading){hd_json_int(request, "offset", 0), length, 0, send_bytes, &socket},
            err);
    if (hd_equal(verb, "write"))
        return receive_file(socket, path, mode, length, err) < 0 ? -1 : scope->sync(path, err);
    if (hd_equal(verb, "append"))
        return hd_served_receive_content(socket, append_bytes, &url, err);
    if (hd_equal(verb, "mkdir"))
        return hd_fs_local.mkdir(&url, mode, err);
    if (hd_equal(verb, "remove"))
        return hd_fs_local.remove(&url, hd_json_flag(request, "is_recursive"), err);
    if (hd_equal(verb, "chmod"))
        return hd_fs_local.chmod(&url, mode, err);
    if (!hd_equal(verb, "rename"))
        return hd_fs_fail(err, EPROTO, NULL);
    HD_AUTO(text) char *to = path_in(request, "to", scope, true, err);
    return to ? hd_fs_local.rename(&url, &(hd_url){.path = to}, err) : -1;
}

void hd_fs_serve(int socket, const hd_fs_scope *scope)
{
    hd_error err;
    HD_AUTO(json) json_t *request = hd_served_receive_json(socket, &err);
    HD_AUTO(json) json_t *reply = hd_must(json_object());
    if (!request)
        return;
    if (perform(socket, scope, request, reply, &err) < 0) {
        hd_json_set_text(reply, "problem", err.text);
        hd_json_set_text(reply, "hint", err.hint);
        hd_json_set_int(reply, "cause", err.cause);
    }
    if (hd_served_send(socket, NULL, 0, &err) == 0)
        hd_served_send_json(socket, reply, &err);
}
