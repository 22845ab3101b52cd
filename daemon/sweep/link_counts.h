/* How often each link, from one port to another, has been measured. 12 bytes a link. No I/O. */
#pragma once

#include "localize/link.h"

/* Zeroed, it is empty and has no room. */
struct link_counts {
    uint64_t *cells;
    size_t size;
    size_t room;
};

/* For `capacity` different links. False when out of memory. */
bool link_counts_init(struct link_counts *counts, size_t capacity);
void link_counts_free(struct link_counts *counts);

/* False when there is no room, or the link has been counted `most` times. */
bool link_counts_add(struct link_counts *counts, const uint32_t ends[2], uint32_t most);

/* Counts one less. False when none was left. */
bool link_counts_take(struct link_counts *counts, const uint32_t ends[2]);
