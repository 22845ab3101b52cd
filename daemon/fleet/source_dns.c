/* [fleet] dns_name. A peer's look-up keeps only a few addresses, so this has its own. */
#include <netdb.h>

#include "base/address.h"
#include "base/text.h"
#include "fleet/source_internal.h"

static int look_up(const char *name, bool ipv6, struct addrinfo **found)
{
    struct addrinfo hints = {.ai_family = ipv6 ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
    return getaddrinfo(name, NULL, &hints, found);
}

static bool add_addresses(struct hostlist *names, const struct addrinfo *found, int port)
{
    for (; found; found = found->ai_next) {
        struct in6_addr ip;
        char name[ADDRESS_IP_PORT_BYTES];
        if (address_ip_from_socket(found->ai_addr, &ip) &&
            !hostlist_add(names, address_ip_format_with_port(&ip, port, name)))
            return false;
    }
    hostlist_sort(names);
    return true;
}

static const struct members *read_name(struct source *source, char why[SOURCE_WHY_BYTES])
{
    const struct config *config = source_config(source);
    struct address name;
    address_parse(config->fleet.dns_name, &name);
    /* One family only, or a host with both would count twice. A mere failure of the name servers
     * must not change the family, which would rename every host. */
    struct addrinfo *found = NULL;
    bool ipv6 = source_prefers_ipv6(config);
    int error = look_up(name.host, ipv6, &found);
    if (error == EAI_NONAME || error == EAI_NODATA || error == EAI_ADDRFAMILY)
        error = look_up(name.host, !ipv6, &found);
    if (error) {
        text_format(why, SOURCE_WHY_BYTES, "%s cannot be resolved: %s", name.host,
                    gai_strerror(error));
        return NULL;
    }
    struct members *members = members_new();
    if (members && !add_addresses(&members->names, found, name.port)) {
        text_format(why, SOURCE_WHY_BYTES, "%s is refused: %s", name.host, members->names.error);
        members_unref(members);
        members = NULL;
    }
    freeaddrinfo(found);
    return members;
}

void source_follow_dns(struct source *source)
{
    source_poll(source, read_name);
}
