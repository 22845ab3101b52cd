/* Switches between a modelled fleet's ports. Each rail has a Clos network of its own. */
#pragma once

#include "fleet_model.h"

#define CLOS_MAX_FAULTS 3

/* What the hosts can learn of it. */
enum knowledge {
    KNOWS_TRACES,    /* routers answer from the address of the cable that a packet came in by */
    KNOWS_LOOPBACKS, /* each answers from one address */
    KNOWS_TABLES,    /* InfiniBand, with ibnetdiscover and dump_fts */
    KNOWS_LEAVES,    /* by LLDP, and no routes */
    KNOWS_NOTHING,
};

enum harm_kind {
    HARM_SLOW,
    HARM_LOSSY,
    HARM_DEAD,
};

struct clos_fault {
    enum scope scope; /* SCOPE_UPLINK, SCOPE_SWITCH or SCOPE_CABLING */
    enum harm_kind harm;
    double size;          /* the share of the rate, or of the packets, that is lost */
    uint32_t switches[2]; /* the lower first; a switch is both */
    uint32_t cable;
    unsigned ways;     /* as seen from the lower */
    bool silent;       /* a dead switch answers no trace */
    uint32_t ports[2]; /* that are swapped */
};

struct clos_route {
    uint32_t count;
    uint32_t switches[5];
    uint32_t cables[5]; /* by which each but the first is entered */
};

struct clos {
    struct model model; /* first, for the hooks */
    enum knowledge knowledge;
    uint32_t hosts_per_leaf;
    uint32_t leaves_per_pod; /* all of them, for two tiers */
    uint32_t spines;         /* in a pod */
    uint32_t cores;          /* above each spine; 0 for two tiers */
    double lost_answers;     /* the share of a trace's questions that go unanswered */
    struct clos_fault faults[CLOS_MAX_FAULTS];
    size_t fault_count;

    const struct topology *topology;
    float *loads; /* by cable and direction, in this round */
};

/* For a sweep on the daemon's defaults. Call it once `model` and the shape are set. */
void clos_init(struct clos *clos);
void clos_free(struct clos *clos);

uint32_t clos_leaf_of(const struct clos *clos, uint32_t port);
uint32_t clos_tier_of(const struct clos *clos, uint32_t index);

/* Empty between two rails. */
struct clos_route clos_route(const struct clos *clos, uint32_t from, uint32_t to, uint32_t label);
bool clos_meets(const struct clos_route *route, const struct clos_fault *fault);

/* The model's switch for one of the planner's map, or FABRIC_NONE. */
uint32_t clos_switch_of(const struct clos *clos, uint32_t index);
