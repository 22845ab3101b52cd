/* What the mesh knows of one of this host's ports, and of its links to peers' ports. No I/O.
 *
 * Arrays of two go by enum way, as seen from this port, and then by enum probe_size. Times are by
 * the caller's clock, and 0 for never. */
#pragma once

#include "host/counter_watch.h"
#include "localize/loss_window.h"
#include "localize/mesh_flows.h"
#include "localize/suspects.h"

/* A link is blocked once this much time has passed in which one end sent, the other listened, and
 * nothing arrived. */
#define MESH_BLOCKED_NS (PROBE_INTERVAL_NS * 5 / 2)
/* A link that was heard this lately worked after any blocked one had stopped. */
#define MESH_HEARD_NS (PROBE_INTERVAL_NS * 5 / 4)

#define MESH_MAX_LINKS ((size_t)2 * CONFIG_MAX_MESH_PEERS)

/* How a port does with its other peers. It tells each peer, and that makes it a reference port or
 * not. */
struct port_summary {
    struct summary_way {
        struct loss_count spans[2]; /* without its worst link, and those to faulty ports */
        uint32_t passing[2];        /* links, by size */
        bool is_faulty;
        bool spared[2];       /* by enum loss_kind: the port cannot be the cause of that */
        bool fabric_is_lossy; /* `spans` leave out links that cross a lossy part of it, */
        bool leaf_is_lossy;   /* even some within its leaf */
        bool leaf_is_dead;    /* it hears nobody, and takes its leaf to be the cause */
    } ways[2];
    uint32_t links;
    uint32_t damage; /* the rise of those counters in the long window */
};

/* Why a fault may be the fabric's and not the port's. A later one is surer. */
enum fabric_doubt {
    FABRIC_DOUBT_NONE,
    FABRIC_DOUBT_SLIGHT,
    FABRIC_DOUBT_FLOWS, /* some of its flows are spared */
    FABRIC_DOUBT_LEAF,  /* the other ports of its leaf have it too, or its traces end there */
};

/* A fault that the judge has found, or has begun to suspect. Zeroed, there is none. */
struct mesh_fault {
    unsigned reason;
    enum scope scope;
    bool critical;
    bool congested;
    bool never_worked; /* its links, so their two ends may be in different fabrics */
    bool paused;       /* it does not show now, but has come back before */
    enum fabric_doubt doubt;
    int64_t since_ns;
    uint32_t links; /* that could tell, and those that showed it */
    uint32_t links_failed;
    double loss_ratio;
    double count; /* of lost probes, or the rise of a counter */
};

struct followed_fault {
    struct mesh_fault fault;
    bool unproved;        /* the last one ended for lack of probes, and did not clear */
    int64_t suspected_ns; /* since when the evidence has shown a fault that is not named yet */
    enum scope suspected_scope;
    int64_t seen_ns; /* when it last showed */
    int64_t measured_ns;
    int64_t cleared_ns;
    int64_t hold_ns; /* for how long it must not show, because it has come back before */
    double health;   /* the evidence that it is gone */
};

struct way_faults {
    struct followed_fault blocked;
    struct followed_fault loss;
};

struct mesh_link {
    struct mesh_link *next;
    bool live;    /* one that has ended only keeps its windows */
    bool guessed; /* the two ports may be on different rails, and have never heard each other */
    bool reports; /* of its two ends, this one names a fault of the path */
    bool under_test;
    int64_t begun_ns;
    struct loss_window loss[2];
    struct loss_count latest[2]; /* what the last second added */
    int64_t heard_ns[2][2];
    int64_t blocked_ns[2][2];     /* when the peer's reply last showed that */
    int64_t alone_since_ns[2][2]; /* since when the replies have also had the peer working with
                                     others */
    struct port_summary peer;
    int64_t summary_ns;
    struct way_faults faults[2];

    struct link_flows sent;
    struct link_flows *told; /* what the peer's port sends, to this one and perhaps to others */
    size_t told_count;
    int64_t told_ns;
    int64_t excused_s[2][2]; /* by enum loss_kind: until when the fabric accounts for that */
};

enum port_counter {
    PORT_LOSS = COUNTER_LOSS,
    PORT_DAMAGE = COUNTER_DAMAGE,
    PORT_FLAPS = COUNTER_FLAP,
    PORT_CONGESTION,
    PORT_COUNTERS,
};

struct mesh_evidence {
    struct mesh_link *links;
    bool is_down;
    bool minor;    /* slower than the host's rails, so that other traffic may well fill it */
    bool doubtful; /* see localize/doubtful_ports.h */
    bool reached;  /* it has ever reached another host */
    struct loss_window counters[PORT_COUNTERS]; /* rises, as `lost` */
    struct way_faults faults[2];
    struct followed_fault damage;
    struct followed_fault flaps;

    uint64_t key; /* of its endpoint */
    struct place place;
    int64_t flow_slot;  /* the time of the newest slot of its flows */
    bool is_troubled;   /* so it compares flows with its peers */
    bool awaits_trace;  /* all its links are silent, and a trace is about to tell why */
    int64_t cut_off_ns; /* when its traces last ended at its leaf */
    int64_t leaf_fails_ns[2]
                         [2]; /* by enum loss_kind: when it last had FABRIC_DOUBT_LEAF for that */
    bool spared[2][2];        /* as in its summary */
    struct fabric_fault *fabric; /* see localize/mesh_fabric.h; NULL while there is none */
};

// NOLINTBEGIN(bugprone-macro-parentheses): it declares its first argument
#define FOR_EACH_MESH_LINK(each, port)                                                             \
    for (struct mesh_link *each = (port)->links; each; each = each->next)
// NOLINTEND(bugprone-macro-parentheses)

/* What one end of a link says of it. */
struct link_account {
    int64_t heard_ago_ns[2]; /* by size; negative for never */
    int64_t listened_ns;
    int64_t sent_ns[2];
};

/* Takes both ends' accounts, once `peer` is up to date. The peer gave its own at some time since
 * `asked_ns`. */
void mesh_link_compare(struct mesh_link *link, const struct link_account *own,
                       const struct link_account *peer, int64_t asked_ns, int64_t now_ns);

static inline bool mesh_link_passes(const struct mesh_link *link, enum way way,
                                    enum probe_size size, int64_t within_ns, int64_t now_ns)
{
    return link->live && link->heard_ns[way][size] &&
           now_ns - link->heard_ns[way][size] < within_ns;
}

/* For how long it has not carried something that it should. */
int64_t mesh_link_silence_ns(const struct mesh_link *link, int64_t now_ns);

/* Whether the port at its far end has named itself, for that way of this port. */
static inline bool mesh_link_is_explained(const struct mesh_link *link, enum way way)
{
    return link->peer.ways[!way].is_faulty;
}

/* Whether its two ports are known to be on one leaf, and on two. */
bool mesh_link_is_on_leaf(const struct mesh_evidence *port, const struct mesh_link *link);
bool mesh_link_crosses(const struct mesh_evidence *port, const struct mesh_link *link);

/* The same for any two, by the best source that knows both: 1, -1, or 0 when there is none. */
int mesh_compare_leaves(const struct place *one, const struct place *other);

/* Another host's place as this one can use it, whose `topology` may differ or be NULL. */
struct place mesh_place_here(const struct place *place, const struct topology *topology);

/* Whether the fabric accounts for that kind of loss on it now. */
static inline bool mesh_link_is_excused(const struct mesh_link *link, enum way way,
                                        enum loss_kind kind)
{
    return link->excused_s[way][kind] && link->excused_s[way][kind] >= link->loss[way].now_s;
}

/* The same for any of the port's links. */
bool mesh_port_is_excused(const struct mesh_evidence *port, enum way way, enum loss_kind kind);

/* It holds for a while: when a leaf comes back, its other ports may work a moment before this one.
 */
static inline bool mesh_leaf_fails(const struct mesh_evidence *port, enum way way,
                                   enum loss_kind kind, int64_t now_ns)
{
    return port->leaf_fails_ns[way][kind] && now_ns - port->leaf_fails_ns[way][kind] < 3 * NS_PER_S;
}

/* One slot of a link's window and their sum, less what the fabric accounts for. */
struct loss_count mesh_link_slot(const struct mesh_link *link, enum way way, enum span span,
                                 int slot);
struct loss_count mesh_link_total(const struct mesh_link *link, enum way way, enum span span);

/* NULL while the peer has not told of those that it sends. */
const struct link_flows *mesh_link_flows(const struct mesh_evidence *port,
                                         const struct mesh_link *link, enum way way,
                                         int64_t now_ns);

/* Takes `told`, which may be NULL, in place of what the peer told before. */
void mesh_link_take_told(struct mesh_link *link, struct link_flows *told, size_t count,
                         int64_t now_ns);

/* Over the port's flows, less those with faulty peers, and with `unexcused` less those of links
 * that the fabric accounts for. */
enum spread mesh_port_spread(const struct mesh_evidence *port, enum way way, enum loss_kind kind,
                             bool unexcused, int64_t now_ns);

/* Of the port's links other than `link`. */
struct port_summary mesh_summarize(const struct mesh_evidence *port, const struct mesh_link *link,
                                   int64_t now_ns);
