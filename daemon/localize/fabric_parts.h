/* The parts of a fabric that a flow depends on. They overlap: a cable is one of a link's, which is
 * one of a leaf's uplinks. No I/O. */
#pragma once

#include "localize/fabric_map.h"
#include "localize/link.h"

#define FLOW_MAX_PARTS 128

/* The smallest first. */
enum part_kind {
    PART_PORT,    /* `from` */
    PART_CABLE,   /* one of a link's, by the route's `entry` */
    PART_LINK,    /* every cable between a switch and one above it */
    PART_UPLINKS, /* every way between `from` and the rest of the fabric */
    PART_SWITCH,  /* `from` */
    PART_FABRIC,  /* every way between the leaves of the network `from` */
};

/* A link or cable whose `to` is FABRIC_NONE leads to a router that answered no trace, and `entry`
 * is then that router's tier. Members that do not apply are 0. */
struct fabric_part {
    uint16_t kind; /* an enum part_kind */
    uint16_t ways; /* as seen from `from` */
    uint32_t from;
    uint32_t to;
    uint32_t entry;
};

/* What is known of one flow. */
struct flow_evidence {
    uint32_t ends[2];   /* from and to, as ports of the map */
    uint32_t routes[2]; /* out; and back if that may be the cause too, else FABRIC_NONE */
    uint16_t passed;    /* how often; the two may add up to a few at most */
    uint16_t failed;
    uint8_t reason;
    uint32_t finding; /* set by fabric_blame: the one that accounts for it, or FABRIC_NONE */
};

/* One failure outweighs one pass, since a lossy link lets some tests pass. */
static inline bool flow_is_bad(const struct flow_evidence *flow)
{
    return 2 * flow->failed > flow->passed;
}

static inline bool reason_is_blocked(unsigned reason)
{
    return reason == FAULT_RDMA_PATH_BLOCKED || reason == FAULT_FLOW_LABEL_BLOCKED;
}

static inline bool fabric_part_is_link(const struct fabric_part *part)
{
    return part->kind == PART_CABLE || part->kind == PART_LINK;
}

/* How many of a route's links are known, from its start: all of them, or those up to the first
 * router that was silent if none answered after it. 0 for a route with other gaps. */
unsigned fabric_parts_known_links(const struct fabric_route *route);

/* Whether its trace stops at the link into the hop `answered`, which no other got past. Takes NULL.
 */
bool fabric_parts_ends_early(const struct fabric_route *route);

/* The smallest part that the route crosses to reach `hop`, which is from 1 to its known links. */
struct fabric_part fabric_parts_link_into(const struct fabric_map *map,
                                          const struct fabric_route *route, unsigned hop);

/* Whether the flow is blocked, and a trace shows where. */
bool fabric_parts_is_located(const struct fabric_map *map, const struct flow_evidence *flow);

/* Fills `parts`, perhaps with repeats, and returns their number. `known` tells whether they have
 * the links that can account for the flow's result, or only leaves. */
size_t fabric_parts_of_flow(const struct fabric_map *map, const struct flow_evidence *flow,
                            struct fabric_part parts[FLOW_MAX_PARTS], bool *known);

/* Whether every flow that crosses `inner` crosses `outer`. */
bool fabric_part_contains(const struct fabric_part *outer, const struct fabric_part *inner);

/* Numbers parts from 0, in the order in which they are added. Zeroed, it is empty. */
struct part_set {
    struct fabric_part *items;
    uint32_t count;
    uint32_t *slots; /* each is an item's number plus one, or 0 */
    uint32_t slot_count;
};

/* Both return the part's number, or FABRIC_NONE when it is absent or memory runs out. */
uint32_t part_set_add(struct part_set *set, const struct fabric_part *part);
uint32_t part_set_find(const struct part_set *set, const struct fabric_part *part);
void part_set_free(struct part_set *set);
