/* Which hosts of the fleet have a port on each rail. No I/O. */
#pragma once

#include "base/problem.h"
#include "monitor/port_poll.h"

#define RAIL_MEMBERS_MAX_RAILS 256

struct rail_hosts {
    char name[PORT_NAME_BYTES];
    bool *has; /* for each host of the fleet */
    size_t count;
};

/* Zeroed but for `host_count`, it is empty. */
struct rail_members {
    size_t host_count;
    struct rail_hosts rails[RAIL_MEMBERS_MAX_RAILS];
    size_t rail_count;
};

/* These return false and `problem` with too many rails, or when out of memory. */

/* Puts every host on a rail. */
bool rail_members_add_all(struct rail_members *members, const char *rail, struct problem *problem);

/* Puts each host on the rails that it uses. One that did not answer is put on those that most of
 * the others use, so that its silence does not change whom they test. */
bool rail_members_add_polled(struct rail_members *members, const struct polled_host *hosts,
                             struct problem *problem);

void rail_members_clear(struct rail_members *members);
