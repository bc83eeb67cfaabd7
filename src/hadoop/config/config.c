#include "hadoop/config/config.h"

#include <errno.h>
#include <fnmatch.h>
#include <pwd.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/json.h"
#include "base/lock.h"
#include "base/units.h"
#include "base/xml.h"

#define LARGEST_CONFIG (16 * HD_MIB)

struct hd_hadoop_config {
    char *dir;
    json_t *values, *finals; /* both by key */
    int includes;
};

/* Hadoop has the same limit. */
enum { MOST_EXPANSIONS = 20 };

const char *hd_hadoop_config_dir(const hd_hadoop_config *config)
{
    return config->dir;
}

static char *login_name(void)
{
    char buffer[4096];
    struct passwd entry, *found = NULL;
    getpwuid_r(geteuid(), &entry, buffer, sizeof buffer, &found);
    /* A container often runs under an id that has no entry. */
    return hd_copy(found ? found->pw_name : hd_getenv("USER"));
}

char *hd_hadoop_user(void)
{
    return hd_copy(hd_getenv("HADOOP_USER_NAME")) ?: login_name();
}

/* NAME, NAME-default (if unset) or NAME:-default (if unset or empty). */
static char *variable_value(const char *reference)
{
    const char *dash = strchr(reference, '-');
    if (!dash)
        return hd_copy(getenv(reference));
    bool colon = dash > reference && dash[-1] == ':';
    HD_AUTO(text) char *name = hd_copy_part(reference, dash - colon - reference);
    return hd_copy((colon ? hd_getenv(name) : getenv(name)) ?: dash + 1);
}

/* Java's system properties come before the settings; these are the ones that clusters use. */
static char *reference_value(const hd_hadoop_config *config, const char *name)
{
    if (hd_starts_with(name, "env."))
        return variable_value(name + strlen("env."));
    if (hd_equal(name, "user.name"))
        return login_name();
    if (hd_equal(name, "user.home"))
        return hd_copy(hd_getenv("HOME"));
    if (hd_equal(name, "java.io.tmpdir"))
        return hd_copy("/tmp");
    return hd_copy(hd_json_text(config->values, name, NULL));
}

/* The leftmost "${name}" with none inside it, and the length of the name. */
static const char *find_reference(const char *text, size_t *len)
{
    for (const char *at = text; (at = strstr(at, "${")); at += 2) {
        *len = strcspn(at + 2, "}$ ");
        if (*len && at[2 + *len] == '}')
            return at;
    }
    return NULL;
}

/* An unbound name ends the expansion and stays as it is; a loop leaves the whole value so. */
static char *expand(const hd_hadoop_config *config, const char *raw)
{
    HD_AUTO(text) char *text = hd_copy(raw);
    for (int step = 0; step < MOST_EXPANSIONS; step++) {
        size_t len;
        const char *at = find_reference(text, &len);
        HD_AUTO(text) char *name = at ? hd_copy_part(at + 2, len) : NULL;
        HD_AUTO(text) char *value = name ? reference_value(config, name) : NULL;
        if (!value)
            return HD_TAKE(text);
        HD_AUTO(text) char *old = text;
        text = hd_format("%.*s%s%s", (int)(at - old), old, value, at + 2 + len + 1);
    }
    return hd_copy(raw);
}

char *hd_hadoop_get(const hd_hadoop_config *config, const char *key_fmt, ...)
{
    char key[4096];
    va_list args;
    va_start(args, key_fmt);
    vsnprintf(key, sizeof key, key_fmt, args);
    va_end(args);
    HD_AUTO(text) char *expanded = expand(config, hd_json_text(config->values, key, ""));
    HD_AUTO(text) char *value = hd_text_trimmed(expanded);
    return *value ? HD_TAKE(value) : NULL;
}

bool hd_hadoop_is(const hd_hadoop_config *config, const char *key, const char *word)
{
    HD_AUTO(text) char *value = hd_hadoop_get(config, "%s", key);
    return value && strcasecmp(value, word) == 0;
}

void hd_hadoop_keys_after(const hd_hadoop_config *config, const char *prefix, hd_strings *rests)
{
    const char *key;
    json_t *value;
    json_object_foreach (config->values, key, value) {
        if (hd_starts_with(key, prefix))
            hd_strings_add(rests, key + strlen(prefix));
    }
    hd_strings_sort(rests);
}

void hd_hadoop_error_missing(const hd_hadoop_config *config, const char *key, hd_error *err)
{
    const char *hint = "set HADOOP_CONF_DIR to the directory that has the cluster's core-site.xml, "
                       "hdfs-site.xml and yarn-site.xml, often /etc/hadoop/conf";
    if (!config->dir)
        hd_refuse(err, hint, "%s is unknown, since neither HADOOP_CONF_DIR nor HADOOP_HOME is set",
                  key);
    else
        hd_refuse(err, hint, "%s is not set in %s%s", key, config->dir,
                  hd_is_dir(config->dir) ? "" : ", which is not a directory");
}

/* Reading the XML files, with their includes. */

enum { MOST_INCLUDES = 256 };
#define FIX_THE_FILE "correct the file, or point HADOOP_CONF_DIR at another directory"

static int read_file(hd_hadoop_config *config, const char *path, hd_error *err);

/* A property's parts are children or, in the short form, attributes. */
static const char *part_of(const hd_xml *property, const char *name)
{
    const char *text = hd_xml_child_text(property, name);
    return text && *text ? text : hd_xml_attribute(property, name);
}

/* Hadoop still takes the deprecated names of some settings that Howdah reads. */
static const char *current_name(const char *name)
{
    static const char *const renamed[][2] = {
        {"fs.default.name", "fs.defaultFS"},
        {"dfs.http.address", "dfs.namenode.http-address"},
        {"dfs.https.address", "dfs.namenode.https-address"},
        {"dfs.block.size", "dfs.blocksize"},
    };
    for (size_t i = 0; i < HD_COUNT(renamed); i++)
        if (hd_equal(name, renamed[i][0]))
            return renamed[i][1];
    return name;
}

static void add_property(hd_hadoop_config *config, const hd_xml *property)
{
    const char *value = part_of(property, "value");
    HD_AUTO(text) char *name = hd_text_trimmed(part_of(property, "name") ?: "");
    const char *key = current_name(name);
    if (value && !json_object_get(config->finals, key))
        hd_json_set_text(config->values, key, value);
    if (hd_equal(part_of(property, "final"), "true"))
        json_object_set_new(config->finals, key, json_true());
}

/* NULL if there is no such file. Hadoop looks on its class path, which holds the directory,
 * before it looks beside the including file. */
static char *find_include(const hd_hadoop_config *config, const char *href, const char *including)
{
    if (hd_starts_with(href, "file:/"))
        href += strlen("file:");
    HD_AUTO(text) char *beside = hd_path_parent(including);
    const char *bases[] = {config->dir, beside};
    for (size_t i = 0; i < HD_COUNT(bases); i++) {
        HD_AUTO(text) char *path = hd_path_absolute(href, bases[i]);
        if (hd_is_file(path))
            return HD_TAKE(path);
    }
    return NULL;
}

static int read_elements(hd_hadoop_config *config, const hd_xml *first, const char *path,
                         hd_error *err);

static int read_include(hd_hadoop_config *config, const hd_xml *include, const char *including,
                        hd_error *err)
{
    const char *href = hd_xml_attribute(include, "href");
    if (!href)
        return 0;
    if (++config->includes > MOST_INCLUDES)
        return hd_refuse(err, "look for a file that includes itself",
                         "%s, line %lu: more than %d includes", including, include->line,
                         MOST_INCLUDES);
    HD_AUTO(text) char *path = find_include(config, href, including);
    if (path)
        return read_file(config, path, err);
    if (hd_xml_child_text(include, "fallback"))
        return read_elements(config, include->first_child, including, err);
    return hd_refuse(err, "put the file there, or give the include an xi:fallback",
                     "%s, line %lu: the included %s is not a file on this machine", including,
                     include->line, href);
}

static int read_elements(hd_hadoop_config *config, const hd_xml *first, const char *path,
                         hd_error *err)
{
    for (const hd_xml *element = first; element; element = element->next) {
        if (hd_equal(element->name, "property"))
            add_property(config, element);
        else if (hd_equal(element->name, "include")
                     ? read_include(config, element, path, err) < 0
                     : read_elements(config, element->first_child, path, err) < 0)
            return -1;
    }
    return 0;
}

static int read_file(hd_hadoop_config *config, const char *path, hd_error *err)
{
    size_t len;
    HD_AUTO(text) char *bytes = hd_file_read(path, LARGEST_CONFIG, &len, err);
    HD_AUTO(xml) hd_xml *root = bytes ? hd_xml_parse(bytes, len, path, err) : NULL;
    if (!root)
        return hd_refuse(err, err->hint[0] ? err->hint : FIX_THE_FILE, "%s", err->text);
    return read_elements(config, root, path, err);
}

hd_hadoop_config *hd_hadoop_config_read(const char *dir, hd_error *err)
{
    static const char *const files[] = {"core-site.xml", "hdfs-site.xml", "yarn-site.xml"};
    HD_AUTO(hadoop_config) hd_hadoop_config *config = HD_NEW(hd_hadoop_config);
    config->dir = dir ? hd_path_absolute(dir, NULL) : NULL;
    config->values = hd_must(json_object());
    config->finals = hd_must(json_object());
    for (size_t i = 0; dir && i < HD_COUNT(files); i++) {
        HD_AUTO(text) char *path = hd_format("%s/%s", config->dir, files[i]);
        bool missing = access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR);
        if (!missing && read_file(config, path, err) < 0)
            return NULL;
    }
    return HD_TAKE(config);
}

void hd_hadoop_config_free(hd_hadoop_config *config)
{
    if (!config)
        return;
    json_decref(config->values);
    json_decref(config->finals);
    free(config->dir);
    free(config);
}

/* Which settings this process goes by, and how a client hands its own to tasks. */

static char *current_dir(void)
{
    const char *named = hd_getenv("HADOOP_CONF_DIR"), *home = hd_getenv("HADOOP_HOME");
    if (named || !home)
        return hd_copy(named);
    /* The older layout comes first, as in Hadoop's own scripts. */
    HD_AUTO(text) char *old = hd_format("%s/conf/hadoop-env.sh", home);
    return hd_format("%s/%s", home, hd_is_file(old) ? "conf" : "etc/hadoop");
}

static bool is_exported(const char *key)
{
    static const char *const patterns[] = {
        "dfs.blocksize",
        "dfs.client.failover.proxy.provider.*",
        "dfs.client.socket-timeout",
        "dfs.data.transfer.protection",
        "dfs.ha.namenodes.*",
        "dfs.http.policy",
        "dfs.namenode.http*-address*",
        "dfs.namenode.kerberos.principal*",
        "dfs.namenode.rpc-address*",
        "dfs.nameservices",
        "dfs.replication",
        "dfs.user.home.dir.prefix",
        "dfs.webhdfs.enabled",
        "fs.defaultFS",
        "fs.permissions.umask-mode",
        "fs.s3a.*encryption?algorithm",
        "fs.s3a.*encryption.context",
        "fs.s3a.*encryption.key",
        "fs.s3a.*endpoint",
        "fs.s3a.*endpoint.region",
        "fs.s3a.*path.style.access",
        "fs.s3a.*connection.ssl.enabled",
        "fs.trash.interval",
        "fs.viewfs.mounttable.*",
        "hadoop.rpc.protection",
        "hadoop.security.authentication",
        "hadoop.security.token.service.use_ip",
        "ipc.client.fallback-to-simple-auth-allowed",
        "yarn.nodemanager.remote-app-log-dir",
        "yarn.resourcemanager.address*",
        "yarn.resourcemanager.ha.enabled",
        "yarn.resourcemanager.ha.rm-ids",
        "yarn.resourcemanager.hostname*",
        "yarn.resourcemanager.principal*",
        "yarn.resourcemanager.scheduler.address*",
    };
    for (size_t i = 0; i < HD_COUNT(patterns); i++)
        if (fnmatch(patterns[i], key, 0) == 0)
            return true;
    return false;
}

/* One setting holds either the name of a key in KMS, or a secret key in base64. */
static bool is_secret_key(const char *key, const char *value)
{
    return hd_ends_with(key, "encryption.key") && !strpbrk(value, "-:") &&
           !hd_starts_with(value, "alias/");
}

char *hd_hadoop_config_export(hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    if (!config)
        return NULL;
    HD_AUTO(json) json_t *exported = hd_must(json_object());
    const char *key;
    json_t *raw;
    json_object_foreach (config->values, key, raw) {
        HD_AUTO(text) char *value = is_exported(key) ? hd_hadoop_get(config, "%s", key) : NULL;
        if (value && !is_secret_key(key, value))
            hd_json_set_text(exported, key, value);
    }
    return hd_json_line(exported);
}

static hd_hadoop_config *read_with(const char *text, const char *source, hd_error *err)
{
    HD_AUTO(json) json_t *exported = hd_json_parse(text, strlen(text), source, err);
    if (exported && !json_is_object(exported))
        hd_refuse(err, NULL, "%s is not a JSON object", source);
    if (!json_is_object(exported))
        return NULL;
    /* A node's files may be stale or broken, and are not the user's to mend. */
    HD_AUTO(text) char *dir = current_dir();
    hd_hadoop_config *config = hd_hadoop_config_read(dir, err) ?: hd_hadoop_config_read(NULL, err);
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (config->values, next, key, value) {
        if (is_exported(key))
            json_object_del(config->values, key);
    }
    json_object_update(config->values, exported);
    return config;
}

static hd_hadoop_config *read_current(hd_error *err)
{
    const char *path = hd_getenv(HD_HADOOP_SETTINGS);
    if (!path) {
        HD_AUTO(text) char *dir = current_dir();
        return hd_hadoop_config_read(dir, err);
    }
    HD_AUTO(text) char *text = hd_file_read(path, LARGEST_CONFIG, NULL, err);
    hd_hadoop_config *config = text ? read_with(text, path, err) : NULL;
    if (!config)
        hd_hint(err, "unset " HD_HADOOP_SETTINGS ", which only a run's tasks should have");
    return config;
}

static hd_lock current_lock;
static hd_hadoop_config *current;

const hd_hadoop_config *hd_hadoop_config_current(hd_error *err)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&current_lock);
    if (!current)
        current = read_current(err);
    return current;
}
