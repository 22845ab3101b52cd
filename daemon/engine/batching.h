/* Fits a source's depth, batches and signalling to the link, and prebuilds its work requests. */
#pragma once

#include "engine/lane.h"

/* The most work requests that one connection's round can hold. */
unsigned batching_longest_round(const struct plan *plan);

/* At the start of a run. */
void batching_arm(struct lane *lane);

/* Widens the window when the link turns out faster than the probe saw. It never narrows it, so a
 * pause of the host cannot lower the figure. */
void batching_follow(struct lane *lane);
