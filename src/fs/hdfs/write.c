#include "fs/hdfs/write.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "base/units.h"
#include "fs/hdfs/namenode.h"
#include "fs/hdfs/names.h"
#include "fs/hdfs/pipeline.h"
#include "fs/hdfs/zone.h"
#include "fs/http/retry.h"

enum { CREATE = 1, REPLICATE = 128, ENCRYPTION_ZONES = 2, WAKE_MS = 100 };

/* One try at sending a body. */
typedef struct {
    hd_body *body;
    hd_pipeline *pipeline;
    hd_ctr *cipher; /* NULL unless the file is encrypted */
    int64_t taken;  /* of the body's source */
    int64_t sent;
    /* A byte is read ahead from the stream, so that no block is added for nothing. */
    unsigned char ahead;
    bool is_ahead, has_ended;
} upload;

static void hd_drop_upload(upload *load)
{
    hd_pipeline_free(load->pipeline);
    hd_ctr_free(load->cipher);
}

/* Reads only what is there, since a stream may pause for longer than a lease lasts. */
static ssize_t read_stream(upload *load, unsigned char *into, size_t len, hd_error *err)
{
    const hd_fs_source *stream = load->body->stream;
    size_t used = 0;
    while (used < len && !load->has_ended) {
        if (hd_fs_check_interrupt(err) < 0 || hd_pipeline_keep_alive(load->pipeline, err) < 0)
            return -1;
        if (poll(&(struct pollfd){stream->fd, POLLIN}, 1, WAKE_MS) <= 0)
            continue;
        int ready = 0;
        size_t wanted = len - used;
        if (ioctl(stream->fd, FIONREAD, &ready) == 0 && ready > 0)
            wanted = HD_MIN(wanted, (size_t)ready);
        load->body->spent = true;
        ssize_t got = hd_fs_source_read(stream, 0, into + used, wanted, err);
        if (got < 0)
            return -1;
        load->has_ended = (size_t)got < wanted;
        used += got;
    }
    return (ssize_t)used;
}

/* Returns 1 if there is more to send. */
static int has_more(upload *load, hd_error *err)
{
    if (load->taken < load->body->length)
        return 1;
    ssize_t got = load->body->stream ? read_stream(load, &load->ahead, 1, err) : 0;
    load->is_ahead = got > 0;
    return (int)got;
}

static ssize_t fill(upload *load, unsigned char *room, size_t len, hd_error *err)
{
    const hd_body *body = load->body;
    size_t used = HD_MIN((int64_t)len, body->length - load->taken);
    if (used && hd_fs_source_read(body->source, body->offset + load->taken, room, used, err) < 0)
        return -1;
    load->taken += (int64_t)used;
    if (load->is_ahead)
        room[used++] = load->ahead;
    ssize_t got = body->stream ? read_stream(load, room + used, len - used, err) : 0;
    return got < 0 ? -1 : (ssize_t)used + got;
}

static int send_body(upload *load, hd_error *err)
{
    const hd_body *body = load->body;
    int more;
    while ((more = has_more(load, err)) > 0) {
        size_t room_len;
        unsigned char *room = hd_pipeline_room(
            load->pipeline, body->stream ? -1 : body->length - load->taken, &room_len, err);
        ssize_t len = room ? fill(load, room, room_len, err) : -1;
        if (len < 0)
            return -1;
        if (load->cipher)
            hd_ctr_apply(load->cipher, room, room, len);
        if (hd_pipeline_send(load->pipeline, len, err) < 0)
            return -1;
        load->sent += len;
        hd_progress_add(body->source->progress, len);
    }
    return more < 0 ? -1 : hd_pipeline_finish(load->pipeline, err);
}

/* Makes ready to write at the end of a file that the NameNode has opened for us. */
static int begin(upload *load, hd_hdfs_lease *lease, const Hd__Hdfs__Status *status, hd_error *err)
{
    if (!status)
        return hd_fs_fail_as(err, EPROTO, NULL, "the NameNode does not describe the open file");
    lease->file_id = status->id;
    lease->block_size = status->block_size;
    if (status->striping)
        return hd_fs_fail_as(err, ENOTSUP, "turn WebHDFS on, or use an HttpFS gateway",
                             "it is erasure-coded, which Howdah writes only through WebHDFS");
    if (status->encryption &&
        !(load->cipher = hd_zone_cipher(lease->hdfs, status->encryption, status->size, err)))
        return -1;
    return (load->pipeline = hd_pipeline_new(lease, err)) ? 0 : -1;
}

static Hd__Namenode__Found *create(hd_hdfs_lease *lease, int mode, uint32_t flags, hd_error *err)
{
    const hd_hdfs_service *service = lease->hdfs->service;
    const Hd__Hdfs__Defaults *defaults = hd_namenode_defaults(lease->hdfs, err);
    if (!defaults)
        return NULL;
    /* Below a default ACL, the NameNode goes by the mode before the umask. */
    Hd__Hdfs__Permission unmasked = HD__HDFS__PERMISSION__INIT, masked = unmasked;
    unmasked.bits = mode & 0777;
    masked.bits = unmasked.bits & ~service->umask;
    Hd__Namenode__Create request = HD__NAMENODE__CREATE__INIT;
    request.path = (char *)lease->path;
    request.masked = &masked;
    request.unmasked = &unmasked;
    request.holder = lease->holder;
    request.flags = flags;
    request.with_parents = true;
    request.replication = service->replication ?: defaults->replication;
    request.block_size = service->block_size ?: defaults->block_size;
    request.n_encryption_protocols = 1;
    request.encryption_protocols = &(int32_t){ENCRYPTION_ZONES};
    return hd_namenode_call(lease->hdfs, "create", &request.base, &hd__namenode__found__descriptor,
                            0, err);
}

static int write_draft(hd_hdfs *hdfs, const char *path, hd_body *body, int mode, uint32_t flags,
                       hd_error *err)
{
    HD_AUTO(text) char *draft = hd_fs_draft_path(path);
    hd_hdfs_lease lease = hd_hdfs_lease_for(hdfs, draft);
    HD_AUTO(upload) upload load = {body};
    HD_AUTO(proto) Hd__Namenode__Found *made = create(&lease, mode, flags, err);
    if (made && begin(&load, &lease, made->status, err) == 0 && send_body(&load, err) == 0 &&
        hd_hdfs_move_over(hdfs, draft, hd_hdfs_entry_of(made->status).version, path, err) == 0)
        return 0;
    hd_progress_add(body->source->progress, -load.sent);
    if (made || (err->cause == EINTR && hdfs->namenode_answered))
        hd_hdfs_discard(hdfs, draft);
    if (!made || !made->status || !made->status->striping || flags & REPLICATE)
        return -1;
    /* Without WebHDFS, whose DataNodes would encode it, the file is replicated instead. */
    return hd_hdfs_turn_to_web(hdfs, NULL, err)
               ? -1
               : write_draft(hdfs, path, body, mode, flags | REPLICATE, err);
}

int hd_hdfs_write(hd_hdfs *hdfs, const char *path, hd_body *body, int mode, hd_error *err)
{
    hd_retry retry = {0};
    while (write_draft(hdfs, path, body, mode, CREATE, err) < 0) {
        if (err->cause != HD_PIPELINE_BROKEN && err->cause != ETIMEDOUT)
            return -1;
        err->cause = err->cause == ETIMEDOUT && !body->spent ? ETIMEDOUT : EAGAIN;
        if (body->spent)
            return hd_hint(err, "a stream of over %s cannot be sent again; put a file instead",
                           hd_show_size(body->length).text);
        if (!hd_retry_again(&retry, err))
            return -1;
    }
    return 0;
}

int hd_hdfs_append(hd_hdfs *hdfs, const char *path, const void *bytes, size_t len, hd_error *err)
{
    hd_hdfs_lease lease = hd_hdfs_lease_for(hdfs, path);
    Hd__Namenode__Lease request = HD__NAMENODE__LEASE__INIT;
    request.path = (char *)path;
    request.holder = lease.holder;
    if (!hd_namenode_defaults(hdfs, err))
        return -1;
    HD_AUTO(proto)
    Hd__Namenode__Appending *opened = hd_namenode_call(
        hdfs, "append", &request.base, &hd__namenode__appending__descriptor, HD_CALL_ONCE, err);
    hd_fs_source source = {.bytes = bytes, .size = (int64_t)len};
    hd_body body = {&source, 0, source.size};
    HD_AUTO(upload) upload load = {&body};
    if (opened && begin(&load, &lease, opened->status, err) == 0 &&
        (!opened->last || hd_pipeline_resume(load.pipeline, HD_TAKE(opened->last), err) == 0) &&
        send_body(&load, err) == 0)
        return 0;
    if (opened)
        hd_hdfs_lease_abandon(&lease);
    /* Until the NameNode has closed the file, WebHDFS could not append to it either. */
    if (hd_retry_may_pass(err) || err->cause == HD_PIPELINE_BROKEN || err->cause == HD_HDFS_USE_WEB)
        err->cause = EAGAIN;
    return -1;
}
