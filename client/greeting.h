/* The first request to a daemon. It finds the scheme and the authority, has the daemon prove that
 * it holds the token, and learns how to sign. Until then, a host is told nothing of what is wanted.
 */
#pragma once

#include "transfer.h"

/* Does nothing the second time. False and the reason in the transfer's `http`. */
bool greeting_exchange(struct transfer *transfer);
