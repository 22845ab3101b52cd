/* Turns one run of a collective into a sweep's links. In a ring each port has one, and in an
 * all-to-all one to each other port of its rail. No I/O. */
#pragma once

#include "sweep/collective_members.h"
#include "sweep/link_writer.h"

/* What holds for the whole run. */
struct collective_ending {
    unsigned reason; /* for the links that it left without a figure */
    bool paused;     /* a daemon stood still for long enough to make its peers give up */
};

/* Records the links that start at the port. */
void collective_links_record(const struct collective_members *members, uint32_t port,
                             struct collective_ending ending, struct planner *planner,
                             struct link_writer *writer);
