/* A host's ports that reach nothing on their own rails may be plugged into each other's. A test
 * with a working port of the other rail shows that, with no topology. No I/O. */
#pragma once

#include "localize/cabling.h"
#include "localize/retest.h"

/* Fills `round` with the tests of one step, counted from 0. False when there is no such step. */
bool crossed_cables_plan(const struct retest_context *context, uint32_t step, struct round *round);

/* Adds the trial's subject to `found` if the link reached the other rail. False when out of memory.
 */
bool crossed_cables_record(const struct port_matrix *matrix, struct evidence *evidence,
                           const struct link_trial *trial, const struct link *link,
                           struct miscabled_ports *found);
