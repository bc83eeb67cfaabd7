#include "fs/webhdfs/content.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "fs/http/retry.h"
#include "fs/webhdfs/call.h"
#include "fs/webhdfs/names.h"
#include "fs/webhdfs/refusal.h"
#include "fs/webhdfs/service.h"

#define SMALL_SIZE HD_MIB

typedef struct {
    hd_fs_reading rest;
    hd_retry retry;
    bool sink_failed;
} download;

static int take(void *context, const hd_reply *reply, const void *bytes, size_t len, hd_error *err)
{
    (void)reply;
    download *load = context;
    load->retry = (hd_retry){0};
    if (load->rest.length >= 0)
        len = HD_MIN(len, (size_t)load->rest.length);
    load->sink_failed = hd_fs_reading_give(&load->rest, bytes, len, err) < 0;
    return load->sink_failed ? -1 : 0;
}

/* Learns the version, or checks it. Returns 0 if nothing is left to read, and 1 otherwise. */
static int look_before_reading(const hd_url *url, hd_fs_reading *rest, hd_error *err)
{
    hd_fs_entry entry;
    if (hd_webhdfs_stat(url, &entry, err) < 0)
        return -1;
    if (hd_fs_reading_pin(rest, &entry, err) < 0)
        return -1;
    /* OPEN refuses an offset at the end. A file that is still open may be longer than it says. */
    return rest->offset == 0 || rest->offset < entry.size;
}

int hd_webhdfs_read(const hd_url *url, const hd_fs_reading *reading, hd_error *err)
{
    download load = {*reading};
    hd_fs_reading *rest = &load.rest;
    hd_receiver receiver = {take, &load};
    HD_AUTO(webhdfs_call) hd_webhdfs_call call = {url, "GET", url->path, .receiver = &receiver};
    do {
        bool resuming = rest->offset != reading->offset;
        int left = resuming || !rest->version ? look_before_reading(url, rest, err) : 1;
        if (left <= 0)
            return left;
        HD_AUTO(text)
        char *length = rest->length < 0 ? NULL : hd_format("&length=%" PRId64, rest->length);
        HD_AUTO(text)
        char *query = hd_format("op=OPEN&offset=%" PRId64 "%s", rest->offset, length ?: "");
        call.query = query;
        call.small_file = rest->file_size < SMALL_SIZE;
        if (hd_webhdfs_try(&call, err) == 0 || rest->length == 0)
            return 0;
    } while (!load.sink_failed && hd_retry_again(&load.retry, err));
    return -1;
}

/* A file is visible from its first byte, and a broken upload stays as a short file. So each try
 * writes a draft of its own: an earlier one may still be running in its DataNode. */
static char *write_draft(hd_webhdfs_call *call, hd_strings *abandoned, hd_error *err)
{
    hd_retry retry = {0};
    do {
        HD_AUTO(text) char *draft = hd_fs_draft_path(call->url->path);
        call->path = draft;
        int result = hd_webhdfs_try(call, err);
        call->path = NULL;
        if (result == 0)
            return HD_TAKE(draft);
        if (call->redirected)
            hd_strings_add(abandoned, draft);
        if (call->body->spent && hd_retry_may_pass(err)) {
            err->cause = EAGAIN;
            hd_hint(err, "a stream of over %s cannot be sent again; put a file instead",
                    hd_show_size(call->body->length).text);
            return NULL;
        }
    } while (hd_retry_again(&retry, err));
    return NULL;
}

static int publish(const hd_webhdfs_call *create, const char *draft, hd_error *err)
{
    const hd_url *url = create->url;
    hd_fs_entry entry;
    hd_error ignored;
    /* A gateway would move the draft into the directory. */
    if (create->via_gateway && hd_webhdfs_stat(url, &entry, &ignored) == 0 && entry.is_dir)
        return hd_fs_fail(err, EISDIR, NULL);
    if (hd_webhdfs_move_over(draft, url, err) == 0)
        return 0;
    /* If only the reply was lost, the name now has a file as new and as long as ours. */
    const hd_body *body = create->body;
    bool arrived = err->cause == ENOENT && hd_webhdfs_stat(url, &entry, &ignored) == 0 &&
                   !entry.is_dir && entry.mtime_ms >= create->date_ms &&
                   (body->stream || entry.size == body->length);
    return arrived ? 0 : -1;
}

int hd_webhdfs_write(const hd_url *url, hd_body *body, int mode, hd_error *err)
{
    const hd_hdfs_service *service = hd_hdfs_service_of(url, err);
    if (!service)
        return -1;
    /* Below a default ACL, the NameNode goes by the mode before the umask. */
    HD_AUTO(text)
    char *query = hd_format("op=CREATE&overwrite=true&permission=%o&unmaskedpermission=%o%s",
                            mode & 0777 & ~service->umask, mode & 0777, service->create_options);
    HD_AUTO(webhdfs_call)
    hd_webhdfs_call call = {url, "PUT", .query = query, .body = body,
                            .small_file = body->length < SMALL_SIZE};
    HD_AUTO(strings) hd_strings abandoned = {0};
    HD_AUTO(text) char *draft = write_draft(&call, &abandoned, err);
    int result = draft ? publish(&call, draft, err) : -1;
    if (draft && result < 0)
        hd_strings_add(&abandoned, draft);
    for (size_t i = 0; i < abandoned.count; i++) {
        HD_AUTO(webhdfs_call)
        hd_webhdfs_call discard = {url, "DELETE", abandoned.items[i], "op=DELETE", .tidying = true};
        hd_error ignored;
        if (hd_webhdfs_try(&discard, &ignored) < 0 && ignored.cause != EAGAIN)
            break;
    }
    return result;
}

int hd_webhdfs_append(const hd_url *url, const void *bytes, size_t len, hd_error *err)
{
    hd_fs_source source = {.bytes = bytes, .size = (int64_t)len};
    hd_body body = {&source, 0, source.size};
    HD_AUTO(webhdfs_call) hd_webhdfs_call call = {url, "POST", url->path, "op=APPEND", &body};
    return hd_webhdfs_try(&call, err);
}
