/* How far the active end has got in a run. It bounds the test's own share of the port's
 * counters. */
#pragma once

#include <stdint.h>

struct progress {
    uint64_t posted;
    uint64_t completed;
    uint64_t confirmed; /* known to have arrived, or to be lost */
    unsigned depth;     /* of each queue pair */
    unsigned round;     /* the messages that complete in one go */
    int64_t polled_ns;  /* whatever had completed by then is in `completed` */
};
