/* From flows that passed and failed to the fewest parts of the fabric that account for the failures
 * and spare the rest. For sweeps and the mesh. No I/O. */
#pragma once

#include "localize/fabric_map.h"
#include "localize/suspects.h"

#define FINDING_MAX_PARTS 24
#define FINDING_MAX_SWITCHES 8
#define FINDING_MAX_UPLINKS 8

/* What is known of one flow. */
struct flow_evidence {
    uint32_t ends[2];   /* from and to, as ports of the map */
    uint32_t routes[2]; /* out; and back if that may be the cause too, else FABRIC_NONE */
    uint16_t passed;    /* how often; the two may add up to a few at most */
    uint16_t failed;
    uint8_t reason;
    uint32_t finding; /* set by fabric_blame: the one that accounts for it, or FABRIC_NONE */
};

enum part_kind {
    PART_SENDER, /* a port */
    PART_RECEIVER,
    PART_CABLE,  /* into `to`, by the route's entry `from` */
    PART_LINK,   /* every cable from one switch to another; FABRIC_NONE is one that is silent */
    PART_SWITCH, /* `from` */
    PART_UP,     /* any way out of `from` towards other leaves */
    PART_DOWN,   /* any way into it */
    PART_FABRIC, /* any way between leaves */
};

struct fabric_part {
    enum part_kind kind;
    uint32_t from;
    uint32_t to;
};

/* One direction of a link between switches. An end is FABRIC_NONE where it is not known. */
struct fabric_uplink {
    uint32_t switches[2];
    char ports[2][INET6_ADDRSTRLEN]; /* a port's name, or its address; may be empty */
};

/* One fault, as all the parts that the flows cannot tell apart. Plain data. */
struct fabric_finding {
    enum scope scope; /* SCOPE_PORT, SCOPE_SWITCH, SCOPE_UPLINK, or SCOPE_GROUP for PART_FABRIC */
    uint32_t port;    /* with SCOPE_PORT */
    unsigned reason;
    unsigned ways;   /* as seen from its first switch, or from the port */
    uint32_t flows;  /* that cross it, */
    uint32_t failed; /* and those of them that failed */
    bool ambiguous;  /* a flow that crossed only some of its parts would tell more */
    struct fabric_part parts[FINDING_MAX_PARTS];
    uint32_t part_count;
    uint32_t switches[FINDING_MAX_SWITCHES]; /* a leaf comes first, if it has one */
    uint32_t switch_count;
    struct fabric_uplink uplinks[FINDING_MAX_UPLINKS];
    uint32_t uplink_count;
};

/* Fills up to `capacity` findings, the best supported first, and returns their number. Even one
 * failed flow gives a finding, so the caller decides what is enough. 0 when out of memory. */
size_t fabric_blame(const struct fabric_map *map, struct flow_evidence *flows, size_t flow_count,
                    struct fabric_finding *findings, size_t capacity);

/* Whether a flow between the two ports could cross it, where its route is not known. */
bool fabric_finding_may_affect(const struct fabric_map *map, const struct fabric_finding *finding,
                               const uint32_t ends[2]);

/* Appends what it is, as the subject of a sentence: "The uplink from leaf1 to 192.0.2.9". Not for
 * SCOPE_PORT. */
void fabric_finding_tell(const struct fabric_map *map, const struct fabric_finding *finding,
                         char *sentence, size_t size);
