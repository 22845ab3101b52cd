/* Takes a collective through its steps on every host, once for each of a sweep's repeats. The
 * coordinator connects the ranks, starts them and collects; it has no part in the operations. Main
 * thread only. */
#pragma once

#include "sweep/collective_figures.h"

struct collective_run;
struct sweep;

/* For a sweep that has its planner. `progressed` is called with the sweep. NULL when out of memory.
 */
struct collective_run *collective_run_new(struct sweep *sweep, void (*progressed)(void *sweep));
void collective_run_free(struct collective_run *run); /* takes NULL */

/* About how long it takes to connect the ranks for one run. Takes NULL. */
double collective_run_setup_s(const struct collective_run *run);

/* Runs it once, and then calls sweep_end_wait. A member that is lost fails the sweep. */
void collective_run_start(struct collective_run *run);

/* After a run: gives the planner some of its links. False when it had none left. Takes NULL. */
bool collective_run_record(struct collective_run *run);

/* `progress.collective`, as a new reference; NULL between runs. Takes NULL. */
json_t *collective_run_progress(const struct collective_run *run);

/* Both are lent. The second is the first fault that ended a run early, and empty if none did. */
const struct collective_figures *collective_run_figures(const struct collective_run *run);
const char *collective_run_trouble(const struct collective_run *run);
