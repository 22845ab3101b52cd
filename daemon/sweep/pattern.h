/* Which hosts meet in which round. Within a round no host appears twice, but for the target of an
 * incast or outcast, and in a collective. No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "localize/link.h"

enum pattern_kind {
    PATTERN_ALL_PAIRS,
    PATTERN_RING,
    PATTERN_BISECTION,
    PATTERN_BIPARTITE,
    PATTERN_INCAST,
    PATTERN_OUTCAST,
    PATTERN_LOOPBACK,
    PATTERN_PAIRS,
    PATTERN_TOPOLOGY, /* a ring in the order of the leaves */
    PATTERN_UPLINKS,  /* within the leaves, and then all across them */
    /* The collectives. Their one round is the ring, in the order of the leaves. */
    PATTERN_ALL_REDUCE,
    PATTERN_ALL_GATHER,
    PATTERN_ALL_TO_ALL,
};

struct pattern_spec {
    enum pattern_kind kind;
    uint32_t host_count;
    uint32_t first_peer;    /* bipartite: hosts from here on are the known-good ones */
    uint32_t target;        /* incast and outcast */
    struct pair bystanders; /* incast: two hosts, or zeroed. They meet alone, and then beside it. */
    uint64_t seed;          /* shuffles the hosts; 0 keeps their order */
    const struct pair *pairs;
    size_t pair_count;
    const uint32_t *leaves; /* by host, from topology on; NULL when none is known */
    bool crosses_leaves;    /* topology: a round across the leaves follows the ring */
};

struct pattern;

/* How many pairs all the rounds hold, at most, without making them. */
uint64_t pattern_pair_count(const struct pattern_spec *spec);

/* Whether the tests of a round share the target's ports. */
bool pattern_is_shared(enum pattern_kind kind);

bool pattern_is_collective(enum pattern_kind kind);

static inline bool pattern_has_bystanders(const struct pattern_spec *spec)
{
    return spec->bystanders.ends[0] != spec->bystanders.ends[1];
}

static inline bool pattern_is_bystander(const struct pattern_spec *spec, uint32_t host)
{
    return pattern_has_bystanders(spec) &&
           (host == spec->bystanders.ends[0] || host == spec->bystanders.ends[1]);
}

/* Copies `spec`. NULL when out of memory. */
struct pattern *pattern_new(const struct pattern_spec *spec);
void pattern_free(struct pattern *pattern);

uint32_t pattern_round_count(const struct pattern *pattern);
uint32_t pattern_host_in_seat(const struct pattern *pattern, uint32_t seat);

/* Fills `pairs`, which has room for one pair a host, and returns their number. */
size_t pattern_round(const struct pattern *pattern, uint32_t round, struct pair *pairs);
