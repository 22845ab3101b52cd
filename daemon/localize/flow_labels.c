#include "localize/flow_labels.h"

#include <math.h>
#include <string.h>

#include "result/rules.h"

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

/* A port's number changes when a rail is gone. Its host's place and its rail's name stay. */
static uint64_t hash_port(const struct port_matrix *matrix, uint32_t port)
{
    uint64_t hash = port_matrix_host_of(matrix, port);
    for (const char *at = matrix->rails[port_matrix_rail_of(matrix, port)].name; *at; at++)
        hash = hash * 65599 + (unsigned char)*at;
    return number_random(&hash);
}

/* 0 leaves each queue pair a path of the NIC's choice. */
static uint32_t count_paths(const struct label_rules *rules, const struct port_matrix *matrix,
                            const uint32_t ends[2])
{
    if (rules->paths)
        return rules->paths;
    double members = fmax(matrix->slots[ends[0]].facts->bond_members,
                          matrix->slots[ends[1]].facts->bond_members);
    int64_t for_bond =
        rules->bonds_add_flows ? rules_qps_to_fill(0, (int)fmin(members, FLOW_LABELS_MAX)) : 0;
    if (!flow_labels_are_routed(matrix, ends))
        return for_bond || rules->several_qps ? 0 : 1;
    return for_bond > FLOW_LABELS_MAX ? 0 : (uint32_t)number_max(rules->routed_paths, for_bond);
}

/* RoCE would otherwise choose among equal paths by queue pair number, and a retest could miss the
 * bad one. */
struct flow_labels flow_labels_of_pair(const struct label_rules *rules,
                                       const struct port_matrix *matrix, const uint32_t ends[2])
{
    const struct port_facts *from = matrix->slots[ends[0]].facts;
    bool steered =
        rules->steers && from && matrix->slots[ends[1]].facts && from->fabric == FABRIC_ROCE;
    uint32_t count = steered ? count_paths(rules, matrix, ends) : 0;
    if (count == 0)
        return (struct flow_labels){0};
    uint64_t random = rules->seed ^ (hash_port(matrix, ends[0]) + hash_port(matrix, ends[1]));
    return (struct flow_labels){flow_labels_draw(&random), count};
}

struct flow_labels flow_labels_of_trial(const struct label_rules *rules,
                                        const struct port_matrix *matrix,
                                        const struct link_trial *trial)
{
    return trial->flow_label ? (struct flow_labels){trial->flow_label, 1}
                             : flow_labels_of_pair(rules, matrix, trial->ports.ends);
}

bool flow_labels_need_connection(const struct port_matrix *matrix, const uint32_t ends[2],
                                 size_t label_count)
{
    return label_count > 0 && (label_count > 1 || flow_labels_are_routed(matrix, ends)) &&
           (matrix->slots[ends[0]].facts->datagrams_ignore_labels ||
            matrix->slots[ends[1]].facts->datagrams_ignore_labels);
}
