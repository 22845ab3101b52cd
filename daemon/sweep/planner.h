/* All of a sweep's reasoning: it hands out rounds, takes their outcomes, and ends with verdicts and
 * suspects. It does no I/O and has no clock, so a model can stand in for the fleet.
 *
 *     while (survey_next(survey) == SURVEY_RUN)
 *         for each trial of survey->round: survey_record(survey, index, outcome, NULL);
 *     survey_conclude(survey);
 */
#pragma once

#include "localize/events.h"
#include "localize/judge.h"
#include "localize/suspects.h"
#include "sweep/link_counts.h"
#include "sweep/schedule.h"

/* Defaults. */
#define SURVEY_RATIO_TO_MEDIAN 0.9
#define SURVEY_RATIO_TO_RAILS 0.5
/* Switches and sleeping CPUs honestly make one short ping several times slower than another. */
#define SURVEY_PING_RATIO_TO_MEDIAN 0.125
#define SURVEY_RETEST_ROUNDS 64

struct survey_spec {
    struct schedule_spec schedule;
    struct judge_rules judging;
    struct suspect_rules inventory;
    bool directions[2]; /* whether a test covers forward, and reverse */
    uint32_t max_retest_rounds;
};

/* Hears of each link as it is added, and when its verdict changes. `detail` is what survey_record
 * was given, or NULL for a link that was not tested. Both functions may be NULL. */
struct survey_listener {
    void (*added)(uint32_t index, const struct link *link, const void *detail, void *arg);
    void (*revised)(uint32_t index, const struct link *link, void *arg);
    void *arg;
};

enum survey_phase {
    PHASE_PATTERN,
    PHASE_STRAGGLERS,
    PHASE_RETESTS,
};

enum survey_step {
    SURVEY_RUN,  /* `round` is ready; it may be empty */
    SURVEY_WAIT, /* for schedule_settle_host on the hosts that are in doubt or awaited */
    SURVEY_DONE,
};

/* Read it freely. Only `awaited` may be set, and before the first round the lanes' baselines,
 * references and best quarters. */
struct survey {
    struct survey_spec spec;
    const struct roster *roster;
    struct survey_listener listener;
    struct schedule *schedule;
    size_t awaited; /* how many lost hosts may yet come back */
    enum survey_phase phase;
    struct round round;
    uint32_t round_number; /* from 1 */
    uint32_t retest_rounds;
    uint64_t retests;
    struct link *links;
    size_t link_count;
    size_t link_capacity;
    size_t pattern_links;     /* those before the stragglers */
    size_t described_links;   /* as of the last survey_describe_so_far */
    struct link_counts taken; /* from an earlier sweep, and not yet met in the pattern */
    uint32_t taken_round;
    struct lane *lanes;
    double *round_totals;       /* by lane, of a pattern that shares a port */
    struct port_events *events; /* by port */
    struct link_tally tally;    /* like the lanes', without retests */
    struct evidence evidence;
    struct suspects suspects;
    bool out_of_memory; /* then it ends early */
};

/* `roster` must outlive it. NULL when out of memory. */
struct survey *survey_new(const struct survey_spec *spec, const struct roster *roster,
                          struct survey_listener listener);
void survey_free(struct survey *survey);

/* Retests apart. */
uint64_t survey_planned_links(const struct survey *survey);
uint64_t survey_planned_links_on(const struct survey *survey, uint32_t lane);

/* Before the first round: adds a link that an earlier sweep measured in `round`, which is then not
 * run again. It is left out if the plan has no room for it. */
void survey_take_over(struct survey *survey, const struct link *link, uint32_t round);

/* Finds the lanes' medians and the suspects that need no test, and changes no verdict. Of many
 * links, the medians may leave out the latest eighth. */
void survey_describe_so_far(struct survey *survey);

/* Every trial of the round before must have been recorded. */
enum survey_step survey_next(struct survey *survey);
void survey_record(struct survey *survey, size_t trial, const struct link_outcome *outcome,
                   const void *detail);

/* Settles the verdicts and names the suspects, once. It may come early, with what there is. */
void survey_conclude(struct survey *survey);
