/* Congestion control in a sweep: hands the reports of an incast to localize/congestion.h, and
 * writes what that reads from them. No I/O. */
#pragma once

#include "sweep/internal.h"

/* Makes the sweep's `congestion` if it is an incast of bandwidth. False when out of memory. */
bool sweep_congestion_open(struct sweep *sweep);

/* The rest do nothing for a sweep that has none. */
void sweep_congestion_note(struct sweep *sweep, const struct link_trial *trial,
                           const struct report *report);
void sweep_congestion_close_round(struct sweep *sweep);

/* Sets the summary's `congestion`. */
void sweep_congestion_describe(const struct sweep *sweep, json_t *summary);

/* Appends a check for each expectation and rail, and returns the worst of their verdicts. One that
 * failed in the resumed sweep is taken over as it was. */
enum verdict sweep_congestion_check(const struct sweep *sweep, json_t *checks);
