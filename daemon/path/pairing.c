#include "path/pairing.h"

#include <string.h>

#include "base/text.h"

static bool is_global(const struct port_address *address)
{
    return address->has_ip && !subnet_is_link_local(&address->ip);
}

static enum reach reach_one_way(const struct port *port, const struct subnet *from,
                                const struct subnet *to)
{
    if (subnet_holds(from, to))
        return REACH_SUBNET;
    if (!port->routes_known)
        return REACH_ASSUMED;
    for (size_t i = 0; i < port->route_count; i++)
        if (subnet_holds(&port->routes[i], to))
            return REACH_ROUTED;
    return REACH_NONE;
}

static enum reach reach_by_ip(const struct pairing *pairing)
{
    const struct port_address *a = pairing->addresses[0];
    const struct port_address *b = pairing->addresses[1];
    if (!is_global(a) && !is_global(b))
        return REACH_LINK_LOCAL;
    if (!is_global(a) || !is_global(b) || subnet_is_ipv4(&a->ip) != subnet_is_ipv4(&b->ip))
        return REACH_NONE;
    enum reach there = reach_one_way(pairing->ports[0], &a->ip, &b->ip);
    enum reach back = reach_one_way(pairing->ports[1], &b->ip, &a->ip);
    return there < back ? there : back;
}

enum reach pairing_reach(const struct pairing *pairing, bool by_ip)
{
    const struct port_address *a = pairing->addresses[0];
    const struct port_address *b = pairing->addresses[1];
    enum fabric fabric = pairing->ports[0]->fabric;
    if (fabric != pairing->ports[1]->fabric || a->gid_type != b->gid_type)
        return REACH_NONE;
    if (by_ip || fabric == FABRIC_IWARP)
        return a->has_ip && b->has_ip ? reach_by_ip(pairing) : REACH_NONE;
    if (fabric == FABRIC_INFINIBAND)
        return a->gid.global.subnet_prefix == b->gid.global.subnet_prefix ? REACH_ASSUMED
                                                                          : REACH_NONE;
    enum reach reach = reach_by_ip(pairing);
    /* RoCE v1 has no IP header, so no router passes it. */
    bool crosses_router = reach == REACH_ROUTED || reach == REACH_ASSUMED;
    return crosses_router && a->gid_type != IBV_GID_TYPE_ROCE_V2 ? REACH_NONE : reach;
}

static bool is_configured(const struct port *port)
{
    return port->rail_source == RAIL_SOURCE_CONFIG;
}

static bool shares_network(const struct pairing *pairing)
{
    return pairing->reach == REACH_SUBNET || pairing->ports[0]->fabric == FABRIC_INFINIBAND;
}

static bool shares_rail(const struct pairing *pairing)
{
    const struct port *a = pairing->ports[0];
    const struct port *b = pairing->ports[1];
    if (strcmp(a->rail, b->rail) == 0)
        return true;
    /* Rails named in different ways, or after subnets that are not shared, still have an order. */
    return a->rail_index == b->rail_index && !(is_configured(a) && is_configured(b)) &&
           (a->rail_source != b->rail_source || pairing->reach != REACH_SUBNET);
}

static bool shares_configured_rail(const struct pairing *pairing)
{
    return is_configured(pairing->ports[0]) && is_configured(pairing->ports[1]) &&
           shares_rail(pairing);
}

/* The operator's word counts most. A shared subnet is a fact, and PCI order only a convention. */
int pairing_affinity(const struct pairing *pairing)
{
    return 4 * shares_configured_rail(pairing) + 2 * shares_network(pairing) + shares_rail(pairing);
}

bool pairing_is_sure(const struct pairing *pairing)
{
    return shares_configured_rail(pairing) || pairing->reach == REACH_SUBNET ||
           (pairing->reach == REACH_ROUTED && shares_rail(pairing));
}

static bool leads_to(const struct port *port, const struct port *other)
{
    for (size_t i = 0; i < port->address_count; i++)
        for (size_t j = 0; j < other->address_count; j++)
            if (is_global(&port->addresses[i]) && is_global(&other->addresses[j]) &&
                reach_one_way(port, &port->addresses[i].ip, &other->addresses[j].ip) != REACH_NONE)
                return true;
    return false;
}

bool pairing_was_meant(const struct port *down, const struct port *partner)
{
    struct pairing pairing = {.ports = {down, partner}};
    if (down->fabric != partner->fabric || !shares_rail(&pairing))
        return false;
    if (down->fabric == FABRIC_INFINIBAND || shares_configured_rail(&pairing))
        return true;
    /* Two ports without an address are not in use. */
    return inventory_port_has_ip(down) ? leads_to(partner, down) : inventory_port_has_ip(partner);
}

static int family_rank(const struct port_address *address)
{
    if (!is_global(address))
        return address->has_ip;
    return subnet_is_ipv4(&address->ip) ? 3 : 2;
}

struct score {
    int64_t keys[8]; /* the first that differs decides; more is better */
};

static struct score score(const struct pairing *pairing)
{
    const struct port *a = pairing->ports[0];
    const struct port *b = pairing->ports[1];
    return (struct score){{
        pairing->reach > REACH_LINK_LOCAL,
        pairing_affinity(pairing),
        /* The management NIC often speaks RoCE too. */
        a->link_bits_per_s < b->link_bits_per_s ? a->link_bits_per_s : b->link_bits_per_s,
        pairing->reach,
        family_rank(pairing->addresses[0]) + family_rank(pairing->addresses[1]),
        pairing->addresses[0]->gid_type == IBV_GID_TYPE_ROCE_V2,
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

bool pairing_is_better(const struct pairing *a, const struct pairing *b)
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
