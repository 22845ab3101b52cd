/* How the two halves of a perftest script find each other, which they do at the server's daemon. */
#pragma once

#include "http.h"
#include "perftest.h"

/* Completes the client half's built request: its server, the addresses that choose the ports, and
 * that it shares them. False after printing what is wrong. */
bool perftest_aim(struct perftest *perftest);

/* The server half, from its built request to its exit status. */
int perftest_serve(struct perftest *perftest, struct http *http);
