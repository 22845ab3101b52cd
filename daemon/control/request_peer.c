/* A peer's address. It goes into URLs, so nothing else may pass for one. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "control/request_internal.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_"

static bool is_address(int family, const char *text, size_t length)
{
    char copy[INET6_ADDRSTRLEN];
    struct in6_addr address;
    text_format(copy, sizeof copy, "%.*s", (int)length, text);
    return length < sizeof copy && inet_pton(family, copy, &address) == 1;
}

static bool is_host_name(const char *name, size_t length)
{
    const char *end = name + length;
    const char *last = name;
    size_t last_length = 0;
    for (const char *label = name; label < end; label += last_length + 1) {
        last = label;
        last_length = strspn(label, NAME_CHARACTERS);
        if (last_length == 0 || last_length > 63 || *label == '-' ||
            (label + last_length < end && label[last_length] != '.'))
            return false;
    }
    /* Resolvers read "10.1", "010.0.0.1" and "0x7f000001" as addresses, each in its own way. */
    if (strspn(last, DIGITS) == last_length || strncasecmp(last, "0x", 2) == 0)
        return is_address(AF_INET, name, length);
    return length <= 254;
}

static bool is_port_or_nothing(const char *text)
{
    if (*text != ':')
        return !*text;
    size_t digits = strspn(++text, DIGITS);
    long port = strtol(text, NULL, 10);
    return digits <= 5 && !text[digits] && port >= 1 && port <= 65535;
}

bool request_peer_is_valid(const char *peer)
{
    if (*peer != '[') {
        size_t length = strcspn(peer, ":");
        return is_host_name(peer, length) && is_port_or_nothing(peer + length);
    }
    const char *end = strchr(peer, ']');
    return end && is_address(AF_INET6, peer + 1, (size_t)(end - peer - 1)) &&
           is_port_or_nothing(end + 1);
}

static bool read_peer(const struct field *field, const json_t *value, void *member, char *why)
{
    const char *peer = member;
    if (!field_text.read(field, value, member, why))
        return false;
    if (request_peer_is_valid(peer))
        return true;
    if (is_address(AF_INET6, peer, strlen(peer)))
        text_format(why, FIELD_WHY_BYTES, "an IPv6 address goes in brackets: [%s]", peer);
    else if (strstr(peer, "://"))
        text_copy(why, FIELD_WHY_BYTES, "give the host alone, not a URL");
    return false;
}

static json_t *echo_peer(const struct field *field, const void *member)
{
    return field_text.echo(field, member);
}

static void allowed_peer(const struct field *field, char *out, size_t size)
{
    (void)field;
    text_copy(out, size,
              "a host name, an IPv4 address or an [IPv6] address, with an optional :port");
}

static json_t *peer_schema(const struct field *field)
{
    return json_pack("{s:s, s:i, s:I}", "type", "string", "minLength", 1, "maxLength",
                     (json_int_t)field->size - 1);
}

const struct field_type request_type_peer = {
    NULL, read_peer, echo_peer, allowed_peer, peer_schema, false,
};
