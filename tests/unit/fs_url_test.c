#include "unit.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "fs/mode.h"
#include "fs/url.h"

static hd_error err;

TEST(urls_are_taken_apart)
{
    static const char *const cases[][4] = {
        {"data/a:b", "file", "", "data/a:b"},
        {"12:30/log", "file", "", "12:30/log"},
        {"file:/a/../b", "file", "", "/a/../b"},
        {"FILE://localhost/a%20b", "file", "", "/a%20b"},
        {"hdfs:/a//b/", "hdfs", "", "/a/b"},
        {"hdfs:///a/..", "hdfs", "", "/"},
        {"HDFS://Host:8020", "hdfs", "Host:8020", "/"},
        {"hdfs://[::1]:8020/me@work", "hdfs", "[::1]:8020", "/me@work"},
        {"hdfs://ns/a/./b/../../../c?d#e", "hdfs", "ns", "/c?d#e"},
        {"https://me:pw@host/a//b?c", "https", "me:pw@host", "/a//b?c"},
    };
    for (size_t i = 0; i < HD_COUNT(cases); i++) {
        HD_AUTO(url) hd_url url = {0};
        assert_int_equal(hd_url_parse(cases[i][0], &url, &err), 0);
        assert_string_equal(url.scheme, cases[i][1]);
        assert_string_equal(url.authority, cases[i][2]);
        assert_string_equal(url.path, cases[i][3]);
    }
}

TEST(a_bad_url_is_refused_with_a_hint)
{
    static const char *const cases[] = {"",           "file://",      "s3://a b/c",
                                        "s3://b?x/c", "s3://k:s@b/c", "hdfs:///\xff"};
    for (size_t i = 0; i < HD_COUNT(cases); i++) {
        hd_url url;
        assert_int_equal(hd_url_parse(cases[i], &url, &err), -1);
        assert_int_equal(err.status, HD_EXIT_USAGE);
        assert_true(err.hint[0]);
    }
}

TEST(secrets_are_not_shown)
{
    static const char *const cases[][2] = {
        {"s3a://key:se/cret@bucket/a?b", "s3a://***@bucket/a?b"},
        {"https://token@host:1/a?sig=x", "https://***@host:1/a?***"},
        {"hdfs://host:8020/me@work", "hdfs://host:8020/me@work"},
    };
    for (size_t i = 0; i < HD_COUNT(cases); i++) {
        HD_AUTO(text) char *shown = hd_url_shown(cases[i][0]);
        assert_string_equal(shown, cases[i][1]);
    }
}

TEST(any_name_survives_encoding)
{
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        char name[12] = {0};
        for (size_t i = 0; i + 1 < sizeof name; i++)
            name[i] =
                (char)(rand_r(&seed) % 2 ? "%+2F/ "[rand_r(&seed) % 6] : rand_r(&seed) % 255 + 1);
        HD_AUTO(text) char *encoded = hd_url_encode(name, false);
        HD_AUTO(text) char *decoded = hd_url_decode(encoded, true);
        assert_null(strpbrk(encoded, "/+?#&= \r\n"));
        assert_string_equal(decoded, name);
    }
}

TEST(modes_are_read_as_chmod_reads_them)
{
    static const struct {
        const char *text;
        int before, after;
    } cases[] = {
        {"0750", 0644, 0750}, {"+x", 0644, 0755},  {"go-rw,u=r", 0766, 0400},
        {"a+X", 0644, 0644},  {"a+X", 0744, 0755}, {"o+t-w", 0777, 01775},
        {"g=", 0777, 0707},   {"", 0, -1},         {"8", 0, -1},
        {"u", 0, -1},         {"u+x,", 0, -1},     {"17777", 0, -1},
    };
    for (size_t i = 0; i < HD_COUNT(cases); i++)
        assert_int_equal(hd_mode_apply(cases[i].text, cases[i].before, false, &err),
                         cases[i].after);
}

TEST(the_times_of_aws_are_read)
{
    assert_int_equal(hd_clock_parse_utc_ms("2001-09-09T01:46:40.123Z"), 1000000000123);
    assert_int_equal(hd_clock_parse_utc_ms("2001-09-09T03:46:40+02:00"), 1000000000000);
    assert_int_equal(hd_clock_parse_utc_ms("yesterday"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_are_taken_apart),
        cmocka_unit_test(a_bad_url_is_refused_with_a_hint),
        cmocka_unit_test(secrets_are_not_shown),
        cmocka_unit_test(any_name_survives_encoding),
        cmocka_unit_test(modes_are_read_as_chmod_reads_them),
        cmocka_unit_test(the_times_of_aws_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
