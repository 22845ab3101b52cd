/* Puts a verified stream's messages back in order where the transport keeps none. A connection's
 * count then passes a message only once all before it are done too, so no slot is used again while
 * an overtaken message still needs it. */
#pragma once

#include "engine/lane.h"

/* Notes that `message` is done, where the first `counted` were already. It is less than a lap of
 * the slots ahead of them. Returns how many more may be counted now. */
static inline unsigned reorder_take(const struct lane *lane, const struct conn *conn,
                                    uint64_t counted, uint64_t message)
{
    unsigned mask = lane->buffers->slots - 1;
    unsigned ready = 0;
    conn->done_early[message & mask] = true;
    for (; conn->done_early[(counted + ready) & mask]; ready++)
        conn->done_early[(counted + ready) & mask] = false;
    return ready;
}
