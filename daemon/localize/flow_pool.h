/* Flows whose routes are known, listed by the uplinks that they cross. An uplink here is one
 * direction of a link or cable between any two switches. No I/O. */
#pragma once

#include "localize/fabric_parts.h"
#include "localize/flow_labels.h"

#define ROUTE_MAX_UPLINKS (TOPOLOGY_MAX_HOPS - 1)

/* One direction of a flow, to be traced by the host of its first port. */
struct flow_trace {
    uint32_t ends[2];
    uint32_t flow_label;
    struct trace trace; /* zeroed until it is filled in; it may stay so */
};

struct trace_list {
    struct flow_trace *items;
    size_t count;
    size_t capacity;
};

struct pool_flow {
    struct pair ports;
    uint32_t label;     /* 0 for the pair's own */
    uint32_t routes[2]; /* out and back */
    uint32_t uplinks[2][ROUTE_MAX_UPLINKS];
    uint8_t uplink_counts[2];
};

/* Set the first five members and zero the rest. Read it freely. */
struct flow_pool {
    struct fabric_map *map;
    const struct port_matrix *matrix;
    struct label_rules labels;
    bool (*can_use)(uint32_t port, const void *arg);
    const void *arg;

    struct pool_flow *flows;
    size_t count;
    size_t capacity;
    size_t traced; /* the flows before this one have their routes */
    unsigned draws;
    struct part_set uplinks;
    uint32_t *starts;    /* by uplink, and one more: where its flows begin in `crossings` */
    uint32_t *crossings; /* each is twice a flow's index, plus 1 if it is on the way back */
    bool out_of_memory;
};

void flow_pool_free(struct flow_pool *pool);

/* Returns the flow's index, or FABRIC_NONE when out of memory. One with a label has no routes until
 * it is traced. */
uint32_t flow_pool_add(struct flow_pool *pool, struct pair ports, uint32_t label);

/* Adds flows between random ports, if more are needed to meet every uplink. False when none are. */
bool flow_pool_draw(struct flow_pool *pool);

/* Lists the traces that the new flows need, and returns whether there are any. */
bool flow_pool_ask(struct flow_pool *pool, struct trace_list *traces);

/* Takes the traces that flow_pool_ask listed, empties the list, and lists the uplinks anew. */
void flow_pool_take(struct flow_pool *pool, struct trace_list *traces);
