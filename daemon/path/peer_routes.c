#include "path/peer_routes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "host/member.h"

// clang-format off
static const struct codec_member route_members[] = {
    CODEC_ONE(struct peer_route, to, MEMBER_GID),
    CODEC_VALUE(struct peer_route, routed), CODEC_VALUE(struct peer_route, mtu), {0},
};

static const struct codec_member address_members[] = {
    CODEC_ONE(struct route_address, ip, MEMBER_GID), CODEC_VALUE(struct route_address, netdev),
    CODEC_LIST(struct route_address, routes, route_count, CODEC_OF(route_members)), {0},
};

const struct codec_member peer_routes_members[] = {
    CODEC_LIST(struct peer_routes, sources, source_count, CODEC_OF(address_members)),
    CODEC_LIST(struct peer_routes, destinations, destination_count, CODEC_OF(address_members)), {0},
};
// clang-format on

static const struct route_address *find_address(const struct route_address *list, size_t count,
                                                const struct in6_addr *ip, const char *netdev)
{
    for (size_t i = 0; i < count; i++)
        if (IN6_ARE_ADDR_EQUAL(&list[i].ip, ip) && strcmp(list[i].netdev, netdev) == 0)
            return &list[i];
    return NULL;
}

static size_t list_addresses(const struct port_filter *filter, bool as_sources,
                             struct route_address **out)
{
    struct route_address *list = *out = calloc(PEER_ROUTES_MAX_ADDRESSES, sizeof *list);
    size_t count = 0;
    for (size_t p = 0; list && p < filter->port_list->port_count; p++) {
        const struct port *port = &filter->port_list->ports[p];
        for (size_t i = 0; i < port->address_count && port_filter_has_port(filter, port); i++) {
            const struct port_address *address = &port->addresses[i];
            const char *netdev = as_sources ? address->netdev : "";
            if (!address->has_ip || (as_sources && !netdev[0]) ||
                !port_filter_has_address(filter, port, address) ||
                count == PEER_ROUTES_MAX_ADDRESSES ||
                find_address(list, count, &address->ip.address, netdev))
                continue;
            list[count].ip = address->ip.address;
            text_copy(list[count++].netdev, IF_NAMESIZE, netdev);
        }
    }
    return count;
}

struct peer_routes peer_routes_question(const struct port_filter *own,
                                        const struct port_filter *other)
{
    struct peer_routes question = {0};
    question.source_count = list_addresses(own, true, &question.sources);
    if (question.source_count > 0)
        question.destination_count = list_addresses(other, false, &question.destinations);
    return question;
}

static bool answer_source(struct route_address *source, const struct peer_routes *question,
                          peer_routes_ask_fn *ask)
{
    const struct subnet from = {source->ip, 128};
    size_t most = MIN(question->destination_count, PEER_ROUTES_MAX_ADDRESSES);
    size_t count = 0;
    source->routes = calloc(most + 1, sizeof *source->routes);
    for (size_t i = 0; source->routes && i < most; i++) {
        const struct subnet to = {question->destinations[i].ip, 128};
        if (subnet_is_ipv4(&to) == subnet_is_ipv4(&from) &&
            subnet_is_link_local(&to) == subnet_is_link_local(&from))
            source->routes[count++].to = to.address;
    }
    source->route_count = count && ask(&from, source->netdev, source->routes, count) ? count : 0;
    return source->routes != NULL;
}

bool peer_routes_answer(const struct peer_routes *question, peer_routes_ask_fn *ask,
                        struct peer_routes *answer)
{
    size_t count = MIN(question->source_count, PEER_ROUTES_MAX_ADDRESSES);
    answer->sources = calloc(count + 1, sizeof *answer->sources);
    bool ok = answer->sources != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        struct route_address *source = &answer->sources[answer->source_count++];
        *source = question->sources[i];
        ok = answer_source(source, question, ask);
    }
    return ok;
}

const struct peer_route *peer_routes_find(const struct peer_routes *answer,
                                          const struct port_address *from,
                                          const struct port_address *to)
{
    const struct route_address *source =
        answer ? find_address(answer->sources, MIN(answer->source_count, PEER_ROUTES_MAX_ADDRESSES),
                              &from->ip.address, from->netdev)
               : NULL;
    for (size_t i = 0; source && i < MIN(source->route_count, PEER_ROUTES_MAX_ADDRESSES); i++)
        if (IN6_ARE_ADDR_EQUAL(&source->routes[i].to, &to->ip.address))
            return &source->routes[i];
    return NULL;
}
