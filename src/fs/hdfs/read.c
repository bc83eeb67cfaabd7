#include "fs/hdfs/read.h"

#include <inttypes.h>

#include "base/clock.h"
#include "fs/hdfs/block_reader.h"
#include "fs/hdfs/datanode.h"
#include "fs/hdfs/namenode.h"
#include "fs/hdfs/names.h"
#include "fs/hdfs/striped_reader.h"
#include "fs/hdfs/zone.h"
#include "fs/http/retry.h"

#define FSCK_HINT "see `hdfs fsck PATH -files -blocks -locations`"

typedef struct {
    hd_hdfs *hdfs;
    hd_fs_reading *rest;
    hd_ctr *cipher; /* at the reading's offset; NULL unless the file is encrypted */
    const Hd__Hdfs__Striping *striping; /* NULL unless it is erasure-coded */
    hd_retry retry;
    bool has_given, sink_failed;
} download;

static int give(download *load, unsigned char *bytes, size_t len, hd_error *err)
{
    if (load->cipher)
        hd_ctr_apply(load->cipher, bytes, bytes, len);
    load->retry = (hd_retry){0};
    load->has_given = true;
    load->sink_failed = hd_fs_reading_give(load->rest, bytes, len, err) < 0;
    return load->sink_failed ? -1 : 0;
}

/* Reads up to this offset in the file. */
static int read_replica(download *load, const Hd__Hdfs__Located *located,
                        const Hd__Hdfs__Node *node, int64_t end, hd_error *err)
{
    int64_t from = load->rest->offset;
    HD_AUTO(block_reader)
    hd_block_reader *reader = hd_block_reader_open(load->hdfs, node, located->block, located->token,
                                                   from - located->offset, end - from, err);
    unsigned char *bytes;
    ssize_t len = -1;
    while (reader && (len = hd_block_reader_next(reader, &bytes, err)) > 0)
        if (give(load, bytes, len, err) < 0)
            return -1;
    return (int)len;
}

/* The NameNode then has the replica replaced. */
static void report_corrupt(hd_hdfs *hdfs, const Hd__Hdfs__Located *located, size_t index)
{
    Hd__Hdfs__Located replica = HD__HDFS__LOCATED__INIT;
    replica.block = located->block;
    replica.token = located->token;
    replica.n_nodes = 1;
    replica.nodes = located->nodes + index;
    Hd__Namenode__Placed request = HD__NAMENODE__PLACED__INIT;
    request.located = &replica;
    hd_error ignored;
    hd_namenode_do(hdfs, "reportBadBlocks", &request.base, HD_CALL_ONCE, &ignored);
}

typedef struct {
    int64_t failed_at; /* the offset in the file, or -1 */
    bool is_corrupt;
} replica;

/* The nearest that has not failed at this offset, and if possible not lately; -1 if none is left.
 * Replicas that are damaged in different places can still make up a block. */
static ssize_t choose(const Hd__Hdfs__Located *located, const replica *replicas, int64_t offset)
{
    ssize_t chosen = -1;
    for (size_t i = 0; i < located->n_nodes; i++) {
        if (replicas[i].failed_at == offset)
            continue;
        if (!hd_datanode_has_failed(located->nodes[i]))
            return (ssize_t)i;
        chosen = chosen < 0 ? (ssize_t)i : chosen;
    }
    return chosen;
}

static int read_block(download *load, const Hd__Hdfs__Located *located, int64_t end, hd_error *err)
{
    HD_AUTO(memory) replica *replicas = hd_alloc(located->n_nodes + 1, sizeof(replica));
    for (size_t i = 0; i < located->n_nodes; i++)
        replicas[i].failed_at = -1;
    size_t corrupt = 0, silent = 0;
    hd_fs_fail_as(err, EAGAIN, FSCK_HINT, "no DataNode has it");
    for (ssize_t at; (at = choose(located, replicas, load->rest->offset)) >= 0;) {
        int64_t from = load->rest->offset, began_ms = hd_clock_steady_ms();
        if (read_replica(load, located, located->nodes[at], end, err) == 0) {
            /* If all seem corrupt, the fault may be this machine's. */
            for (size_t i = 0; corrupt < located->n_nodes && i < located->n_nodes; i++)
                if (replicas[i].is_corrupt)
                    report_corrupt(load->hdfs, located, i);
            return 0;
        }
        if (load->sink_failed || err->cause == EINTR)
            return -1;
        bool has_moved = load->rest->offset > from;
        corrupt += err->cause == EBADMSG && !replicas[at].is_corrupt;
        replicas[at].is_corrupt |= err->cause == EBADMSG;
        replicas[at].failed_at = load->rest->offset;
        silent += !has_moved && hd_clock_steady_ms() - began_ms >= load->hdfs->patience_ms;
        hd_datanode_note_failure(located->nodes[at]);
    }
    hd_wrap(err, "block %" PRIu64, located->block->id);
    if (corrupt && corrupt == located->n_nodes && err->cause == EBADMSG) {
        err->cause = EIO;
        return hd_hint(err, "no replica is whole: " FSCK_HINT);
    }
    err->cause = err->cause == EBADMSG ? EAGAIN : err->cause;
    if (silent && silent == located->n_nodes)
        err->cause = ETIMEDOUT;
    if (located->n_nodes)
        hd_datanode_explain_absence(load->hdfs, err);
    return -1;
}

static int read_group(download *load, const Hd__Hdfs__Located *group, int64_t end, hd_error *err)
{
    int64_t from = load->rest->offset;
    HD_AUTO(striped_reader)
    hd_striped_reader *reader = hd_striped_reader_open(load->hdfs, load->striping, group,
                                                       from - group->offset, end - from, err);
    unsigned char *bytes;
    ssize_t len = -1;
    while (reader && (len = hd_striped_reader_next(reader, &bytes, err)) > 0)
        if (give(load, bytes, len, err) < 0)
            return -1;
    if (len < 0 && hd_retry_may_pass(err))
        hd_datanode_explain_absence(load->hdfs, err);
    if (len < 0 && err->cause == EBADMSG) {
        err->cause = EIO;
        hd_hint(err, FSCK_HINT);
    }
    return (int)len;
}

static int read_located(download *load, const Hd__Hdfs__Located *located, int64_t size,
                        hd_error *err)
{
    const hd_fs_reading *rest = load->rest;
    if (located->offset < 0 || size < 0 || size > INT64_MAX - located->offset)
        return hd_fs_fail_as(err, EPROTO, NULL, "the NameNode describes a block that cannot be");
    int64_t left = located->offset + size - rest->offset;
    if (rest->length == 0 || rest->offset < located->offset || left <= 0)
        return 0;
    int64_t end = rest->offset + (rest->length < 0 ? left : HD_MIN(left, rest->length));
    return (load->striping ? read_group : read_block)(load, located, end, err);
}

static int read_blocks(download *load, const Hd__Hdfs__Status *status, hd_error *err)
{
    const hd_fs_reading *rest = load->rest;
    const Hd__Hdfs__Locations *locations = status->locations;
    for (size_t i = 0; locations && i < locations->n_blocks; i++)
        if (read_located(load, locations->blocks[i], locations->blocks[i]->block->size, err) < 0)
            return -1;
    /* Of a block that is being written, its DataNodes may have more than the NameNode knows. */
    const Hd__Hdfs__Located *last =
        locations && !locations->is_last_complete ? locations->last : NULL;
    if (last && !load->striping && rest->length != 0) {
        int64_t visible = hd_datanode_visible_length(load->hdfs, last);
        if (hd_fs_check_interrupt(err) < 0 ||
            read_located(load, last, HD_MAX(visible, last->block->size), err) < 0)
            return -1;
    }
    if (rest->length != 0 && rest->offset < status->size)
        return hd_fs_fail_as(err, EAGAIN, FSCK_HINT,
                             "the NameNode names no block for byte %" PRId64, rest->offset);
    return 0;
}

static int read_file(download *load, const Hd__Hdfs__Status *status, hd_error *err)
{
    hd_fs_reading *rest = load->rest;
    hd_fs_entry entry = hd_hdfs_entry_of(status);
    if (hd_fs_reading_pin(rest, &entry, err) < 0)
        return -1;
    load->striping = status->striping;
    if ((!status->encryption ||
         (load->cipher = hd_zone_cipher(load->hdfs, status->encryption, rest->offset, err))) &&
        read_blocks(load, status, err) == 0)
        return 0;
    /* WebHDFS's DataNodes know every cipher and every code of their cluster. */
    if (err->cause == ENOTSUP && !load->has_given && !load->sink_failed)
        hd_hdfs_turn_to_web(load->hdfs, NULL, err);
    return -1;
}

int hd_hdfs_read(hd_hdfs *hdfs, const char *path, const hd_fs_reading *reading, hd_error *err)
{
    hd_fs_reading rest = *reading;
    download load = {hdfs, &rest};
    /* Each try asks again, since blocks move and their tokens expire. */
    do {
        HD_AUTO(proto) Hd__Hdfs__Status *status = hd_namenode_locate(hdfs, path, err);
        if (!status)
            return -1;
        int result = read_file(&load, status, err);
        hd_ctr_free(HD_TAKE(load.cipher));
        if (result == 0)
            return 0;
        /* Until a byte is given, any version will do that would have done at first. */
        rest.version = load.has_given ? rest.version : reading->version;
    } while (!load.sink_failed && hd_retry_again(&load.retry, err));
    /* WebHDFS would give those bytes again. */
    if (load.has_given && err->cause == HD_HDFS_USE_WEB)
        err->cause = EIO;
    return -1;
}
