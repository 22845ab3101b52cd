/* A link's verdict: by its test's own checks, against a baseline, and against the fleet. No I/O. */
#pragma once

#include "localize/link.h"

struct judge_rules {
    bool round_trip;            /* figures are times, and a link's two wires cannot be told apart */
    double min_ratio_to_median; /* 0 for no such check */
    double max_drop_ratio;
    double max_loss_ratios[2]; /* forward and reverse */
};

/* The links from one rail to one rail; see roster_lane. Figures are 0 where there are none. */
struct lane {
    struct link_tally tally;
    double baseline;     /* an earlier sweep's median, */
    double baseline_max; /* and its max */
    double reference;    /* what min_ratio_to_median is a share of */
    double yardstick;    /* what known-good peers did with each other */
    double median;
    double min;
    double max;
};

/* How good `figure` is beside `standard`: below 1 is worse, for times too. */
double judge_ratio(const struct judge_rules *rules, double figure, double standard);

/* What max_drop_ratio is a share of, for a link. */
double judge_link_baseline(const struct judge_rules *rules, const struct lane *lane);

/* Gives `link` its figure, verdict and reason. */
void judge_outcome(const struct judge_rules *rules, const struct lane *lane,
                   const struct link_outcome *outcome, struct link *link);

/* Fails a link that passed so far, but is too far below its lane's reference. True if it did. */
bool judge_against_fleet(const struct judge_rules *rules, const struct lane *lane,
                         struct link *link);

/* Finds each lane's median, min and max, and its reference unless it has one. Links marked as
 * retests are taken as yardsticks. False when out of memory. */
bool judge_lanes(const struct judge_rules *rules, const struct roster *roster,
                 const struct link *links, size_t count, struct lane *lanes);
