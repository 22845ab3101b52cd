/* What a resume, a repeat or a baseline needs of an earlier sweep's document. Members are named as
 * in schemas/sweep.schema.json. One that the document lacks is empty, or NaN for a figure. The
 * tables are for codec_read and codec_clear only. */
#pragma once

#include "base/codec.h"
#include "base/hostlist.h"
#include "localize/link.h"
#include "sweep/fields.h"

struct stored_summary {
    char metric[24];
    struct stored_rail_pair {
        char rail[PORT_MATRIX_NAME_BYTES];
        char to_rail[PORT_MATRIX_NAME_BYTES];
        double median;
        double max;
        double reference;
        double best_quarter;
    } * rails;
    size_t rail_count;
    uint64_t not_repeated;
    json_t *loaded_latency;
};

struct stored_endpoint {
    char host[HOSTLIST_NAME_BYTES];
    char rail[PORT_MATRIX_NAME_BYTES]; /* empty when the host is named for ports that it lacks */
};

struct stored_suspect {
    enum stored_scope {
        STORED_OTHER,
        STORED_PORTS,  /* each endpoint is itself at fault */
        STORED_FABRIC, /* the endpoints are a pair that failed through it */
    } scope;
    unsigned reason;
    struct stored_endpoint *endpoints;
    size_t endpoint_count;
    struct stored_evidence {
        double flaps;
        struct summary_rise counter;
    } evidence;
};

struct stored_host {
    char host[HOSTLIST_NAME_BYTES];
    struct stored_port {
        double flap_counter;
    } * ports; /* by rail */
    size_t port_count;
};

struct stored_warnings {
    bool links_not_stored;
    bool fleet_grew;
};

struct stored_sweep {
    char id[SWEEP_ID_BYTES]; /* empty until one has been read */
    bool completed;          /* from `state` */
    bool started;            /* from `started_at` */
    bool ended;              /* from `ended_at` */
    bool unpassed_dropped;   /* from `dropped` */
    struct stored_warnings warnings;
    json_t *request;
    json_t *test_defaults;
    json_t *checks;
    struct stored_summary summary;
    char (*rails)[PORT_MATRIX_NAME_BYTES];
    size_t rail_count;
    struct stored_host *hosts;
    size_t host_count;
    struct stored_suspect *suspects;
    size_t suspect_count;
};

extern const struct codec_member stored_summary_members[];
extern const struct codec_member stored_sweep_members[];

/* The index in `matrix` of the port that had this index in `stored`; or PORT_MATRIX_NO_PORT. */
uint32_t stored_port_by_index(const struct stored_sweep *stored, uint32_t port,
                              const struct port_matrix *matrix);

/* The same for an endpoint. `hosts` names the hosts of `matrix`. */
uint32_t stored_port_by_name(const struct stored_endpoint *endpoint, const struct hostlist *hosts,
                             const struct port_matrix *matrix);
