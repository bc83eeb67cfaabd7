#include "fs/driver.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

#include "base/file.h"

#define DRAFT_PREFIX ".howdah-draft-"

static atomic_bool interrupted;

void hd_fs_interrupt(void)
{
    interrupted = true;
}

int hd_fs_check_interrupt(hd_error *err)
{
    if (!interrupted)
        return 0;
    hd_fs_fail_as(err, EINTR, NULL, "interrupted");
    err->status = HD_EXIT_STOPPED;
    return -1;
}

void hd_fs_error(hd_error *err, int cause, const char *hint, const char *fmt, ...)
{
    char reason[sizeof err->text / 2];
    va_list args;
    va_start(args, fmt);
    if (fmt)
        vsnprintf(reason, sizeof reason, fmt, args);
    va_end(args);
    /* A server's words reach a terminal. */
    HD_AUTO(text) char *printable = fmt ? hd_text_printable(reason, strlen(reason)) : NULL;
    hd_fail(err, 0, hint, "%s", printable ?: strerror(cause));
    err->cause = cause;
}

void hd_fs_hide(hd_error *err, const char *secret)
{
    size_t len = secret ? strlen(secret) : 0;
    /* A short one, such as "test", would blank ordinary words. */
    for (char *at = err->text; len >= 8 && (at = strstr(at, secret));)
        memmove(mempcpy(at, "***", 3), at + len, strlen(at + len) + 1);
}

void hd_fs_listing_add(hd_fs_listing *listing, hd_fs_entry entry)
{
    if ((listing->count & (listing->count - 1)) == 0)
        listing->entries = hd_resize(listing->entries, listing->count * 2 + 1, sizeof entry);
    listing->entries[listing->count++] = entry;
}

void hd_fs_listing_clear(hd_fs_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].name);
    free(listing->entries);
    *listing = (hd_fs_listing){0};
}

char *hd_fs_draft_path(const char *path)
{
    char random[13];
    hd_random_name(random, sizeof random);
    return hd_format("%.*s" DRAFT_PREFIX "%s", (int)(hd_path_name(path) - path), path, random);
}

bool hd_fs_is_draft(const char *name)
{
    return hd_starts_with(name, DRAFT_PREFIX);
}

int hd_fs_parent_mode(int file_mode)
{
    return (file_mode & 0777) | (file_mode & 0044) >> 2 | 0700;
}

int hd_fs_reading_give(hd_fs_reading *reading, const void *bytes, size_t len, hd_error *err)
{
    if (reading->sink(reading->context, bytes, len, err) < 0)
        return -1;
    reading->offset += len;
    if (reading->length > 0)
        reading->length -= len;
    return 0;
}

ssize_t hd_fs_source_read(const hd_fs_source *source, int64_t offset, void *buffer, size_t len,
                          hd_error *err)
{
    bool is_stream = source->size < 0;
    if (!is_stream)
        len = HD_MIN((int64_t)len, source->size - offset);
    if (source->bytes) {
        memcpy(buffer, (const char *)source->bytes + offset, len);
        return len;
    }
    size_t used = 0;
    for (ssize_t got = -1; used < len && got != 0; used += HD_MAX(got, 0)) {
        char *at = (char *)buffer + used;
        got = is_stream ? read(source->fd, at, len - used)
                        : pread(source->fd, at, len - used, offset + used);
        if (got < 0 && errno != EINTR)
            return hd_fail(err, errno, NULL, "reading the input");
        /* Check at the end too: Ctrl-C also ends the program that feeds a pipe, so its output may
         * be cut short. */
        if (hd_fs_check_interrupt(err) < 0)
            return -1;
    }
    if (source->check && source->check(source->context, err) < 0)
        return -1;
    if (used < len && !is_stream)
        return hd_fail(err, 0, "try again once it is complete", "the input shrank as it was read");
    return used;
}

void hd_fs_error_wrap(hd_error *err, const char *doing, const char *url)
{
    HD_AUTO(text) char *shown = hd_url_shown(url);
    if (err->cause == ENOENT && strchr(url, '*') && !err->hint[0])
        hd_hint(err, "a \"*\" is taken as it is, not as a wildcard");
    hd_wrap(err, "%s %s", doing, *shown ? shown : "\"\"");
}

int hd_fs_reading_pin(hd_fs_reading *rest, const hd_fs_entry *entry, hd_error *err)
{
    if (entry->is_dir)
        return hd_fs_fail(err, EISDIR, NULL);
    if (rest->version && entry->version != rest->version)
        return hd_fs_refuse_changed(err);
    rest->version = entry->version;
    rest->file_size = entry->size;
    return 0;
}
