/* All of a sweep's reasoning: it hands out rounds, takes their outcomes, and ends with verdicts and
 * suspects. It does no I/O and has no clock, so a model can stand in for the fleet.
 *
 *     while (planner_next(planner) == PLANNER_RUN)
 *         for each trial of planner->round: planner_record(planner, index, outcome, NULL);
 *     planner_conclude(planner);
 */
#pragma once

#include "localize/cabling.h"
#include "localize/events.h"
#include "localize/fabric_search.h"
#include "localize/flow_labels.h"
#include "localize/groups.h"
#include "localize/judge.h"
#include "localize/suspects.h"
#include "sweep/link_counts.h"
#include "sweep/schedule.h"

/* Defaults. */
#define PLANNER_RATIO_TO_MEDIAN 0.9
#define PLANNER_RATIO_TO_RAILS 0.5
/* Switches and sleeping CPUs honestly make one short ping several times slower than another. */
#define PLANNER_PING_RATIO_TO_MEDIAN 0.125
#define PLANNER_RETEST_ROUNDS 64

struct planner_spec {
    struct schedule_spec schedule;
    struct judge_rules judging;
    struct suspect_rules inventory;
    bool directions[2]; /* whether a test covers forward, and reverse */
    uint32_t max_retest_rounds;
    struct label_rules labels;
    bool covers_uplinks;    /* each gets a flow of its own, even if no link of the pattern fails */
    struct fabric_map *map; /* of the port matrix's ports; may be NULL. The planner adds routes. */
};

/* Told of each link as it is added, and when its verdict changes. `detail` is what planner_record
 * was given, or NULL for a link that was not tested. Both functions may be NULL. */
struct planner_listener {
    void (*added)(uint32_t index, const struct link *link, const void *detail, void *arg);
    void (*revised)(uint32_t index, const struct link *link, void *arg);
    void *arg;
};

enum planner_phase {
    PHASE_PATTERN,
    PHASE_STRAGGLERS,
    PHASE_RETESTS,
};

/* What the retests look into, in this order. */
enum retest_stage {
    RETEST_RAILS,
    RETEST_FABRIC,
    RETEST_GROUPS,
    RETEST_PORTS,
    RETEST_CABLES,
    RETEST_DONE,
};

/* The pattern's links that a fault of the fabric may account for. */
struct fault_links {
    uint32_t links;
    uint32_t failed;
    uint8_t *sides; /* by port, for a fault of SCOPE_GROUP; else NULL */
};

enum planner_step {
    PLANNER_RUN,   /* `round` is ready; it may be empty */
    PLANNER_WAIT,  /* for schedule_settle_host on the hosts that are in doubt or awaited */
    PLANNER_TRACE, /* `traces` is to be filled in */
    PLANNER_DONE,
};

/* Read it freely. Only `awaited` may be set, and before the first round `failures_are_final` and
 * the rail pairs' baselines, references and best quarters. */
struct planner {
    struct planner_spec spec;
    const struct port_matrix *matrix;
    struct planner_listener listener;
    struct schedule *schedule;
    size_t awaited; /* how many lost hosts may yet come back */
    enum planner_phase phase;
    struct round round;
    const struct link_trial *trial; /* while the listener is told of its links; else NULL */
    struct trace_list traces;
    struct uplink_coverage coverage; /* as planned, and after planner_conclude as measured */
    uint32_t round_number;           /* from 1 */
    uint32_t retest_rounds;
    uint64_t retests;
    struct link *links;
    size_t link_count;
    size_t link_capacity;
    size_t pattern_links;     /* those before the stragglers */
    size_t described_links;   /* as of the last planner_describe_so_far */
    struct link_counts taken; /* from an earlier sweep, and not yet met in the pattern */
    uint32_t taken_round;
    size_t taken_links;      /* they come first in `links` */
    bool failures_are_final; /* of those */
    struct rail_pair *rail_pairs;
    double *round_totals; /* by rail pair, of a pattern that shares a port */
    double collective_medians[PORT_MATRIX_MAX_RAILS];
    struct events events;
    struct link_tally tally; /* like the rail pairs', without retests */
    struct evidence evidence;
    enum retest_stage stage;
    uint32_t next_rail;              /* of RETEST_RAILS */
    struct fabric_search *search;    /* NULL where no fabric is known */
    uint8_t *held;                   /* a bit for each link whose verdict waits for the search */
    size_t held_size;                /* in bits */
    struct fault_links *fault_links; /* by the search's faults */
    bool *near_fault;                /* by port; see fabric_finding_is_near */
    size_t unconfirmed_faults;       /* see fabric_search_unconfirmed */
    struct port_groups groups;
    struct miscabled_ports miscabled;
    uint32_t cable_step;
    struct suspects suspects;
    bool out_of_memory; /* then it ends early */
};

/* `matrix` must outlive it. NULL when out of memory. */
struct planner *planner_new(const struct planner_spec *spec, const struct port_matrix *matrix,
                            struct planner_listener listener);
void planner_free(struct planner *planner);

/* Without retests. */
uint64_t planner_planned_links(const struct planner *planner);
uint64_t planner_planned_links_on(const struct planner *planner, uint32_t rail_pair);

/* Before the first round: adds a link that an earlier sweep measured in `round`, which is then not
 * run again. One that passed is left out if the plan has no room for it. */
void planner_take_over(struct planner *planner, const struct link *link, uint32_t round);

/* Finds the rail pairs' medians and the ports that are known to be bad, and changes no verdict. Of
 * many links, the medians may leave out the latest eighth. */
void planner_describe_so_far(struct planner *planner);

/* Before the first round: learns the routes that covering the uplinks takes. True when `traces` is
 * to be filled in and it is to be called again. After that `coverage` is set. */
bool planner_map_uplinks(struct planner *planner);

/* Every trial of the round before must have been recorded, but none of bystanders. */
enum planner_step planner_next(struct planner *planner);
void planner_record(struct planner *planner, size_t trial, const struct link_outcome *outcome,
                    const void *detail);

struct collective_link {
    struct pair ports;
    uint32_t qps;
    uint32_t heard_from; /* the one port that sent to its sender, or else PORT_MATRIX_NO_PORT */
    bool sets_pace;      /* of a ring, and by its own rate: no CPU or other traffic held it back */
};

/* A collective's rounds are empty while the phase is PHASE_PATTERN. Each stands for one run, whose
 * links are given to one of these two. */
void planner_record_collective(struct planner *planner, struct collective_link ran,
                               const struct link_outcome *outcome, const void *detail);
void planner_skip_collective(struct planner *planner, struct pair ports, unsigned reason);
struct label_rules planner_collective_labels(const struct planner *planner, uint32_t qps);

/* Settles the verdicts and names the suspects, once. It may come early, with what there is. */
void planner_conclude(struct planner *planner);
