#include "fs/hdfs/pipeline.h"

#include <string.h>

#include "base/clock.h"
#include "fs/driver.h"
#include "fs/hdfs/checksum.h"
#include "fs/hdfs/datanode.h"
#include "fs/hdfs/namenode.h"

enum {
    /* A DataNode spends far less time on a few large packets than on Hadoop's of 64 KiB. */
    PACKET_SIZE = 512 * 1024,
    WINDOW = 8, /* packets that may be unacknowledged */
    HEADER_SIZE = 25,
    HEAD_SIZE = 6 + HEADER_SIZE,
    HEARTBEAT = -1,
    MOST_PLACEMENTS = 4,
    TIMEOUT_PER_NODE_MS = 5000, /* by which each DataNode outwaits the next */
};

typedef enum {
    APPEND = 0,
    APPEND_RECOVERY = 1,
    STREAMING_RECOVERY = 3,
    CLOSE_RECOVERY = 5,
    CREATE = 6,
} stage;

/* Kept until it is acknowledged. Its head and checksums end where its data begins. */
typedef struct {
    unsigned char *buffer;
    size_t room;
    hd_bytes wire;
    int64_t end; /* in the block */
} packet;

struct hd_pipeline {
    hd_hdfs_lease *lease;
    hd_checksum checksum;
    Hd__Hdfs__Node **excluded; /* DataNodes that failed, and get no further block */
    size_t excluded_count;

    /* The open block, or else the last one; NULL before the first. Its size is what was
     * acknowledged, and its nodes are those that are left. */
    Hd__Hdfs__Located *located;
    hd_data_link *link; /* NULL between blocks */
    int64_t sent;       /* bytes of the block */
    bool is_closing;
    packet packets[WINDOW];
    int64_t next_to_send, next_to_ack; /* sequence numbers */
    int64_t active_ms;                 /* when the DataNodes were last sent something */

    /* Of the last failure. */
    size_t culprit;
    bool was_silent;
    int64_t retried_at; /* next_to_ack when the only DataNode last got a second chance, or -1 */
};

hd_pipeline *hd_pipeline_new(hd_hdfs_lease *lease, hd_error *err)
{
    const Hd__Hdfs__Defaults *defaults = hd_namenode_defaults(lease->hdfs, err);
    hd_checksum checksum;
    if (!defaults)
        return NULL;
    if (!hd_checksum_from(defaults->checksum_type, defaults->chunk_size, &checksum) ||
        lease->block_size <= 0 || lease->block_size % defaults->chunk_size) {
        hd_fs_fail_as(err, EINVAL, "check dfs.blocksize and dfs.bytes-per-checksum",
                      "the block size is no multiple of the checksums' chunk size");
        return NULL;
    }
    hd_pipeline *pipeline = HD_NEW(hd_pipeline);
    *pipeline = (hd_pipeline){lease, checksum, .retried_at = -1};
    return pipeline;
}

static void forget_excluded(hd_pipeline *pipeline)
{
    while (pipeline->excluded_count)
        hd_drop_proto(&pipeline->excluded[--pipeline->excluded_count]);
}

void hd_pipeline_free(hd_pipeline *pipeline)
{
    if (!pipeline)
        return;
    forget_excluded(pipeline);
    free(pipeline->excluded);
    hd_drop_proto(&pipeline->located);
    hd_data_link_free(pipeline->link);
    for (size_t i = 0; i < WINDOW; i++)
        free(pipeline->packets[i].buffer);
    free(pipeline);
}

/* Notes which DataNode failed, in a step that began at this time. */
static int blame(hd_pipeline *pipeline, size_t culprit, int64_t began_ms, hd_error *err)
{
    const hd_hdfs *hdfs = pipeline->lease->hdfs;
    pipeline->culprit = culprit;
    pipeline->was_silent = hd_clock_steady_ms() - began_ms >= hdfs->patience_ms;
    hd_data_link_free(HD_TAKE(pipeline->link));
    HD_AUTO(text) char *address = hd_datanode_address(hdfs, pipeline->located->nodes[culprit]);
    err->cause = err->cause == EAGAIN ? HD_PIPELINE_BROKEN : err->cause;
    return err->cause == EINTR ? -1 : hd_wrap(err, "DataNode %s", address);
}

static void remove_at(void *items, size_t *count, size_t size, size_t index)
{
    memmove((char *)items + index * size, (char *)items + (index + 1) * size,
            (--*count - index) * size);
}

static void exclude_culprit(hd_pipeline *pipeline)
{
    Hd__Hdfs__Located *located = pipeline->located;
    size_t at = pipeline->culprit;
    pipeline->excluded =
        hd_resize(pipeline->excluded, pipeline->excluded_count + 1, sizeof(Hd__Hdfs__Node *));
    pipeline->excluded[pipeline->excluded_count++] = located->nodes[at];
    free(located->storage_ids[at]);
    remove_at(located->nodes, &located->n_nodes, sizeof(Hd__Hdfs__Node *), at);
    remove_at(located->storage_ids, &located->n_storage_ids, sizeof(char *), at);
    remove_at(located->storage_types, &located->n_storage_types, sizeof(int32_t), at);
}

static size_t find_node(const hd_pipeline *pipeline, const char *address)
{
    for (size_t i = 0; address && i < pipeline->located->n_nodes; i++) {
        const Hd__Hdfs__NodeId *id = pipeline->located->nodes[i]->id;
        HD_AUTO(text) char *own = hd_format("%s:%u", id->ip, id->transfer_port);
        if (hd_equal(own, address))
            return i;
    }
    return 0;
}

/* Has the first DataNode connect to the others. The generation is 0 for a new block. */
static int set_up(hd_pipeline *pipeline, stage kind, uint64_t generation, Hd__Hdfs__Token *token,
                  hd_error *err)
{
    hd_hdfs *hdfs = pipeline->lease->hdfs;
    const Hd__Hdfs__Located *located = pipeline->located;
    Hd__Hdfs__Block block = *located->block;
    block.size = pipeline->lease->block_size; /* the space to reserve */
    Hd__Datanode__Access access = HD__DATANODE__ACCESS__INIT;
    access.block = &block;
    access.token = token;
    Hd__Datanode__Operation operation = HD__DATANODE__OPERATION__INIT;
    operation.access = &access;
    operation.client = pipeline->lease->holder;
    Hd__Datanode__Checksum checksum = HD__DATANODE__CHECKSUM__INIT;
    checksum.type = pipeline->checksum.type;
    checksum.chunk_size = pipeline->checksum.chunk_size;
    Hd__Datanode__Write request = HD__DATANODE__WRITE__INIT;
    request.operation = &operation;
    request.stage = kind;
    request.acknowledged = located->block->size;
    request.sent = pipeline->sent;
    request.generation = generation;
    request.checksum = &checksum;
    request.node_count = located->n_nodes;
    request.has_storage_type = true;
    request.storage_type = located->storage_types[0];
    request.storage_id = located->storage_ids[0];
    request.n_downstream = request.n_downstream_storage_types = request.n_downstream_storage_ids =
        located->n_nodes - 1;
    request.downstream = located->nodes + 1;
    request.downstream_storage_types = located->storage_types + 1;
    request.downstream_storage_ids = located->storage_ids + 1;

    int64_t began_ms = pipeline->active_ms = hd_clock_steady_ms();
    if (!(pipeline->link = hd_datanode_connect(hdfs, located->nodes[0], token, err)))
        return blame(pipeline, 0, began_ms, err);
    /* The first DataNode must have time to find that another is silent, and to name it. */
    if (located->n_nodes > 1)
        pipeline->link->timeout_ms =
            HD_MAX(hdfs->patience_ms,
                   hdfs->socket_timeout_ms + TIMEOUT_PER_NODE_MS * (int)located->n_nodes);
    HD_AUTO(proto)
    Hd__Datanode__Response *response =
        hd_datanode_ask(hdfs, pipeline->link, HD_DATANODE_WRITE, &request.base, err);
    if (response && response->status == HD_DATANODE_SUCCESS)
        return 0;
    return blame(pipeline, find_node(pipeline, response ? response->first_bad_node : NULL),
                 began_ms, err);
}

static int transmit(hd_pipeline *pipeline, hd_bytes wire, hd_error *err)
{
    int64_t began_ms = pipeline->active_ms = hd_clock_steady_ms();
    if (hd_data_link_send(pipeline->link, wire, err) == 0)
        return 0;
    if (err->cause == EINTR)
        return -1;
    /* The first DataNode stops reading when a later one fails, and says which among its acks. */
    pipeline->link->timeout_ms = 0;
    size_t culprit = 0;
    for (hd_error ignored; !culprit;) {
        HD_AUTO(proto)
        Hd__Datanode__Ack *ack =
            hd_data_link_take_message(pipeline->link, &hd__datanode__ack__descriptor, &ignored);
        if (!ack)
            break;
        for (size_t i = HD_MIN(ack->n_statuses, pipeline->located->n_nodes); i-- > 0;)
            culprit = ack->statuses[i] == HD_DATANODE_SUCCESS ? culprit : i;
    }
    return blame(pipeline, culprit, began_ms, err);
}

/* Takes one ack, which may be a heartbeat's. */
static int take_ack(hd_pipeline *pipeline, hd_error *err)
{
    int64_t began_ms = hd_clock_steady_ms();
    HD_AUTO(proto)
    Hd__Datanode__Ack *ack =
        hd_data_link_take_message(pipeline->link, &hd__datanode__ack__descriptor, err);
    if (!ack)
        return blame(pipeline, 0, began_ms, err);
    size_t count = pipeline->located->n_nodes;
    for (size_t i = HD_MIN(ack->n_statuses, count); i-- > 0;) {
        if (ack->statuses[i] != HD_DATANODE_SUCCESS) {
            hd_fs_fail_as(err, EAGAIN, NULL, "it failed with status %d", ack->statuses[i]);
            return blame(pipeline, i, began_ms, err);
        }
    }
    if (ack->sequence == HEARTBEAT)
        return 0;
    if (ack->n_statuses != count || ack->sequence != pipeline->next_to_ack ||
        pipeline->next_to_ack == pipeline->next_to_send) {
        hd_data_link_refuse_reply(err);
        return blame(pipeline, 0, began_ms, err);
    }
    pipeline->located->block->size = pipeline->packets[pipeline->next_to_ack++ % WINDOW].end;
    return 0;
}

static int tell_namenode(hd_pipeline *pipeline, uint64_t generation, hd_error *err)
{
    const Hd__Hdfs__Located *located = pipeline->located;
    HD_AUTO(memory) Hd__Hdfs__NodeId **ids = hd_alloc(located->n_nodes, sizeof(Hd__Hdfs__NodeId *));
    for (size_t i = 0; i < located->n_nodes; i++)
        ids[i] = located->nodes[i]->id;
    Hd__Hdfs__Block after = *located->block;
    after.generation = generation;
    Hd__Namenode__UpdatePipeline request = HD__NAMENODE__UPDATE_PIPELINE__INIT;
    request.holder = pipeline->lease->holder;
    request.before = located->block;
    request.after = &after;
    request.n_nodes = request.n_storage_ids = located->n_nodes;
    request.nodes = ids;
    request.storage_ids = located->storage_ids;
    if (hd_namenode_do(pipeline->lease->hdfs, "updatePipeline", &request.base, 0, err) < 0)
        return -1;
    located->block->generation = generation;
    return 0;
}

/* Opens the block under a new generation, which makes any other replica stale, and sends again what
 * was not acknowledged. Returns 1 if a DataNode failed. */
static int reopen(hd_pipeline *pipeline, stage kind, hd_error *err)
{
    Hd__Namenode__NextGeneration request = HD__NAMENODE__NEXT_GENERATION__INIT;
    request.block = pipeline->located->block;
    request.holder = pipeline->lease->holder;
    HD_AUTO(proto)
    Hd__Namenode__Placed *next =
        hd_namenode_call(pipeline->lease->hdfs, "updateBlockForPipeline", &request.base,
                         &hd__namenode__placed__descriptor, 0, err);
    if (!next)
        return -1;
    uint64_t generation = next->located->block->generation;
    if (set_up(pipeline, kind, generation, next->located->token, err) < 0)
        return 1;
    if (tell_namenode(pipeline, generation, err) < 0)
        return -1;
    /* The DataNodes have finished the block by themselves. */
    if (kind == CLOSE_RECOVERY)
        pipeline->next_to_ack = pipeline->next_to_send;
    for (int64_t i = pipeline->next_to_ack; i < pipeline->next_to_send; i++)
        if (transmit(pipeline, pipeline->packets[i % WINDOW].wire, err) < 0)
            return 1;
    return 0;
}

static int recover_as(hd_pipeline *pipeline, stage kind, hd_error *err)
{
    int result = 1;
    while (result > 0 && err->cause != EINTR) {
        if (pipeline->located->n_nodes > 1) {
            exclude_culprit(pipeline);
        } else if (!pipeline->was_silent && pipeline->retried_at != pipeline->next_to_ack) {
            pipeline->retried_at = pipeline->next_to_ack; /* perhaps only the connection broke */
        } else {
            err->cause = pipeline->was_silent ? ETIMEDOUT : err->cause;
            break;
        }
        hd_hdfs_lease_keep(pipeline->lease);
        result = reopen(pipeline, kind, err);
    }
    return result ? -1 : 0;
}

/* After a DataNode has failed in an open block. */
static int recover(hd_pipeline *pipeline, hd_error *err)
{
    return recover_as(pipeline, pipeline->is_closing ? CLOSE_RECOVERY : STREAMING_RECOVERY, err);
}

static int await_acks(hd_pipeline *pipeline, int64_t may_remain, hd_error *err)
{
    while (pipeline->next_to_send - pipeline->next_to_ack > may_remain)
        if (take_ack(pipeline, err) < 0 && recover(pipeline, err) < 0)
            return -1;
    return 0;
}

/* Takes over the message. */
static int adopt(hd_pipeline *pipeline, Hd__Hdfs__Located *located, hd_error *err)
{
    hd_drop_proto(&pipeline->located);
    pipeline->located = located;
    located->block->has_size = true;
    pipeline->sent = located->block->size;
    pipeline->is_closing = false;
    if (!located->n_nodes)
        return hd_fs_fail_as(err, EAGAIN, NULL, "no DataNode has its last block");
    if (located->n_storage_ids != located->n_nodes || located->n_nodes > INT16_MAX ||
        located->n_storage_types != located->n_nodes || pipeline->sent < 0 ||
        pipeline->sent >= pipeline->lease->block_size)
        return hd_fs_fail_as(err, EPROTO, NULL, "the NameNode describes a block that cannot be");
    return 0;
}

int hd_pipeline_resume(hd_pipeline *pipeline, Hd__Hdfs__Located *last, hd_error *err)
{
    int result = adopt(pipeline, last, err) < 0 ? -1 : reopen(pipeline, APPEND, err);
    return result > 0 ? recover_as(pipeline, APPEND_RECOVERY, err) : result;
}

static int abandon_block(hd_pipeline *pipeline, hd_error *err)
{
    hd_hdfs_lease *lease = pipeline->lease;
    Hd__Namenode__AbandonBlock request = HD__NAMENODE__ABANDON_BLOCK__INIT;
    request.block = pipeline->located->block;
    request.path = (char *)lease->path;
    request.holder = lease->holder;
    request.file_id = lease->file_id;
    return hd_namenode_do(lease->hdfs, "abandonBlock", &request.base, 0, err);
}

static Hd__Hdfs__Located *place_block(hd_pipeline *pipeline, Hd__Hdfs__Block *previous,
                                      hd_error *err)
{
    hd_hdfs_lease *lease = pipeline->lease;
    Hd__Namenode__AddBlock request = HD__NAMENODE__ADD_BLOCK__INIT;
    request.path = (char *)lease->path;
    request.holder = lease->holder;
    request.previous = previous;
    request.file_id = lease->file_id;
    request.n_excluded = pipeline->excluded_count;
    request.excluded = pipeline->excluded;
    HD_AUTO(proto)
    Hd__Namenode__Placed *placed =
        hd_namenode_call(lease->hdfs, "addBlock", &request.base, &hd__namenode__placed__descriptor,
                         request.n_excluded ? HD_CALL_ONCE : 0, err);
    if (placed || !request.n_excluded || err->cause != EAGAIN)
        return placed ? HD_TAKE(placed->located) : NULL;
    /* The DataNodes that we avoid may be the only ones. */
    forget_excluded(pipeline);
    return place_block(pipeline, previous, err);
}

static int add_block(hd_pipeline *pipeline, hd_error *err)
{
    HD_AUTO(proto) Hd__Hdfs__Located *previous = HD_TAKE(pipeline->located);
    hd_hdfs *hdfs = pipeline->lease->hdfs;
    for (int tries = 1, silences = 0;; tries++) {
        Hd__Hdfs__Located *located = place_block(pipeline, previous ? previous->block : NULL, err);
        if (!located || adopt(pipeline, located, err) < 0)
            return -1;
        if (set_up(pipeline, CREATE, 0, located->token, err) == 0)
            return 0;
        bool is_only = located->n_nodes == 1;
        if (pipeline->was_silent && (is_only || ++silences > 2))
            err->cause = ETIMEDOUT;
        /* Two that are out of reach, with none in reach, suggest a firewall. */
        if (tries > 1 || err->cause == ETIMEDOUT)
            hd_datanode_explain_absence(hdfs, err);
        if (tries == MOST_PLACEMENTS || err->cause == ETIMEDOUT || err->cause == EINTR ||
            err->cause == HD_HDFS_USE_WEB || abandon_block(pipeline, err) < 0)
            return -1;
        exclude_culprit(pipeline);
        hd_hdfs_lease_keep(pipeline->lease);
    }
}

static void put_head(unsigned char *head, int64_t offset, int64_t sequence, size_t len,
                     size_t sums_len)
{
    Hd__Datanode__Packet header = HD__DATANODE__PACKET__INIT;
    header.offset = offset;
    header.sequence = sequence;
    header.is_last = !len && sequence != HEARTBEAT;
    header.len = (int32_t)len;
    hd_packet out = {head, 0, HEAD_SIZE};
    hd_put_number(&out, 4, 4 + sums_len + len);
    hd_put_number(&out, 2, HEADER_SIZE);
    hd__datanode__packet__pack(&header, hd_put_room(&out, HEADER_SIZE));
}

static unsigned char *data_of(const hd_pipeline *pipeline, const packet *next)
{
    return next->buffer + HEAD_SIZE + hd_checksum_size(pipeline->checksum, next->room);
}

static packet *prepare(hd_pipeline *pipeline, size_t room)
{
    packet *next = &pipeline->packets[pipeline->next_to_send % WINDOW];
    if (!next->buffer || next->room < room) {
        free(next->buffer);
        next->buffer =
            hd_resize(NULL, HEAD_SIZE + hd_checksum_size(pipeline->checksum, room) + room, 1);
        next->room = room;
    }
    return next;
}

/* An empty packet ends the block. */
static int send_packet(hd_pipeline *pipeline, size_t len, hd_error *err)
{
    packet *next = prepare(pipeline, len);
    unsigned char *data = data_of(pipeline, next);
    size_t sums_len = hd_checksum_size(pipeline->checksum, len);
    unsigned char *head = data - sums_len - HEAD_SIZE;
    hd_checksum_compute(pipeline->checksum, data, len, data - sums_len);
    put_head(head, pipeline->sent, pipeline->next_to_send++, len, sums_len);
    next->wire = (hd_bytes){head, data + len - head};
    next->end = pipeline->sent += (int64_t)len;
    return transmit(pipeline, next->wire, err) < 0 ? recover(pipeline, err) : 0;
}

/* No DataNode may finish the block before all have its data, or a recovery could not go on. */
static int close_block(hd_pipeline *pipeline, hd_error *err)
{
    if (await_acks(pipeline, 0, err) < 0)
        return -1;
    pipeline->is_closing = true;
    if (send_packet(pipeline, 0, err) < 0 || await_acks(pipeline, 0, err) < 0)
        return -1;
    hd_data_link_free(HD_TAKE(pipeline->link));
    return 0;
}

unsigned char *hd_pipeline_room(hd_pipeline *pipeline, int64_t left, size_t *len, hd_error *err)
{
    hd_hdfs_lease_keep(pipeline->lease);
    if ((pipeline->link ? await_acks(pipeline, WINDOW - 1, err) : add_block(pipeline, err)) < 0)
        return NULL;
    int64_t chunk = (int64_t)pipeline->checksum.chunk_size, partial = pipeline->sent % chunk;
    /* An append first fills the chunk that the file ended in. */
    int64_t room = partial ? chunk - partial : HD_MAX(PACKET_SIZE / chunk, 1) * chunk;
    room = HD_MIN(room, pipeline->lease->block_size - pipeline->sent);
    *len = left < 0 ? room : HD_MIN(room, left);
    return data_of(pipeline, prepare(pipeline, *len));
}

int hd_pipeline_send(hd_pipeline *pipeline, size_t len, hd_error *err)
{
    if (send_packet(pipeline, len, err) < 0)
        return -1;
    return pipeline->sent == pipeline->lease->block_size ? close_block(pipeline, err) : 0;
}

int hd_pipeline_keep_alive(hd_pipeline *pipeline, hd_error *err)
{
    hd_hdfs_lease_keep(pipeline->lease);
    if (!pipeline->link ||
        hd_clock_steady_ms() - pipeline->active_ms < hd_hdfs_lease_period_ms(pipeline->lease))
        return 0;
    unsigned char head[HEAD_SIZE];
    put_head(head, 0, HEARTBEAT, 0, 0);
    if (await_acks(pipeline, 0, err) < 0)
        return -1;
    return transmit(pipeline, (hd_bytes){head, sizeof head}, err) < 0 || take_ack(pipeline, err) < 0
               ? recover(pipeline, err)
               : 0;
}

int hd_pipeline_finish(hd_pipeline *pipeline, hd_error *err)
{
    if (pipeline->link && close_block(pipeline, err) < 0)
        return -1;
    return hd_hdfs_lease_complete(pipeline->lease,
                                  pipeline->located ? pipeline->located->block : NULL, err);
}
