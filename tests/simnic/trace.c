/* The ICMP error that a UDP datagram draws. Faults on its way, and on the answer's, silence it. */
#include "nic.h"

static struct port *find_by_address(const struct port *from, uint32_t address)
{
    for (unsigned lid = 1; lid <= here.fabric->host_count * MAX_PORTS; lid++) {
        struct port *port = fabric_port(lid);
        if (port && port->interface.address == address && port->network == from->network)
            return port;
    }
    return NULL;
}

static bool arrives(const struct wire *wire)
{
    for (unsigned i = 0; i < wire->lane_count; i++)
        if (switches_random() % BILLION < wire->lanes[i]->loss_ppb)
            return false;
    return wire_passes(wire, 0);
}

/* Whether a packet gets from the port to the last of the hops, or from the first to the port. */
static bool arrives_over(struct port *port, struct lane *own, const struct hops *hops)
{
    struct wire wire = {
        .from = port, .to = port, .lanes = {own}, .lane_count = 1, .unroutable = port->stranded};
    wire_add_hops(&wire, hops);
    return arrives(&wire);
}

/* The answer has no UDP port, so each router has one way back to each host. */
static struct icmp_answer expire(struct port *from, const struct hops *out)
{
    const struct hop *last = &out->hops[out->count - 1];
    uint32_t address = (uint32_t)last->at->loopback_address;
    if (!address)
        address = last->cable ? last->address : (uint32_t)from->interface.gateway;
    struct hops back = switches_walk(last->at, &(struct flow){address, from, 0});
    bool answers = !last->at->silent && arrives_over(from, &from->send, out) &&
                   arrives_over(from, &from->receive, &back);
    return (struct icmp_answer){.from = answers ? address : 0, .expired = true};
}

struct icmp_answer trace_send(struct port *from, uint32_t to_address, uint16_t source_port,
                              unsigned ttl)
{
    struct port *to = to_address ? find_by_address(from, to_address) : NULL;
    if (!to)
        return (struct icmp_answer){0};
    struct flow flow = {(uint32_t)from->interface.address, to, source_port};
    struct hops hops = switches_walk(switches_leaf_of(from), &flow);
    if (switches_route_between(from, to) && ttl <= hops.count) {
        hops.count = MAX(ttl, 1);
        return expire(from, &hops);
    }
    struct wire out =
        wire_between(from, to, &(struct route){.routable = true, .source_port = source_port});
    struct wire back = wire_between(to, from, &(struct route){.routable = true});
    return (struct icmp_answer){.from = arrives(&out) && arrives(&back) ? to_address : 0};
}
