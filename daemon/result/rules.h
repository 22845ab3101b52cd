/* The limits that hold when a request gives none. Tests, probes, the node check and sweeps all
 * judge by these. */
#pragma once

#include <stddef.h>

#include "request/request.h"

#define RULES_MIN_LINK_RATIO 0.5
#define RULES_MAX_LOSS_RATIO 0.001
#define RULES_MIN_SHARE_RATIO 0.25
#define RULES_MIN_WORST_SECOND_RATIO 0.5
/* Of the loaded samples, those that may have been taken while the load stood still. */
#define RULES_MAX_UNLOADED_RATIO 0.1

/* Whether nothing in the request keeps messages of this size from filling a link of this rate. */
bool rules_could_fill_link(const struct request *request, int64_t size, double link_bits_per_s);

/* The queue pairs that a bandwidth test takes by default, to fill a link of this rate. */
int64_t rules_qps_to_fill(int64_t link_bits_per_s, int bond_members);

/* Whether the request leaves that choice open. Each queue pair of a counted run adds to its work.
 */
bool rules_may_add_qps(const struct request *request);

/* The distinct flows that the request makes, as a switch sees them; INT64_MAX when it may add as
 * many as it takes. */
int64_t rules_count_flows(const struct request *request);

/* The rate that so many flows can count on at a port, whose figures are as in struct port. */
double rules_usable_rate(int64_t flows, double usable_bits_per_s, double link_bits_per_s,
                         double bond_members);

/* The most of so many round trips that chance loses at RULES_MAX_LOSS_RATIO. */
double rules_losses_by_chance(double round_trips);

/* Whether a flow that delivers so many messages, `round` of them at a time, can be told from one
 * that delivers a fraction of that. */
bool rules_enough_to_compare(double messages, double round);

/* Whether one queue pair delivered so much that any other on its link must have delivered
 * something. */
bool rules_gave_each_a_turn(double messages, double depth);

/* The mean of the highest quarter of `values`, which it sorts. */
double rules_best_quarter(float *values, size_t count);
