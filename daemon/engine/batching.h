/* Fits a source's depth, batches and signalling to the link, and prebuilds its work requests. */
#pragma once

#include "engine/lane.h"

/* The most work requests that one connection's round can hold. */
unsigned batching_longest_round(const struct plan *plan);

/* At the start of a run. */
void batching_arm(struct lane *lane);

/* Raises the depth when the link proves faster than the probe measured. It never lowers it, so a
 * pause of the host cannot lower the figure. */
void batching_follow(struct lane *lane);
