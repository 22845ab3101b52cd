/* Which pairs of ports a test tries first. A front-end NIC on a flat subnet is paired more surely
 * than a routed rail, so sureness decides only who is whose counterpart, and bandwidth decides
 * among those. The order is the same with the hosts swapped. */
#pragma once

#include "path/score.h"

struct ranked {
    struct scored_pair pair;
    bool counterparts;      /* neither port has a likelier partner */
    bool crowded;           /* on a card that looks like an NVSwitch bridge */
    double kind_bits_per_s; /* of all counterparts of its link layer, rate and reach */
};

/* Takes one item for each pair of ports, with only `pair` set. Moves the best `wanted` to the
 * front, in order, and returns their number. None is a lesser network than the first, on which a
 * test would pass in its place. */
size_t ranking_choose(struct ranked *items, size_t count, size_t wanted);
