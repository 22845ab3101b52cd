/* Ports on another rail's leaf or subnet, by what most hosts do. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "localize/cabling_internal.h"

#define RAILS PORT_MATRIX_MAX_RAILS

struct host {
    uint32_t ports[RAILS]; /* by rail; FABRIC_NONE where it has none */
    uint32_t port_count;
    bool typical; /* its rails mean what most hosts' do */
};

struct leaf {
    uint32_t counts[RAILS]; /* of its ports that vote */
    uint32_t size;
    uint32_t rail;      /* the commonest */
    uint32_t own_rails; /* how many it serves; 0 when the votes are not clear */
    uint32_t tally;     /* for find_expected_leaf */
};

struct vote {
    struct inspection *inspection;
    struct host *hosts;
    uint32_t host_count;
    uint32_t rail_count;
    struct leaf *leaves;
};

/* Which hosts can be compared. */

struct slot_use {
    int64_t pci;
    uint32_t rail; /* FABRIC_NONE where the cable decides it */
    uint32_t port;
};

static int compare_slot_uses(const void *left, const void *right)
{
    const struct slot_use *a = left;
    const struct slot_use *b = right;
    if (a->pci != b->pci)
        return a->pci < b->pci ? -1 : 1;
    return (a->rail > b->rail) - (a->rail < b->rail);
}

/* On a host of another model, PCI order tells nothing of where a cable belongs. */
static bool rule_out_other_models(struct vote *vote)
{
    const struct cabled_port *ports = vote->inspection->ports;
    uint32_t port_count = vote->inspection->map->port_count;
    struct slot_use *uses = calloc(port_count + 1, sizeof *uses);
    if (!uses)
        return false;
    size_t on_rail[RAILS] = {0};
    size_t count = 0;
    for (uint32_t port = 0; port < port_count; port++) {
        const struct cabled_port *each = &ports[port];
        if (each->rail >= RAILS)
            continue;
        on_rail[each->rail]++;
        uses[count++] =
            (struct slot_use){each->pci, each->by_subnet ? FABRIC_NONE : each->rail, port};
    }
    qsort(uses, count, sizeof *uses, compare_slot_uses);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_slot_uses(&uses[end], &uses[first]) == 0)
            end++;
        for (size_t i = first; i < end; i++)
            if (2 * (end - first) <= on_rail[ports[uses[i].port].rail])
                vote->hosts[ports[uses[i].port].host].typical = false;
    }
    free(uses);
    return true;
}

static uint32_t commonest(const uint32_t *counts, uint32_t length)
{
    uint32_t best = 0;
    for (uint32_t i = 1; i < length; i++)
        best = counts[i] >= counts[best] ? i : best;
    return best;
}

/* A port more or less shifts the order of the others, unless their PCI addresses say otherwise. */
static bool list_hosts(struct vote *vote)
{
    const struct cabled_port *ports = vote->inspection->ports;
    uint32_t port_count = vote->inspection->map->port_count;
    uint32_t hosts_with[RAILS + 1] = {0};
    for (uint32_t host = 0; host < vote->host_count; host++)
        memset(vote->hosts[host].ports, 0xff, sizeof vote->hosts[host].ports);
    for (uint32_t port = 0; port < port_count; port++)
        if (ports[port].rail < RAILS) {
            struct host *host = &vote->hosts[ports[port].host];
            host->port_count += host->ports[ports[port].rail] == FABRIC_NONE;
            host->ports[ports[port].rail] = port;
        }
    for (uint32_t host = 0; host < vote->host_count; host++)
        hosts_with[vote->hosts[host].port_count] += vote->hosts[host].port_count > 0;
    uint32_t usual = commonest(hosts_with, RAILS + 1);
    for (uint32_t port = 0; port < port_count; port++)
        if (ports[port].rail < RAILS) {
            struct host *host = &vote->hosts[ports[port].host];
            host->typical =
                host->port_count == usual || (ports[port].pci && 2 * host->port_count > usual);
        }
    return rule_out_other_models(vote);
}

/* Each leaf's ports vote on its rail. */

/* The leaf of a host's port if that votes, or else FABRIC_NONE. */
static uint32_t leaf_of(const struct vote *vote, const struct host *host, uint32_t rail)
{
    if (!host->typical || host->ports[rail] == FABRIC_NONE)
        return FABRIC_NONE;
    const struct fabric_map *map = vote->inspection->map;
    uint32_t port = host->ports[rail];
    bool by_gateway = map->places[port].source == TOPOLOGY_GATEWAY && !map->places[port].adopted;
    return by_gateway || cabling_is_seen(map, port) ? map->ports[port].leaf : FABRIC_NONE;
}

static bool serves(const struct leaf *leaf, uint32_t rail)
{
    return 2 * leaf->counts[rail] > leaf->counts[leaf->rail];
}

/* The same as leaf_of, but only where the leaf serves that rail. */
static uint32_t right_leaf_of(const struct vote *vote, const struct host *host, uint32_t rail)
{
    uint32_t leaf = leaf_of(vote, host, rail);
    return leaf != FABRIC_NONE && serves(&vote->leaves[leaf], rail) ? leaf : FABRIC_NONE;
}

/* Returns how many of its ports are on a leaf that is clearly for their rail and not for all. */
static uint32_t judge_leaf(struct leaf *leaf, uint32_t rail_count)
{
    uint32_t own_ports = 0;
    leaf->rail = commonest(leaf->counts, rail_count);
    for (uint32_t rail = 0; rail < rail_count; rail++)
        if (serves(leaf, rail)) {
            leaf->own_rails++;
            own_ports += leaf->counts[rail];
        }
    if (leaf->own_rails == rail_count || 3 * own_ports < 2 * leaf->size)
        leaf->own_rails = 0;
    return leaf->own_rails ? own_ports : 0;
}

/* False unless the fabric is clearly rail-optimised. */
static bool count_votes(struct vote *vote)
{
    uint32_t voters = 0;
    uint32_t in_place = 0;
    for (const struct host *host = vote->hosts; host < vote->hosts + vote->host_count; host++)
        for (uint32_t rail = 0; rail < vote->rail_count; rail++) {
            uint32_t leaf = leaf_of(vote, host, rail);
            if (leaf == FABRIC_NONE)
                continue;
            vote->leaves[leaf].counts[rail]++;
            vote->leaves[leaf].size++;
            voters++;
        }
    for (uint32_t leaf = 0; leaf < vote->inspection->map->switch_count; leaf++)
        in_place += judge_leaf(&vote->leaves[leaf], vote->rail_count);
    return 3 * in_place >= 2 * voters;
}

/* Whether `other` shares a leaf with one of the host's ports that are in place; or, if none is,
 * with the one on `odd_rail`. */
static bool is_mate(const struct vote *vote, const struct host *host, uint32_t odd_rail,
                    const struct host *other)
{
    bool any_in_place = false;
    bool shares_odd_leaf = false;
    for (uint32_t rail = 0; rail < vote->rail_count; rail++) {
        uint32_t leaf = right_leaf_of(vote, host, rail);
        if (leaf != FABRIC_NONE && leaf == leaf_of(vote, other, rail))
            return true;
        any_in_place |= leaf != FABRIC_NONE;
        shares_odd_leaf |= leaf_of(vote, other, rail) == leaf_of(vote, host, odd_rail);
    }
    return !any_in_place && shares_odd_leaf;
}

/* Where most of the host's mates, and at least two, have that rail; or FABRIC_NONE. */
static uint32_t find_expected_leaf(struct vote *vote, const struct host *host, uint32_t rail)
{
    uint32_t best = FABRIC_NONE;
    uint32_t most = 1;
    uint32_t mates = 0;
    for (uint32_t leaf = 0; leaf < vote->inspection->map->switch_count; leaf++)
        vote->leaves[leaf].tally = 0;
    for (const struct host *other = vote->hosts; other < vote->hosts + vote->host_count; other++) {
        uint32_t leaf = right_leaf_of(vote, other, rail);
        if (leaf == FABRIC_NONE || !is_mate(vote, host, rail, other))
            continue;
        mates++;
        if (++vote->leaves[leaf].tally > most) {
            most = vote->leaves[leaf].tally;
            best = leaf;
        }
    }
    return 2 * most > mates ? best : FABRIC_NONE;
}

/* A rail may overflow from a full leaf onto the next by design. A cable that was moved is the only
 * one of its rail there, and has left a gap, unless another of its host's has filled that. */
static bool was_moved(const struct vote *vote, const struct host *host, uint32_t rail,
                      uint32_t expected_leaf)
{
    const struct leaf *found = &vote->leaves[leaf_of(vote, host, rail)];
    const struct leaf *expected = &vote->leaves[expected_leaf];
    if (found->counts[rail] > 1 || found->own_rails != expected->own_rails)
        return false;
    if (expected->size < found->size)
        return expected->counts[rail] < found->counts[found->rail];
    for (uint32_t other = 0; other < vote->rail_count; other++)
        if (leaf_of(vote, host, other) == expected_leaf && !serves(expected, other))
            return expected->counts[other] == 1;
    return false;
}

static bool check_leaf(struct vote *vote, const struct host *host, uint32_t rail)
{
    uint32_t leaf = leaf_of(vote, host, rail);
    if (leaf == FABRIC_NONE || !vote->leaves[leaf].own_rails || serves(&vote->leaves[leaf], rail) ||
        vote->inspection->settled[host->ports[rail]])
        return true;
    uint32_t expected = find_expected_leaf(vote, host, rail);
    if (expected == FABRIC_NONE || !vote->leaves[expected].own_rails)
        return true;
    struct misplacement *added =
        cabling_add(vote->inspection, host->ports[rail], REASON_WRONG_RAIL);
    if (!added)
        return false;
    added->expected_leaf = expected;
    added->stands_alone = was_moved(vote, host, rail, expected);
    added->item.found.rail = vote->leaves[leaf].rail;
    added->item.expected.rail = rail;
    text_copy(added->item.expected.leaf, TOPOLOGY_NAME_BYTES,
              vote->inspection->map->switches[expected].name);
    return true;
}

static bool check_leaves(struct vote *vote)
{
    size_t first = vote->inspection->count;
    if (!count_votes(vote))
        return true;
    for (const struct host *host = vote->hosts; host < vote->hosts + vote->host_count; host++)
        for (uint32_t rail = 0; rail < vote->rail_count; rail++)
            if (!check_leaf(vote, host, rail))
                return false;
    cabling_pair_swaps(vote->inspection, first);
    return true;
}

/* Where a port's address follows its cable, so does its rail. Then the PCI order tells. */

/* A host's rails that are named by their subnets, in the PCI order of its ports. */
struct rail_order {
    uint8_t count;
    uint8_t rails[RAILS];
};

static struct rail_order order_of(const struct vote *vote, const struct host *host)
{
    const struct cabled_port *ports = vote->inspection->ports;
    struct rail_order order = {0};
    for (uint32_t rail = 0; host->typical && rail < vote->rail_count; rail++) {
        if (host->ports[rail] == FABRIC_NONE || !ports[host->ports[rail]].by_subnet)
            continue;
        size_t at = order.count++;
        for (; at > 0 &&
               ports[host->ports[order.rails[at - 1]]].order > ports[host->ports[rail]].order;
             at--)
            order.rails[at] = order.rails[at - 1];
        order.rails[at] = (uint8_t)rail;
    }
    return order;
}

/* That of two thirds of the hosts, and at least two; else an empty one. */
static struct rail_order usual_order(const struct vote *vote)
{
    const struct host *end = vote->hosts + vote->host_count;
    struct rail_order usual = {0};
    uint32_t lead = 0;
    for (const struct host *host = vote->hosts; host < end; host++) {
        struct rail_order order = order_of(vote, host);
        if (order.count < 2)
            continue;
        usual = lead ? usual : order;
        lead = memcmp(&order, &usual, sizeof order) == 0 ? lead + 1 : lead - 1;
    }
    uint32_t agree = 0;
    uint32_t compared = 0;
    for (const struct host *host = vote->hosts; host < end; host++) {
        struct rail_order order = order_of(vote, host);
        compared += order.count == usual.count;
        agree += memcmp(&order, &usual, sizeof order) == 0;
    }
    return agree > 1 && 3 * agree >= 2 * compared ? usual : (struct rail_order){0};
}

static bool check_order(struct vote *vote, const struct host *host, const struct rail_order *usual)
{
    struct inspection *inspection = vote->inspection;
    struct rail_order order = order_of(vote, host);
    bool comparable = order.count == usual->count;
    for (size_t i = 0; comparable && i < order.count; i++)
        comparable = memchr(usual->rails, order.rails[i], order.count) &&
                     (order.rails[i] == usual->rails[i] ||
                      !inspection->settled[host->ports[order.rails[i]]]);
    for (size_t i = 0; comparable && i < order.count; i++) {
        if (order.rails[i] == usual->rails[i])
            continue;
        struct misplacement *added =
            cabling_add(inspection, host->ports[order.rails[i]], REASON_WRONG_RAIL);
        if (!added)
            return false;
        uint32_t holder = host->ports[usual->rails[i]]; /* the port that has its cable */
        const uint8_t *holders_rail = memchr(order.rails, usual->rails[i], order.count);
        added->item.found.rail = order.rails[i];
        added->item.expected.rail = usual->rails[i];
        cabling_name_place(inspection->map, holder, &added->item.expected);
        if (usual->rails[holders_rail - order.rails] == order.rails[i])
            added->item.swapped_with = holder;
    }
    return true;
}

bool cabling_check_rails(struct inspection *inspection)
{
    struct vote vote = {.inspection = inspection};
    for (uint32_t port = 0; port < inspection->map->port_count; port++) {
        const struct cabled_port *each = &inspection->ports[port];
        if (each->rail >= RAILS)
            continue;
        vote.host_count = (uint32_t)number_max(vote.host_count, each->host + 1);
        vote.rail_count = (uint32_t)number_max(vote.rail_count, each->rail + 1);
    }
    if (vote.rail_count < 2)
        return true;
    vote.hosts = calloc(vote.host_count, sizeof *vote.hosts);
    vote.leaves = calloc(inspection->map->switch_count + 1, sizeof *vote.leaves);
    bool ok = vote.hosts && vote.leaves && list_hosts(&vote) && check_leaves(&vote);
    struct rail_order usual = ok ? usual_order(&vote) : (struct rail_order){0};
    for (uint32_t host = 0; ok && host < vote.host_count; host++)
        ok = check_order(&vote, &vote.hosts[host], &usual);
    free(vote.hosts);
    free(vote.leaves);
    return ok;
}
