/* The usual ping's way through the script. Calls to the peer are most of what it costs, so the
 * sides take turns, and each does all that it can with what the other has just told:
 *
 *     here                                 the peer
 *     attach                               attach, join
 *     join, probe; prepare                 probe, prepare, connect, arm, start
 *     connect, arm, start, settle, halt    settle, halt
 *
 * The peer only echoes, so it can start first; and with no acknowledgements to wait for, one side
 * can halt before the other settles. These functions take the references to their arguments' JSON.
 */
#pragma once

#include "test/driver.h"

/* Once the request has been fitted to the path. */
bool brisk_suits(const struct driver *driver);

/* Leaves the results in `driver->attached`. */
bool brisk_attach(struct driver *driver);

/* Probes from this side. The peer's probe is judged in brisk_prepare. */
bool brisk_probe(struct driver *driver);

/* Leaves the results in `driver->prepared`, and the peer running. */
bool brisk_prepare(struct driver *driver, json_t *args, json_t *run);

/* Leaves the two reports in `call`, and in `driver->halted`. */
bool brisk_run(struct driver *driver, json_t *run, struct rpc_call *call);
