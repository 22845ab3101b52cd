/* One host's part of the fleet's view, as it tells whoever gathers that. No I/O. */
#pragma once

#include "base/codec.h"
#include "base/config.h"
#include "localize/suspects.h"

#define MESH_MAX_PORTS PORT_MATRIX_MAX_RAILS
#define MESH_DETAIL_BYTES 512
#define MESH_WITNESSES 3

/* The later outranks the earlier. */
enum mesh_status {
    MESH_OK,
    MESH_UNKNOWN,
    MESH_WARNING,
    MESH_CRITICAL,
    MESH_STATUS_COUNT,
};

struct mesh_end {
    char host[HOSTLIST_NAME_BYTES];
    char device[PORT_NAME_BYTES];
    int port;
    char rail[PORT_NAME_BYTES]; /* empty when it is not known */
};

/* A port or a path. Those of a whole host or rail become one suspect when they are shown. */
struct mesh_suspect {
    char id[21];
    enum scope scope;
    unsigned ways;
    unsigned reason;
    bool critical;
    int64_t since_ms;
    struct mesh_end ends[2]; /* the second has no host unless it is a path */
    char detail[MESH_DETAIL_BYTES];
    uint32_t links;
    uint32_t links_failed;
    double loss_ratio; /* NaN when it is not about loss */
    bool congested;
    char counter[64]; /* of damage or loss, if one rose */
    uint32_t counter_rise;
    uint32_t flaps;
    char witnesses[MESH_WITNESSES][HOSTLIST_NAME_BYTES]; /* hosts to confirm it with */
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
};

struct mesh_view {
    enum mesh_status status;
    char detail[MESH_DETAIL_BYTES];
    struct mesh_port_view *ports;
    size_t port_count;
    struct mesh_suspect *suspects;
    size_t suspect_count;
};

extern const struct codec_member mesh_view_members[];

const char *mesh_status_name(enum mesh_status status);

static inline enum mesh_status mesh_status_of(const struct mesh_suspect *suspect)
{
    return suspect->critical ? MESH_CRITICAL : MESH_WARNING;
}

/* These give new references. */
json_t *mesh_suspect_to_json(const struct mesh_suspect *suspect);

/* The suspects of all the views, critical ones first, and at most SUSPECTS_MAX. */
json_t *mesh_suspects_to_json(const struct mesh_view *views, size_t count);
