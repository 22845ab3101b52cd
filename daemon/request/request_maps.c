/* The fields whose names the caller chooses: labels, and limits on counters. Reading adds to what
 * is there, so a request's entries join those of the site's defaults. */
#include <string.h>

#include "request/request_internal.h"

typedef bool add_fn(const struct field *field, const char *name, const json_t *value, void *member,
                    char *why);

static bool read_map(const struct field *field, const json_t *map, void *member, char *why,
                     add_fn *add)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)map, name, value) {
        if (!*name || strlen(name) >= REQUEST_NAME_BYTES || strchr(name, '='))
            return text_refuse(why, FIELD_WHY_BYTES,
                               "the name \"%.70s\" must have 1 to %d bytes, and no \"=\"", name,
                               REQUEST_NAME_BYTES - 1);
        if (!json_is_null(value) && !add(field, name, value, member, why))
            return false;
    }
    return json_is_object(map);
}

static bool add_label(const struct field *field, const char *name, const json_t *value,
                      void *member, char *why)
{
    (void)field;
    struct request_labels *labels = member;
    char scalar[FIELD_TEXT_BYTES];
    const char *text = json_is_string(value) ? json_string_value(value) : scalar;
    if (!field_scalar(value, scalar, why) || strlen(text) >= sizeof labels->items[0].value)
        return text_refuse(why, FIELD_WHY_BYTES,
                           "the value of \"%s\" must be text of up to %zu bytes", name,
                           sizeof labels->items[0].value - 1);
    size_t i = 0;
    while (i < labels->count && strcmp(labels->items[i].name, name) != 0)
        i++;
    if (i == REQUEST_MAX_LABELS)
        return text_refuse(why, FIELD_WHY_BYTES, "there may be at most %d", REQUEST_MAX_LABELS);
    labels->count += i == labels->count;
    text_copy(labels->items[i].name, sizeof labels->items[i].name, name);
    text_copy(labels->items[i].value, sizeof labels->items[i].value, text);
    return true;
}

static bool read_labels(const struct field *field, const json_t *value, void *member, char *why)
{
    return read_map(field, value, member, why, add_label);
}

static json_t *echo_labels(const struct field *field, const void *member)
{
    (void)field;
    const struct request_labels *labels = member;
    json_t *object = json_object();
    for (size_t i = 0; i < labels->count; i++)
        json_object_set_new(object, labels->items[i].name, json_string(labels->items[i].value));
    return object;
}

const struct field_type request_type_labels = {
    NULL,
    read_labels,
    echo_labels,
    NULL,
    "up to " TEXT_OF(REQUEST_MAX_LABELS) " names, each with a text",
    true,
};

bool request_limit_counter(struct request_counter_limits *limits, const char *name, int64_t limit)
{
    size_t i = 0;
    while (i < limits->count && strcmp(limits->items[i].name, name) != 0)
        i++;
    if (i == REQUEST_MAX_COUNTER_LIMITS)
        return false;
    limits->count += i == limits->count;
    text_copy(limits->items[i].name, sizeof limits->items[i].name, name);
    limits->items[i].limit = limit;
    return true;
}

static bool add_counter(const struct field *field, const char *name, const json_t *value,
                        void *member, char *why)
{
    int64_t limit = 0;
    if (!field_integer.read(field, value, &limit, why))
        return text_refuse(why, FIELD_WHY_BYTES,
                           "the limit of \"%s\" must be a whole number from 0", name);
    text_format(why, FIELD_WHY_BYTES, "there may be at most %d", REQUEST_MAX_COUNTER_LIMITS);
    return request_limit_counter(member, name, limit);
}

static bool read_counters(const struct field *field, const json_t *value, void *member, char *why)
{
    return read_map(field, value, member, why, add_counter);
}

static json_t *echo_counters(const struct field *field, const void *member)
{
    (void)field;
    const struct request_counter_limits *limits = member;
    json_t *object = limits->count ? json_object() : json_null();
    for (size_t i = 0; i < limits->count; i++)
        json_object_set_new(object, limits->items[i].name, json_integer(limits->items[i].limit));
    return object;
}

const struct field_type request_type_counters = {
    NULL,
    read_counters,
    echo_counters,
    NULL,
    "up to " TEXT_OF(REQUEST_MAX_COUNTER_LIMITS) " counters' names, each with a limit",
    true,
};
