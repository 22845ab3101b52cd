#include "host/member.h"

#include <arpa/inet.h>

#include "base/text.h"

json_t *member_text(const char *text)
{
    return text[0] ? json_string(text) : json_null();
}

json_t *member_number(int64_t value, int64_t least)
{
    return value >= least ? json_integer(value) : json_null();
}

json_t *member_gid(const void *gid)
{
    char text[INET6_ADDRSTRLEN];
    return json_string(inet_ntop(AF_INET6, gid, text, sizeof text));
}

json_t *member_subnet(const void *subnet)
{
    char text[SUBNET_TEXT_BYTES];
    subnet_format(subnet, text);
    return json_string(text);
}

json_t *member_append(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}

bool member_read_text(const json_t *object, const char *key, char *out, size_t size)
{
    const json_t *value = json_object_get(object, key);
    text_copy(out, size, json_string_value(value));
    return !value || json_is_null(value) ||
           (json_is_string(value) && json_string_length(value) < size);
}

bool member_read_int(const json_t *object, const char *key, int least, int most, int *out)
{
    const json_t *value = json_object_get(object, key);
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : least;
    *out = (int)number;
    return (!value || json_is_null(value) || json_is_integer(value)) && number >= least &&
           number <= most;
}

bool member_read_gid(const json_t *json, void *gid)
{
    return json_is_string(json) && inet_pton(AF_INET6, json_string_value(json), gid) == 1;
}

bool member_read_subnet(const json_t *json, void *subnet)
{
    return json_is_string(json) && subnet_parse(json_string_value(json), subnet);
}
