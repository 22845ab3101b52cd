/* What the planner's files share. */
#pragma once

#include "sweep/planner.h"

/* planner_links.c keeps the links and their tallies, and tells the listener. */
struct rail_pair *planner_rail_pair_of(const struct planner *planner, const struct link *link);
bool planner_add_link(struct planner *planner, const struct link *link, const void *detail);
void planner_revise_link(struct planner *planner, uint32_t index, const struct link *revised);

/* For a pass through the links in order. The records of a large fleet's ports outgrow the cache, so
 * it asks early for those of a later link. */
static inline struct link planner_link_in_turn(const struct planner *planner, size_t index)
{
    size_t later = index + 16;
    for (enum way way = 0; way < 2 && later < planner->link_count; way++)
        __builtin_prefetch(
            evidence_record(&planner->evidence, planner->links[later].ends[way], way));
    return planner->links[index];
}

/* planner_fabric.c gives the pattern's links their verdicts, with the help of the fabric search. */

/* Starts the search, if there is a fabric to search. */
void planner_open_fabric(struct planner *planner);
void planner_close_fabric(struct planner *planner);

/* Compares each link with the fleet, and adds it to the evidence or holds it for the search. */
void planner_judge_pattern(struct planner *planner);

/* Ends the search, and gives the held links to its faults or to the evidence. */
void planner_release_links(struct planner *planner);

/* Whether a fault of the fabric may lie between two ports. */
bool planner_are_parted(const uint32_t ends[2], const void *planner);
bool planner_can_use(uint32_t port, const void *planner);

/* Gives its last verdict to a link that shared uplinks may have slowed. True if it was one. */
bool planner_settle_shared(const struct planner *planner, uint32_t index, struct link *link);
void planner_name_fabric(struct planner *planner);

/* planner_collective.c. Once the rails have their references, the first fails the links that are to
 * be retested. Others that were slow are no evidence, and the last fails those of a slow port. */
void planner_weigh_collective(struct planner *planner);
bool planner_awaits_its_ports(const struct planner *planner, const struct link *link);
void planner_settle_collective(struct planner *planner);

/* Whether that failed the link as slow in a ring where no other can have crowded it out. */
bool planner_shared_nothing(const struct planner *planner, const struct link *link);

/* planner_retests.c takes the retests through their stages. */
enum planner_step planner_plan_retests(struct planner *planner);
void planner_record_retest(struct planner *planner, const struct link_trial *trial,
                           const struct link_outcome *outcome, struct link *link,
                           const void *detail);

/* Ends the stages that are left, with what there is. */
void planner_end_retests(struct planner *planner);
