/* One host's part of the fleet's view, as it tells whoever gathers that. No I/O. */
#pragma once

#include "base/codec.h"
#include "base/config.h"
#include "localize/cabling.h"
#include "localize/mesh_evidence.h"
#include "localize/mesh_marks.h"
#include "monitor/mesh_status.h"

#define MESH_MAX_PORTS PORT_MATRIX_MAX_RAILS
#define MESH_DETAIL_BYTES 512
#define MESH_WITNESSES 3

struct mesh_end {
    char host[HOSTLIST_NAME_BYTES];
    char device[PORT_NAME_BYTES];
    int port;
    char rail[PORT_NAME_BYTES]; /* empty when it is not known */
};

struct mesh_socket {
    struct cable_place place;
    char rail[PORT_NAME_BYTES]; /* in place of its number; may be empty */
};

/* What one host has found. Those of a whole host or rail, and of one part of the fabric, become one
 * suspect when they are shown. */
struct mesh_suspect {
    char id[21];
    enum scope scope;
    unsigned ways;
    unsigned reason;
    bool critical;
    int64_t since_ms;
    struct mesh_end ends[2]; /* the second has no host when it is about one port */
    char detail[MESH_DETAIL_BYTES];
    uint32_t links;
    uint32_t links_failed;
    double loss_ratio; /* NaN when it is not about loss */
    bool congested;
    char counter[64]; /* of damage or loss, if one rose */
    uint32_t counter_rise;
    uint32_t flaps;
    char witnesses[MESH_WITNESSES][HOSTLIST_NAME_BYTES]; /* hosts to confirm it with */
    struct finding_names names;                          /* for ports, only their leaves */
    struct fault_marks marks;                            /* if it is the fabric's */
    struct mesh_socket sockets[2]; /* with SCOPE_CABLING: where it is, and where it belongs */
};

/* Enough of a suspect of the fabric to match it with other hosts'. */
struct mesh_sighting {
    char id[21];
    int64_t since_ms;
    int64_t until_ms;
    struct fault_marks marks;
};

/* It is sent as it lies in memory. */
struct route_view {
    uint64_t leaf; /* at its far end: that place's id by its best source */
    struct flow_route route;
};

struct mesh_port_view {
    char device[PORT_NAME_BYTES];
    int port;
    char rail[PORT_NAME_BYTES];
    enum mesh_status status;
    char detail[MESH_DETAIL_BYTES];
    uint32_t peers;
    double loss_ratios[2]; /* by enum way; these are of the short window, and may be NaN */
    double p50_ns;

    struct place *place; /* a list of one; without a leaf of none, and the rest is unset */
    size_t place_count;
    int64_t placed_ms; /* since when it is known to be there */
    int order;         /* these three are for struct cabled_port */
    bool by_subnet;
    char pci[16];
    struct route_view *routes; /* some of its flows' */
    size_t route_count;
};

struct mesh_view {
    enum mesh_status status;
    char detail[MESH_DETAIL_BYTES];
    struct mesh_port_view *ports;
    size_t port_count;
    struct mesh_suspect *suspects;
    size_t suspect_count;
    /* Suspects of the fabric that have just ended here. A fault keeps its id while other hosts
     * still see it. */
    struct mesh_sighting *ended;
    size_t ended_count;
};

extern const struct codec_member mesh_view_members[];
extern const struct codec_member mesh_sighting_members[];
extern const struct codec_member mesh_place_members[];

static inline enum mesh_status mesh_status_of(const struct mesh_suspect *suspect)
{
    return suspect->critical ? MESH_CRITICAL : MESH_WARNING;
}

/* Its ends are then only a pair that fails through it. */
static inline bool mesh_suspect_is_fabrics(const struct mesh_suspect *suspect)
{
    return suspect->scope == SCOPE_SWITCH || suspect->scope == SCOPE_UPLINK ||
           suspect->scope == SCOPE_GROUP;
}

/* Adds to `names` one that is new and not empty, while there is room. */
void mesh_suspect_add_switch(struct mesh_suspect *suspect, const char *name);

/* Appends to `detail`. */
void mesh_suspect_say_port(struct mesh_suspect *suspect, const struct mesh_end *end);

/* These give new references. */
json_t *mesh_end_to_json(const struct mesh_end *end);
json_t *mesh_suspect_to_json(const struct mesh_suspect *suspect);
