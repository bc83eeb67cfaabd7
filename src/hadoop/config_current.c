/* Which settings this process goes by, and how a client hands its own to tasks. */
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/lock.h"
#include "hadoop/config_state.h"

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
        "dfs.ha.namenodes.*",
        "dfs.http.policy",
        "dfs.namenode.http*-address*",
        "dfs.namenode.rpc-address*",
        "dfs.nameservices",
        "dfs.replication",
        "dfs.user.home.dir.prefix",
        "dfs.webhdfs.enabled",
        "fs.defaultFS",
        "fs.permissions.umask-mode",
        "fs.s3a.*endpoint",
        "fs.s3a.*endpoint.region",
        "fs.s3a.*path.style.access",
        "fs.s3a.*connection.ssl.enabled",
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
        if (value)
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
    HD_AUTO(text) char *text = hd_file_read(path, HD_LARGEST_HADOOP_CONFIG, NULL, err);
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
