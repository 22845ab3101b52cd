/* Which pairs of ports a test tries first. Evidence that two ports belong together only matches
 * each port with its counterpart; bandwidth then ranks the matches. Otherwise a front-end NIC on a
 * flat subnet would beat a routed rail. The order is the same with the hosts swapped. */
#pragma once

#include "path/score.h"

struct ranked {
    struct scored_pair pair;
    bool counterparts;      /* neither port has a likelier partner */
    bool crowded;           /* on a card that looks like an NVSwitch bridge */
    double kind_bits_per_s; /* summed over matches with its link layer, rate and reach */
};

/* Takes one item for each pair of ports, with only `pair` set. Moves the best `wanted` to the
 * front, in order, and returns their number. It leaves out pairs of another link layer than the
 * first, and slower Ethernet pairs, since a pass on those would hide the first's failure. */
size_t ranking_choose(struct ranked *items, size_t count, size_t wanted);
