#include "path/score.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"

/* What the kernel allows for the IP, UDP and RoCE headers. */
#define KERNEL_HEADER_BYTES 96

static bool is_global(const struct port_address *address)
{
    return address->has_ip && !subnet_is_link_local(&address->ip);
}

static enum reach reach_one_way(const struct peer_routes *routes, const struct port_address *from,
                                const struct port_address *to)
{
    if (subnet_is_ipv4(&from->ip) != subnet_is_ipv4(&to->ip))
        return REACH_NONE;
    if (subnet_holds(&from->ip, &to->ip))
        return REACH_SUBNET;
    const struct peer_route *route = peer_routes_find(routes, from, to);
    if (!route)
        return REACH_ASSUMED;
    return route->routed ? REACH_ROUTED : REACH_NONE;
}

static enum reach reach_by_ip(const struct scored_pair *pair)
{
    const struct port_address *a = pair->addresses[0];
    const struct port_address *b = pair->addresses[1];
    if (!is_global(a) && !is_global(b))
        return REACH_LINK_LOCAL;
    if (!is_global(a) || !is_global(b))
        return REACH_NONE;
    enum reach there = reach_one_way(pair->routes[0], a, b);
    enum reach back = reach_one_way(pair->routes[1], b, a);
    return there < back ? there : back;
}

enum reach score_reach(const struct scored_pair *pair, bool by_ip)
{
    const struct port_address *a = pair->addresses[0];
    const struct port_address *b = pair->addresses[1];
    enum fabric fabric = pair->ports[0]->fabric;
    if (fabric != pair->ports[1]->fabric || a->gid_type != b->gid_type)
        return REACH_NONE;
    if (by_ip || fabric == FABRIC_IWARP)
        return a->has_ip && b->has_ip ? reach_by_ip(pair) : REACH_NONE;
    if (fabric == FABRIC_EFA)
        return REACH_ASSUMED;
    if (fabric == FABRIC_INFINIBAND)
        return a->gid.global.subnet_prefix == b->gid.global.subnet_prefix ? REACH_ASSUMED
                                                                          : REACH_NONE;
    enum reach reach = reach_by_ip(pair);
    /* RoCE v1 has no IP header, so no router passes it. */
    bool crosses_router = reach == REACH_ROUTED || reach == REACH_ASSUMED;
    return crosses_router && a->gid_type != IBV_GID_TYPE_ROCE_V2 ? REACH_NONE : reach;
}

static bool is_configured(const struct port *port)
{
    return port->rail_source == RAIL_SOURCE_CONFIG;
}

static bool shares_network(const struct scored_pair *pair)
{
    return pair->reach == REACH_SUBNET || !fabric_is_ethernet(pair->ports[0]->fabric);
}

static bool shares_rail(const struct scored_pair *pair)
{
    const struct port *a = pair->ports[0];
    const struct port *b = pair->ports[1];
    if (strcmp(a->rail, b->rail) == 0)
        return true;
    /* Rails named in different ways, or after subnets that are not shared, still have an order. */
    return a->rail_index == b->rail_index && !(is_configured(a) && is_configured(b)) &&
           (a->rail_source != b->rail_source || pair->reach != REACH_SUBNET);
}

bool score_is_configured(const struct scored_pair *pair)
{
    return is_configured(pair->ports[0]) && is_configured(pair->ports[1]) && shares_rail(pair);
}

/* A configured rail counts most, then a shared subnet. PCI order is only a convention. */
int score_affinity(const struct scored_pair *pair)
{
    return 4 * score_is_configured(pair) + 2 * shares_network(pair) + shares_rail(pair);
}

bool score_is_sure(const struct scored_pair *pair)
{
    return score_is_configured(pair) || pair->reach == REACH_SUBNET ||
           (pair->reach == REACH_ROUTED && shares_rail(pair));
}

static bool leads_to(const struct peer_routes *routes, const struct port *port,
                     const struct port *other)
{
    for (size_t i = 0; i < port->address_count; i++)
        for (size_t j = 0; j < other->address_count; j++)
            if (is_global(&port->addresses[i]) && is_global(&other->addresses[j]) &&
                reach_one_way(routes, &port->addresses[i], &other->addresses[j]) != REACH_NONE)
                return true;
    return false;
}

bool score_was_meant(const struct port *down, const struct port *partner,
                     const struct peer_routes *routes)
{
    struct scored_pair pair = {.ports = {down, partner}};
    if (down->fabric != partner->fabric || !shares_rail(&pair))
        return false;
    if (!fabric_is_ethernet(down->fabric) || score_is_configured(&pair))
        return true;
    /* Two ports without an address are not in use. */
    return port_has_ip(down) ? leads_to(routes, partner, down) : port_has_ip(partner);
}

int64_t score_bits_per_s(const struct scored_pair *pair)
{
    return number_min(pair->ports[0]->link_bits_per_s, pair->ports[1]->link_bits_per_s);
}

int score_mtu(const struct scored_pair *pair, int end)
{
    const struct peer_route *route =
        peer_routes_find(pair->routes[end], pair->addresses[end], pair->addresses[!end]);
    int mtu = pair->ports[end]->mtu;
    if (pair->ports[end]->fabric != FABRIC_ROCE || !route || route->mtu <= 0)
        return mtu;
    while (mtu > 256 && mtu + KERNEL_HEADER_BYTES > route->mtu)
        mtu /= 2;
    return mtu;
}

/* Full members at both ends are best. Then it goes by the order of the tables. */
int score_partition(const struct scored_pair *pair)
{
    const struct port *a = pair->ports[0];
    const struct port *b = pair->ports[1];
    int best = -1;
    int best_worth = 0;
    for (size_t i = 0; i < a->pkey_count; i++)
        for (size_t j = 0; j < b->pkey_count; j++) {
            int partition = pkey_partition(a->pkeys[i]);
            int full = (a->pkeys[i] >= PKEY_FULL_MEMBER) + (b->pkeys[j] >= PKEY_FULL_MEMBER);
            int worth = full * 2 * PORT_MAX_PKEYS - (int)(i + j);
            if (full && partition == pkey_partition(b->pkeys[j]) &&
                (worth > best_worth || (worth == best_worth && partition > best))) {
                best = partition;
                best_worth = worth;
            }
        }
    return best;
}

static int family_rank(const struct scored_pair *pair, int end)
{
    const struct port_address *address = pair->addresses[end];
    if (!is_global(address))
        return address->has_ip;
    return subnet_is_ipv4(&address->ip) != pair->prefer_ipv6 ? 3 : 2;
}

struct score {
    int64_t keys[8]; /* the first that differs decides; more is better */
};

static struct score score(const struct scored_pair *pair)
{
    const struct port *a = pair->ports[0];
    const struct port *b = pair->ports[1];
    return (struct score){{
        pair->reach > REACH_LINK_LOCAL,
        score_affinity(pair),
        score_bits_per_s(pair),
        pair->reach,
        family_rank(pair, 0) + family_rank(pair, 1),
        pair->addresses[0]->gid_type == IBV_GID_TYPE_ROCE_V2,
        a->rail_index == b->rail_index,
        -(a->rail_index + b->rail_index),
    }};
}

static int compare_addresses(const struct port_address *a, const struct port_address *b)
{
    int order = memcmp(&a->ip.address, &b->ip.address, sizeof a->ip.address);
    if (order == 0 && a->gid_type == IBV_GID_TYPE_IB)
        order = a->gid_index - b->gid_index; /* a port's own GID before its aliases */
    return order ? order : memcmp(a->gid.raw, b->gid.raw, sizeof a->gid.raw);
}

bool score_is_better(const struct scored_pair *a, const struct scored_pair *b)
{
    struct score ours = score(a);
    struct score theirs = score(b);
    for (size_t i = 0; i < ARRAY_LENGTH(ours.keys); i++)
        if (ours.keys[i] != theirs.keys[i])
            return ours.keys[i] > theirs.keys[i];
    /* A tie goes by each pair's lower address and then its higher, whichever host has them. */
    int a_low = compare_addresses(a->addresses[0], a->addresses[1]) > 0;
    int b_low = compare_addresses(b->addresses[0], b->addresses[1]) > 0;
    int order = compare_addresses(a->addresses[a_low], b->addresses[b_low]);
    return (order ? order : compare_addresses(a->addresses[!a_low], b->addresses[!b_low])) < 0;
}
