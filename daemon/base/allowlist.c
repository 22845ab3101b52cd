#include "base/allowlist.h"

#include <nettle/sha2.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/text.h"

enum {
    IPV4_BITS = 32,
    IPV6_BITS = 128,
};

/* These return why they failed, or NULL. */

static const char *add_network(struct allowlist *list, const struct in6_addr *ip, int prefix)
{
    struct allowlist_network *networks =
        reallocarray(list->networks, list->network_count + 1, sizeof *networks);
    if (!networks)
        return "found no memory";
    networks[list->network_count++] = (struct allowlist_network){*ip, prefix};
    list->networks = networks;
    return NULL;
}

static const char *add_cidr(struct allowlist *list, const char *item)
{
    char host[INET6_ADDRSTRLEN + 1];
    const char *digits = strchr(item, '/') + 1;
    text_format(host, sizeof host, "%.*s", (int)(digits - 1 - item), item);
    int bits = strchr(host, ':') ? IPV6_BITS : IPV4_BITS;
    char *end;
    long prefix = strtol(digits, &end, 10);
    struct in6_addr ip;
    if (!address_ip_from_text(host, &ip) || end == digits || *end || prefix < 0 || prefix > bits)
        return "is not a CIDR such as 10.1.0.0/16";
    return add_network(list, &ip, (int)prefix + IPV6_BITS - bits);
}

static const char *add_host(struct allowlist *list, const char *item)
{
    struct address address;
    struct in6_addr ip;
    if (!address_parse(item, &address))
        return "is not a host name, an address or a CIDR";
    if (address.port != ADDRESS_NO_PORT)
        return "has a port, but the list is of hosts";
    if (address_ip_from_text(address.host, &ip))
        return add_network(list, &ip, IPV6_BITS);
    /* Taken for a name, a mistyped address would turn off the check of callers' addresses. */
    if (!address.host[strspn(address.host, "0123456789.-")])
        return "is not an address; write a range as 10.1.0.[1-9] or as a CIDR";
    if (hostlist_add(&list->names, address.host))
        return NULL;
    return list->names.too_long ? "makes the list too long; use a CIDR" : "found no memory";
}

static bool add_item(struct allowlist *list, const char *item, char *error, size_t error_size)
{
    struct hostlist hosts = {0};
    const char *why = NULL;
    if (strchr(item, '/'))
        why = add_cidr(list, item);
    else if (!strchr(item, '['))
        why = add_host(list, item);
    else if (!hostlist_add(&hosts, item))
        why = hosts.error;
    for (size_t i = 0; i < hosts.count && !why; i++)
        why = add_host(list, hosts.names[i]);
    if (why)
        text_format(error, error_size, "\"%.100s\": %s", item, why);
    hostlist_free(&hosts);
    return !why;
}

bool allowlist_add(struct allowlist *list, const char *text, char *error, size_t error_size)
{
    bool added = true;
    for (size_t length; added && (length = hostlist_next_item(&text)); text += length) {
        char *item = strndup(text, length);
        added = item ? add_item(list, item, error, error_size)
                     : text_refuse(error, error_size, "out of memory");
        free(item);
    }
    return added;
}

void allowlist_free(struct allowlist *list)
{
    hostlist_free(&list->names);
    free(list->networks);
    *list = (struct allowlist){0};
}

bool allowlist_is_empty(const struct allowlist *list)
{
    return list->names.count == 0 && list->network_count == 0;
}

static bool network_has(const struct allowlist_network *network, const struct in6_addr *address)
{
    size_t whole = (size_t)network->prefix / 8;
    int rest = network->prefix % 8;
    if (memcmp(network->address.s6_addr, address->s6_addr, whole) != 0)
        return false;
    return rest == 0 ||
           (network->address.s6_addr[whole] ^ address->s6_addr[whole]) >> (8 - rest) == 0;
}

bool allowlist_has_address(const struct allowlist *list, const struct in6_addr *address)
{
    for (size_t i = 0; i < list->network_count; i++)
        if (network_has(&list->networks[i], address))
            return true;
    return false;
}

bool allowlist_has_peer(const struct allowlist *list, const char *peer)
{
    struct address address;
    struct in6_addr ip;
    if (!address_parse(peer, &address))
        return false;
    if (address_ip_from_text(address.host, &ip))
        return allowlist_has_address(list, &ip);
    return hostlist_find(&list->names, address.host) >= 0;
}

uint64_t allowlist_digest(const struct allowlist *list)
{
    struct sha256_ctx hash;
    uint64_t digest;
    sha256_init(&hash);
    for (size_t i = 0; i < list->names.count; i++)
        sha256_update(&hash, strlen(list->names.names[i]) + 1, (uint8_t *)list->names.names[i]);
    for (size_t i = 0; i < list->network_count; i++)
        sha256_update(&hash, sizeof *list->networks, (uint8_t *)&list->networks[i]);
    sha256_digest(&hash, sizeof digest, (uint8_t *)&digest);
    return allowlist_is_empty(list) ? 0 : digest | 1;
}
