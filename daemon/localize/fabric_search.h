/* Finds the faults of the fabric behind a sweep's failed links. It tests one flow through each
 * uplink, repeats alone what failed, and goes on until each fault is confirmed and told from its
 * neighbours as far as the routes allow. No I/O. */
#pragma once

#include "localize/evidence.h"
#include "localize/fabric_finding.h"
#include "localize/flow_pool.h"
#include "localize/judge.h"

struct fabric_search;

/* Of the links between switches, each direction by itself. */
struct uplink_coverage {
    uint32_t known;
    uint32_t covered;
    uint32_t rounds; /* these two are what covering them takes */
    uint32_t tests;
};

/* All that it points to must outlive the search. */
struct search_spec {
    struct fabric_map *map;
    const struct port_matrix *matrix;
    const struct judge_rules *judging;
    const struct rail_pair *rail_pairs;
    struct label_rules labels;
    bool (*can_use)(uint32_t port, const void *arg);
    const void *arg;
    bool directions[2];       /* whether a test covers forward, and reverse */
    uint32_t max_concurrent;  /* 0 for no limit */
    uint32_t covering_rounds; /* the most for covering the uplinks while no link has failed */
};

/* A confirmed fault. */
struct search_fault {
    struct fabric_finding finding;
    struct pair ports; /* of a flow that failed through it */
    uint32_t retests_failed;
    struct citations cited;
};

enum search_step {
    SEARCH_TRACE,
    SEARCH_COVER,  /* a round that tries uplinks for the first time */
    SEARCH_RETEST, /* a round that looks into failures */
    SEARCH_DONE,
};

/* NULL when out of memory. */
struct fabric_search *fabric_search_new(const struct search_spec *spec);
void fabric_search_free(struct fabric_search *search); /* takes NULL */
bool fabric_search_out_of_memory(const struct fabric_search *search);

/* Learns routes ahead of time. True when `traces` is to be filled in and it is to be called again.
 * Otherwise it sets what covering the uplinks will take; `round` is scratch space. */
bool fabric_search_map(struct fabric_search *search, struct trace_list *traces, struct round *round,
                       struct uplink_coverage *coverage);

/* Takes one of the pattern's links, judged. True for a failure that the fabric may have caused,
 * which the caller then holds back until the search is done. */
bool fabric_search_add_link(struct fabric_search *search, const struct link *link, uint32_t index);

/* `links` are all of the sweep's, of which the pattern's must have been added. */
enum search_step fabric_search_next(struct fabric_search *search, const struct link *links,
                                    bool may_retest, struct trace_list *traces,
                                    struct round *round);

/* `link` has had judge_outcome, and is compared with others later. */
void fabric_search_record(struct fabric_search *search, const struct link_trial *trial,
                          const struct link *link, uint32_t index, uint64_t failed_labels);

/* Judges its links for the last time, and calls `judged` with each. What follows needs this. */
void fabric_search_conclude(struct fabric_search *search,
                            void (*judged)(const struct link *link, uint32_t index, void *arg),
                            void *arg);

/* The search owns them. */
const struct search_fault *fabric_search_faults(const struct fabric_search *search, size_t *count);

/* How many parts failed its flows, and were then neither confirmed nor cleared. */
size_t fabric_search_unconfirmed(const struct fabric_search *search);

/* Sets `known` and `covered`. */
void fabric_search_coverage(const struct fabric_search *search, struct uplink_coverage *coverage);

/* What a link on the rail does with its uplinks to itself, or 0. */
double fabric_search_reference(const struct fabric_search *search, uint32_t rail);

/* Whether a flow passed out of the first port's leaf, and one into the second's. */
bool fabric_search_leaves_work(const struct fabric_search *search, const uint32_t ends[2]);

/* Whether its latest test from one of these very ports to the other failed. */
bool fabric_search_failed_again(const struct fabric_search *search, const uint32_t ends[2]);
