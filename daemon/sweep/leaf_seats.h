/* Rounds of hosts that are seated leaf by leaf. A host whose leaf is not known counts as alone on
 * one. No I/O. */
#pragma once

#include "localize/link.h"

struct leaf_seats {
    uint32_t count;
    uint32_t *leaves;       /* by seat */
    uint32_t largest;       /* the most seats on one leaf */
    uint32_t within_rounds; /* that it takes for every host to meet one on its own leaf: 0 to 2 */
};

/* Sorts `order`, the host in each seat, by `leaf_of_host`, which may be NULL. The caller frees
 * `leaves`. False when out of memory. */
bool leaf_seats_arrange(struct leaf_seats *seats, uint32_t *order, uint32_t count,
                        const uint32_t *leaf_of_host);

/* Both fill `pairs` with seats, and return their number. The second pairs as many as it can with
 * seats on other leaves, and differently in each round. */
size_t leaf_seats_within(const struct leaf_seats *seats, uint32_t round, struct pair *pairs);
size_t leaf_seats_across(const struct leaf_seats *seats, uint32_t round, struct pair *pairs);
