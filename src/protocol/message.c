/* Turns messages into JSON and back, as table.c describes them. */
#include "protocol/message.h"

#include <limits.h>

#include "protocol/table.h"

#define EACH_FIELD(field, fields)                                                                  \
    for (const hd_field *(field) = (fields); (field) && (field)->key; (field)++)

const char *hd_message_name(const hd_message *message)
{
    return hd_message_table[message->kind].event;
}

bool hd_message_takes(const hd_message *message, hd_route routes)
{
    return hd_message_table[message->kind].routes & routes;
}

const char *hd_message_bytes_key(const hd_message *message)
{
    EACH_FIELD (field, hd_message_table[message->kind].fields)
        if (field->type == HD_FIELD_BYTES)
            return field->key;
    return NULL;
}

/* NULL if the member is left out. */
static json_t *encode_field(const hd_field *field, const hd_message *message)
{
    const void *at = (const char *)message + field->offset;
    switch (field->type) {
    case HD_FIELD_INT:
    case HD_FIELD_INT64: {
        int64_t number = field->type == HD_FIELD_INT ? *(const int *)at : *(const int64_t *)at;
        return field->is_needed || number != field->absent ? json_integer(number) : NULL;
    }
    case HD_FIELD_REAL:
        return json_real(*(const double *)at) ?: json_real(0); /* JSON has no NaN */
    case HD_FIELD_FLAG:
        return field->is_needed || *(const bool *)at ? json_boolean(*(const bool *)at) : NULL;
    case HD_FIELD_TEXT:
        return *(const char *const *)at ? hd_json_string(*(const char *const *)at) : NULL;
    case HD_FIELD_NAMED:
        return json_string(field->name(*(const int *)at));
    default:
        return json_incref(*(json_t *const *)at);
    }
}

static void encode_fields(const hd_field *fields, const hd_message *message, json_t *json)
{
    EACH_FIELD (field, fields) {
        json_t *value = encode_field(field, message);
        if (value)
            json_object_set_new_nocheck(json, field->key, value);
    }
}

json_t *hd_message_encode(const hd_message *message)
{
    const hd_message_row *row = &hd_message_table[message->kind];
    json_t *json = hd_must(json_object());
    /* Readers of the journal rely on "event" being the first member. */
    hd_json_set_text(json, "event", row->event);
    if (row->op)
        hd_json_set_text(json, "op", row->op);
    encode_fields(hd_envelope_fields, message, json);
    encode_fields(row->fields, message, json);
    return json;
}

static bool is_list_of(const json_t *value, unsigned types)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!(types & 1U << json_typeof(json_array_get(value, i))))
            return false;
    return json_is_array(value);
}

/* Returns what the value should have been, or NULL if it is right. */
static const char *decode_value(const hd_field *field, json_t *value, void *at)
{
    json_int_t number = json_integer_value(value);
    switch (field->type) {
    case HD_FIELD_INT:
        *(int *)at = (int)number;
        return json_is_integer(value) && number >= (field->most ? 0 : INT_MIN) &&
                       number <= (field->most ?: INT_MAX)
                   ? NULL
                   : "a whole number within its range";
    case HD_FIELD_INT64:
        *(int64_t *)at = number;
        return json_is_integer(value) ? NULL : "a whole number";
    case HD_FIELD_REAL:
        *(double *)at = json_number_value(value);
        return json_is_number(value) ? NULL : "a number";
    case HD_FIELD_FLAG:
        *(bool *)at = json_is_true(value);
        return json_is_boolean(value) ? NULL : "true or false";
    case HD_FIELD_TEXT:
        return (*(const char **)at = json_string_value(value)) ? NULL : "text";
    case HD_FIELD_NAMED:
        for (int *named = at; *named <= field->most; ++*named)
            if (hd_equal(field->name(*named), json_string_value(value)))
                return NULL;
        return "a known name";
    default:
        *(json_t **)at = value;
        return field->type == HD_FIELD_OBJECT && !json_is_object(value)  ? "an object"
               : field->type == HD_FIELD_BYTES && !json_is_string(value) ? "bytes"
               : field->type == HD_FIELD_LIST && !is_list_of(value, field->item_types)
                   ? "a list with the right kind of items"
                   : NULL;
    }
}

static int decode_field(const hd_field *field, bool is_needed, hd_message *message, hd_error *err)
{
    void *at = (char *)message + field->offset;
    json_t *value = json_object_get(message->storage, field->key);
    if (value && (!json_is_null(value) || field->type == HD_FIELD_ANY)) {
        const char *expected = decode_value(field, value, at);
        return expected ? hd_fail(err, 0, NULL, "\"%s\" must be %s", field->key, expected) : 0;
    }
    if (field->type == HD_FIELD_INT || field->type == HD_FIELD_NAMED)
        *(int *)at = (int)field->absent;
    else if (field->type == HD_FIELD_INT64)
        *(int64_t *)at = field->absent;
    return is_needed ? hd_fail(err, 0, NULL, "\"%s\" is missing", field->key) : 0;
}

static int decode_fields(hd_message *message, hd_error *err)
{
    const hd_message_row *row = &hd_message_table[message->kind];
    EACH_FIELD (field, hd_envelope_fields)
        if (decode_field(field, row->envelope & 1 << (field - hd_envelope_fields), message, err) <
            0)
            return -1;
    if (message->slot < -1 || message->proc < -1 || message->attempt < -1 ||
        (row->envelope & HD_NEEDS_SLOT && message->slot < 0) ||
        (row->envelope & HD_NEEDS_PROC && message->proc < 0))
        return hd_fail(err, 0, NULL, "a number of its envelope is negative");
    EACH_FIELD (field, row->fields)
        if (decode_field(field, field->is_needed, message, err) < 0)
            return -1;
    return 0;
}

static hd_message *new_message(hd_message_kind kind, json_t *json)
{
    hd_message *message = HD_NEW(hd_message);
    message->kind = kind;
    message->storage = json_incref(json);
    return message;
}

hd_message *hd_message_decode(json_t *json, hd_route routes, hd_error *err)
{
    const char *event = hd_json_text(json, "event", ""), *op = hd_json_text(json, "op", NULL);
    for (const hd_message_row *row = hd_message_table; row < hd_message_table + HD_MSG_KINDS;
         row++) {
        if (!(row->routes & routes) || !hd_equal(row->event, event) ||
            (row->op && !hd_equal(row->op, op)))
            continue;
        HD_AUTO(message) hd_message *message = new_message(row - hd_message_table, json);
        if (decode_fields(message, err) == 0)
            return HD_TAKE(message);
        hd_wrap(err, "a message \"%s\" is malformed", event);
        return NULL;
    }
    hd_fail(err, 0, NULL, "a message \"%.40s\" was not expected", event);
    return NULL;
}

bool hd_message_is_of_session(const hd_message *message)
{
    return message->kind >= HD_MSG_SESSION_OPEN && message->kind <= HD_MSG_SESSION_CLOSE;
}

bool hd_message_needs_trust(const hd_message *message)
{
    return hd_message_is_of_session(message) || message->kind == HD_MSG_SHARE ||
           message->kind == HD_MSG_ASSIGN || message->turn;
}

hd_message *hd_message_copy(const hd_message *message)
{
    hd_message *copy = HD_NEW(hd_message);
    *copy = *message;
    copy->storage = hd_must(json_array());
    EACH_FIELD (field, hd_message_table[message->kind].fields) {
        if (field->type != HD_FIELD_TEXT && field->type < HD_FIELD_ANY)
            continue;
        json_t *value = encode_field(field, message);
        if (value && field->type == HD_FIELD_TEXT)
            *(const char **)((char *)copy + field->offset) = json_string_value(value);
        if (value)
            json_array_append_new(copy->storage, value);
    }
    return copy;
}

void hd_message_free(hd_message *message)
{
    if (message)
        json_decref(message->storage);
    free(message);
}
