/* The log of refused tokens and signatures. Anybody can cause a line, so their rate is bounded. */
#pragma once

#include <microhttpd.h>
#include <stdint.h>

/* Starts zeroed. */
struct refusals {
    int64_t period_end_ns;
    int logged; /* in this period */
    int64_t left_out;
};

/* `what` must quote nothing that the caller sent, since that may be a token. */
void refusals_log(struct refusals *refusals, struct MHD_Connection *http, const char *what);
