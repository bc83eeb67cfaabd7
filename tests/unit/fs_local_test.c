#include "folder.h"

#include <errno.h>

#include "base/units.h"
#include "fs/fs.h"

static hd_error err;

static void assert_content(const char *url, const char *expected)
{
    HD_AUTO(text) char *content = hd_fs_load(url, 100, NULL, &err);
    assert_non_null(content);
    assert_string_equal(content, expected);
}

TEST(a_private_file_gets_private_parents)
{
    assert_int_equal(hd_fs_save("a/b/c", "text", 4, 0600, &err), 0);
    hd_fs_entry entry;
    assert_int_equal(hd_fs_stat("a", &entry, &err), 0);
    assert_int_equal(entry.mode, 0700);
    assert_content("a/b/c", "text");
}

TEST(load_stops_at_its_limit)
{
    assert_int_equal(hd_fs_save("file", "12345", 5, 0666, &err), 0);
    assert_null(hd_fs_load("file", 4, NULL, &err));
    assert_int_equal(err.cause, EFBIG);
    assert_null(hd_fs_load("missing", 4, NULL, &err));
    assert_int_equal(err.cause, ENOENT);
}

TEST(a_large_file_replaces_the_old_one_and_leaves_no_draft)
{
    HD_AUTO(text) char *zeros = hd_alloc(2, HD_MIB);
    assert_int_equal(hd_fs_save("copy", "old", 3, 0666, &err), 0);
    assert_int_equal(hd_fs_save("large", zeros, 2 * HD_MIB, 0777, &err), 0);
    assert_int_equal(hd_fs_download("large", "copy", &err), 0);
    HD_AUTO(listing) hd_fs_listing listing = {0};
    assert_int_equal(hd_fs_list_with_drafts(".", &listing, &err), 0);
    assert_int_equal(listing.count, 2);
    assert_string_equal(listing.entries[0].name, "copy");
    assert_int_equal(listing.entries[0].size, 2 * HD_MIB);
    assert_int_equal(listing.entries[0].mode, 0755);
}

TEST(removing_a_link_spares_its_target)
{
    assert_int_equal(hd_fs_save("real/file", "kept", 4, 0666, &err), 0);
    assert_int_equal(symlink("real", "link"), 0);
    assert_int_equal(hd_fs_remove("link/", true, &err), 0);
    assert_false(hd_is_dir("link"));
    assert_content("real/file", "kept");
}

TEST(writing_through_a_link_keeps_the_link)
{
    assert_int_equal(hd_fs_save("real", "old", 3, 0666, &err), 0);
    assert_int_equal(symlink("real", "link"), 0);
    assert_int_equal(hd_fs_save("link", "new", 3, 0666, &err), 0);
    assert_content("real", "new");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_private_file_gets_private_parents),
        IN_FOLDER(load_stops_at_its_limit),
        IN_FOLDER(a_large_file_replaces_the_old_one_and_leaves_no_draft),
        IN_FOLDER(removing_a_link_spares_its_target),
        IN_FOLDER(writing_through_a_link_keeps_the_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
