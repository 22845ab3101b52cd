#include "host/member.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"

json_t *member_text(const char *text)
{
    return text[0] ? json_string(text) : json_null();
}

json_t *member_number(int64_t value, int64_t least)
{
    return value >= least ? json_integer(value) : json_null();
}

json_t *member_gid(const union ibv_gid *gid)
{
    char text[INET6_ADDRSTRLEN];
    return json_string(inet_ntop(AF_INET6, gid->raw, text, sizeof text));
}

json_t *member_subnet(const struct subnet *subnet)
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

static bool read_number(const json_t *object, const char *key, int64_t least, int64_t most,
                        int64_t *out)
{
    const json_t *value = json_object_get(object, key);
    *out = json_is_integer(value) ? json_integer_value(value) : least;
    return (!value || json_is_null(value) || json_is_integer(value)) && *out >= least &&
           *out <= most;
}

bool member_read_int(const json_t *object, const char *key, int least, int most, int *out)
{
    int64_t value;
    if (!read_number(object, key, least, most, &value))
        return false;
    *out = (int)value;
    return true;
}

static bool has_text(const json_t *object, const char *key, const char *text)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value && strcmp(value, text) == 0;
}

bool member_read_gid(const json_t *object, union ibv_gid *gid, int *index, enum ibv_gid_type *type)
{
    const char *text = json_string_value(json_object_get(object, "gid"));
    if (!text || inet_pton(AF_INET6, text, gid->raw) != 1 ||
        !member_read_int(object, "gid_index", 0, UINT16_MAX, index))
        return false;
    for (*type = IBV_GID_TYPE_IB; *type <= IBV_GID_TYPE_ROCE_V2; (*type)++)
        if (has_text(object, "gid_type", port_gid_type_name(*type)))
            return true;
    return false;
}

bool member_read_link(const json_t *object, enum fabric *fabric, int *mtu, int64_t *bits_per_s)
{
    if (!member_read_int(object, "mtu", 0, 4096, mtu) ||
        (*mtu != 0 && (*mtu < 256 || (*mtu & (*mtu - 1)))) ||
        !read_number(object, "link_bits_per_s", 0, INT64_MAX, bits_per_s))
        return false;
    for (*fabric = FABRIC_INFINIBAND; *fabric <= FABRIC_EFA; (*fabric)++)
        if (has_text(object, "link_layer", port_fabric_name(*fabric)))
            return true;
    return false;
}
