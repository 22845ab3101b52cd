/* What the files of groups.h share. groups.c finds them, and groups_retests.c confirms them. */
#pragma once

#include "localize/groups.h"

/* So few ports may all be bad, and pass now and then. */
#define SMALL_SIDE 3

static inline bool group_is_across(const struct port_group *group, const uint32_t ends[2])
{
    return group->sides[ends[0]] && group->sides[ends[1]] &&
           (group->sides[ends[0]] | group->sides[ends[1]]) == (SIDE_FROM | SIDE_TO);
}

static inline bool groups_may_explain(const struct evidence *evidence,
                                      const struct failed_pair *failed_pair)
{
    const struct link *link = &failed_pair->link;
    return link->ends[0] != link->ends[1] && link->culprits == 3 && !failed_pair->corrupt &&
           evidence_is_unexplained(evidence, failed_pair);
}
