/* A link's verdict: by its test's own checks, against a baseline, and against the fleet. No I/O. */
#pragma once

#include "localize/fabric_map.h"
#include "localize/link.h"

/* A ratio this close to its floor may be noise. */
#define JUDGE_NEAR_MISS_MARGIN 0.1

/* How much of the fleet the links cover. */
enum coverage {
    COVERAGE_ALL_PAIRS,
    COVERAGE_SOME_PAIRS,
    COVERAGE_REPEAT, /* only links that did not pass before */
};

/* Each ratio is 0 for no such check. */
struct judge_rules {
    bool round_trip; /* figures are times, and a link's two wires cannot be told apart */
    bool loaded;     /* they are taken beside a load, which fills its path as a stream does */
    bool shared;     /* the links of a round share a port */
    bool confirm_by_retest; /* figures are noisy, so a miss of the median alone proves nothing */
    bool collective;        /* only retests have their ports to themselves, and can be compared */
    enum coverage coverage;
    double min_ratio_to_median;
    double min_ratio_to_rails;
    double min_link_ratio;    /* the tests' default, where it applies */
    double min_payload_ratio; /* these two make judge_required_rate */
    double min_bits_per_s;
    int64_t flows;          /* of each test; see rules_count_flows */
    double min_share_ratio; /* of a shared port */
    double max_drop_ratio;
    const struct fabric_map *map; /* NULL unless links between its leaves are retested alone */
};

/* The links from one rail to one rail; see port_matrix_rail_pair. Figures are 0 where there are
 * none. */
struct rail_pair {
    struct link_tally tally;
    double baseline;           /* an earlier sweep's median, */
    double baseline_max;       /* and its max */
    double reference;          /* what min_ratio_to_median is a share of */
    double crossing_reference; /* the same for round trips between leaves */
    double known_good;         /* the reference from links between known-good peers */
    double median;
    double min;
    double max;
    double own_reference;      /* from its own links alone */
    double undisturbed_median; /* the best that the median might have been */
    bool one_flow; /* the link is a single flow through the uplinks, which need not fill a port */
    unsigned usual_error_level;

    /* On a shared port. */
    bool comparable;     /* some link ran long enough for shares to be compared */
    double best_quarter; /* what min_share_ratio is a share of */
    double peak_total;   /* the most that one round delivered */

    /* As a whole rail. */
    double floor; /* by min_link_ratio */
    /* The medians that are held to it, of the links that share no uplink. */
    double unshared_median;
    double unshared_undisturbed_median;
    double
        best_other_rail;  /* the best other rail's median, which min_ratio_to_rails is a share of */
    unsigned trouble;     /* the reason, if all its links are slow; else REASON_NONE */
    double trouble_limit; /* the limit that they all missed */
    bool crowded;         /* a typical link reached the limits alone; see slow_rails_typical_link */
};

/* How good `figure` is beside `standard`: below 1 is worse, for times too. */
double judge_ratio(const struct judge_rules *rules, double figure, double standard);

/* The best that the link's figure might have been without its disturbance. */
double judge_undisturbed(const struct judge_rules *rules, const struct link *link);

/* Whether other links of its round may have taken a share of its uplinks. */
bool judge_shares_uplinks(const struct judge_rules *rules, const struct link *link);

/* Whether a link that is only slower than usual fails for this reason. */
bool judge_reason_is_rate(unsigned reason);

/* Whether that sharing can account for its failure. */
bool judge_may_be_crowded_out(const struct judge_rules *rules, const struct link *link);

/* The most payload that the port can carry each way while its card's other ports do too. 0 where
 * its link rate does not tell, as on a software device. */
double judge_payload_rate(const struct port_facts *port);

/* The least that the rules ask of the port's bandwidth, or 0. Takes NULL. */
double judge_required_rate(const struct judge_rules *rules, const struct port_facts *port);

/* The same for a link, and the lowest for any active port of a rail. */
double judge_link_required_rate(const struct judge_rules *rules, const struct port_matrix *matrix,
                                const struct link *link);
double judge_rail_required_rate(const struct judge_rules *rules, const struct port_matrix *matrix,
                                uint32_t rail);

/* What max_drop_ratio is a share of, for a link. */
double judge_link_baseline(const struct judge_rules *rules, const struct rail_pair *rail_pair);

/* Gives `link` its figure, verdict and reason. */
void judge_outcome(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                   const struct link_outcome *outcome, struct link *link);

/* One link for both directions of a test that has no fleet to be compared with, so that its own
 * checks decide. `peer_chose` says that the request left the far port to the peer. */
struct link judge_alone(const struct test_summary *summary, struct pair ports, bool peer_chose);

/* Compares the link with its rail pair's reference figures, once they are known. True if that
 * changed its verdict. */
bool judge_against_fleet(const struct judge_rules *rules, const struct port_matrix *matrix,
                         const struct rail_pair *rail_pair, struct link *link);
