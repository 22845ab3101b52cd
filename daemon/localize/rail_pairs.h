/* The reference figures that a sweep's links are compared with, taken from the links themselves. No
 * I/O. */
#pragma once

#include "localize/judge.h"

/* Fills in each rail pair's figures, and its reference and best quarter unless they are set, and
 * finds the rails that are slow as a whole. A link marked as a retest is taken to be between
 * known-good peers. The links after the first `together` ran late. False when out of memory. */
bool rail_pairs_describe(const struct judge_rules *rules, const struct port_matrix *matrix,
                         const struct link *links, size_t count, size_t together,
                         struct rail_pair *rail_pairs);

/* The lower link rate of its two rails, or 0. */
double rail_pairs_link_rate(const struct port_matrix *matrix, uint32_t rail_pair);
