#include "engine/yarn/libhdfs.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"

/* Linux starts no program that has a variable of 128 KiB. */
enum { MOST_CLASSPATH_BYTES = 96 * 1024 };

/* A NodeManager passes these on to its containers. */
static const char *const home_variables[] = {"HADOOP_HOME", "HADOOP_COMMON_HOME",
                                             "HADOOP_HDFS_HOME"};

/* Below a home, as Apache lays it out and then as vendors do. Each list ends with NULL. */
static const char *const jar_places[] = {"share/hadoop/common",
                                         "share/hadoop/common/lib",
                                         "share/hadoop/hdfs",
                                         "share/hadoop/hdfs/lib",
                                         "",
                                         "lib",
                                         NULL};
static const char *const libhdfs_places[] = {"lib/native", "../../lib64", "../usr/lib", NULL};
/* Below JAVA_HOME: Java 9 and later, then Java 8's JDK and JRE. */
static const char *const libjvm_places[] = {
    "lib/server",       "jre/lib/amd64/server", "jre/lib/aarch64/server",
    "lib/amd64/server", "lib/aarch64/server",   NULL};

static char *dir_with(const char *file, const char *home, const char *const *places)
{
    for (; home && *places; places++) {
        HD_AUTO(text) char *dir = hd_path_join(home, *places), *path = hd_path_join(dir, file);
        if (hd_is_file(path))
            return realpath(dir, NULL);
    }
    return NULL;
}

static void add_jars(const char *dir, hd_strings *jars, hd_strings *patterns)
{
    hd_error ignored; /* each layout has only some of the places */
    HD_AUTO(strings) hd_strings names = {0};
    hd_dir_list(dir, &names, &ignored);
    hd_strings_sort(&names);
    size_t before = jars->count;
    for (size_t i = 0; i < names.count; i++)
        if (hd_ends_with(names.items[i], ".jar"))
            hd_strings_take(jars, hd_path_join(dir, names.items[i]));
    if (jars->count > before)
        hd_strings_take(patterns, hd_path_join(dir, "*"));
}

/* An older libhdfs does not expand a "*", so the jars are named if there is room. */
static char *list_jars(const hd_strings *homes)
{
    HD_AUTO(strings) hd_strings jars = {0}, patterns = {0};
    for (size_t i = 0; i < homes->count; i++) {
        for (const char *const *place = jar_places; *place; place++) {
            HD_AUTO(text) char *dir = hd_path_join(homes->items[i], *place);
            add_jars(dir, &jars, &patterns);
        }
    }
    HD_AUTO(text) char *list = jars.count ? hd_strings_join(&jars, ":") : NULL;
    return list && strlen(list) > MOST_CLASSPATH_BYTES ? hd_strings_join(&patterns, ":")
                                                       : HD_TAKE(list);
}

static void append(hd_env *env, const char *name, const char *more)
{
    const char *old = hd_env_get(env, name);
    HD_AUTO(text) char *list = hd_format("%s%s%s", old ?: "", old ? ":" : "", more);
    hd_env_set(env, name, list);
}

static void wire_classpath(hd_env *env, const char *home, const char *jars)
{
    const char *old = hd_env_get(env, "CLASSPATH");
    /* Whoever has put Hadoop there already has chosen which. */
    if (old && (strstr(old, "hadoop-common") || strlen(old) + strlen(jars) > MOST_CLASSPATH_BYTES))
        return;
    HD_AUTO(text)
    char *conf = hd_copy(hd_env_get(env, "HADOOP_CONF_DIR")) ?: hd_path_join(home, "etc/hadoop");
    /* Without the variable, Java would have looked in the working directory. */
    HD_AUTO(text) char *more = hd_format("%s:%s%s", conf, jars, old ? "" : ":.");
    append(env, "CLASSPATH", more);
}

void hd_libhdfs_wire(hd_env *env)
{
    HD_AUTO(strings) hd_strings homes = {0};
    for (size_t i = 0; i < HD_COUNT(home_variables); i++) {
        const char *home = hd_env_get(env, home_variables[i]);
        if (home && !hd_strings_has(&homes, home))
            hd_strings_add(&homes, home);
    }
    HD_AUTO(text) char *jars = list_jars(&homes);
    if (!jars)
        return;
    wire_classpath(env, homes.items[0], jars);
    hd_env_offer(env, "HADOOP_HOME", homes.items[0]);
    hd_env_offer(env, "HADOOP_HDFS_HOME", homes.items[0]);
    HD_AUTO(text) char *native = NULL;
    for (size_t i = 0; !native && i < homes.count; i++)
        native = dir_with("libhdfs.so", homes.items[i], libhdfs_places);
    if (!native)
        return;
    hd_env_offer(env, "ARROW_LIBHDFS_DIR", native);
    /* TensorFlow leaves libjvm to the loader, and libhdfs too unless it is in Apache's place. A
     * vendor's directory holds other libraries as well, so it is not added for that. */
    HD_AUTO(text) char *jvm = dir_with("libjvm.so", hd_env_get(env, "JAVA_HOME"), libjvm_places);
    if (jvm)
        append(env, "LD_LIBRARY_PATH", jvm);
}
