/* Flaps, lost devices and damage counts at each port during a sweep. They point to the port
 * whatever its partner was, and a retest that passes does not clear them. No I/O. */
#pragma once

#include "localize/evidence.h"

struct port_events {
    uint32_t flaps;
    uint32_t flap_link; /* the index of the first link that saw a flap or a lost device */
    bool device_was_lost;
    bool compared;  /* its flap counter has been read again after the rounds */
    bool inherited; /* the next member is set, from the sweep that this one resumes */
    double inherited_flap_counter;

    struct summary_rise damage; /* the first counter that rose, and the sum of the rises */
    uint32_t first_damaged_by;
    bool damaged_by_several;
};

struct port_tests {
    uint32_t count;
    bool is_down;
};

/* Both are by port. What every test changes is apart from the rest, so that it stays in the cache.
 */
struct events {
    struct port_events *ports;
    struct port_tests *tests;
};

/* False when out of memory; it must be freed either way. */
bool events_init(struct events *events, uint32_t port_count);
void events_free(struct events *events);

/* `first_link` is the index of the trial's first link. */
void events_add(struct events *events, struct pair ports, const struct link_outcome *outcome,
                uint32_t first_link);

/* For a rise that no test's outcome has. `partner` is PORT_MATRIX_NO_PORT for several at once. */
void events_add_damage(struct events *events, uint32_t damaged, const struct summary_rise *rise,
                       uint32_t partner);

/* The value of the port's flap counter that rises are counted from. NaN when it is not known, or
 * has been compared. */
double events_flap_counter(const struct port_events *events, const struct slot *slot);

/* Adds the flaps that no test saw. `after` has the hosts' ports as they are after the rounds. */
void events_compare_ports(struct events *events, const struct port_matrix *matrix,
                          const struct port_matrix_host *after);

/* By port, whether its damage counters rose while those of the rail's other ports did not. The
 * caller frees it. NULL when out of memory. */
bool *events_find_damaged(const struct events *events, const struct port_matrix *matrix);

/* Marks those as faulty that had several partners meanwhile. False when out of memory. */
bool events_blame_damaged(const struct events *events, const struct port_matrix *matrix,
                          struct evidence *evidence);

/* Marks as faulty the ports that went down or away, even if they came back. */
void events_blame_flapped(const struct events *events, struct evidence *evidence);
