/* What localizing needs of one test between two ports. Plain data; zeroed, it is a test that passed
 * and measured nothing. */
#pragma once

#include "result/summary.h"

/* One direction. What was not measured is 0. */
struct link_reading {
    double figure;   /* bits a second, or the median latency in ns */
    double lost;     /* messages or round trips */
    bool comparable; /* it delivered enough to be told from a flow that got much less */
    bool held_up;    /* it delivered nothing for much of the time in which it should have */
    double dip;      /* the share of its mean rate that its worst second lacked */
    struct summary_check check;
    struct disturbance disturbance;
    uint64_t failed_labels; /* see struct summary_flow */
};

struct port_reading {
    bool busy; /* its counters also saw others' traffic */
    struct summary_rise rises[COUNTER_FAULT_KINDS];
};

struct link_outcome {
    enum fault_code fault;
    enum fault_side side;
    bool overran_by_loss;            /* a ping ran out of time while packets went missing */
    double packets;                  /* in both directions, roughly */
    struct link_reading readings[2]; /* forward and reverse */
    struct port_reading ports[2];    /* the one that started the test, and its peer */
};

/* All but `fault` and `side`, which the caller knows better. */
void outcome_read_summary(struct link_outcome *outcome, const struct test_summary *summary);

/* A bit for each end of the trial that a fault leaves under suspicion. */
unsigned outcome_culprits(const struct link_outcome *outcome);

/* The counter of loss or damage that rose most, and at which end. NULL when none speaks of this
 * test. */
const struct summary_rise *outcome_errors(const struct link_outcome *outcome, int *end);

/* Whether they are too many to be chance. */
bool outcome_has_errors(const struct link_outcome *outcome);

/* Errors for each packet, from 0 for none to 31, and 1 more each time that they double. */
unsigned outcome_level_of(double ratio);
unsigned outcome_error_level(const struct link_outcome *outcome);
