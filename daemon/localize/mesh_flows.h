/* What became of each flow of the mesh's links. A faulty port hits all of its flows alike, and a
 * fault in the fabric only those that cross it. No I/O. */
#pragma once

#include "path/place.h"
#include "path/trace.h"
#include "ping/probe_stream.h"

#define FLOW_SLOT_S 2

enum loss_kind {
    LOSS_OF_BURSTS, /* whole ones, or all their full-sized probes */
    LOSS_SCATTERED,
};

/* Bit N of a mask is for N slots ago. Peers get it as it lies in memory. */
struct flow_record {
    uint64_t tried;
    uint64_t hit[2]; /* by enum loss_kind */
    uint32_t label;
    uint16_t source_port;
    uint8_t keeps_small; /* as in struct flow_tally */
    uint8_t unused;
    uint32_t probes; /* these two count from after its first scattered loss */
    uint32_t lost;
};

/* The routers that a flow passes, from all its traces. Peers get it as it lies in memory. */
struct flow_route {
    struct in6_addr hops[TOPOLOGY_MAX_HOPS];
    uint8_t count;
    uint8_t open_ended;
    uint8_t answered; /* as in struct fabric_route, by the traces since the flow began to fail; else
                         0 */
    uint8_t traces;
    uint32_t due_s;          /* of the next, by its own host's clock */
    uint32_t traced_failing; /* a flag */
};

/* What one port sends to one peer. It owns its lists. */
struct link_flows {
    uint64_t to;         /* the key of the peer's endpoint */
    struct place *place; /* the peer's, as a list of one; or of none without a leaf */
    size_t place_count;
    bool spared[2];   /* by enum loss_kind: neither port can be the cause */
    unsigned blocked; /* why nothing at all arrives, or 0 */
    struct flow_record *records;
    size_t record_count;
    struct flow_route *routes; /* none, or one for each record */
    size_t route_count;
};

/* How some loss is spread over flows. A later one is surer that the port is not the cause. */
enum spread {
    SPREAD_EVEN,
    SPREAD_UNTOLD, /* it cannot be told yet */
    SPREAD_DOUBTFUL,
    SPREAD_UNEVEN,
};

void link_flows_clear(struct link_flows *flows);

/* Takes a copy, and NULL for none. */
void link_flows_set_place(struct link_flows *flows, const struct place *place);

/* Keeps the first `count` flows, and adds zeroed ones. False, with none left, when out of memory.
 */
bool link_flows_resize(struct link_flows *flows, size_t count, bool with_routes);

/* Adds to the flow at `place`, which starts anew if it was another. */
void link_flows_add(struct link_flows *flows, size_t place, uint32_t label, uint16_t source_port,
                    struct flow_tally tally);

/* Call it each second. No echo tells of a blocked link's bursts, so this counts them as lost. */
void link_flows_set_blocked(struct link_flows *flows, unsigned reason);

void link_flows_age(struct link_flows *flows, int64_t slots);

enum spread link_flows_spread(const struct link_flows *const *links, size_t count,
                              enum loss_kind kind);

/* For links from one port. The chance that as many flows with scattered loss would all have left
 * its leaf by the same uplink; 1 if they did not. */
double link_flows_chance_of_one_uplink(const struct link_flows *const *links, size_t count);

/* Whether the flow at `place` shows that kind of loss, and neither port can be the cause. */
bool link_flows_has_failed(const struct link_flows *flows, size_t place, enum loss_kind kind);

static inline bool link_flows_flow_fails(const struct link_flows *flows, size_t place)
{
    return link_flows_has_failed(flows, place, LOSS_OF_BURSTS) ||
           link_flows_has_failed(flows, place, LOSS_SCATTERED);
}

/* Switches ration their answers, so a flow is traced once, again while that is incomplete, and when
 * it `fails`. */
bool flow_route_is_due(struct flow_route *route, bool fails, int64_t now_s);

/* A hop that is silent now keeps the address that it had. Returns whether another has changed. */
bool flow_route_take(struct flow_route *route, const struct trace *trace, bool fails,
                     int64_t now_s);

struct trace flow_route_trace(const struct flow_route *route);
