#include "fs/http/ranged.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "fs/http/retry.h"

typedef struct {
    hd_fs_reading rest; /* what the sink has yet to get */
    hd_retry retry;
    int64_t position; /* in the file, of the next byte of this reply; -1 before its first */
    bool final;       /* the sink failed, which no other try would mend */
} download;

uint64_t hd_ranged_version(const char *tag)
{
    tag = tag ? tag + strspn(tag, "\"") : NULL;
    return tag ? hd_hash(tag, strlen(tag) - hd_ends_with(tag, "\"")) : 0;
}

hd_fs_entry hd_ranged_entry(const hd_reply *reply)
{
    const char *range = hd_reply_header(reply, "Content-Range");
    const char *slash = range ? strchr(range, '/') : NULL;
    const char *size = slash ? slash + 1 : hd_reply_header(reply, "Content-Length");
    const char *tag = hd_reply_header(reply, "ETag") ?: hd_reply_header(reply, "Last-Modified");
    return (hd_fs_entry){
        .size = size && *size != '*' ? strtoll(size, NULL, 10) : -1,
        .mtime_ms = hd_reply_time_ms(reply, "Last-Modified"),
        .mode = -1,
        .version = hd_ranged_version(tag),
    };
}

static int start_reply(download *load, const hd_reply *reply, hd_error *err)
{
    uint64_t version = hd_ranged_entry(reply).version;
    /* A read of the whole file that has yet to begin is content with any version. */
    bool is_partial = load->rest.offset > 0 || load->rest.length >= 0;
    if (is_partial && load->rest.version && version && version != load->rest.version)
        return hd_fs_refuse_changed(err);
    load->rest.version = version;
    /* A server may ignore the range and send all. */
    const char *range = reply->status == 206 ? hd_reply_header(reply, "Content-Range") : NULL;
    load->position = range ? strtoll(range + strcspn(range, "0123456789"), NULL, 10) : 0;
    if (load->position > load->rest.offset)
        return hd_fs_fail_as(err, EIO, NULL, "the server sent another range than was asked for");
    return 0;
}

static int take(void *context, const hd_reply *reply, const void *bytes, size_t len, hd_error *err)
{
    download *load = context;
    hd_fs_reading *rest = &load->rest;
    if (load->position < 0 && start_reply(load, reply, err) < 0)
        return -1;
    int64_t skipped = HD_MIN(rest->offset - load->position, (int64_t)len);
    int64_t wanted =
        rest->length < 0 ? (int64_t)len - skipped : HD_MIN((int64_t)len - skipped, rest->length);
    load->position += len;
    if (wanted > 0) {
        load->retry = (hd_retry){0};
        load->final = hd_fs_reading_give(rest, (const char *)bytes + skipped, wanted, err) < 0;
    }
    /* Hangs up on a server that goes on past the range. */
    bool surplus = skipped + wanted < (int64_t)len;
    return load->final || surplus ? -1 : 0;
}

int hd_ranged_read(const hd_url *url, const hd_fs_reading *reading, hd_ranged_get *get,
                   hd_ranged_explain *explain, hd_error *err)
{
    download load = {*reading};
    const hd_fs_reading *rest = &load.rest;
    do {
        HD_AUTO(strings) hd_strings headers = {0};
        if (rest->length > 0 && rest->length <= INT64_MAX - rest->offset)
            hd_strings_take(&headers, hd_format("Range: bytes=%" PRId64 "-%" PRId64, rest->offset,
                                                rest->offset + rest->length - 1));
        else if (rest->offset)
            hd_strings_take(&headers, hd_format("Range: bytes=%" PRId64 "-", rest->offset));
        HD_AUTO(reply) hd_reply reply = {0};
        load.position = -1;
        int result = get(url, &headers, &(hd_receiver){take, &load}, &reply, err);
        if (load.final)
            return -1;
        bool ok = result == 0 && hd_reply_ok(&reply);
        bool stopped_short = reply.status == 206 && rest->offset < hd_ranged_entry(&reply).size;
        if (rest->length == 0 || (ok && !stopped_short))
            return 0;
        /* The range starts past the end. In the middle of a read, the file must have shrunk. */
        if (result == 0 && reply.status == 416)
            return rest->offset == reading->offset ? 0 : hd_fs_refuse_changed(err);
        if (ok)
            hd_fs_fail_as(err, EAGAIN, NULL, "the server sent less than was asked for");
        else if (result == 0)
            explain(url, &reply, err);
    } while (hd_retry_again(&load.retry, err));
    return -1;
}
