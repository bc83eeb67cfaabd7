/* Feeds mutations of sound input to all that reads a DataNode's bytes. The sanitizers judge most of
 * it. What a reader gives out must be right, whatever it was sent. */
#include "fuzz.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "base/file.h"
#include "fs/hdfs/block_reader.h"
#include "fs/hdfs/checksum.h"
#include "fs/hdfs/datanode.h"
#include "fs/hdfs/handshake.h"

enum { BLOCK_SIZE = 3000 };
static hd_error err;
static unsigned char content[BLOCK_SIZE];

static uint32_t crc_by_bits(hd_checksum_type type, const unsigned char *data, size_t len)
{
    uint32_t crc = UINT32_MAX, polynomial = type == HD_CHECKSUM_CRC32 ? 0xedb88320 : 0x82f63b78;
    for (size_t bit = 0; bit < 8 * len; bit++)
        crc = crc >> 1 ^ ((crc ^ data[bit / 8] >> bit % 8) & 1 ? polynomial : 0);
    return ~crc;
}

TEST(checksums_are_the_standard_ones)
{
    assert_int_equal(crc_by_bits(HD_CHECKSUM_CRC32, (const unsigned char *)"123456789", 9),
                     0xcbf43926);
    assert_int_equal(crc_by_bits(HD_CHECKSUM_CRC32C, (const unsigned char *)"123456789", 9),
                     0xe3069283);
    while (next_seed()) {
        if (seed % 16)
            continue;
        hd_checksum checksum = {1 + random_below(2), (1 + random_below(64)) << 3 * random_below(2)};
        size_t start = random_below(8), len = 1 + random_below(BLOCK_SIZE - start);
        size_t size = hd_checksum_size(checksum, len);
        HD_AUTO(memory) unsigned char *sums = hd_alloc(size, 1);
        hd_checksum_compute(checksum, content + start, len, sums);
        hd_bytes rest = {sums, size};
        for (uint64_t done = 0, sum; done < len; done += checksum.chunk_size) {
            assert_true(hd_take_number(&rest, 4, &sum));
            assert_int_equal(sum, crc_by_bits(checksum.type, content + start + done,
                                              HD_MIN(checksum.chunk_size, len - done)));
        }
        assert_true(hd_checksum_verify(checksum, content + start, len, sums));
        sums[random_below(size)] ^= 1 << random_below(8);
        assert_false(hd_checksum_verify(checksum, content + start, len, sums));
    }
}

static void put_damaged(hd_packet *out, hd_packet *part)
{
    if (!random_below(8))
        mutate(part);
    hd_put_bytes(out, hd_packet_bytes(part));
}

/* Our end of a connection on which the DataNode has said all this, and will say no more. */
static hd_data_link *link_saying(const hd_packet *script, int *server)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(hd_write_all(ends[1], script->at, script->len), 0);
    shutdown(*server = ends[1], SHUT_WR);
    return hd_data_link_new(ends[0], 60000);
}

static void put_packet(hd_packet *out, hd_checksum checksum, size_t offset, size_t len)
{
    Hd__Datanode__Packet header = HD__DATANODE__PACKET__INIT;
    header.offset = (int64_t)offset;
    header.len = (int32_t)len;
    header.is_last = !len;
    size_t sums_len = hd_checksum_size(checksum, len);
    size_t header_len = hd__datanode__packet__get_packed_size(&header);
    HD_AUTO(packet) hd_packet head = {0}, body = {0};
    hd_put_number(&head, 4, 4 + sums_len + len);
    hd_put_number(&head, 2, header_len);
    hd__datanode__packet__pack(&header, hd_put_room(&head, header_len));
    hd_checksum_compute(checksum, content + offset, len, hd_put_room(&body, sums_len));
    hd_put_bytes(&body, (hd_bytes){content + offset, len});
    put_damaged(out, &head);
    put_damaged(out, &body);
}

static void put_block(hd_packet *out, size_t offset, size_t end)
{
    hd_checksum checksum = {1 + random_below(2), 64 + random_below(449)};
    size_t chunk = checksum.chunk_size, at = offset / chunk * chunk;
    Hd__Datanode__Checksum kind = HD__DATANODE__CHECKSUM__INIT;
    kind.type = checksum.type;
    kind.chunk_size = chunk;
    Hd__Datanode__ReadStart start = HD__DATANODE__READ_START__INIT;
    start.checksum = &kind;
    start.offset = (int64_t)at;
    Hd__Datanode__Response response = HD__DATANODE__RESPONSE__INIT;
    response.start = &start;
    HD_AUTO(packet) hd_packet first = {0};
    hd_put_message(&first, &response.base);
    put_damaged(out, &first);
    end = HD_MIN((end + chunk - 1) / chunk * chunk, BLOCK_SIZE);
    for (size_t len = 1; len; at += len) {
        size_t most = chunk * (1 + random_below(8));
        len = HD_MIN(most, end - at);
        put_packet(out, checksum, at, len);
    }
}

TEST(a_reader_gives_the_right_bytes_or_fails)
{
    /* It has no NameNode, so a second connection fails before anything is contacted. */
    hd_hdfs hdfs = {.service = &(hd_hdfs_service){0}};
    Hd__Hdfs__NodeId id = HD__HDFS__NODE_ID__INIT;
    id.ip = "127.0.0.1";
    Hd__Hdfs__Node node = HD__HDFS__NODE__INIT;
    node.id = &id;
    Hd__Hdfs__Block block = HD__HDFS__BLOCK__INIT;
    block.pool = "pool";
    const Hd__Hdfs__Token token = HD__HDFS__TOKEN__INIT;
    HD_AUTO(text) char *address = hd_datanode_address(&hdfs, &node);
    uint64_t whole = 0;
    while (next_seed()) {
        size_t at = random_below(BLOCK_SIZE), end = at + 1 + random_below(BLOCK_SIZE - at);
        HD_AUTO(packet) hd_packet script = {0};
        put_block(&script, at, end);
        HD_AUTO(fd) int server = -1;
        hd_datanode_keep(address, link_saying(&script, &server));
        hd_block_reader *reader = hd_block_reader_open(&hdfs, &node, &block, &token, (int64_t)at,
                                                       (int64_t)(end - at), &err);
        unsigned char *bytes;
        ssize_t len = -1;
        for (; reader && (len = hd_block_reader_next(reader, &bytes, &err)) > 0; at += len)
            if (at + len > end || memcmp(bytes, content + at, len) != 0)
                fail_msg("seed %" PRIu64 ": wrong bytes", seed);
        if (len == 0 && at != end)
            fail_msg("seed %" PRIu64 ": an early end", seed);
        whole += len == 0;
        hd_block_reader_free(reader);
        hd_data_link_free(hd_datanode_reuse(address));
    }
    assert_both_outcomes(whole);
}

/* A mechanism that believes anything, so that what follows a proof is reached. */
static int believe(hd_mechanism *self, hd_bytes challenge, hd_packet *response, hd_error *problem)
{
    (void)problem;
    self->complete = hd_bytes_are(challenge, "proof");
    hd_put_bytes(response, challenge);
    return 0;
}

static int copy_through(hd_mechanism *self, hd_bytes in, hd_packet *out, hd_error *problem)
{
    (void)self, (void)problem;
    hd_put_bytes(out, in);
    return 0;
}

static void free_mechanism(hd_mechanism *self)
{
    free(self);
}

static void put_sasl(hd_packet *out, const char *payload, Hd__Datanode__Cipher *cipher)
{
    Hd__Datanode__Sasl message = HD__DATANODE__SASL__INIT;
    message.has_payload = true;
    message.payload = hd_bytes_to_proto(hd_bytes_of(payload));
    message.n_ciphers = cipher != NULL;
    message.ciphers = &cipher;
    HD_AUTO(packet) hd_packet packed = {0};
    hd_put_message(&packed, &message.base);
    put_damaged(out, &packed);
}

TEST(handshakes)
{
    Hd__Datanode__Cipher aes = HD__DATANODE__CIPHER__INIT;
    aes.suite = 2;
    aes.has_in_key = aes.has_in_iv = aes.has_out_key = aes.has_out_iv = true;
    aes.in_key = aes.in_iv = aes.out_key = aes.out_iv = hd_bytes_to_proto((hd_bytes){content, 16});
    uint64_t agreed = 0;
    while (next_seed()) {
        HD_AUTO(packet) hd_packet script = {0};
        put_sasl(&script, "challenge", NULL);
        put_sasl(&script, "proof", random_below(2) ? &aes : NULL);
        HD_AUTO(fd) int server = -1;
        HD_AUTO(data_link) hd_data_link *link = link_saying(&script, &server);
        hd_protection level = 1 << random_below(3);
        hd_mechanism *mechanism = HD_NEW(hd_mechanism);
        *mechanism = (hd_mechanism){believe,        copy_through,        copy_through,
                                    free_mechanism, .protection = level, .most_plain = 100};
        if (hd_handshake(link, mechanism, &err) < 0)
            continue;
        agreed++;
        assert_int_equal(link->layer || (link->encrypting && link->decrypting),
                         level != HD_AUTHENTICATION);
    }
    assert_both_outcomes(agreed);
}

TEST(messages_split_across_wraps)
{
    uint64_t taken = 0;
    while (next_seed()) {
        Hd__Datanode__Ack ack = HD__DATANODE__ACK__INIT;
        ack.n_statuses = 3;
        ack.statuses = (int32_t[]){0, 0, 1};
        HD_AUTO(packet) hd_packet plain = {0}, script = {0};
        hd_put_message(&plain, &ack.base);
        for (hd_bytes rest = hd_packet_bytes(&plain), part; rest.len;) {
            HD_AUTO(packet) hd_packet wrapped = {0};
            if (!hd_take_bytes(&rest, random_below(6), &part))
                continue;
            hd_put_number(&wrapped, 4, part.len);
            hd_put_bytes(&wrapped, part);
            put_damaged(&script, &wrapped);
        }
        HD_AUTO(fd) int server = -1;
        HD_AUTO(data_link) hd_data_link *link = link_saying(&script, &server);
        link->layer = HD_NEW(hd_mechanism);
        *link->layer = (hd_mechanism){.unwrap = copy_through, .free = free_mechanism};
        HD_AUTO(proto) void *message = hd_data_link_take_message(link, ack.base.descriptor, &err);
        taken += message != NULL;
    }
    assert_both_outcomes(taken);
}

int main(int argc, char **argv)
{
    choose_seeds(argc, argv, 4000);
    for (size_t i = 0; i < sizeof content; i++)
        content[i] = random_below(256);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksums_are_the_standard_ones),
        cmocka_unit_test(a_reader_gives_the_right_bytes_or_fails),
        cmocka_unit_test(handshakes),
        cmocka_unit_test(messages_split_across_wraps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
