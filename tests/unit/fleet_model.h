/* A fleet in memory, which answers the rounds of the production planner. */
#pragma once

#include "sweep/planner.h"

#define MODEL_BITS_PER_S 400e9
#define MODEL_MAX_FLAWS 3
#define MODEL_PINGS 32
#define MODEL_PING_NS 3000
#define MODEL_PACKETS 1e7

enum flaw_kind {
    FLAW_SLOW_SENDER,
    FLAW_SLOW_RECEIVER,
    FLAW_SLOW_HOST,
    FLAW_BAD_PATH,
    FLAW_DEAD_PORT,
    FLAW_LOSSY_PORT,
    FLAW_RETRANSMITTING_PORT, /* on RC: it costs no bandwidth, and shows only in counters */
    FLAW_DAMAGED_PORT,
    FLAW_NARROW_PCIE,
    FLAW_LOW_MTU,
    FLAW_FLAP, /* these two strike once, in the port's first test */
    FLAW_CORRUPTION,
    FLAW_KIND_COUNT,
    FLAW_LATE_PORT = FLAW_KIND_COUNT, /* for pings: `size` times the latency */
    FLAW_SLOW_RAIL,                   /* the port's */
};

struct flaw {
    enum flaw_kind kind;
    uint32_t port;
    uint32_t other; /* a path's far end */
    bool variant;   /* a path is bad both ways; a dead port knows that it is down */
    double size;    /* the share of the rate, or of the messages, that is lost */
    bool struck;
};

struct model {
    uint32_t host_count;
    uint32_t rail_count;
    struct flaw flaws[MODEL_MAX_FLAWS];
    size_t flaw_count;
    double noise;
    double disturbances;        /* the share of the tests that a job or a busy CPU slows down, */
    double congestion;          /* and of those in a full round that see retransmissions */
    struct rail_pair standards; /* what every rail pair starts with, as from an earlier sweep */
    uint64_t random;
    struct planner_spec spec;

    /* May change an outcome. */
    void (*interfere)(struct model *model, const struct link_trial *trial,
                      struct link_outcome *outcome);
    /* For a model of switches. Called once the port matrix is built, for the planner's traces, and
     * before each round. */
    void (*prepare)(struct model *model);
    void (*trace)(struct model *model);
    void (*begin_round)(struct model *model);
    enum fault_code answer; /* of a host in doubt */
    unsigned interferences;
    unsigned recalls; /* how many times the lost hosts are asked again, and answer */

    const struct link *taken; /* from the sweep that this one resumes */
    size_t taken_count;
    bool taken_are_final;

    struct port_matrix_host *hosts;
    struct port_facts *ports;
    struct port_matrix matrix;
    struct planner *planner;
    int64_t planner_ns; /* the CPU time of its calls */
};

/* A healthy fleet, and a two-way bandwidth sweep of all pairs with the daemon's defaults. */
void model_init(struct model *model, uint32_t host_count, uint32_t rail_count, uint64_t seed);
void model_use_pings(struct model *model);
void model_use_bipartite(struct model *model, uint32_t new_hosts);

/* Sweeps it, and fails the test if a round uses a port twice. */
void model_run(struct model *model);
void model_free(struct model *model);

/* From 0 up to 1. */
double model_uniform(struct model *model);
uint32_t model_pick(struct model *model, uint32_t count);

/* With a mean of 0 and a deviation of 1. */
double model_gaussian(struct model *model);

/* Whether the suspect is that flaw, with its scope and direction. */
bool model_names(const struct model *model, const struct suspect *suspect, const struct flaw *flaw);

/* Whether the suspects are the flaws, no more and no fewer, with their scopes and directions. */
bool model_named_exactly(const struct model *model);
