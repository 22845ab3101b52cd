/* The standards that a sweep's links are held against, found from the links themselves. No I/O. */
#pragma once

#include "localize/judge.h"

/* Finds each lane's figures, its reference and its best quarter unless it has them, and the rails
 * that are slow as a whole. Links marked as retests are taken as yardsticks. Only the first
 * `together` links ran in their own rounds. False when out of memory. */
bool lanes_describe(const struct judge_rules *rules, const struct roster *roster,
                    const struct link *links, size_t count, size_t together, struct lane *lanes);

/* The lower link rate of its two rails, or 0. */
double lanes_link_rate(const struct roster *roster, uint32_t lane);
