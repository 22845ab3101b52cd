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

/* The least that test.expect allows a link, and the bus bandwidth; 0 for no limit. */
double collective_links_floor(const struct sweep_request *request, double link_bits_per_s);

/* Records the links that start at the port. */
void collective_links_record(const struct collective_members *members, uint32_t port,
                             struct collective_ending ending, struct planner *planner,
                             struct link_writer *writer);
