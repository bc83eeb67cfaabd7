/* What Howdah makes of a NodeManager's folders and variables. */
#include "folder.h"

#include "engine/yarn/cache.h"
#include "engine/yarn/libhdfs.h"

static void touch(const char *path)
{
    hd_error err;
    assert_int_equal(hd_dir_make_parent(path, 0755, &err), 0);
    assert_int_equal(hd_file_replace(path, "", 0, 0644, &err), 0);
}

static char *cache_for(const char *local_dirs, char **warning)
{
    unsetenv("HOWDAH_CACHE");
    setenv("LOCAL_DIRS", local_dirs, 1);
    return hd_yarn_cache_dir(warning);
}

TEST(cache_is_private_and_found_again_when_the_disks_change)
{
    HD_AUTO(text) char *warning = NULL;
    HD_AUTO(text)
    char *first = cache_for("b/usercache/ann/appcache/app_1", &warning);
    assert_string_equal(first, "b/usercache/ann/howdah");
    assert_null(warning);
    struct stat info;
    assert_int_equal(stat(first, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0700);
    const char *lists[] = {"a/usercache/ann/appcache/app_2,b/usercache/ann/appcache/app_2",
                           "b/usercache/ann/appcache/app_3,a/usercache/ann/appcache/app_3"};
    for (size_t i = 0; i < HD_COUNT(lists); i++) {
        HD_AUTO(text) char *next = cache_for(lists[i], &warning);
        assert_string_equal(next, first);
    }
}

TEST(cache_that_others_can_write_gives_way_to_the_applications_folder)
{
    touch("a/usercache/ann/howdah/file");
    chmod("a/usercache/ann/howdah", 0777);
    HD_AUTO(text) char *warning = NULL;
    HD_AUTO(text) char *dir = cache_for("a/usercache/ann/appcache/app_1", &warning);
    assert_contains(dir, "a/usercache/ann/appcache/app_1/");
    assert_contains(warning, "can be written by other users");
    assert_contains(warning, "HOWDAH_CACHE");
}

TEST(variable_chooses_the_cache)
{
    setenv("LOCAL_DIRS", "a/usercache/ann/appcache/app_1", 1);
    setenv("HOWDAH_CACHE", "chosen", 1);
    HD_AUTO(text) char *warning = NULL, *dir = hd_yarn_cache_dir(&warning);
    assert_true(hd_ends_with(dir, "/chosen"));
    assert_false(hd_is_dir("a"));
}

static hd_env node_with(const char *name, const char *value)
{
    const char *unset[] = {"HADOOP_HOME",     "HADOOP_COMMON_HOME", "HADOOP_HDFS_HOME",
                           "HADOOP_CONF_DIR", "CLASSPATH",          "ARROW_LIBHDFS_DIR",
                           "LD_LIBRARY_PATH"};
    for (size_t i = 0; i < HD_COUNT(unset); i++)
        unsetenv(unset[i]);
    hd_env env = {0};
    hd_env_set(&env, "JAVA_HOME", "java");
    hd_env_set(&env, name, value);
    touch("java/lib/server/libjvm.so");
    return env;
}

static hd_env apache_node(void)
{
    touch("hadoop/share/hadoop/common/hadoop-common.jar");
    touch("hadoop/share/hadoop/hdfs/lib/b.jar");
    touch("hadoop/share/hadoop/hdfs/lib/notes.txt");
    touch("hadoop/lib/native/libhdfs.so");
    return node_with("HADOOP_COMMON_HOME", "hadoop");
}

TEST(apache_layout_is_wired)
{
    HD_AUTO(env) hd_env env = apache_node();
    hd_libhdfs_wire(&env);
    assert_string_equal(hd_env_get(&env, "CLASSPATH"),
                        "hadoop/etc/hadoop:hadoop/share/hadoop/common/hadoop-common.jar:"
                        "hadoop/share/hadoop/hdfs/lib/b.jar:.");
    assert_string_equal(hd_env_get(&env, "HADOOP_HDFS_HOME"), "hadoop");
    assert_contains(hd_env_get(&env, "ARROW_LIBHDFS_DIR"), "/hadoop/lib/native");
    assert_contains(hd_env_get(&env, "LD_LIBRARY_PATH"), "/java/lib/server");
}

TEST(vendors_layout_is_wired)
{
    touch("parcel/lib/hadoop/hadoop-common.jar");
    touch("parcel/lib/hadoop-hdfs/lib/b.jar");
    touch("parcel/lib64/libhdfs.so");
    HD_AUTO(env) hd_env env = node_with("HADOOP_COMMON_HOME", "parcel/lib/hadoop");
    hd_env_set(&env, "HADOOP_HDFS_HOME", "parcel/lib/hadoop-hdfs");
    hd_env_set(&env, "HADOOP_CONF_DIR", "conf");
    hd_libhdfs_wire(&env);
    assert_string_equal(hd_env_get(&env, "CLASSPATH"), "conf:parcel/lib/hadoop/hadoop-common.jar:"
                                                       "parcel/lib/hadoop-hdfs/lib/b.jar:.");
    assert_contains(hd_env_get(&env, "ARROW_LIBHDFS_DIR"), "/parcel/lib64");
}

TEST(users_values_stay_and_come_first)
{
    HD_AUTO(env) hd_env env = apache_node();
    hd_env_set(&env, "CLASSPATH", "mine.jar");
    hd_env_set(&env, "LD_LIBRARY_PATH", "mine");
    hd_env_set(&env, "ARROW_LIBHDFS_DIR", "mine");
    hd_libhdfs_wire(&env);
    assert_true(hd_starts_with(hd_env_get(&env, "CLASSPATH"), "mine.jar:hadoop/"));
    assert_true(hd_starts_with(hd_env_get(&env, "LD_LIBRARY_PATH"), "mine:/"));
    assert_string_equal(hd_env_get(&env, "ARROW_LIBHDFS_DIR"), "mine");
    hd_env_set(&env, "CLASSPATH", "mine/hadoop-common-9.jar");
    hd_libhdfs_wire(&env);
    assert_string_equal(hd_env_get(&env, "CLASSPATH"), "mine/hadoop-common-9.jar");
}

TEST(jars_too_many_for_a_variable_become_a_pattern)
{
    HD_AUTO(env) hd_env env = node_with("HADOOP_HOME", "hadoop");
    for (int i = 0; i < 600; i++) {
        HD_AUTO(text) char *jar = hd_format("hadoop/lib/%0200d.jar", i);
        touch(jar);
    }
    hd_libhdfs_wire(&env);
    assert_string_equal(hd_env_get(&env, "CLASSPATH"), "hadoop/etc/hadoop:hadoop/lib/*:.");
}

TEST(node_without_hadoop_gets_nothing)
{
    HD_AUTO(env) hd_env env = node_with("HADOOP_HOME", "missing");
    size_t before = env.changes.count;
    hd_libhdfs_wire(&env);
    assert_int_equal(env.changes.count, before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(cache_is_private_and_found_again_when_the_disks_change),
        IN_FOLDER(cache_that_others_can_write_gives_way_to_the_applications_folder),
        IN_FOLDER(variable_chooses_the_cache),
        IN_FOLDER(apache_layout_is_wired),
        IN_FOLDER(vendors_layout_is_wired),
        IN_FOLDER(users_values_stay_and_come_first),
        IN_FOLDER(jars_too_many_for_a_variable_become_a_pattern),
        IN_FOLDER(node_without_hadoop_gets_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
