/* Files that Hadoop itself wrote are read in tests/e2e/fs/test_kerberos.py. */
#include "unit.h"

#include "hadoop/tokens.h"

/* One token in each format: alias "a", then "id", "pw", "k" and "s". */
static const char writable[] = "HDTS\0\1\1a\2id\2pw\1k\1s";
static const char protobuf[] = "HDTS\1\x15\n\x13\n\1a\x12\x0e\n\2id\x12\2pw\x1a\1k\x22\1s";
static const hd_bytes samples[] = {{(const unsigned char *)writable, sizeof writable - 1},
                                   {(const unsigned char *)protobuf, sizeof protobuf - 1}};

static hd_error err;

TEST(both_formats_give_the_same_token)
{
    for (size_t i = 0; i < HD_COUNT(samples); i++) {
        HD_AUTO(tokens) hd_tokens tokens;
        assert_int_equal(hd_tokens_parse(samples[i].at, samples[i].len, &tokens, &err), 0);
        assert_int_equal(tokens.count, 1);
        HD_AUTO(text) char *text = hd_token_for_url(tokens.items, &err);
        assert_string_equal(text, "AmlkAnB3AWsBcw");
    }
}

TEST(a_long_part_has_a_length_of_several_bytes)
{
    char file[400] = "HDTS\0\1\0\x8e\x01\x2c";
    HD_AUTO(tokens) hd_tokens tokens;
    assert_int_equal(hd_tokens_parse(file, sizeof file, &tokens, &err), 0);
    assert_int_equal(tokens.items[0].identifier.len, 300);
    HD_AUTO(text) char *text = hd_token_for_url(tokens.items, &err);
    assert_memory_equal(text, "jgEsAAAA", 8);
}

TEST(a_file_that_is_cut_anywhere_is_refused)
{
    for (size_t i = 0; i < HD_COUNT(samples); i++) {
        for (size_t len = 0; len < samples[i].len; len++) {
            hd_tokens tokens;
            assert_int_equal(hd_tokens_parse(samples[i].at, len, &tokens, &err), -1);
        }
    }
}

TEST(no_damage_leads_outside_the_file)
{
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        hd_bytes sample = samples[round % 2];
        HD_AUTO(memory)
        unsigned char *file = memcpy(hd_alloc(sample.len, 1), sample.at, sample.len);
        for (int changes = 0; changes < 2; changes++)
            file[5 + rand_r(&seed) % (sample.len - 5)] = rand_r(&seed);
        HD_AUTO(tokens) hd_tokens tokens;
        hd_tokens_parse(file, sample.len, &tokens, &err);
        for (size_t i = 0; i < tokens.count; i++) {
            hd_bytes last = tokens.items[i].service;
            assert_true(!last.len || (last.at > file && last.at + last.len <= file + sample.len));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_formats_give_the_same_token),
        cmocka_unit_test(a_long_part_has_a_length_of_several_bytes),
        cmocka_unit_test(a_file_that_is_cut_anywhere_is_refused),
        cmocka_unit_test(no_damage_leads_outside_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
