/* The flow labels that a sweep gives each pair of ports. They depend only on the pair and the seed,
 * so a retest, a resume or a repeat takes the same paths. No I/O. */
#pragma once

#include "localize/link.h"

#define FLOW_LABELS_MAX 32

struct label_rules {
    bool steers;           /* the request leaves the labels to the sweep */
    bool bonds_add_flows;  /* its tests add queue pairs on a bond, which must not share a label */
    bool several_qps;      /* its tests have so many anyway, which must not share one either */
    uint32_t paths;        /* for each pair, or 0 for the default: */
    uint32_t routed_paths; /* so many between leaves of a routed fabric, and else one */
    uint64_t seed;
};

/* So many labels in a row. With none, the test chooses. */
struct flow_labels {
    uint32_t first;
    uint32_t count;
};

/* Whether packets between the two ports pass routers, so that they can be traced. */
bool flow_labels_are_routed(const struct port_matrix *matrix, const uint32_t ends[2]);

struct flow_labels flow_labels_of_pair(const struct label_rules *rules,
                                       const struct port_matrix *matrix, const uint32_t ends[2]);

/* The pair's, unless the trial is on one label of its own. */
struct flow_labels flow_labels_of_trial(const struct label_rules *rules,
                                        const struct port_matrix *matrix,
                                        const struct link_trial *trial);

/* Whether datagrams between the two ports would all take one path, though the labels call for
 * others. Connected queue pairs are then needed. */
bool flow_labels_need_connection(const struct port_matrix *matrix, const uint32_t ends[2],
                                 size_t label_count);

/* Any label whose UDP source port differs from every other's. */
uint32_t flow_labels_draw(uint64_t *random);
