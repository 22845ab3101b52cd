/* A peer's address, and a side's. The first goes into URLs, so nothing else may pass for one. */
#include <string.h>

#include "base/address.h"
#include "request/request_internal.h"

static bool is_host_name(const char *name)
{
    const char *last = name;
    size_t length = 0;
    for (const char *label = name; *label; label += length + (label[length] == '.')) {
        last = label;
        length = strcspn(label, ".");
        if (length == 0 || length > 63 || *label == '-')
            return false;
    }
    /* Resolvers read "10.1", "010.0.0.1" and "0x7f000001" as addresses, each in its own way. */
    return strspn(last, "0123456789") < length && strncasecmp(last, "0x", 2) != 0;
}

static bool is_bare_ipv6(const char *text)
{
    struct in6_addr ip;
    return strchr(text, ':') && address_ip_from_text(text, &ip);
}

bool request_peer_is_valid(const char *peer)
{
    struct address address;
    struct in6_addr ip;
    return address_parse(peer, &address) && address.port != 0 && !is_bare_ipv6(peer) &&
           (address_ip_from_text(address.host, &ip) || is_host_name(address.host));
}

static bool read_peer(const struct field *field, const json_t *value, void *member, char *why)
{
    const char *peer = member;
    if (!field_text.read(field, value, member, why))
        return false;
    if (request_peer_is_valid(peer))
        return true;
    if (is_bare_ipv6(peer))
        text_format(why, FIELD_WHY_BYTES, "an IPv6 address goes in brackets: [%s]", peer);
    else if (strstr(peer, "://"))
        text_copy(why, FIELD_WHY_BYTES, "give the host alone, not a URL");
    return false;
}

const struct field_type request_type_peer = {
    NULL,
    read_peer,
    field_echo_text,
    NULL,
    "a host name, an IPv4 address or an [IPv6] address, with an optional :port",
    false,
};

static bool read_address(const struct field *field, const json_t *value, void *member, char *why)
{
    return field_text.read(field, value, member, why) &&
           address_ip_from_text(member, &(struct in6_addr){0});
}

const struct field_type request_type_address = {
    NULL, read_address, field_echo_text, NULL, "an IPv4 or IPv6 address", false,
};
