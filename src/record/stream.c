#include "record/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/units.h"
#include "fs/fs.h"

#define LONGEST_LINE (64 * HD_MIB)

struct hd_stream {
    const hd_run *run;
    char *name;
    hd_fs_listing segments;
    char *lines; /* bytes read ahead for next_line */
    size_t start, end, capacity;
    int64_t position; /* of lines[start] */
};

hd_stream *hd_stream_new(const hd_run *run, const char *name)
{
    hd_stream *stream = HD_NEW(hd_stream);
    *stream = (hd_stream){.run = run, .name = hd_copy(name)};
    return stream;
}

void hd_stream_free(hd_stream *stream)
{
    if (!stream)
        return;
    hd_fs_listing_clear(&stream->segments);
    free(stream->name);
    free(stream->lines);
    free(stream);
}

static int64_t start_of(const hd_fs_entry *segment)
{
    return strtoll(segment->name, NULL, 10);
}

static int list_segments(const char *url, hd_fs_listing *segments, hd_error *err)
{
    hd_fs_listing_clear(segments);
    return hd_fs_list(url, segments, err) < 0 && err->cause != ENOENT ? -1 : 0;
}

int64_t hd_segments_size(const char *url, hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing segments = {0};
    if (list_segments(url, &segments, err) < 0)
        return -1;
    const hd_fs_entry *last = segments.count ? &segments.entries[segments.count - 1] : NULL;
    return last ? start_of(last) + last->size : 0;
}

static int compare_offset(const void *key, const void *member)
{
    int64_t offset = *(const int64_t *)key - start_of(member);
    return offset < 0 ? -1 : offset >= ((const hd_fs_entry *)member)->size;
}

static const hd_fs_entry *segment_at(const hd_fs_listing *segments, int64_t offset)
{
    return segments->count ? bsearch(&offset, segments->entries, segments->count,
                                     sizeof(hd_fs_entry), compare_offset)
                           : NULL;
}

typedef struct {
    char *at, *end;
} window;

static int fill_window(void *context, const void *bytes, size_t len, hd_error *err)
{
    window *into = context;
    if (len > (size_t)(into->end - into->at))
        return hd_fail(err, 0, NULL, "the store sent more than was asked for");
    into->at = mempcpy(into->at, bytes, len);
    return 0;
}

static ssize_t read_segments(hd_stream *stream, const char *url, int64_t offset, char *bytes,
                             size_t len, hd_error *err)
{
    if (!segment_at(&stream->segments, offset) && list_segments(url, &stream->segments, err) < 0)
        return -1;
    const hd_fs_entry *segment = segment_at(&stream->segments, offset);
    if (!segment)
        return 0;
    HD_AUTO(text) char *file = hd_format("%s/%s", url, segment->name);
    int64_t skip = offset - start_of(segment), wanted = HD_MIN((int64_t)len, segment->size - skip);
    window into = {bytes, bytes + wanted};
    return hd_fs_read(file, skip, wanted, fill_window, &into, err) < 0 ? -1 : into.at - bytes;
}

ssize_t hd_stream_read(hd_stream *stream, int64_t offset, char *bytes, size_t len, hd_error *err)
{
    const hd_run *run = stream->run;
    ssize_t relayed =
        run->relay ? run->relay(run->relay_context, stream->name, offset, bytes, len) : -1;
    if (relayed >= 0)
        return relayed;
    HD_AUTO(text) char *url = hd_run_source(stream->run, stream->name);
    const char *path = hd_fs_local_path(url);
    if (!path)
        return read_segments(stream, url, offset, bytes, len, err);
    /* Opened each time, so that a run of any size can be read within the open-file limit. */
    HD_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : pread(fd, bytes, len, offset);
    if (got >= 0)
        return got;
    if (errno == EISDIR) /* a remote run that was copied here */
        return read_segments(stream, url, offset, bytes, len, err);
    if (errno != ENOENT)
        return hd_fail(err, errno, NULL, "reading %s", path);
    HD_AUTO(text) char *now = hd_run_source(stream->run, stream->name);
    /* The spool may have been delivered and removed just now. */
    return hd_equal(now, url) ? 0 : read_segments(stream, now, offset, bytes, len, err);
}

int hd_stream_next_line(hd_stream *stream, char **line, size_t *len, hd_error *err)
{
    for (;;) {
        size_t held = stream->end - stream->start;
        char *newline = held ? memchr(stream->lines + stream->start, '\n', held) : NULL;
        if (newline) {
            *line = stream->lines + stream->start;
            *len = newline - *line;
            *newline = '\0';
            stream->start += *len + 1;
            stream->position += (int64_t)*len + 1;
            return 1;
        }
        if (held >= LONGEST_LINE)
            return hd_fail(err, 0, NULL, "%s has a line of over 64 MiB", stream->name);
        /* A part of a line is read again rather than kept: a successor may replace a torn one. */
        if (stream->start == 0 && held == stream->capacity)
            stream->lines = hd_resize(stream->lines, stream->capacity = held * 2 + 65536, 1);
        stream->start = stream->end = 0;
        ssize_t got;
        do {
            char *at = stream->lines + stream->end;
            got = hd_stream_read(stream, stream->position + (int64_t)stream->end, at,
                                 stream->capacity - stream->end, err);
            if (got <= 0) {
                stream->end = 0;
                return (int)got;
            }
            stream->end += got;
            newline = memchr(at, '\n', got);
        } while (!newline && stream->end < stream->capacity);
    }
}

void hd_stream_rewind(hd_stream *stream)
{
    hd_fs_listing_clear(&stream->segments);
    stream->start = stream->end = 0;
    stream->position = 0;
}

int64_t hd_stream_position(const hd_stream *stream)
{
    return stream->position;
}
