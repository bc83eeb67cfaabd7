#include "engine/kubernetes/manifest.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/units.h"
#include "job/document.h"

/* Aliases can multiply a small file, or make it endless. */
enum { MOST_NODES = 1000000, MOST_DEPTH = 2 * HD_DOCUMENT_MOST_DEPTH };

typedef struct {
    yaml_document_t document;
    int nodes;
} reader;

static json_t *convert_scalar(const yaml_node_t *node)
{
    const char *text = (const char *)node->data.scalar.value;
    if (node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return hd_json_string(text);
    if (hd_is_any_of(text, (const char *[]){"", "~", "null", NULL}))
        return json_null();
    if (hd_is_any_of(text, (const char *[]){"true", "yes", "on", NULL}))
        return json_true();
    if (hd_is_any_of(text, (const char *[]){"false", "no", "off", NULL}))
        return json_false();
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 0); /* file modes are written in octal */
    return *end || errno ? hd_json_string(text) : json_integer(number);
}

/* NULL past the limits. */
static json_t *convert(reader *self, int index, int depth)
{
    const yaml_node_t *node = yaml_document_get_node(&self->document, index);
    if (!node || depth > MOST_DEPTH || ++self->nodes > MOST_NODES)
        return NULL;
    if (node->type == YAML_SCALAR_NODE)
        return convert_scalar(node);
    if (node->type == YAML_SEQUENCE_NODE) {
        HD_AUTO(json) json_t *list = hd_must(json_array());
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             item < node->data.sequence.items.top; item++)
            if (json_array_append_new(list, convert(self, *item, depth + 1)) < 0)
                return NULL;
        return HD_TAKE(list);
    }
    HD_AUTO(json) json_t *object = hd_must(json_object());
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&self->document, pair->key);
        HD_AUTO(json) json_t *value = convert(self, pair->value, depth + 1);
        if (!value || key->type != YAML_SCALAR_NODE)
            return NULL;
        const char *name = (const char *)key->data.scalar.value;
        if (hd_equal(name, "<<") && json_is_object(value))
            json_object_update_missing(object, value);
        else
            json_object_set(object, name, value);
    }
    return HD_TAKE(object);
}

json_t *hd_kube_load(const char *path, hd_error *err)
{
    size_t len;
    HD_AUTO(text) char *text = hd_file_read(path, 16 * HD_MIB, &len, err);
    reader self = {0};
    if (!text || hd_document_parse(text, len, path, &self.document, err) < 0) {
        if (err->cause == ENODATA)
            hd_hint(err, "put one object in it, in YAML or JSON");
        return NULL;
    }
    HD_AUTO(json) json_t *object = convert(&self, 1, 0);
    yaml_document_delete(&self.document);
    if (json_is_object(object))
        return HD_TAKE(object);
    hd_refuse(err, "put one object in it, in YAML or JSON",
              object ? "%s does not hold keys and values"
                     : "%s has a key that is not text, or aliases that expand too far",
              path);
    return NULL;
}

json_t *hd_kube_at(const json_t *object, const char *path)
{
    HD_AUTO(text) char *copy = hd_copy(path);
    for (char *rest = copy, *key; (key = strsep(&rest, "."));)
        object = json_object_get(object, key);
    return (json_t *)object;
}

const char *hd_kube_text(const json_t *object, const char *path)
{
    const char *text = json_string_value(hd_kube_at(object, path));
    return text && *text ? text : NULL;
}

json_t *hd_kube_find(const json_t *list, const char *key, const char *text)
{
    json_t *item;
    HD_EACH_ITEM (list, item)
        if (text && hd_equal(hd_json_text(item, key, NULL), text))
            return item;
    return NULL;
}

static void join_lists(json_t *base, const json_t *more)
{
    const json_t *item;
    HD_EACH_ITEM (more, item) {
        /* One volume may be mounted in several places, and a toleration has no name. */
        const char *key = json_object_get(item, "mountPath") ? "mountPath"
                          : json_object_get(item, "name")    ? "name"
                                                             : "key";
        const json_t *same = hd_kube_find(base, key, hd_json_text(item, key, NULL));
        for (size_t i = 0; same && i < json_array_size(base); i++)
            if (json_array_get(base, i) == same) {
                json_array_remove(base, i);
                break;
            }
        json_array_append_new(base, json_deep_copy(item));
    }
}

void hd_kube_merge(json_t *base, const json_t *changes)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)changes, key, value) {
        json_t *old = json_object_get(base, key);
        if (json_is_null(value))
            json_object_del(base, key);
        else if (json_is_object(old) && json_is_object(value))
            hd_kube_merge(old, value);
        else if (json_is_array(old) && json_is_object(json_array_get(value, 0)))
            join_lists(old, value);
        else if (!json_is_array(old) || !json_is_array(value) || json_array_size(value))
            json_object_set_new(base, key, json_deep_copy(value));
    }
}
