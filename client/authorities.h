/* Who may vouch for a daemon's certificate. The client tries these in turn. */
#pragma once

#include "transfer.h"

/* Moves `http->authorities` on to the next that there are. False after the last. */
bool authorities_next(struct http *http);

/* Has the transfer's next request trust the current ones. False when nothing must be sent. */
bool authorities_apply(struct transfer *transfer);
