/* The standards that a sweep's links are held against, found from the links themselves. No I/O. */
#pragma once

#include "localize/judge.h"

/* Finds each rail pair's figures, its reference and its best quarter unless it has them, and the
 * rails that are slow as a whole. Links marked as retests are taken as yardsticks. Only the first
 * `together` links ran in their own rounds. False when out of memory. */
bool rail_pairs_describe(const struct judge_rules *rules, const struct port_matrix *matrix,
                         const struct link *links, size_t count, size_t together,
                         struct rail_pair *rail_pairs);

/* The lower link rate of its two rails, or 0. */
double rail_pairs_link_rate(const struct port_matrix *matrix, uint32_t rail_pair);
