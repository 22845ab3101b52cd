/* What ping/mesh_probes.c and ping/mesh_routes.c share. */
#pragma once

#include "base/number.h"
#include "ping/mesh_probes.h"

/* An address handle, which outlives its link until its sends have completed. */
struct mesh_route {
    LIST_ENTRY(mesh_route) link;
    struct ibv_ah *ah;
    uint32_t label;
    uint16_t source_port;
    unsigned sender;
    int64_t made_ns;
    uint64_t sends; /* it is idle once the queue pair has completed this many */
    bool retired;
    struct flow_terms terms; /* for which it was made */
};

/* A probe or an answer that was timed by this end. */
struct timed_send {
    uint32_t burst;
    uint64_t send; /* its number on the queue pair */
    uint64_t arrival_ticks;
    bool pending;
};

struct probe_link {
    uint32_t restart_id; /* random, and 0 while the link is free */
    struct ping_address peer;
    int64_t added_ns;
    struct probe_report report;

    struct mesh_route *routes[PROBE_MOST_FLOWS]; /* by flow */
    struct flow_tally tallies[PROBE_MOST_FLOWS];
    unsigned flow_count;
    unsigned flow; /* of the last burst */
    struct flow_terms terms;
    unsigned relabellings;
    int64_t relabelled_ns;
    struct sent_bursts bursts;
    int64_t retry_ns; /* of a route that could not be made */
    bool unreachable; /* because the next hop did not answer */

    uint32_t sent;
    int64_t sending_since_ns[2]; /* by enum probe_size; 0 while it is not sent */
    uint32_t peer_restart_id;
    struct loss_count peer_total;
    int64_t peer_tested_until_ns;
    struct probe_stream stream;

    struct timed_send probe;
    int64_t probe_posted_ns;
    uint32_t split_burst;
    int64_t whole_ns;      /* that burst's round trip waits for the responder's share */
    int64_t nic_to_nic_ns; /* 0 when nothing waits */
    struct timed_send answer;
    uint32_t held_ns; /* between that probe's arrival and its answer's departure; 0 if unknown */
};

struct mesh_probes {
    pthread_mutex_t lock;
    struct mesh_probes_setup setup; /* zeroed while it is detached */
    uint64_t random;
    LIST_HEAD(, mesh_route) routes;
    uint64_t completed; /* sends */
    int64_t due_ns;
    int64_t awake_since_ns;
    int64_t tested_until_ns;
    unsigned link_count;
    unsigned link_end; /* no link has this number or a higher one */
    unsigned next_link;

    unsigned next_route; /* only for the thread that makes them */

    /* The answering thread's own. */
    struct own_source source;
    double bytes[2];

    struct probe_link links[MESH_PROBES_MAX_LINKS];
};

/* Under the lock, and with a link. Each link gets its turn within PROBE_INTERVAL_NS. */

static inline int64_t mesh_burst_size(const struct mesh_probes *probes)
{
    int64_t most = probes->setup.probes_per_s * PROBE_INTERVAL_NS / NS_PER_S / probes->link_count;
    return number_clamp(most / 2 * 2, PROBE_SMALLEST_BURST, PROBE_BURST);
}

static inline int64_t mesh_burst_period_ns(const struct mesh_probes *probes)
{
    return number_min(mesh_burst_size(probes) * NS_PER_S / probes->setup.probes_per_s,
                      PROBE_INTERVAL_NS / probes->link_count);
}

/* Under the lock. Leaves the link with at most `kept` flows. */
void mesh_routes_retire(struct probe_link *link, unsigned kept);

/* Once nothing sends any more. */
void mesh_routes_free(struct mesh_probes *probes);
