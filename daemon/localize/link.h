/* The terms that the parts of a sweep share. A trial is a test to run between two ports; it has an
 * outcome, which gives a link for each direction that it covers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/fault.h"
#include "base/number.h"
#include "base/verdict.h"
#include "localize/roster.h"

#define SWEEP_MAX_LINKS 20000000

/* The most known-good peers that are measured against each other, on each rail. */
#define LINK_YARDSTICK_PEERS 6

/* Why a link did not simply pass, or why a part is suspect: an enum fault_code, or one of these. */
enum reason {
    REASON_NONE = FAULT_NONE,
    REASON_EXPECTATION = FAULT_CODE_COUNT,
    REASON_LOSS,
    REASON_BELOW_BASELINE,
    REASON_BELOW_MEDIAN,
    REASON_RETEST_PASSED,
    REASON_NOT_MEASURED,
    REASON_SAT_OUT,
    REASON_PORT_MISSING,
    REASON_LOW_RATE,
    REASON_TOO_FEW_PORTS,
    REASON_COUNT,
};

/* Two hosts, or two ports; the one that starts the test comes first. */
struct pair {
    uint32_t ends[2];
};

/* A port's part in a link, and the index of its `ends`. */
enum way {
    WAY_SEND,
    WAY_RECEIVE,
};

/* 16 bytes, since millions are kept. */
struct link {
    uint32_t ends[2];
    float figure; /* bits a second, or the median latency in ns; 0 when not measured */
    uint8_t verdict;
    uint8_t reason;
    bool retest : 1;
    bool reverse : 1;     /* the receiving end started the test */
    bool near_miss : 1;   /* it failed by so little that noise may be the cause */
    uint8_t culprits : 2; /* a bit for each end that may be at fault */
};

struct link_trial {
    struct pair ports;
    uint32_t subject; /* the port that a retest is about, or ROSTER_NO_PORT */
    bool witnessed;   /* the subject's partner is known to be healthy */
    bool second_try;
    bool yardstick; /* between known-good peers; its links count as retests */
};

/* Trials that run together. */
struct round {
    struct link_trial *trials;
    size_t count;
    size_t capacity;
};

struct link_reading {
    double figure;       /* as in struct link */
    double lost;         /* messages or round trips */
    double loss_ratio;   /* 0 when loss cannot be seen */
    enum verdict checks; /* of the test's own `expect` */
};

struct link_outcome {
    enum fault_code fault;
    enum fault_side side;
    struct link_reading readings[2]; /* forward and reverse */
};

/* Links that passed and so on. */
struct link_tally {
    uint64_t counts[VERDICT_COUNT];
};

/* NULL for REASON_NONE. */
const char *link_reason_name(unsigned reason);

/* Whether the fault is about a daemon, and so costs all its host's links. */
bool link_fault_is_daemons(enum fault_code fault);

/* A bit for each end of the trial that a fault leaves under suspicion. */
unsigned link_fault_culprits(const struct link_outcome *outcome);

/* Makes room for one more of `size` bytes after the first `count` in `items`, and returns the
 * array. NULL when out of memory; `items` is then as it was. */
void *link_grow(void *items, size_t count, size_t *capacity, size_t size);

static inline uint64_t link_tally_total(const struct link_tally *tally)
{
    return tally->counts[VERDICT_PASS] + tally->counts[VERDICT_FAIL] +
           tally->counts[VERDICT_INCONCLUSIVE];
}
