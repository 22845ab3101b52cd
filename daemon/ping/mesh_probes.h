/* One port's probes for the mesh. A link joins it to a peer's port, and each end sends the other
 * bursts of probes, counts what arrives, and tells the counts in all that it sends. The first probe
 * of a burst is answered, which gives a round trip.
 *
 * Three threads share it, as the headings say. Its lock is never held over a call to the device. */
#pragma once

#include "host/port_usage.h"
#include "ping/datagram.h"
#include "ping/ping.h"
#include "ping/probe_stream.h"

#define MESH_PROBES_MAX_LINKS (2 * CONFIG_MAX_MESH_PEERS)

struct mesh_probes;

enum round_trip_part {
    ROUND_TRIP_WHOLE, /* by the host's clock */
    ROUND_TRIP_WIRE,  /* the rest need both NICs' clocks, and add up to the whole */
    ROUND_TRIP_RESPONDER,
    ROUND_TRIP_PROBER,
    ROUND_TRIP_PARTS,
};

struct round_trip {
    float ns[ROUND_TRIP_PARTS]; /* the whole is 0 when there is none */
    bool is_split;
};

/* What a link has seen. Times are 0 for never. */
struct probe_report {
    struct loss_count counts[2]; /* sent, then received: running totals */
    int64_t heard_ns[2][2];      /* likewise, and by enum probe_size: the last arrival */
    int64_t listened_ns;         /* for how long nothing that arrived can have been missed here */
    int64_t sent_ns[2];          /* for how long each size has been sent without a pause */
    bool under_test;             /* a test holds either port, so loss is not counted */
    int traffic_class;
    uint32_t round_trips;
    struct round_trip round_trip; /* the latest */
};

/* How a link's flows are to be kept. */
struct flow_terms {
    bool ignores_labels; /* the NIC takes a datagram's source port from its queue pair */
    bool crosses_leaves; /* a new flow costs a trace, and such a NIC needs several queue pairs */
    bool held;           /* they are evidence, so none is replaced */
};

/* One way through the fabric. Off RoCE a link has one, and the label and the port are 0. */
struct probe_flow {
    uint32_t label; /* 0 where the NIC ignores it */
    uint16_t source_port;
    struct flow_tally tally;
};

/* The main thread. */

/* NULL when out of memory. It is freed once it is detached; that takes NULL. */
struct mesh_probes *mesh_probes_new(void);
void mesh_probes_free(struct mesh_probes *probes);

/* Returns the new link's number, or -1 unless it is attached to the endpoint with `own_key` and has
 * room. */
int mesh_probes_add(struct mesh_probes *probes, uint64_t own_key, const struct ping_address *peer);

/* Detaching removes every link, so these two also take the key. The second is then false. */
void mesh_probes_remove(struct mesh_probes *probes, uint64_t own_key, int number);
bool mesh_probes_read(struct mesh_probes *probes, uint64_t own_key, int number,
                      struct probe_report *report);

/* Sets the link's terms, and fills `flows` with what has become known since the last call. Returns
 * their number. A flow keeps its place until it is replaced. */
size_t mesh_probes_take_flows(struct mesh_probes *probes, uint64_t own_key, int number,
                              struct flow_terms terms, struct probe_flow flows[PROBE_MOST_FLOWS]);

/* The thread that owns the endpoint. */

struct mesh_probes_setup {
    struct datagram_qp *qp;
    struct ping_address address;
    struct port_usage *usage;
    struct ping_terms terms;
    int64_t probes_per_s;
};

/* These two run while no thread answers on the queue pair. */
void mesh_probes_attach(struct mesh_probes *probes, const struct mesh_probes_setup *setup);
void mesh_probes_detach(struct mesh_probes *probes);

/* Makes the address handles that links lack, and replaces old ones, on RoCE with new flow labels.
 * It may block for a second. */
void mesh_probes_renew_routes(struct mesh_probes *probes);

/* The thread that answers. */

/* Sends what is due, and returns when to call it again. It comes before each datagram is taken. */
int64_t mesh_probes_run(struct mesh_probes *probes);

/* Takes the datagram that was just received. False if it is not the mesh's. */
bool mesh_probes_take(struct mesh_probes *probes, const void *datagram, int bytes);
