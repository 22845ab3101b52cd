/* Each switch's tier and parent, from the cables and from where the hosts are. */
#include <stdlib.h>
#include <string.h>

#include "path/topology_reader_internal.h"

#define MAX_TIERS 16
#define SEVERAL (TOPOLOGY_NONE - 1)

static bool is_group(const struct topology *topology, uint32_t index)
{
    return topology_groups_hosts(topology->switches[index].source);
}

/* `*only` is TOPOLOGY_NONE, then the one switch that it was given, then SEVERAL. */
static void note_switch(uint32_t *only, uint32_t index)
{
    *only = *only == TOPOLOGY_NONE || *only == index ? index : SEVERAL;
}

/* Leaves get tier 0, and others TOPOLOGY_NONE. A spine may carry a few hosts, such as the subnet
 * manager's; it shows by joining several switches that have far more. */
static bool find_leaves(struct topology_reader *reader)
{
    const struct topology *topology = &reader->whole->topology;
    const struct topology_switch_detail *details = reader->whole->details;
    uint32_t *fuller = malloc(topology->switch_count * sizeof *fuller);
    if (!fuller)
        return topology_out_of_memory(reader);
    for (uint32_t i = 0; i < topology->switch_count; i++)
        fuller[i] = TOPOLOGY_NONE;
    for (uint32_t i = 0; i < topology->cable_count; i++) {
        const uint32_t *ends = topology->cables[i].switches;
        for (int end = 0; end < 2; end++)
            if (details[ends[!end]].host_port_count > 2 * details[ends[end]].host_port_count)
                note_switch(&fuller[ends[end]], ends[!end]);
    }
    for (uint32_t i = 0; i < topology->switch_count; i++) {
        bool is_leaf = details[i].host_port_count > 0 && fuller[i] != SEVERAL;
        topology->switches[i].tier = is_leaf || is_group(topology, i) ? 0 : TOPOLOGY_NONE;
    }
    free(fuller);
    return true;
}

/* Slurm and labels say which end is above, so there a switch is above the highest of its children.
 * Elsewhere the tier is the distance to the nearest leaf. Returns a switch that got the next tier,
 * if any. */
static uint32_t climb_from(struct topology *topology, uint32_t tier)
{
    uint32_t raised = TOPOLOGY_NONE;
    for (uint32_t i = 0; i < topology->cable_count; i++) {
        const uint32_t *ends = topology->cables[i].switches;
        for (int end = 0; end < 2; end++) {
            uint32_t own = topology->switches[ends[end]].tier;
            uint32_t *other = &topology->switches[ends[!end]].tier;
            if (is_group(topology, ends[end]) ? end == 0 && own >= tier
                                              : own == tier && *other == TOPOLOGY_NONE) {
                *other = tier + 1;
                raised = ends[!end];
            }
        }
    }
    return raised;
}

static void turn_round(struct topology_cable *cable)
{
    struct topology_cable was = *cable;
    for (int end = 0; end < 2; end++) {
        cable->switches[end] = was.switches[!end];
        memcpy(cable->ports[end], was.ports[!end], TOPOLOGY_PORT_BYTES);
    }
}

static void find_parents(struct topology *topology)
{
    struct topology_switch *switches = topology->switches;
    for (uint32_t i = 0; i < topology->cable_count; i++) {
        const uint32_t *ends = topology->cables[i].switches;
        if (switches[ends[0]].tier > switches[ends[1]].tier)
            turn_round(&topology->cables[i]);
        if (switches[ends[0]].tier < switches[ends[1]].tier)
            note_switch(&switches[ends[0]].parent, ends[1]);
    }
    for (uint32_t i = 0; i < topology->switch_count; i++)
        if (switches[i].parent == SEVERAL)
            switches[i].parent = TOPOLOGY_NONE;
}

bool topology_find_tiers(struct topology_reader *reader)
{
    struct topology *topology = &reader->whole->topology;
    if (!find_leaves(reader))
        return false;
    for (uint32_t tier = 0, raised; (raised = climb_from(topology, tier)) != TOPOLOGY_NONE; tier++)
        if (tier + 1 == MAX_TIERS) {
            topology_go_to_switch(reader, raised);
            return topology_refuse(reader, "switch %s has a loop or more than %d tiers below it",
                                   topology->switches[raised].name, MAX_TIERS - 1);
        }
    for (uint32_t i = 0; i < topology->switch_count; i++)
        if (topology->switches[i].tier == TOPOLOGY_NONE)
            topology->switches[i].tier = 0; /* no cable leads from it to any host */
    find_parents(topology);
    return true;
}
