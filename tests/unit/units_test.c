#include "base/units.h"

#include "base/memory.h"
#include "base/text.h"
#include "unit.h"

typedef struct {
    const char *text;
    int64_t value; /* -1 if it must be refused */
} example;

TEST(sizes_are_read_as_people_write_them)
{
    static const example examples[] = {
        {"4g", 4 * HD_GIB},
        {"4 GiB", 4 * HD_GIB},
        {"4096", 4 * HD_GIB},
        {"4GB", 4 * HD_GIB},
        {"4Gi", 4 * HD_GIB},
        {" 1.5g ", 1536 * HD_MIB},
        {".5t", 512 * HD_GIB},
        {"4\xc2\xa0G", 4 * HD_GIB},
        {"100b", 100},
        {"", -1},
        {"g", -1},
        {"-4g", -1},
        {"4 gigs", -1},
        {"1,5g", -1},
        {"4,096", -1},
        {"1e3", -1},
        {"0x10", -1},
        {"4g4", -1},
        {"1.2.3", -1},
        {"99999999999t", -1},
        {"nan", -1},
    };
    for (size_t i = 0; i < HD_COUNT(examples); i++) {
        int64_t bytes = -1;
        hd_error err;
        if (hd_parse_size(examples[i].text, HD_MIB, &bytes, &err) < 0)
            assert_contains(err.hint, "4g");
        if (bytes != examples[i].value)
            fail_msg("\"%s\" gave %lld", examples[i].text, (long long)bytes);
    }
}

TEST(durations_are_read_as_people_write_them)
{
    static const example examples[] = {
        {"90s", 90000},
        {"90", 90000},
        {"2h", 7200000},
        {"1h30m", 5400000},
        {"1h 30 min", 5400000},
        {"01:30:00", 5400000},
        {"250ms", 250},
        {"0.5", 500},
        {"1.5 days", 129600000},
        {"0", 0},
        {"0.0001", 1},
        {"1h30", -1},
        {"10:00", -1},
        {"1:99:00", -1},
        {"-1", -1},
        {"soon", -1},
        {"", -1},
        {"5 fortnights", -1},
        {"99999d", -1},
    };
    for (size_t i = 0; i < HD_COUNT(examples); i++) {
        int64_t ms = -1;
        hd_error err;
        hd_parse_duration(examples[i].text, &ms, &err);
        if (ms != examples[i].value)
            fail_msg("\"%s\" gave %lld", examples[i].text, (long long)ms);
    }
}

TEST(any_bytes_become_valid_harmless_text)
{
    uint32_t random = 1;
    for (int round = 0; round < 20000; round++) {
        char bytes[8];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)((random = random * 1664525 + 1013904223) >> 24);
        HD_AUTO(text) char *text = hd_text_printable(bytes, sizeof bytes);
        assert_true(hd_text_is_utf8(text, strlen(text)));
        assert_null(strpbrk(text, "\033\r\a"));
    }
    const char coloured[] = "\033[1;31mna\xc3\xafve\033[0m \xed\xa0\x80";
    HD_AUTO(text) char *plain = hd_text_printable(coloured, strlen(coloured));
    assert_string_equal(plain, "na\xc3\xafve \xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_write_them),
        cmocka_unit_test(durations_are_read_as_people_write_them),
        cmocka_unit_test(any_bytes_become_valid_harmless_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
