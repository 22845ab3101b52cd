/* What each leaf carried in the rounds of the pattern uplinks. No I/O. */
#pragma once

#include "sweep/planner.h"
#include "sweep/protocol.h"

/* Figures are bits a second, and 0 when they were not measured. */
struct leaf_figures {
    uint32_t rail;         /* of most of its ports */
    uint32_t ports;        /* that are active; 0 for a switch that is no leaf */
    uint32_t loaded_ports; /* the most that crossed its uplinks in one round */
    double within;     /* what all its ports send, at the rate of one that stays within a leaf */
    double carried[2]; /* over its uplinks in its best round, by enum way */
    double oversubscription;
    bool uneven; /* it carries clearly less than most leaves like it */
};

struct leaf_load;

/* `planner` must outlive it, and have a map. NULL when out of memory. */
struct leaf_load *leaf_load_new(const struct planner *planner);
void leaf_load_free(struct leaf_load *load); /* these three take NULL */
void leaf_load_note(struct leaf_load *load, const struct link_trial *trial,
                    const struct report *report);
void leaf_load_close_round(struct leaf_load *load);

/* By the map's switches, for the first `count` of them. Lent. */
const struct leaf_figures *leaf_load_figures(const struct leaf_load *load, uint32_t *count);
