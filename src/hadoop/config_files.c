/* Reading the XML files, with their includes. */
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/xml.h"
#include "hadoop/config_state.h"

enum { MOST_INCLUDES = 256 };
#define FIX_THE_FILE "correct the file, or point HADOOP_CONF_DIR at another directory"

static int read_file(hd_hadoop_config *config, const char *path, hd_error *err);

/* A property's parts are children or, in the short form, attributes. */
static const char *part_of(const hd_xml *property, const char *name)
{
    const char *text = hd_xml_child_text(property, name);
    return text && *text ? text : hd_xml_attribute(property, name);
}

static void add_property(hd_hadoop_config *config, const hd_xml *property)
{
    const char *value = part_of(property, "value");
    HD_AUTO(text) char *name = hd_text_trimmed(part_of(property, "name") ?: "");
    const char *key = hd_equal(name, "fs.default.name") ? "fs.defaultFS" : name;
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
    HD_AUTO(text) char *bytes = hd_file_read(path, HD_LARGEST_HADOOP_CONFIG, &len, err);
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
