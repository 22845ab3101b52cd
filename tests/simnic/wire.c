/* Rates and faults between two ports. A lane is a queue in time: whoever wants to send books the
 * next free stretch, and each queue pair holds one booking at most, so they take turns. */
#include "nic.h"

enum {
    MAX_CHUNK_BYTES = 64 * 1024,
    CHUNKS_PER_S = 1000,
};

void wire_add_hops(struct wire *wire, const struct hops *hops)
{
    for (const struct hop *hop = hops->hops; hop < hops->hops + hops->count; hop++) {
        if (hop->cable)
            wire->lanes[wire->lane_count++] = hop->cable;
        wire->lanes[wire->lane_count++] = &hop->at->lane;
    }
}

static void cross_switches(struct wire *wire, const struct route *route)
{
    const struct port *from = wire->from, *to = wire->to;
    struct flow flow = {(uint32_t)from->interface.address, to, route->source_port};
    struct hops hops = switches_walk(switches_leaf_of(from), &flow);
    unsigned before = wire->lane_count;
    wire_add_hops(wire, &hops);
    wire->sprayed_count = here.fabric->spraying ? wire->lane_count - before : 0;
    wire->unroutable =
        from->stranded || to->stranded || (switches_route_between(from, to) && !route->routable);
}

struct wire wire_between(struct port *from, struct port *to, const struct route *route)
{
    struct wire wire = {.from = from, .to = to, .traffic_class = route->traffic_class};
    if (from)
        wire.lanes[wire.lane_count++] = &from->send;
    if (to)
        wire.lanes[wire.lane_count++] = &to->receive;
    for (uint64_t i = 0; from && to && i < here.fabric->path_count; i++) {
        struct path *path = &here.fabric->paths[i];
        if (path->from_lid == fabric_lid(from) && path->to_lid == fabric_lid(to)) {
            wire.lanes[wire.lane_count++] = &path->lane;
            break;
        }
    }
    if (from && to && from != to && from->leaf && to->leaf)
        cross_switches(&wire, route);
    return wire;
}

static bool carries(const struct port *port, uint32_t packet_bytes)
{
    return port && port->flaps % 2 == 0 && port->removals % 2 == 0 &&
           packet_bytes <= nic_mtu_bytes(port->mtu);
}

bool wire_passes(const struct wire *wire, uint32_t packet_bytes)
{
    if (wire->unroutable || !carries(wire->from, packet_bytes) ||
        !carries(wire->to, packet_bytes) || wire->from->network != wire->to->network ||
        wire->from->link_layer != wire->to->link_layer)
        return false;
    for (unsigned i = 0; i < wire->lane_count; i++) {
        uint64_t blocked_from = wire->lanes[i]->blocked_from_bytes;
        if ((blocked_from && packet_bytes >= blocked_from - 1) ||
            wire->lanes[i]->loss_ppb >= BILLION)
            return false;
    }
    return true;
}

uint32_t wire_chunk_bytes(const struct wire *wire, uint32_t mtu)
{
    uint64_t bytes = MAX_CHUNK_BYTES;
    for (unsigned i = 0; i < wire->lane_count; i++) {
        uint64_t rate = wire->lanes[i]->bits_per_s;
        if (rate)
            bytes = MIN(bytes, rate / 8 / CHUNKS_PER_S);
    }
    return MAX(mtu, (uint32_t)bytes / mtu * mtu);
}

/* Seeded by the host, so that a run can be repeated. */
static uint64_t random_ppb(void)
{
    static unsigned short state[3];
    static bool seeded;
    if (!seeded) {
        state[2] = (unsigned short)(here.host_index + 1);
        seeded = true;
    }
    return (uint64_t)(erand48(state) * BILLION);
}

uint32_t wire_lose(const struct wire *wire, uint32_t packets)
{
    uint32_t lost = 0;
    for (unsigned i = 0; i < wire->lane_count; i++) {
        uint64_t loss = wire->lanes[i]->loss_ppb;
        for (uint32_t packet = 0; loss && packet < packets; packet++)
            lost += random_ppb() < loss;
    }
    return lost;
}

uint64_t wire_delay(const struct wire *wire)
{
    uint64_t delay = 0;
    for (unsigned i = 0; i < wire->lane_count; i++)
        delay += wire->lanes[i]->delay_ns;
    return delay;
}

uint64_t wire_book_lane(struct lane *lane, uint64_t bytes, uint64_t ready_ns)
{
    uint64_t rate = lane->bits_per_s;
    if (!rate)
        return 0;
    uint64_t duration = (bytes * 8 * NS_PER_S + rate / 2) / rate;
    uint64_t free_at = lane->free_at_ns;
    uint64_t end;
    do
        end = MAX(free_at, ready_ns - lane->burst_ns) + duration;
    while (!atomic_compare_exchange_weak(&lane->free_at_ns, &free_at, end));
    return MAX(end, ready_ns);
}

uint64_t wire_book(const struct wire *wire, uint64_t bytes, uint64_t ready_ns)
{
    uint64_t due_ns = 0;
    if (wire->sprayed_count)
        due_ns = switches_book_sprayed(switches_leaf_of(wire->from), switches_leaf_of(wire->to),
                                       bytes, ready_ns);
    for (unsigned i = 0; i < wire->lane_count - wire->sprayed_count; i++) {
        if (queue_is_on(wire) && wire->lanes[i] == &wire->to->receive)
            continue;
        uint64_t end_ns = wire_book_lane(wire->lanes[i], bytes, ready_ns);
        due_ns = MAX(due_ns, end_ns);
    }
    return due_ns;
}

uint32_t wire_corruption(struct port *from, uint32_t length)
{
    uint64_t left = from ? from->corrupt_countdown : 0;
    if (!left || length <= from->corrupt_offset ||
        (from->corrupt_size && length != from->corrupt_size))
        return 0;
    while (left && !atomic_compare_exchange_weak(&from->corrupt_countdown, &left, left - 1))
        ;
    return left == 1 ? (uint32_t)from->corrupt_offset + 1 : 0;
}
