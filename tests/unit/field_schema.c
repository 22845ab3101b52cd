#include "field_schema.h"

#include <assert.h>

#include "accept/fields.h"
#include "request/request_internal.h"
#include "sweep/fields.h"

static json_t *range_schema(const struct field *field, const char *type)
{
    return json_pack("{s:[sss], s:o, s:o}", "type", type, "string", "null", "minimum",
                     field_number.echo(field, &field->min), "maximum",
                     field_number.echo(field, &field->max));
}

static json_t *integer_or(const struct field *field, const char *type)
{
    json_t *schema = range_schema(field, "integer");
    json_array_insert_new(json_object_get(schema, "type"), 1, json_string(type));
    return schema;
}

static json_t *choice_schema(const struct field *field)
{
    json_t *names = json_array();
    for (size_t i = 0; i < field->choice_count; i++)
        json_array_append_new(names, json_string(field_choice_name(field, i)));
    json_array_append_new(names, json_null());
    return json_pack("{s:o}", "enum", names);
}

static json_t *list_schema(const struct field *field)
{
    json_t *item = range_schema(field, "integer");
    json_object_set_new(item, "type", json_pack("[ss]", "integer", "string"));
    json_t *schema = integer_or(field, "array");
    json_object_update_new(schema, json_pack("{s:o, s:i, s:i}", "items", item, "minItems", 1,
                                             "maxItems", REQUEST_MAX_LIST));
    return schema;
}

static json_t *mtu_schema(const struct field *field)
{
    json_t *values = json_pack("[n]");
    for (json_int_t mtu = (json_int_t)field->max; mtu >= (json_int_t)field->min; mtu /= 2)
        json_array_insert_new(values, 0, json_integer(mtu));
    return json_pack("{s:[{s:o}, {s:s}]}", "anyOf", "enum", values, "type", "string");
}

static json_t *map_schema(int most, json_t *values)
{
    return json_pack("{s:[ss], s:i, s:{s:s, s:i}, s:o}", "type", "object", "null", "maxProperties",
                     most, "propertyNames", "pattern", "^[^=]+$", "maxLength",
                     REQUEST_NAME_BYTES - 1, "additionalProperties", values);
}

static json_t *labels_schema(void)
{
    size_t longest = sizeof((struct request_labels *)NULL)->items[0].value - 1;
    return map_schema(REQUEST_MAX_LABELS,
                      json_pack("{s:[ssss], s:I}", "type", "string", "number", "boolean", "null",
                                "maxLength", (json_int_t)longest));
}

/* The keywords for the field's type. */
static json_t *value_schema(const struct field *field)
{
    const struct field_type *type = field->type;
    json_int_t longest = (json_int_t)field->size - 1;
    if (type == &field_integer || type == &field_number)
        return range_schema(field, type == &field_integer ? "integer" : "number");
    if (type == &field_bool)
        return json_pack("{s:[sss]}", "type", "boolean", "string", "null");
    if (type == &field_choice)
        return choice_schema(field);
    if (type == &field_text)
        return json_pack("{s:[sss], s:I}", "type", "string", "integer", "null", "maxLength",
                         longest);
    if (type == &request_type_address)
        return json_pack("{s:[ss], s:I}", "type", "string", "null", "maxLength", longest);
    if (type == &request_type_peer)
        return json_pack("{s:s, s:i, s:I}", "type", "string", "minLength", 1, "maxLength", longest);
    if (type == &request_type_list || type == &request_type_sizes)
        return list_schema(field);
    if (type == &request_type_inline)
        return integer_or(field, "boolean");
    if (type == &request_type_mtu)
        return mtu_schema(field);
    if (type == &request_type_memory)
        return json_pack("{s:[o, {s:s, s:s}]}", "anyOf", choice_schema(field), "type", "string",
                         "pattern", "^(cuda|rocm):[0-9A-Fa-f:.]+$");
    if (type == &request_type_cpus)
        return json_pack("{s:[ssss]}", "type", "string", "integer", "array", "null");
    if (type == &request_type_labels)
        return labels_schema();
    if (type == &request_type_counters)
        return map_schema(REQUEST_MAX_COUNTER_LIMITS, range_schema(field, "integer"));
    assert(type == &field_json); /* a new type needs its keywords above */
    return json_object();
}

/* `defaults` is the echo of a struct that nothing was read into. */
static json_t *object_schema(const struct field *table, const json_t *defaults)
{
    json_t *properties = json_object();
    for (const struct field *field = table; field->name; field++) {
        json_t *fallback = json_object_get(defaults, field->name);
        json_t *schema = json_pack("{s:s}", "description", field->help);
        json_object_update_new(schema, field->members ? object_schema(field->members, fallback)
                                                      : value_schema(field));
        if (field->members && field->type)
            json_object_set_new(schema, "type",
                                json_pack("[ssss]", "object", "boolean", "string", "null"));
        else if (field->members)
            json_object_set_new(schema, "type", json_pack("[ss]", "object", "null"));
        else if (field->fallback)
            json_object_set(schema, "default", fallback);
        json_object_set_new(properties, field->name, schema);
    }
    return json_pack("{s:s, s:b, s:o}", "type", "object", "additionalProperties", false,
                     "properties", properties);
}

/* Takes `heading`. `blank` is a struct of the table's members. */
static json_t *whole_schema(json_t *heading, const struct field *table, void *blank)
{
    json_t *schema = json_pack("{s:s}", "$schema", "https://json-schema.org/draft/2020-12/schema");
    fields_clear(table, blank);
    json_t *defaults = fields_to_json(table, blank);
    json_object_update_new(schema, heading);
    json_object_update_new(schema, object_schema(table, defaults));
    json_decref(defaults);
    return schema;
}

json_t *request_schema(void)
{
    json_t *heading = json_pack(
        "{s:s, s:s, s:[s]}", "title", "A test request", "description",
        "A number may also be text, with or without a unit: \"64KiB\", \"100 Gb/s\", \"500ms\". "
        "Choices are read in any letter case. A null counts as not given.",
        "required", "peer");
    return whole_schema(heading, request_fields, &(struct request){0});
}

json_t *sweep_fields_schema(void)
{
    json_t *heading = json_pack(
        "{s:s, s:s}", "title", "A sweep request", "description",
        "Without a fleet it needs hosts, pairs, failed_links_of or resume. Numbers, choices and "
        "nulls are read as in a test request.");
    return whole_schema(heading, sweep_fields, &(struct sweep_fields){0});
}

json_t *accept_fields_schema(void)
{
    json_t *heading = json_pack("{s:s, s:s}", "title", "An acceptance request", "description",
                                "Numbers and nulls are read as in a test request.");
    return whole_schema(heading, accept_fields, &(struct accept_fields){0});
}
