#include "fs/hdfs/block_reader.h"

#include <inttypes.h>

#include "fs/driver.h"
#include "fs/hdfs/checksum.h"
#include "fs/hdfs/datanode.h"

/* Hadoop's own limit. */
enum { LARGEST_PACKET = 16 << 20, LENGTHS_SIZE = 6 };

struct hd_block_reader {
    char *address;
    hd_data_link *link; /* NULL after a failure */
    hd_checksum checksum;
    /* Offsets in the block. Packets hold whole chunks, so they may start early and end late. */
    int64_t wanted, end, next_packet;
};

static int start(hd_hdfs *hdfs, hd_block_reader *reader, const Hd__Datanode__Read *request,
                 hd_error *err)
{
    HD_AUTO(proto)
    Hd__Datanode__Response *response =
        hd_datanode_ask(hdfs, reader->link, HD_DATANODE_READ, &request->base, err);
    if (!response || response->status != HD_DATANODE_SUCCESS)
        return -1;
    const Hd__Datanode__ReadStart *first = response->start;
    if (!first ||
        !hd_checksum_from(first->checksum->type, first->checksum->chunk_size, &reader->checksum) ||
        first->offset < 0 || first->offset > reader->wanted ||
        reader->wanted - first->offset >= first->checksum->chunk_size)
        return hd_data_link_refuse_reply(err);
    reader->next_packet = first->offset;
    return 0;
}

static int fail_at(hd_block_reader *reader, hd_error *err)
{
    hd_data_link_free(HD_TAKE(reader->link));
    return err->cause == EINTR ? -1 : hd_wrap(err, "DataNode %s", reader->address);
}

hd_block_reader *hd_block_reader_open(hd_hdfs *hdfs, const Hd__Hdfs__Node *node,
                                      const Hd__Hdfs__Block *block, const Hd__Hdfs__Token *token,
                                      int64_t offset, int64_t length, hd_error *err)
{
    HD_AUTO(block_reader) hd_block_reader *reader = HD_NEW(hd_block_reader);
    *reader = (hd_block_reader){hd_datanode_address(hdfs, node), .wanted = offset,
                                .end = offset + length};
    Hd__Datanode__Access access = HD__DATANODE__ACCESS__INIT;
    access.block = (Hd__Hdfs__Block *)block;
    access.token = (Hd__Hdfs__Token *)token;
    Hd__Datanode__Operation operation = HD__DATANODE__OPERATION__INIT;
    operation.access = &access;
    operation.client = "howdah";
    Hd__Datanode__Read request = HD__DATANODE__READ__INIT;
    request.operation = &operation;
    request.offset = offset;
    request.length = length;
    if ((reader->link = hd_datanode_reuse(reader->address)) &&
        start(hdfs, reader, &request, err) == 0)
        return HD_TAKE(reader);
    hd_data_link_free(reader->link);
    if ((reader->link = hd_datanode_connect(hdfs, node, token, err)) &&
        start(hdfs, reader, &request, err) == 0)
        return HD_TAKE(reader);
    fail_at(reader, err);
    return NULL;
}

/* A packet is two lengths, a header, the checksums and the data. Returns the data's length. */
static ssize_t take_packet(hd_block_reader *reader, unsigned char **data, hd_error *err)
{
    hd_bytes lengths = {hd_data_link_take(reader->link, LENGTHS_SIZE, err), LENGTHS_SIZE};
    uint64_t payload = 0, header_len = 0; /* the first counts its own four bytes */
    if (!lengths.at)
        return -1;
    hd_take_number(&lengths, 4, &payload);
    hd_take_number(&lengths, 2, &header_len);
    if (payload < 4 || payload > LARGEST_PACKET)
        return hd_data_link_refuse_reply(err);
    unsigned char *body = hd_data_link_take(reader->link, header_len + payload - 4, err);
    if (!body)
        return -1;
    HD_AUTO(proto)
    Hd__Datanode__Packet *header = hd__datanode__packet__unpack(NULL, header_len, body);
    if (!header || header->len < 0 || header->is_last != (header->len == 0) ||
        (header->len && header->offset != reader->next_packet) ||
        header->len > INT64_MAX - reader->next_packet ||
        hd_checksum_size(reader->checksum, header->len) + header->len != payload - 4)
        return hd_data_link_refuse_reply(err);
    *data = body + header_len + hd_checksum_size(reader->checksum, header->len);
    if (!hd_checksum_verify(reader->checksum, *data, header->len, body + header_len))
        return hd_fs_fail_as(err, EBADMSG, NULL,
                             "its replica has a wrong checksum after byte %" PRId64,
                             reader->next_packet);
    reader->next_packet += header->len;
    return header->len;
}

ssize_t hd_block_reader_next(hd_block_reader *reader, unsigned char **bytes, hd_error *err)
{
    while (reader->wanted < reader->end) {
        int64_t from = reader->next_packet;
        ssize_t len = take_packet(reader, bytes, err);
        if (len == 0)
            hd_fs_fail_as(err, EAGAIN, NULL, "its replica is too short");
        if (len <= 0)
            return fail_at(reader, err);
        int64_t count = HD_MIN(reader->next_packet, reader->end) - reader->wanted;
        if (count > 0) {
            *bytes += reader->wanted - from;
            reader->wanted += count;
            return count;
        }
    }
    return 0;
}

/* An empty packet follows the data. A DataNode that is then told all was well takes another
 * operation. */
static bool finish(hd_block_reader *reader)
{
    Hd__Datanode__Response status = HD__DATANODE__RESPONSE__INIT;
    status.status = HD_DATANODE_CHECKSUM_OK;
    unsigned char *rest;
    hd_error ignored;
    return reader->wanted == reader->end && take_packet(reader, &rest, &ignored) == 0 &&
           hd_data_link_send_message(reader->link, (hd_bytes){0}, &status.base, &ignored) == 0;
}

void hd_block_reader_free(hd_block_reader *reader)
{
    if (!reader)
        return;
    if (reader->link && finish(reader))
        hd_datanode_keep(reader->address, reader->link);
    else
        hd_data_link_free(reader->link);
    free(reader->address);
    free(reader);
}
