#include "localize/flow_labels.h"

#include <string.h>

/* Higher labels give the same UDP source ports again. */
#define DISTINCT_LABELS 16383

bool flow_labels_are_routed(const struct port_matrix *matrix, const uint32_t ends[2])
{
    const struct port_facts *from = matrix->slots[ends[0]].facts;
    const struct port_facts *to = matrix->slots[ends[1]].facts;
    return from && to && from->fabric == FABRIC_ROCE && to->fabric == FABRIC_ROCE &&
           from->neighbour.gateway[0] && to->neighbour.gateway[0] &&
           (from->neighbour.point_to_point ||
            strcmp(from->neighbour.gateway, to->neighbour.gateway) != 0);
}

uint32_t flow_labels_draw(uint64_t *random)
{
    return 1 + (uint32_t)(number_random(random) % (DISTINCT_LABELS - FLOW_LABELS_MAX));
}

/* RoCE would otherwise choose among equal paths by queue pair number, and a retest could miss the
 * bad one. */
struct flow_labels flow_labels_of_pair(const struct label_rules *rules,
                                       const struct port_matrix *matrix, const uint32_t ends[2])
{
    const struct port_facts *from = matrix->slots[ends[0]].facts;
    const struct port_facts *to = matrix->slots[ends[1]].facts;
    if (!rules->steers || !from || !to || from->fabric != FABRIC_ROCE ||
        (rules->bonds_add_flows && from->bond_members + to->bond_members > 0))
        return (struct flow_labels){0};
    uint64_t random = rules->seed ^ ((uint64_t)(ends[0] + ends[1]) << 32 | (ends[0] ^ ends[1]));
    uint32_t usual = flow_labels_are_routed(matrix, ends) ? rules->routed_paths : 1;
    return (struct flow_labels){flow_labels_draw(&random), rules->paths ? rules->paths : usual};
}

struct flow_labels flow_labels_of_trial(const struct label_rules *rules,
                                        const struct port_matrix *matrix,
                                        const struct link_trial *trial)
{
    return trial->flow_label ? (struct flow_labels){trial->flow_label, 1}
                             : flow_labels_of_pair(rules, matrix, trial->ports.ends);
}
