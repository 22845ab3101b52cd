/* What the files of the fabric search share. fabric_search.c takes its steps, search_review.c
 * weighs its results, and search_rounds.c chooses its tests. */
#pragma once

#include "localize/fabric_blame.h"
#include "localize/fabric_search.h"
#include "localize/link_samples.h"

#define SEARCH_MAX_FINDINGS 256

/* One link of a flow. */
struct flow_result {
    uint32_t flow;
    uint32_t index; /* of the link */
    struct link measured;
    struct link judged;
    bool sample;   /* it is from the pattern */
    bool alone;    /* no other test used its leaves, */
    bool reserved; /* or its network */
};

/* Beside each of the pool's flows. The counts are of links. */
struct flow_state {
    uint32_t failed_labels; /* see struct summary_flow */
    uint8_t runs;
    bool alone; /* these two are of its latest run */
    bool reserved;
    bool due;          /* it is to be run, alone */
    bool repeats_link; /* a doubtful one of the pattern */
    bool split;        /* its labels have been added as flows of their own */
    uint8_t failed[2]; /* by direction; all that follows is as of the last review */
    uint8_t passed[2];
    uint8_t reasons[2];
    uint8_t failed_alone;
    uint8_t passed_alone;
    bool failed_reserved;
    bool passed_reserved[2];
    bool may_be_noise[2];
    uint32_t finding;
};

struct uplink_state {
    uint8_t runs; /* these three are of flows */
    uint8_t passed;
    uint8_t failed;
    uint8_t sole_failures; /* flows that failed, and whose other uplinks have all passed */
    bool in_doubt;         /* on a failed flow of a finding that is unconfirmed or ambiguous */
    bool in_fault;         /* a part of a confirmed finding, */
    bool settled;          /* which is not ambiguous */
    uint32_t taken_in;     /* the number of a round */
};

/* A stream whose route is not known may meet any other above the leaves. */
enum network_use {
    NETWORK_KNOWN_ROUTES,
    NETWORK_ANY_ROUTES,
    NETWORK_RESERVED, /* for one such stream */
};

struct leaf_state {
    uint8_t passed[2]; /* by way, the search's flows */
    uint8_t passed_alone[2];
    uint8_t runs_alone;
    uint32_t sound_ports; /* with no failed link, counted while the samples are chosen */
    bool tried_within;
    bool in_doubt[2]; /* by way: its uplinks are a part of a finding that needs more flows */
    uint32_t taken_in;
    uint32_t load; /* in that round */
    bool reserved;

    /* For the first switch of a network. */
    uint32_t network_taken_in;
    enum network_use network_use;
};

struct port_state {
    enum {
        PORT_FREE,
        PORT_DOUBTED,
        PORT_BARRED
    } standing;
    uint32_t taken_in;
};

enum finding_standing {
    FINDING_OPEN,
    FINDING_CONFIRMED,
    FINDING_DROPPED, /* refuted, or left to the retests of ports */
};

struct finding_state {
    enum finding_standing standing;
    uint32_t failed_alone; /* tests */
    uint32_t passed_alone;
    uint32_t own_failures; /* flows that the search saw fail */
    bool several_pairs;
    bool failed_reserved;
    bool lacks_failures;
    uint32_t first_run; /* these two are flows */
    uint32_t least_run;
    struct citations cited;
    struct pair first_cited; /* its sender and its receiver */
};

struct fabric_search {
    struct search_spec spec;
    struct flow_pool pool;
    struct link_samples (*samples)[2];
    bool crossing_failed;
    bool mapped;
    bool sampled;
    uint32_t round_number;
    uint32_t covering_rounds;
    uint32_t retest_rounds;

    struct flow_state *flows;
    size_t flow_count;
    struct flow_result *results;
    size_t result_count;
    size_t result_capacity;
    struct uplink_state *uplinks;
    struct leaf_state *leaves; /* by switch */
    uint32_t leaf_count;
    struct port_state *ports;
    double references[PORT_MATRIX_MAX_RAILS];

    struct fabric_finding findings[SEARCH_MAX_FINDINGS];
    struct finding_state finding_states[SEARCH_MAX_FINDINGS];
    size_t finding_count;
    struct search_fault *faults;
    size_t fault_count;
    bool *tried_with_mate; /* by port */
    bool *has_failed;      /* by port, for a quick no */
    bool out_of_memory;
};

static inline struct leaf_state *search_leaf_of(const struct fabric_search *search, uint32_t port)
{
    return &search->leaves[search->spec.map->ports[port].leaf];
}

/* Gives a state to each flow that the pool has gained. False when out of memory. */
bool search_admit_flows(struct fabric_search *search);

/* Returns the new flow's index, or FABRIC_NONE. */
uint32_t search_add_flow(struct fabric_search *search, struct pair ports, uint32_t label);

/* Judges every result anew, finds the faults, and brings all the states up to date. */
void search_review(struct fabric_search *search);

/* Each fills `round`, which may stay empty. */
void search_cover(struct fabric_search *search, struct round *round);
void search_retest(struct fabric_search *search, const struct link *links, struct round *round);
