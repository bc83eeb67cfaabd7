#include "base/digest.h"
#include "unit.h"

/* From FIPS 180-2, appendix B.1. */
static const char abc[] = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

TEST(pieces_give_the_digest_of_the_whole)
{
    hd_error err;
    hd_digest digest;
    assert_int_equal(hd_digest_of("abc", 3, &digest, &err), 0);
    assert_string_equal(digest.hex, abc);

    HD_AUTO(hasher) hd_hasher *hasher = hd_hasher_new(&err);
    for (int round = 0; round < 2; round++) {
        hd_hasher_add(hasher, "a", 1);
        hd_hasher_add(hasher, "bc", 2);
        digest = hd_hasher_finish(hasher);
        assert_string_equal(digest.hex, abc);
    }
}

TEST(only_64_hex_digits_are_a_digest)
{
    assert_true(hd_digest_is_valid(abc));
    assert_false(hd_digest_is_valid(abc + 1));
    assert_false(hd_digest_is_valid("../../etc"));
    assert_false(hd_digest_is_valid(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_give_the_digest_of_the_whole),
        cmocka_unit_test(only_64_hex_digits_are_a_digest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
