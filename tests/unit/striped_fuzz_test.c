/* Seeded erasure-coded groups are read from DataNodes that fail. The block reader is a stand-in,
 * and the parity is computed here, without ISA-L. */
#include "fuzz.h"

#include "fs/driver.h"
#include "fs/hdfs/block_reader.h"
#include "fs/hdfs/datanode.h"
#include "fs/hdfs/erasure.h"
#include "fs/hdfs/striped_reader.h"

enum { UNITS = HD_ERASURE_MOST_UNITS, LARGEST_CELL = 96, STRIPES = 4, FIRST_ID = 1024 };

static struct {
    unsigned char content[UNITS * LARGEST_CELL * STRIPES], blocks[UNITS][LARGEST_CELL * STRIPES];
    int64_t sizes[UNITS];
    int64_t fails_at[2 * UNITS]; /* for each DataNode, the offset that it cannot read; or -1 */
    bool has_failed[2 * UNITS];
    int64_t bytes_read;
} cluster;

struct hd_block_reader {
    int unit;
    int64_t at, end, fails_at;
    unsigned char packet[LARGEST_CELL];
};

hd_block_reader *hd_block_reader_open(hd_hdfs *hdfs, const Hd__Hdfs__Node *node,
                                      const Hd__Hdfs__Block *block, const Hd__Hdfs__Token *token,
                                      int64_t offset, int64_t length, hd_error *err)
{
    (void)hdfs, (void)token;
    uint64_t unit = block->id - FIRST_ID;
    int64_t fails_at = cluster.fails_at[node->id->transfer_port % HD_COUNT(cluster.fails_at)];
    assert_true(offset >= 0 && length > 0 && offset + length <= block->size);
    if (unit >= UNITS || block->size != cluster.sizes[unit] || fails_at == 0) {
        hd_fs_fail_as(err, EAGAIN, NULL, "no such replica");
        return NULL;
    }
    hd_block_reader *reader = HD_NEW(hd_block_reader);
    *reader = (hd_block_reader){(int)unit, offset, offset + length, fails_at};
    return reader;
}

ssize_t hd_block_reader_next(hd_block_reader *reader, unsigned char **bytes, hd_error *err)
{
    int64_t most = 1 + (int64_t)random_below(sizeof reader->packet);
    int64_t len = HD_MIN(most, reader->end - reader->at);
    if (reader->at <= reader->fails_at && reader->fails_at < reader->at + len)
        return hd_fs_fail_as(err, EBADMSG, NULL, "a checksum is wrong");
    *bytes = memcpy(reader->packet, cluster.blocks[reader->unit] + reader->at, len);
    reader->at += len;
    cluster.bytes_read += len;
    return len;
}

void hd_block_reader_free(hd_block_reader *reader)
{
    free(reader);
}

bool hd_datanode_has_failed(const Hd__Hdfs__Node *node)
{
    return cluster.has_failed[node->id->transfer_port % HD_COUNT(cluster.has_failed)];
}

void hd_datanode_note_failure(const Hd__Hdfs__Node *node)
{
    cluster.has_failed[node->id->transfer_port % HD_COUNT(cluster.has_failed)] = true;
}

/* In the field of 256 elements that Hadoop uses. */
static unsigned times(unsigned a, unsigned b)
{
    unsigned product = 0;
    for (; b; b >>= 1, a = a << 1 ^ (a & 0x80 ? 0x11d : 0))
        product ^= b & 1 ? a : 0;
    return product;
}

static unsigned inverse(unsigned a)
{
    unsigned b = 1;
    while (times(a, b) != 1)
        b++;
    return b;
}

typedef struct {
    Hd__Hdfs__Schema schema;
    Hd__Hdfs__Striping striping;
    Hd__Hdfs__Block block;
    Hd__Hdfs__Located located;
    Hd__Hdfs__Token token, *tokens[2 * UNITS];
    Hd__Hdfs__NodeId ids[2 * UNITS];
    Hd__Hdfs__Node nodes[2 * UNITS], *node_list[2 * UNITS];
    unsigned char indices[2 * UNITS];
} group;

static void fill_blocks(size_t data, size_t parity, size_t cell, size_t size, bool is_xor)
{
    memset(&cluster, 0, sizeof cluster);
    for (size_t at = 0; at < size; at++) {
        size_t unit = at / cell % data;
        cluster.blocks[unit][cluster.sizes[unit]++] = cluster.content[at] = random_below(256);
    }
    for (size_t row = data; row < data + parity; row++) {
        cluster.sizes[row] = cluster.sizes[0];
        for (size_t unit = 0; unit < data; unit++) {
            unsigned factor = is_xor ? 1 : inverse(row ^ unit);
            for (int64_t at = 0; at < cluster.sizes[unit]; at++)
                cluster.blocks[row][at] ^= times(cluster.blocks[unit][at], factor);
        }
    }
}

static void add_location(group *made, size_t unit, int64_t fails_at)
{
    size_t i = made->located.n_nodes++;
    made->located.n_stripe_tokens = made->located.stripe_indices.len = i + 1;
    made->ids[i] = (Hd__Hdfs__NodeId){PROTOBUF_C_MESSAGE_INIT(&hd__hdfs__node_id__descriptor), "",
                                      "", "", (uint32_t)i};
    made->nodes[i] =
        (Hd__Hdfs__Node){PROTOBUF_C_MESSAGE_INIT(&hd__hdfs__node__descriptor), &made->ids[i]};
    made->node_list[i] = &made->nodes[i];
    made->tokens[i] = &made->token;
    made->indices[i] = unit;
    cluster.fails_at[i] = fails_at;
}

static int64_t failing_offset(size_t unit)
{
    return (int64_t)random_below(cluster.sizes[unit] + 1) * (int64_t)random_below(2);
}

/* Returns whether enough units are sound. */
static bool make_group(group *made, bool may_fail)
{
    bool is_xor = random_below(4) == 0;
    size_t data = 1 + random_below(10), parity = is_xor ? 1 : 1 + random_below(4);
    size_t cell = 1 + random_below(LARGEST_CELL), size = 1 + random_below(data * cell * STRIPES);
    fill_blocks(data, parity, cell, size, is_xor);
    *made = (group){HD__HDFS__SCHEMA__INIT, HD__HDFS__STRIPING__INIT, HD__HDFS__BLOCK__INIT,
                    HD__HDFS__LOCATED__INIT, HD__HDFS__TOKEN__INIT};
    made->schema.codec = is_xor ? "xor" : "rs";
    made->schema.data_units = data;
    made->schema.parity_units = parity;
    made->striping.schema = &made->schema;
    made->striping.has_cell_size = made->block.has_size = made->located.has_stripe_indices = true;
    made->striping.cell_size = cell;
    made->block.id = FIRST_ID;
    made->block.size = (int64_t)size;
    made->located.block = &made->block;
    made->located.token = &made->token;
    made->located.nodes = made->node_list;
    made->located.stripe_tokens = made->tokens;
    made->located.stripe_indices.data = made->indices;
    size_t lost = 0, first = random_below(data + parity);
    for (size_t turn = 0; turn < data + parity; turn++) {
        size_t unit = (first + turn) % (data + parity);
        bool is_lost = may_fail && random_below(data + parity) <= parity;
        lost += is_lost && cluster.sizes[unit];
        if (may_fail && random_below(3) == 0)
            add_location(made, unit, failing_offset(unit));
        if (!is_lost && cluster.sizes[unit])
            add_location(made, unit, -1);
        cluster.has_failed[random_below(data + parity)] = may_fail && random_below(4) == 0;
    }
    return lost <= parity;
}

/* Returns whether the whole range came. Whatever came must be right, if the group is. */
static bool read_range(const Hd__Hdfs__Striping *striping, const Hd__Hdfs__Located *located,
                       int64_t at, int64_t end, bool is_sound)
{
    hd_error err;
    HD_AUTO(striped_reader)
    hd_striped_reader *reader = hd_striped_reader_open(NULL, striping, located, at, end - at, &err);
    unsigned char *bytes;
    ssize_t got = -1;
    for (; reader && (got = hd_striped_reader_next(reader, &bytes, &err)) > 0; at += got) {
        assert_true(at + got <= end);
        if (is_sound && memcmp(bytes, cluster.content + at, got) != 0)
            fail_msg("seed %d: wrong bytes at %d", (int)seed, (int)at);
        memset(bytes, 0xee, got); /* as decryption would change them */
    }
    assert_true(got < 0 ? *err.text : at == end);
    return got == 0;
}

static void choose_range(int64_t size, int64_t *at, int64_t *end)
{
    *at = random_below(3) ? (int64_t)random_below(size) : 0;
    *end = random_below(3) ? *at + 1 + (int64_t)random_below(size - *at) : size;
}

TEST(a_sound_group_costs_only_the_bytes_that_are_asked_for)
{
    for (group made; next_seed();) {
        make_group(&made, false);
        int64_t at, end;
        choose_range(made.block.size, &at, &end);
        assert_true(read_range(&made.striping, &made.located, at, end, true));
        assert_int_equal(cluster.bytes_read, end - at);
    }
}

TEST(lost_units_are_decoded_or_the_read_fails)
{
    uint64_t whole = 0;
    for (group made; next_seed();) {
        bool has_enough = make_group(&made, true);
        int64_t at, end;
        choose_range(made.block.size, &at, &end);
        bool is_whole = read_range(&made.striping, &made.located, at, end, true);
        if (has_enough && !is_whole)
            fail_msg("seed %d: enough units were sound", (int)seed);
        whole += is_whole;
    }
    assert_both_outcomes(whole);
}

static void *damaged(const ProtobufCMessage *message)
{
    HD_AUTO(packet) hd_packet packed = {0};
    protobuf_c_message_pack(message,
                            hd_put_room(&packed, protobuf_c_message_get_packed_size(message)));
    if (random_below(2))
        mutate(&packed);
    return protobuf_c_message_unpack(message->descriptor, NULL, packed.len, packed.at);
}

TEST(damaged_descriptions_do_no_harm)
{
    uint64_t whole = 0;
    for (group made; next_seed();) {
        make_group(&made, true);
        made.block.pool = "";
        HD_AUTO(proto) Hd__Hdfs__Striping *striping = damaged(&made.striping.base);
        HD_AUTO(proto) Hd__Hdfs__Located *located = damaged(&made.located.base);
        if (striping && located && located->block->size > 0)
            whole += read_range(striping, located, 0, HD_MIN(located->block->size, 4096), false);
    }
    assert_both_outcomes(whole);
}

TEST(a_codec_that_is_not_known_is_refused_by_name)
{
    hd_erasure_policy policy;
    hd_error err;
    Hd__Hdfs__Striping striping = HD__HDFS__STRIPING__INIT;
    striping.id = 3;
    assert_int_equal(hd_erasure_policy_of(&striping, &policy, &err), 0);
    assert_int_equal(hd_erasure_decode(&policy, (bool[UNITS]){0}, NULL, 1, &err), -1);
    assert_contains(err.text, "rs-legacy");
    striping.id = 64;
    assert_int_equal(hd_erasure_policy_of(&striping, &policy, &err), -1);
    assert_int_equal(err.cause, ENOTSUP);
}

int main(int argc, char **argv)
{
    choose_seeds(argc, argv, 2000);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_group_costs_only_the_bytes_that_are_asked_for),
        cmocka_unit_test(lost_units_are_decoded_or_the_read_fails),
        cmocka_unit_test(damaged_descriptions_do_no_harm),
        cmocka_unit_test(a_codec_that_is_not_known_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
