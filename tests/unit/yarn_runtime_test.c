/* The program that is published here is this test, which plays the node's part too. */
#include "folder.h"

#include <link.h>
#include <sys/wait.h>

#include "base/tool.h"
#include "base/xml.h"
#include "engine/runtime.h"
#include "env/layer/libarchive.h"
#include "env/scan/libraries.h"
#include "fs/fs.h"
#include "fs/hdfs/erasure.h"
#include "fs/http/curl.h"

static int print_if_not_the_nodes(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size, (void)context;
    if (*info->dlpi_name == '/' && !hd_library_is_of_the_node(hd_path_name(info->dlpi_name)))
        puts(info->dlpi_name);
    return 0;
}

static int list_loaded_libraries(void)
{
    hd_error err;
    HD_AUTO(xml) hd_xml *parsed = hd_xml_parse("<a/>", 4, "text", &err);
    hd_erasure_policy policy = {"xor", 1, 1, 1};
    unsigned char cell = 0, *cells[] = {&cell, &cell};
    if (!parsed || hd_curl_load(&err) < 0 || hd_archive_load(&err) < 0 ||
        hd_erasure_decode(&policy, (bool[]){true, false}, cells, 1, &err) < 0)
        return hd_error_print(&err);
    return dl_iterate_phdr(print_if_not_the_nodes, NULL);
}

static hd_runtime publish(const char *cache)
{
    hd_error err;
    hd_runtime runtime;
    setenv("HOWDAH_CACHE", cache, 1);
    if (hd_runtime_publish("runtimes", &runtime, &err) < 0)
        fail_msg("%s", err.text);
    return runtime;
}

static void assert_true_to_its_file(const hd_runtime *runtime)
{
    hd_error err;
    hd_fs_entry file;
    assert_int_equal(hd_fs_stat(runtime->url, &file, &err), 0);
    assert_int_equal(file.size, runtime->size);
    assert_int_equal(file.mtime_ms, runtime->mtime_ms);
}

TEST(unpacked_program_takes_only_glibc_from_the_node)
{
    hd_error err;
    HD_AUTO(runtime) hd_runtime runtime = publish("cache");
    const char *script = "mkdir node && tar -C node -xf \"$0\" && exec node/bin/howdah libraries";
    HD_AUTO(text)
    char *loaded = hd_tool_ask((const char *[]){"sh", "-c", script, runtime.url, NULL}, NULL, &err);
    if (!loaded)
        fail_msg("%s", err.text);
    assert_contains(loaded, "libcurl");
    assert_contains(loaded, "libzstd");
    assert_contains(loaded, "libisal");
    for (char *rest = loaded, *line; (line = strsep(&rest, "\n")) && *line;) {
        assert_contains(line, "/node/bin/../lib/");
        assert_null(strstr(line, "libicudata"));
    }
    assert_false(hd_is_file("node/lib/libc.so.6"));

    HD_AUTO(runtime) hd_runtime again = publish("cache"), elsewhere = publish("another-cache");
    assert_string_equal(again.url, runtime.url);
    assert_string_equal(elsewhere.url, runtime.url);
    assert_true_to_its_file(&again);
}

TEST(racing_clients_replace_nothing_and_later_ones_agree)
{
    pid_t rival = fork();
    HD_AUTO(runtime) hd_runtime first = publish(rival ? "cache" : "another-cache");
    if (rival == 0)
        _exit(!hd_is_file(first.url));
    int status;
    assert_int_equal(waitpid(rival, &status, 0), rival);
    assert_int_equal(status, 0);
    assert_true_to_its_file(&first);
    HD_AUTO(runtime) hd_runtime one = publish("cache"), other = publish("another-cache");
    assert_string_equal(one.url, other.url);
}

int main(int argc, char **argv)
{
    if (argc > 1 && hd_equal(argv[1], "libraries"))
        return list_loaded_libraries();
    const struct CMUnitTest tests[] = {
        IN_FOLDER(unpacked_program_takes_only_glibc_from_the_node),
        IN_FOLDER(racing_clients_replace_nothing_and_later_ones_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
