/* The driver's probe of a path that both sides have attached to, and what its results mean. */
#pragma once

#include "test/driver.h"

/* iWARP's queue pairs connect only through the connection manager, which is then the proof. EFA has
 * no RC. */
bool probing_is_possible(const struct driver *driver);

/* Probes from both sides at once, where possible, and notes the speeds. */
bool probing_run(struct driver *driver, bool measure_rate);

/* For a script that sends the operations itself. The arguments are new references. */

json_t *probing_attach_args(const struct driver *driver);
json_t *probing_join_args(const struct driver *driver, enum role role);
json_t *probing_args(const struct driver *driver, bool measure_rate);

/* The bytes of the largest packet that passed, by one side's result. */
int64_t probing_largest_packet(const json_t *result);

/* False and a fault unless full packets passed. `results` is by enum role; one may be NULL. */
bool probing_judge(struct driver *driver, json_t *const results[2]);

/* Fills in the round trip and the rates of `driver->tuning`. Either result may be NULL. */
void probing_note_speeds(struct driver *driver, json_t *const results[2]);
