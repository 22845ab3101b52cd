#include "sweep/planner_internal.h"

struct rail_pair *planner_rail_pair_of(const struct planner *planner, const struct link *link)
{
    return &planner
                ->rail_pairs[port_matrix_rail_pair(planner->matrix, link->ends[0], link->ends[1])];
}

static void count_link(struct planner *planner, const struct link *link, int change)
{
    if (link->retest)
        return;
    planner->tally.counts[link->verdict] += (uint64_t)change;
    planner_rail_pair_of(planner, link)->tally.counts[link->verdict] += (uint64_t)change;
}

bool planner_add_link(struct planner *planner, const struct link *link, const void *detail)
{
    struct link *links =
        link_grow(planner->links, planner->link_count, &planner->link_capacity, sizeof *link);
    if (!links) {
        planner->out_of_memory = true;
        return false;
    }
    planner->links = links;
    links[planner->link_count++] = *link;
    if (planner->phase == PHASE_PATTERN)
        planner->pattern_links = planner->link_count;
    count_link(planner, link, 1);
    if (planner->listener.added)
        planner->listener.added((uint32_t)planner->link_count - 1, link, detail,
                                planner->listener.arg);
    return true;
}

void planner_revise_link(struct planner *planner, uint32_t index, const struct link *revised)
{
    count_link(planner, &planner->links[index], -1);
    count_link(planner, revised, 1);
    planner->links[index] = *revised;
    if (planner->listener.revised)
        planner->listener.revised(index, revised, planner->listener.arg);
}
