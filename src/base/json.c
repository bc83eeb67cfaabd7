#include "base/json.h"

#include <string.h>

const char *hd_json_text(const json_t *object, const char *key, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : otherwise;
}

int64_t hd_json_int(const json_t *object, const char *key, int64_t otherwise)
{
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : otherwise;
}

bool hd_json_flag(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

json_t *hd_json_string(const char *text)
{
    json_t *value = text ? json_string(text) : json_null();
    if (value || !text)
        return value;
    HD_AUTO(text) char *printable = hd_text_printable(text, strlen(text));
    return hd_must(json_string(printable));
}

json_t *hd_json_strings(const hd_strings *list)
{
    json_t *array = hd_must(json_array());
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, hd_json_string(list->items[i]));
    return array;
}

void hd_json_set_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, hd_json_string(text));
}

void hd_json_set_int(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

json_t *hd_json_child(json_t *object, const char *key)
{
    json_t *child = json_object_get(object, key);
    if (!json_is_object(child))
        json_object_set_new(object, key, child = hd_must(json_object()));
    return child;
}

char *hd_json_line(const json_t *value)
{
    return hd_must(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));
}

char *hd_json_pretty(const json_t *value)
{
    return hd_must(json_dumps(value, JSON_INDENT(2) | JSON_ENCODE_ANY));
}

void hd_json_print(const json_t *value)
{
    HD_AUTO(text) char *text = hd_json_pretty(value);
    puts(text);
}

json_t *hd_json_parse(const char *bytes, size_t len, const char *source, hd_error *err)
{
    json_error_t problem;
    json_t *value = json_loadb(bytes, len, JSON_ALLOW_NUL, &problem);
    if (!value)
        hd_fail(err, 0, NULL, "%s, line %d: %s", source, problem.line, problem.text);
    return value;
}
