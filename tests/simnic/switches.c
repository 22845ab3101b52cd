/* The way through a tree of switches: up until the destination's leaf is below, and then down.
 * tests/harness/simnic_switches.py builds the tree, and predicts the choices that are made here. */
#include "nic.h"

struct choices {
    unsigned count;
    struct hop hops[MAX_UPLINKS];
};

static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t switches_random(void)
{
    static _Atomic uint64_t draws;
    return mix((uint64_t)here.host_index << 48 | ++draws);
}

static struct fabric_switch *upper_of(const struct uplink *uplink)
{
    return &here.fabric->switches[uplink->upper - 1];
}

/* Adds the cables from `at` down to `below`, or to a switch above that. */
static void add_ways_down(const struct fabric_switch *at, struct fabric_switch *below,
                          struct choices *choices)
{
    for (unsigned i = 0; i < below->uplink_count; i++) {
        struct uplink *uplink = &below->uplinks[i];
        struct fabric_switch *upper = upper_of(uplink);
        if (upper == at)
            choices->hops[choices->count++] =
                (struct hop){below, &uplink->down, (uint32_t)uplink->lower_address};
        else if (upper->tier < at->tier && (i == 0 || uplink[-1].upper != uplink->upper))
            add_ways_down(at, upper, choices);
    }
}

static struct choices ways_on(struct fabric_switch *at, struct fabric_switch *leaf)
{
    struct choices choices = {0};
    if (at == leaf)
        return choices;
    add_ways_down(at, leaf, &choices);
    if (choices.count)
        return choices;
    for (struct uplink *uplink = at->uplinks; uplink < at->uplinks + at->uplink_count; uplink++)
        choices.hops[choices.count++] =
            (struct hop){upper_of(uplink), &uplink->up, (uint32_t)uplink->upper_address};
    return choices;
}

/* Each switch hashes in its own way, or all would make the same choice. On InfiniBand a leaf deals
 * the destinations out over its uplinks in turn, as a subnet manager does. */
static uint64_t choose(const struct fabric_switch *at, const struct flow *flow)
{
    uint64_t number = (uint64_t)(at - here.fabric->switches) + 1;
    uint64_t place = fabric_lid(flow->to) - 1;
    if (here.fabric->spraying)
        return switches_random();
    if (flow->to->link_layer == IBV_LINK_LAYER_INFINIBAND)
        return at->tier ? mix(place << 16 | number) : place / MAX_PORTS + place % MAX_PORTS;
    uint64_t addresses = (uint64_t)flow->from_address << 32 | flow->to->interface.address;
    return mix(mix(addresses) ^ ((uint64_t)flow->source_port << 16 | number));
}

struct hops switches_walk(struct fabric_switch *first, const struct flow *flow)
{
    struct fabric_switch *leaf = switches_leaf_of(flow->to);
    struct hops hops = {.count = 1, .hops = {{.at = first}}};
    for (;;) {
        struct fabric_switch *at = hops.hops[hops.count - 1].at;
        struct choices choices = ways_on(at, leaf);
        if (!choices.count)
            return hops;
        hops.hops[hops.count++] = choices.hops[choose(at, flow) % choices.count];
    }
}

uint64_t switches_book_sprayed(struct fabric_switch *at, struct fabric_switch *leaf, uint64_t bytes,
                               uint64_t ready_ns)
{
    uint64_t due_ns = wire_book_lane(&at->lane, bytes, ready_ns);
    struct choices choices = ways_on(at, leaf);
    for (const struct hop *hop = choices.hops; hop < choices.hops + choices.count; hop++) {
        uint64_t cable_ns = wire_book_lane(hop->cable, bytes / choices.count, ready_ns);
        uint64_t rest_ns = switches_book_sprayed(hop->at, leaf, bytes / choices.count, ready_ns);
        due_ns = MAX(due_ns, MAX(cable_ns, rest_ns));
    }
    return due_ns;
}
