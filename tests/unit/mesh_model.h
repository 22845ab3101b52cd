/* One rail of a fleet whose mesh runs on a simulated clock. The counting of probes, the choice of
 * peers and the judge are the daemon's own; the wire, the switches, the threads and the calls are
 * modelled. */
#pragma once

#include "localize/mesh_fabric.h"
#include "localize/mesh_judge.h"

#define MODEL_MOST_HOSTS 32
#define MODEL_MOST_SPINES 8

/* What the hosts can learn of the switches. */
enum model_view {
    VIEW_NONE,
    VIEW_LEAVES,
    VIEW_TRACES, /* routers answer from the cable that a packet came in by */
};

/* Two tiers, with flows hashed over the spines. Faults are loss ratios, and may be set at any time.
 */
struct model_fabric {
    int hosts_per_leaf; /* 0 when all are on one */
    int spines;
    enum model_view view;
    double up[MODEL_MOST_HOSTS][MODEL_MOST_SPINES]; /* by leaf */
    double down[MODEL_MOST_HOSTS][MODEL_MOST_SPINES];
    double leaf[MODEL_MOST_HOSTS];
};

struct model_link {
    struct mesh_link judged;
    int peer;
    uint32_t sent;
    struct probe_stream stream;
    struct sent_bursts bursts;
    uint32_t labels[PROBE_MOST_FLOWS];
    struct flow_tally tallies[PROBE_MOST_FLOWS];
    unsigned flow_count;
    unsigned flow;
    struct loss_count told; /* the peer's count of what was sent to it */
    struct loss_count counted[2];
};

struct model_host {
    /* These may be set at any time. Arrays go by enum way. */
    double loss[2];
    bool drops_full[2];
    double burst_loss; /* as on one dead uplink of several */
    double damage_per_s;
    bool congested;
    int64_t frozen_until_ns;

    struct mesh_evidence evidence;
    struct model_link *links[MODEL_MOST_HOSTS]; /* the live ones, by peer */
    int64_t awake_since_ns;
    int64_t phase_ns;
    int turn;
};

struct mesh_model {
    int host_count;
    struct model_host hosts[MODEL_MOST_HOSTS];
    double path_loss[MODEL_MOST_HOSTS][MODEL_MOST_HOSTS]; /* from, to */
    double rail_loss;
    struct model_fabric fabric;
    int64_t now_ns;
    uint64_t random;
};

struct mesh_model *mesh_model_new(int host_count, uint64_t seed);
void mesh_model_free(struct mesh_model *model);

/* Before the first step. */
void mesh_model_add_switches(struct mesh_model *model, int hosts_per_leaf, int spines,
                             enum model_view view);

/* The address of one end of a cable, as text. */
void mesh_model_address(int leaf, int spine, bool spines_end, char out[INET6_ADDRSTRLEN]);

/* From 0 up to 1, and from 0 up to `count`. */
double mesh_model_chance(struct mesh_model *model);
int mesh_model_pick(struct mesh_model *model, int count);

/* Moves the clock on by a tenth of a second. */
void mesh_model_step(struct mesh_model *model);

/* Its daemon forgets everything, and is away for that long. */
void mesh_model_restart(struct mesh_model *model, int host, int64_t away_ns);
