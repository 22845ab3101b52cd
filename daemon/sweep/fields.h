/* The one table of a sweep request's fields. The client links it too, to make its flags. */
#pragma once

#include "localize/congestion.h"
#include "request/field.h"
#include "sweep/pattern.h"

#define SWEEP_ID_BYTES 64
#define SWEEP_ID_DIGITS 16

enum keep_tests {
    KEEP_TESTS_ALL,
    KEEP_TESTS_FAILED,
    KEEP_TESTS_NONE,
};

/* As given; JSON is lent from the body. Numbers and choices may be FIELD_UNSET. */
struct sweep_fields {
    const json_t *hosts;
    int64_t min_hosts;
    enum pattern_kind pattern;
    const json_t *peers;
    char target[272];
    const json_t *bystanders;
    const json_t *pairs;
    const json_t *rails;
    const json_t *test;
    struct sweep_expect {
        double min_ratio_to_median;
        double min_ratio_to_rails;
        double min_payload_ratio;
        double min_bits_per_s;
        double link_bits_per_s;
        int64_t active_ports;
        const json_t *baseline;
        double max_drop_ratio;
        struct congestion_expect congestion;
    } expect;
    const json_t *topology; /* a reference; see sweep/topology_files.h */
    int64_t paths;
    int64_t repeat;
    int64_t seed;
    int64_t max_concurrent_tests;
    int64_t max_retest_rounds;
    double start_timeout_s;
    double lost_host_timeout_s;
    enum keep_tests keep_tests;
    char failed_links_of[SWEEP_ID_BYTES];
    char resume[SWEEP_ID_BYTES];
    bool dry_run;
};

extern const struct field sweep_fields[];
