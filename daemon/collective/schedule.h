/* What each rank of a collective sends, to whom and when, and the figures that follow, as
 * nccl-tests defines them. No I/O. `ranks` is at least 2, and `size` is S, in bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Smaller shares tell a link's round trip, and not its rate. */
#define COLLECTIVE_RATE_SHARE_BYTES 65536

enum collective_kind {
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_ALL_TO_ALL,
    COLLECTIVE_KIND_COUNT,
};

/* One rail's ranks, as one of them sees them. In a ring, each sends to the next number. */
struct collective_group {
    enum collective_kind kind;
    uint32_t ranks;
    uint32_t rank;
};

/* A rank is connected to its *peers*: every other rank in an all-to-all, and else its one or two
 * neighbours. The first is always the next rank, and the last the one before. */
uint32_t collective_peer_count(struct collective_group group);
uint32_t collective_peer_rank(struct collective_group group, uint32_t peer);
uint32_t collective_peer_index(struct collective_group group, uint32_t rank); /* of a peer */
bool collective_sends_to(struct collective_group group, uint32_t peer);
bool collective_receives_from(struct collective_group group, uint32_t peer);

/* What one step moves over one link: S / ranks, rounded down, and at least a byte. */
uint64_t collective_share(uint32_t ranks, uint64_t size);

/* Of one operation, on each link that carries data. */
uint64_t collective_steps(enum collective_kind kind, uint32_t ranks);

/* How much a rank may have sent on a link, over operations that follow each other, once `received`
 * bytes have come on each link that it receives from. A step passes on what the step before it
 * brought, and an operation begins when the last one has arrived whole. */
uint64_t collective_may_send(struct collective_group group, uint64_t share, uint64_t received);

/* Algorithm bandwidth is ranks * share / time. Bus bandwidth is that times this factor. */
double collective_bus_factor(enum collective_kind kind, uint32_t ranks);
