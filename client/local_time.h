/* Times as people read and type them: in this machine's zone. */
#pragma once

#include "base/clock.h"

/* An RFC 3339 time as a local date and time, or "-" for other text. Returns `out`. */
const char *local_time_show(const char *stamp, char out[CLOCK_TEXT_BYTES]);

/* A date or time without a zone, as RFC 3339 in `out`. Other text, and NULL, is returned as it is,
 * for the daemon to judge. */
const char *local_time_read(const char *text, char out[CLOCK_TEXT_BYTES]);
