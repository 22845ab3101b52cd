#include "sweep/pattern.h"

#include <stdlib.h>
#include <string.h>

#include "sweep/leaf_seats.h"

#define UPLINK_ROUNDS 3

struct pattern {
    struct pattern_spec spec;
    uint32_t round_count;
    uint32_t *order;      /* the host in each seat */
    struct pair *listed;  /* explicit pairs, round after round */
    size_t *round_starts; /* where each round begins in `listed`, and where the last ends */
    struct leaf_seats seats;
};

bool pattern_is_shared(enum pattern_kind kind)
{
    return kind == PATTERN_INCAST || kind == PATTERN_OUTCAST;
}

bool pattern_is_collective(enum pattern_kind kind)
{
    return kind >= PATTERN_ALL_REDUCE;
}

uint64_t pattern_pair_count(const struct pattern_spec *spec)
{
    uint64_t hosts = spec->host_count;
    switch (spec->kind) {
    case PATTERN_ALL_PAIRS:
        return hosts * (hosts - 1) / 2;
    case PATTERN_RING:
        return hosts > 2 ? hosts : 1;
    case PATTERN_BISECTION:
        return (hosts + 1) / 2;
    case PATTERN_BIPARTITE:
        return spec->first_peer * (hosts - spec->first_peer);
    case PATTERN_INCAST:
    case PATTERN_OUTCAST:
        return hosts - 1 - pattern_has_bystanders(spec);
    case PATTERN_LOOPBACK:
    case PATTERN_ALL_REDUCE:
    case PATTERN_ALL_GATHER:
        return hosts;
    case PATTERN_ALL_TO_ALL:
        return hosts * (hosts - 1);
    case PATTERN_TOPOLOGY:
        return hosts + hosts / 2;
    case PATTERN_UPLINKS:
        return hosts + UPLINK_ROUNDS * (hosts / 2);
    case PATTERN_PAIRS:
        break;
    }
    return spec->pair_count;
}

static uint32_t larger_side(const struct pattern_spec *spec)
{
    uint32_t peers = spec->host_count - spec->first_peer;
    return peers > spec->first_peer ? peers : spec->first_peer;
}

static uint32_t count_ring_rounds(uint32_t hosts)
{
    return hosts > 2 ? 2 + hosts % 2 : 1;
}

/* A ring of three has every pair already, and two hosts have only one way to meet. */
static uint32_t count_rounds(const struct pattern *pattern)
{
    const struct pattern_spec *spec = &pattern->spec;
    bool has_others = pattern->seats.largest < spec->host_count;
    uint32_t odd = spec->host_count % 2;
    switch (spec->kind) {
    case PATTERN_ALL_PAIRS:
        return spec->host_count - 1 + odd;
    case PATTERN_RING:
        return count_ring_rounds(spec->host_count);
    case PATTERN_TOPOLOGY:
        return count_ring_rounds(spec->host_count) +
               (spec->crosses_leaves && has_others && spec->host_count > 3);
    case PATTERN_UPLINKS:
        return pattern->seats.within_rounds +
               has_others * (spec->host_count > 2 ? UPLINK_ROUNDS : 1);
    case PATTERN_BISECTION:
        return 1 + odd;
    case PATTERN_BIPARTITE:
        return larger_side(spec);
    default:
        return 1 + pattern_has_bystanders(spec);
    }
}

static void shuffle(uint32_t *order, uint32_t count, uint64_t seed)
{
    for (uint32_t left = count; left > 1; left--) {
        uint32_t pick = (uint32_t)(number_random(&seed) % left);
        uint32_t last = order[left - 1];
        order[left - 1] = order[pick];
        order[pick] = last;
    }
}

static int compare_pairs(const void *left, const void *right)
{
    const uint32_t *a = ((const struct pair *)left)->ends;
    const uint32_t *b = ((const struct pair *)right)->ends;
    return a[0] != b[0] ? (a[0] > b[0]) - (a[0] < b[0]) : (a[1] > b[1]) - (a[1] < b[1]);
}

static size_t drop_repeats(struct pair *pairs, size_t count)
{
    size_t kept = 0;
    qsort(pairs, count, sizeof *pairs, compare_pairs);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || compare_pairs(&pairs[kept - 1], &pairs[i]) != 0)
            pairs[kept++] = pairs[i];
    return kept;
}

/* Gives each round as many of the remaining pairs as have both hosts free. */
static void pack_rounds(struct pattern *pattern, size_t count, uint32_t *busy_until)
{
    size_t placed = 0;
    for (pattern->round_count = 0; placed < count;) {
        uint32_t next = ++pattern->round_count;
        for (size_t i = placed; i < count; i++) {
            struct pair pair = pattern->listed[i];
            if (busy_until[pair.ends[0]] == next || busy_until[pair.ends[1]] == next)
                continue;
            busy_until[pair.ends[0]] = busy_until[pair.ends[1]] = next;
            pattern->listed[i] = pattern->listed[placed];
            pattern->listed[placed++] = pair;
        }
        pattern->round_starts[next] = placed;
    }
}

static bool list_pairs(struct pattern *pattern, const struct pattern_spec *spec)
{
    uint32_t *busy_until = calloc(spec->host_count, sizeof *busy_until);
    pattern->listed = calloc(spec->pair_count + 1, sizeof *pattern->listed);
    pattern->round_starts = calloc(spec->pair_count + 1, sizeof *pattern->round_starts);
    bool allocated = busy_until && pattern->listed && pattern->round_starts;
    if (allocated) {
        memcpy(pattern->listed, spec->pairs, spec->pair_count * sizeof *spec->pairs);
        pack_rounds(pattern, drop_repeats(pattern->listed, spec->pair_count), busy_until);
    }
    free(busy_until);
    return allocated;
}

struct pattern *pattern_new(const struct pattern_spec *spec)
{
    struct pattern *pattern = calloc(1, sizeof *pattern);
    if (!pattern)
        return NULL;
    pattern->spec = *spec;
    bool by_leaf = spec->kind >= PATTERN_TOPOLOGY;
    pattern->order = calloc(spec->host_count, sizeof *pattern->order);
    if (!pattern->order || (spec->kind == PATTERN_PAIRS && !list_pairs(pattern, spec))) {
        pattern_free(pattern);
        return NULL;
    }
    for (uint32_t host = 0; host < spec->host_count; host++)
        pattern->order[host] = host;
    if (spec->seed && (spec->kind <= PATTERN_BIPARTITE || by_leaf))
        shuffle(pattern->order,
                spec->kind == PATTERN_BIPARTITE ? spec->first_peer : spec->host_count, spec->seed);
    if (by_leaf &&
        !leaf_seats_arrange(&pattern->seats, pattern->order, spec->host_count, spec->leaves)) {
        pattern_free(pattern);
        return NULL;
    }
    if (spec->kind != PATTERN_PAIRS)
        pattern->round_count = count_rounds(pattern);
    return pattern;
}

void pattern_free(struct pattern *pattern)
{
    if (!pattern)
        return;
    free(pattern->order);
    free(pattern->seats.leaves);
    free(pattern->listed);
    free(pattern->round_starts);
    free(pattern);
}

uint32_t pattern_round_count(const struct pattern *pattern)
{
    return pattern->round_count;
}

uint32_t pattern_host_in_seat(const struct pattern *pattern, uint32_t seat)
{
    return pattern->order[seat];
}

/* A round robin: seats on a circle meet their mirror image, and the seat on the axis meets the one
 * in the middle, if there is one. Each host starts about half of its tests. */
static size_t all_pairs_round(uint32_t hosts, uint32_t round, struct pair *pairs)
{
    uint32_t circle = hosts % 2 ? hosts : hosts - 1;
    size_t count = 0;
    if (circle < hosts)
        pairs[count++] =
            round % 2 ? (struct pair){{circle, round}} : (struct pair){{round, circle}};
    for (uint32_t step = 1; step <= circle / 2; step++)
        pairs[count++] = (struct pair){{(round + step) % circle, (round + circle - step) % circle}};
    return count;
}

static size_t ring_round(uint32_t hosts, uint32_t round, struct pair *pairs)
{
    size_t count = 0;
    if (round == 2)
        pairs[count++] = (struct pair){{hosts - 1, 0}};
    for (uint32_t seat = round; round < 2 && seat < hosts - hosts % 2; seat += 2)
        pairs[count++] = (struct pair){{seat, (seat + 1) % hosts}};
    return count;
}

/* The odd host out gets a round of its own, so that it does not go untested. */
static size_t bisection_round(uint32_t hosts, uint32_t round, struct pair *pairs)
{
    if (round == 1) {
        pairs[0] = (struct pair){{0, hosts - 1}};
        return 1;
    }
    for (uint32_t seat = 0; seat < hosts / 2; seat++)
        pairs[seat] = (struct pair){{seat, seat + hosts / 2}};
    return hosts / 2;
}

static size_t bipartite_round(const struct pattern_spec *spec, uint32_t round, struct pair *pairs)
{
    size_t count = 0;
    for (uint32_t seat = 0; seat < spec->first_peer; seat++) {
        uint32_t peer = spec->first_peer + (seat + round) % larger_side(spec);
        if (peer < spec->host_count)
            pairs[count++] = (struct pair){{seat, peer}};
    }
    return count;
}

static size_t single_round(const struct pattern_spec *spec, uint32_t round, struct pair *pairs)
{
    size_t count = 0;
    if (pattern_has_bystanders(spec)) {
        pairs[count++] = spec->bystanders;
        if (round == 0)
            return count;
    }
    for (uint32_t host = 0; host < spec->host_count; host++) {
        struct pair pair = {{host, host}};
        if ((pattern_is_shared(spec->kind) && host == spec->target) ||
            pattern_is_bystander(spec, host))
            continue;
        if (pattern_is_shared(spec->kind))
            pair.ends[spec->kind == PATTERN_INCAST] = spec->target;
        if (pattern_is_collective(spec->kind))
            pair.ends[1] = (host + 1) % spec->host_count;
        pairs[count++] = pair;
    }
    return count;
}

static size_t listed_round(const struct pattern *pattern, uint32_t round, struct pair *pairs)
{
    size_t count = pattern->round_starts[round + 1] - pattern->round_starts[round];
    memcpy(pairs, pattern->listed + pattern->round_starts[round], count * sizeof *pairs);
    return count;
}

static size_t seat_round(const struct pattern *pattern, uint32_t round, struct pair *pairs)
{
    const struct pattern_spec *spec = &pattern->spec;
    switch (spec->kind) {
    case PATTERN_ALL_PAIRS:
        return all_pairs_round(spec->host_count, round, pairs);
    case PATTERN_RING:
        return ring_round(spec->host_count, round, pairs);
    case PATTERN_BISECTION:
        return bisection_round(spec->host_count, round, pairs);
    case PATTERN_BIPARTITE:
        return bipartite_round(spec, round, pairs);
    case PATTERN_PAIRS:
        return listed_round(pattern, round, pairs);
    case PATTERN_TOPOLOGY:
        return round < count_ring_rounds(spec->host_count)
                   ? ring_round(spec->host_count, round, pairs)
                   : leaf_seats_across(&pattern->seats, 0, pairs);
    case PATTERN_UPLINKS:
        return round < pattern->seats.within_rounds
                   ? leaf_seats_within(&pattern->seats, round, pairs)
                   : leaf_seats_across(&pattern->seats, round, pairs);
    default:
        return single_round(spec, round, pairs);
    }
}

size_t pattern_round(const struct pattern *pattern, uint32_t round, struct pair *pairs)
{
    size_t count = seat_round(pattern, round, pairs);
    for (size_t i = 0; i < count; i++)
        for (int end = 0; end < 2; end++)
            pairs[i].ends[end] = pattern->order[pairs[i].ends[end]];
    return count;
}
