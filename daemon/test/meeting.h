/* The initiator's step that looks for the request's server half on the peer, and takes that half's
 * settings for the remote side. */
#pragma once

#include "test/driver.h"

/* Calls `done` at once when the request looks for none. */
void meeting_run(struct driver *driver, driver_step *done);
