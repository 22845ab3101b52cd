/* One fault of the fabric, as all the parts that the flows cannot tell apart. No I/O. */
#pragma once

#include "localize/fabric_parts.h"
#include "localize/scope.h"

#define FINDING_MAX_PARTS 24
#define FINDING_MAX_SWITCHES 8
#define FINDING_MAX_UPLINKS 8

/* One direction of a link between switches; upwards when it is bad in both. An end is FABRIC_NONE
 * where it is not known. */
struct fabric_uplink {
    uint32_t switches[2];
    char ports[2][INET6_ADDRSTRLEN]; /* a port's name, or its address; may be empty */
};

/* Plain data. */
struct fabric_finding {
    enum scope scope; /* SCOPE_PORT, SCOPE_SWITCH, SCOPE_UPLINK, or SCOPE_GROUP for PART_FABRIC */
    uint32_t port;    /* with SCOPE_PORT */
    unsigned reason;
    unsigned ways;     /* as seen from its first switch, or from the port */
    uint32_t flows;    /* that cross it, */
    uint32_t failed;   /* and those of them that failed */
    uint32_t failures; /* how often, in all */
    bool ambiguous;    /* a flow that crossed only some of its parts would tell more */
    struct fabric_part parts[FINDING_MAX_PARTS];
    uint32_t part_count;
    /* A leaf comes first, if it has one. A switch that answers no trace has only `uplinks`. */
    uint32_t switches[FINDING_MAX_SWITCHES];
    uint32_t switch_count;
    struct fabric_uplink uplinks[FINDING_MAX_UPLINKS];
    uint32_t uplink_count;
};

/* The same by names, so that it outlives the map. What is not known is empty. */
struct named_uplink {
    char switches[2][TOPOLOGY_NAME_BYTES];
    char ports[2][INET6_ADDRSTRLEN];
};

struct finding_names {
    char switches[FINDING_MAX_SWITCHES][TOPOLOGY_NAME_BYTES];
    uint32_t switch_count;
    struct named_uplink uplinks[FINDING_MAX_UPLINKS];
    uint32_t uplink_count;
};

/* Adds a part, unless it contains one that is there, and drops those that contain it. */
void fabric_finding_add_part(struct fabric_finding *finding, const struct fabric_part *part);

/* Unless it is there, or FABRIC_NONE. */
void fabric_finding_add_switch(struct fabric_finding *finding, uint32_t index);

/* Sets the members that follow from `parts`. */
void fabric_finding_describe(const struct fabric_map *map, struct fabric_finding *finding);

/* Whether some flow of the port could cross it. */
bool fabric_finding_is_near(const struct fabric_map *map, const struct fabric_finding *finding,
                            uint32_t port);

/* Whether a flow between the two ports could cross it, in either direction, where its route is not
 * known. */
bool fabric_finding_may_affect(const struct fabric_map *map, const struct fabric_finding *finding,
                               const uint32_t ends[2]);

struct finding_names fabric_finding_names(const struct fabric_map *map,
                                          const struct fabric_finding *finding);

/* Appends what it is, as the subject of a sentence: "The uplink from leaf1 to 192.0.2.9". Not for
 * SCOPE_PORT. */
void fabric_finding_tell(const struct fabric_map *map, const struct fabric_finding *finding,
                         char *sentence, size_t size);
