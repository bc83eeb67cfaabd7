#include "hadoop/config.h"

#include <pwd.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "hadoop/config_state.h"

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
