/* The terms that the parts of a sweep share. A trial is a test to run between two ports; it has an
 * outcome, which gives a link for each direction that it covers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/fault.h"
#include "base/number.h"
#include "base/verdict.h"
#include "localize/outcome.h"
#include "localize/port_matrix.h"

#define SWEEP_MAX_LINKS 20000000
#define LINK_NO_INDEX UINT32_MAX

/* In a bipartite sweep, the most known-good peers that are measured with each other, on each rail.
 */
#define LINK_KNOWN_GOOD_PEERS 6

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
    REASON_BELOW_LINK_RATE,
    REASON_SLOW_RAIL,
    REASON_SLOW_FLOW_LABEL,
    REASON_COLLAPSED,
    REASON_STARVED,
    REASON_LOSS_COUNTERS,
    REASON_DAMAGE_COUNTERS,
    REASON_LINK_FLAP,
    REASON_LOW_MTU,
    REASON_LOW_PCIE_RATE,
    REASON_NOT_RETESTED,
    REASON_UPLINKS_SHARED,
    REASON_WRONG_RAIL,
    REASON_AGAINST_PLAN,
    REASON_DISTURBANCES, /* from here on, one for each enum disturbance_cause */
    REASON_COUNT = REASON_DISTURBANCES + DISTURBANCE_COUNT,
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

#define WAYS_SEND (1U << WAY_SEND)
#define WAYS_RECEIVE (1U << WAY_RECEIVE)
#define WAYS_BOTH (WAYS_SEND | WAYS_RECEIVE)

/* 16 bytes, since millions are kept. */
struct link {
    uint32_t ends[2];
    float figure; /* bits a second, or the median latency in ns; 0 when not measured */
    unsigned verdict : 2;
    unsigned reason : 6;
    unsigned retest : 1;
    unsigned reverse : 1;     /* the receiving end started the test */
    unsigned near_miss : 1;   /* it failed by so little that noise may be the cause */
    unsigned tentative : 1;   /* its failure stands only if retests confirm it */
    unsigned excused : 1;     /* tentative, since a disturbance accounts for the miss */
    unsigned under_floor : 1; /* its test missed the default share of the link's rate */
    unsigned culprits : 2;    /* a bit for each end that may be at fault */
    unsigned disturbance : 3; /* an enum disturbance_cause, */
    unsigned disturbed : 7;   /* and its ratio, in 127ths */
    unsigned has_errors : 1;  /* see outcome_has_errors */
    unsigned error_level : 5;
};

_Static_assert(sizeof(struct link) == 16 && REASON_COUNT <= 64 && DISTURBANCE_COUNT <= 8,
               "a link's members must fit their bits");

struct link_trial {
    struct pair ports;
    uint32_t subject;         /* the port that a retest is about, or PORT_MATRIX_NO_PORT */
    bool with_reference_port; /* see localize/evidence.h */
    bool retest;              /* it is never put off */
    bool second_try;          /* it was put off for a busy port */
    bool measured[2];         /* by direction: the sweep that this one resumes has measured it */
    bool known_good;          /* between known-good peers; its links count as retests */
    bool bystander;           /* it runs beside an incast, gives no link, and is never put off */
    uint32_t flow_label;      /* the one to run on, or 0 for the pair's own */
    uint32_t flow;            /* of the search for faults in the fabric, plus one; else 0 */
};

/* Trials that run together. */
struct round {
    struct link_trial *trials;
    size_t count;
    size_t capacity;
};

/* Links that passed and so on. */
struct link_tally {
    uint64_t counts[VERDICT_COUNT];
};

/* NULL for REASON_NONE. */
const char *link_reason_name(unsigned reason);

/* REASON_NOT_MEASURED for a name that is not known. Takes NULL. */
unsigned link_reason_from_name(const char *name);

/* What a resume needs to judge the link again, beyond its row in the history. Stored sweeps hold
 * these bits, so they never move. */
uint32_t link_flags(const struct link *link);

/* Restores what link_flags saved. `link` comes with its stored verdict; a failure that came only
 * from comparing it with other links is undone. */
void link_restore(struct link *link, uint32_t flags);

/* Whether the fault is about a daemon and not a port, so that it affects all of that host's links.
 */
bool link_fault_is_daemons(enum fault_code fault);

static inline unsigned link_disturbance_reason(unsigned cause)
{
    return REASON_DISTURBANCES + cause;
}

/* The two ports of its test, with the one that started it first. */
static inline struct pair link_trial_ports(const struct link *link)
{
    return (struct pair){{link->ends[link->reverse], link->ends[!link->reverse]}};
}

/* Makes room for one more of `size` bytes after the first `count` in `items`, and returns the
 * array. NULL when out of memory; `items` is then as it was. */
void *link_grow(void *items, size_t count, size_t *capacity, size_t size);

static inline uint64_t link_tally_total(const struct link_tally *tally)
{
    return tally->counts[VERDICT_PASS] + tally->counts[VERDICT_FAIL] +
           tally->counts[VERDICT_INCONCLUSIVE];
}
