/* Two groups of ports that each work among themselves and fail with the other, as they do across a
 * bad link between switches. It needs no topology. No I/O. */
#pragma once

#include "localize/retest.h"

#define GROUPS_MAX 16

/* A port's part in a group. In failures that go both ways, either side may be the first. */
#define SIDE_FROM 1U
#define SIDE_TO 2U

enum group_standing {
    GROUP_OPEN,
    GROUP_CONFIRMED,
    GROUP_CROWDED, /* its links are slow together, and pass alone */
    GROUP_REFUTED,
};

enum group_shape {
    GROUP_TWO_SIDED,
    GROUP_SCATTERED, /* every port is on both sides, so it can only be crowded or refuted */
};

struct port_group {
    enum group_shape shape;
    enum group_standing standing;
    uint8_t *sides;    /* by port */
    uint32_t sizes[2]; /* of the ports that are on one side only */
    unsigned ways;
    unsigned reason;
    bool dense;
    uint32_t links_failed;
    struct link example; /* the latest to be retested */
    struct citations cited;
    uint8_t runs[3]; /* of retests: across, and within each side */
    uint8_t passes[3];
    uint8_t failures[3];
};

/* Zeroed, it is empty. */
struct port_groups {
    struct port_group items[GROUPS_MAX];
    size_t count;
};

/* Looks for groups among the failed pairs that nothing accounts for. False when out of memory. */
bool groups_find(struct port_groups *groups, const struct port_matrix *matrix,
                 struct evidence *evidence);
void groups_free(struct port_groups *groups);

/* Fills `round` with the retests that confirm or refute them. It stays empty when none is needed.
 */
void groups_plan(struct port_groups *groups, const struct retest_context *context,
                 struct round *round);
void groups_record(struct port_groups *groups, struct evidence *evidence,
                   const struct link_trial *trial, const struct link *link, uint32_t index);

/* Once the retests are over: sets aside the failed pairs that the groups account for. */
void groups_conclude(struct port_groups *groups, struct evidence *evidence);

/* The first group of that standing that has the two ports on different sides, or NULL. */
const struct port_group *groups_between(const struct port_groups *groups,
                                        enum group_standing standing, const uint32_t ends[2]);
