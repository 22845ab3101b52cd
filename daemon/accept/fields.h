/* The one table of an acceptance request's fields. The client links it too, to make its flags. */
#pragma once

#include "request/field.h"
#include "request/request.h"

#define ACCEPT_FIRMWARE_BYTES 64

/* As given; JSON is lent from the body. Numbers may be FIELD_UNSET. */
struct accept_fields {
    const json_t *hosts;
    int64_t min_hosts;
    const json_t *rails;
    double burn_in_s;
    double duration_s;
    struct accept_limits {
        double min_link_ratio;
        double min_bits_per_s;
        double min_ratio_to_median;
        double max_p99_ns;
        double max_damage_per_hour;
        double max_drop_ratio;
        double link_bits_per_s;
        int64_t active_ports;
        int64_t mtu;
        int64_t pcie_width;
        char firmware[ACCEPT_FIRMWARE_BYTES];
    } limits;
    const json_t *baseline;
    const json_t *test;
    const json_t *topology; /* a reference; see sweep/topology_files.h */
    struct request_labels labels;
    double lost_host_timeout_s;
    bool dry_run;
};

extern const struct field accept_fields[];
