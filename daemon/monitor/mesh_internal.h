/* What the mesh's own files share. */
#pragma once

#include "base/offload.h"
#include "base/timer.h"
#include "host/reading.h"
#include "localize/mesh_fabric.h"
#include "localize/mesh_judge.h"
#include "monitor/mesh.h"
#include "monitor/mesh_message.h"
#include "ping/pinger.h"

#define MESH_SAMPLE_STEP_S 5 /* of the round trips in the long window */
#define MESH_RECENT_STEP_S 5
#define MESH_RECENT_POINTS 120
#define MESH_DAY_STEP_S 300
#define MESH_DAY_POINTS 288

/* Another host of the fleet that this one calls, or is called by. */
struct mesh_contact {
    LIST_ENTRY(mesh_contact) link;
    struct mesh *mesh;
    size_t host;              /* among the mesh's members */
    struct mesh_message told; /* the latest; zeroed before the first */
    int64_t told_ns;
    int64_t needed_ns; /* when a port last looked to it for a peer */
    unsigned links;
    bool is_due; /* it should be called now */
    bool is_self;

    struct peer_call *call;
    int64_t asked_ns;
    bool hurried;      /* that call did not wait for a tick */
    unsigned failures; /* in a row */
    struct fault fault;
};

/* A suspect for as long as it lasts. */
struct open_suspect {
    struct mesh_suspect suspect;
    struct mesh_suspect worst; /* for the history: with all the directions that it has had */
    int64_t stored_ns;
};

struct round_trip_sample {
    struct round_trip trip;
    uint32_t second;
};

struct round_trip_samples {
    struct round_trip_sample seconds[WINDOW_SLOTS];
    struct round_trip_sample steps[WINDOW_SLOTS * WINDOW_LONG_SLOT_S / MESH_SAMPLE_STEP_S];
};

struct peer_link {
    struct mesh_link judged;
    struct mesh_contact *contact; /* NULL once it has ended */
    struct mesh_end far;
    union ibv_gid far_gid;
    int number;                   /* in the port's probes */
    uint64_t keys[2];             /* of the endpoints, by enum role */
    bool wanted;                  /* by this end */
    bool chosen;                  /* in the choice that is being made */
    struct probe_report report;   /* the latest, */
    struct loss_count counted[2]; /* and how much of it the windows have */
    uint32_t round_trips;
    struct round_trip_samples *samples; /* NULL once it has ended */
    struct open_suspect *suspect;
};

struct series_point {
    uint32_t step; /* the time, in steps, plus one */
    uint32_t probes[2];
    uint32_t lost[2];
    bool blocked[2];
    float p50_ns; /* both 0 without a round trip */
    float p99_ns;
};

struct mesh_port {
    struct port_note *note; /* in the mesh's own message, without any link's part */
    struct mesh_end end;    /* with the rail as the fleet knows it */
    char pci[PORT_PCI_BYTES];
    char netdev[IF_NAMESIZE];
    bool by_subnet; /* its rail is named so */
    bool ignores_labels;
    uint64_t addresses; /* a digest of them */
    enum ibv_port_state state;
    enum port_use use;
    bool lost;
    bool awaited;           /* its device is slow to answer, so the rest may be out of date */
    struct kept_port *kept; /* NULL when it is lost */
    struct counter_rises rises;
    struct mesh_evidence evidence;
    struct open_suspect *suspect;
    struct open_suspect *miscabled;
    struct open_suspect *fabric_suspects[MESH_FABRIC_FAULTS]; /* as its evidence has the faults */
    int64_t placed_ms;                                        /* since when it has had its leaf */
    int64_t silent_since_ns;                                  /* these three are mesh_traces.c's */
    int64_t silence_traced_ns;
    int64_t rerouted_ns;
    uint64_t probes[2]; /* ever, by enum way */
    uint64_t lost_probes[2];
    struct series_point recent[MESH_RECENT_POINTS];
    struct series_point day[MESH_DAY_POINTS];
};

/* A port that was critical for its loss when the daemon last stopped. */
struct recalled_port {
    char device[PORT_NAME_BYTES];
    int port;
};

struct mesh {
    struct mesh_services services;
    const struct config *config;
    const struct members *members;
    int self;           /* among them, or -1 */
    bool self_is_stale; /* it was found among earlier ones */
    struct timer tick;
    int64_t phase_ns; /* of the ticks in each second */
    int64_t now_s;    /* of the last */

    struct mesh_reading *reading; /* the one under way */
    bool has_read;
    struct mesh_port *ports[MESH_MAX_PORTS];
    struct port_note notes[MESH_MAX_PORTS];
    struct mesh_message own; /* its `port_count` is the mesh's */

    struct mesh_recall *recall; /* the read of the history, while it is under way */
    struct recalled_port recalled[MESH_MAX_PORTS];
    size_t recalled_count;

    LIST_HEAD(, mesh_contact) contacts;
    size_t contact_count;
    struct mate_search {
        bool is_needed; /* a port lacks peers on its own leaf */
        size_t asked;   /* hosts, in this round */
        unsigned rounds;
        int64_t due_s;
    } mate_search;

    struct mesh_tracer *tracer;  /* NULL until a flow is traced */
    struct mesh_sighting *ended; /* see struct mesh_view; oldest first */
    size_t ended_count;
};

static inline struct peer_link *peer_link_of(const struct mesh_link *link)
{
    return CONTAINER_OF(link, struct peer_link, judged);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares its first argument
#define FOR_EACH_LIVE_LINK(each, port)                                                             \
    FOR_EACH_MESH_LINK (each##_judged, &(port)->evidence)                                          \
        for (struct peer_link *each = peer_link_of(each##_judged); each && each->contact;          \
             each = NULL)
// NOLINTEND(bugprone-macro-parentheses)

static inline uint32_t mesh_count_links(const struct mesh_port *port)
{
    uint32_t count = 0;
    FOR_EACH_MESH_LINK (link, &port->evidence)
        count += link->live;
    return count;
}

static inline const char *mesh_own_name(const struct mesh *mesh)
{
    return mesh->self < 0 ? mesh->config->host_name : mesh->members->names.names[mesh->self];
}

static inline const struct topology *mesh_topology(const struct mesh *mesh)
{
    return members_topology(mesh->members, mesh->config);
}

/* mesh_ports.c */

/* Makes the mesh's ports those of the reading, which may be NULL for none. */
void mesh_take_ports(struct mesh *mesh, const struct host_reading *reading);

/* NULL when there is none. */
struct mesh_port *mesh_find_port(const struct mesh *mesh, const char *device, int number);

/* Moves the port's windows on, with what its probes and counters have shown. */
void mesh_port_collect(struct mesh *mesh, struct mesh_port *port);

/* mesh_places.c */

/* `facts` are those of the first `count` ports. */
void mesh_place_ports(struct mesh *mesh, const struct port_facts *facts, size_t count);

/* Opens and closes the suspects for ports that are cabled against the plan. */
void mesh_check_cabling(struct mesh *mesh);

/* These fill in a zeroed `view`: the port's name and place, and up to `most` different routes. */
void mesh_view_place(const struct mesh_port *port, struct mesh_port_view *view);
void mesh_view_routes(const struct mesh_port *port, size_t most, struct mesh_port_view *view);

/* mesh_traces.c */

/* Whether its flows can be traced. */
bool mesh_link_is_routed(const struct mesh_port *port, const struct peer_link *link);

/* Starts the traces that are due. Call it each second. */
void mesh_tend_traces(struct mesh *mesh);
void mesh_end_tracing(struct mesh *mesh);

/* mesh_links.c */

/* NULL unless there is a live one. */
struct peer_link *mesh_find_link(const struct mesh_port *port, const struct mesh_contact *contact);

/* NULL when the port cannot take it. */
struct peer_link *mesh_start_link(struct mesh *mesh, struct mesh_port *port,
                                  struct mesh_contact *contact, const struct port_note *far);
void mesh_end_link(struct mesh *mesh, struct mesh_port *port, struct peer_link *link);

/* Frees the ended links that the windows no longer need, or with `all` every ended one. */
void mesh_forget_links(struct mesh_port *port, bool all);

/* Brings its `report` and the times of its last arrivals up to date. */
struct link_account mesh_read_link(const struct mesh_port *port, struct peer_link *link);

/* mesh_peers.c */

void mesh_serve_peers(struct mesh *mesh);

/* Starts and ends links as the two ends want them, and makes the calls that are due. */
void mesh_tend_peers(struct mesh *mesh, bool is_tick);

/* Ends every link too. */
void mesh_drop_contacts(struct mesh *mesh);

/* Numbers the contacts as `next` does, and drops those that it lacks or has at another address. */
void mesh_renumber_contacts(struct mesh *mesh, const struct members *next);

/* mesh_suspects.c */

enum suspect_ending {
    ENDED_CLEARED,
    ENDED_SUPERSEDED,
    ENDED_UNKNOWN,
};

/* Opens, updates and closes the port's suspects by its verdicts, and stores them. */
void mesh_name_suspects(struct mesh *mesh, struct mesh_port *port);

/* Opens one, or brings it up to date. It gives `now` its id. */
void mesh_keep_suspect(struct mesh *mesh, struct open_suspect **open, struct mesh_suspect *now);

/* Drops from `ended` those that no other host can still have open. */
void mesh_forget_ended(struct mesh *mesh);

/* Takes a pointer to NULL. */
void mesh_close_suspect(struct mesh *mesh, struct open_suspect **open, enum suspect_ending ending);

/* mesh_recall.c */

/* Reads the history for `recalled`, and gives that up. */
void mesh_begin_recall(struct mesh *mesh);
void mesh_end_recall(struct mesh *mesh);

/* Whether the port is one of those, and has yet to carry enough probes to be named again. `port` is
 * NULL until the mesh has read it. */
bool mesh_awaits_proof(const struct mesh *mesh, const struct mesh_port *port, const char *device,
                       int number);

#define MESH_AWAITING_PROOF                                                                        \
    "It lost probes before the daemon restarted, and is being measured again."

/* mesh_explain.c */

/* Each fills in all but the id, and returns false when nothing is wrong. */
bool mesh_explain_port(const struct mesh *mesh, const struct mesh_port *port,
                       struct mesh_suspect *suspect);
bool mesh_explain_link(const struct mesh_port *port, const struct peer_link *link,
                       struct mesh_suspect *suspect);

/* The same for a fault of the fabric. It is false once the link that shows it has ended. */
bool mesh_explain_fabric(const struct mesh_port *port, const struct fabric_fault *fault,
                         struct mesh_suspect *suspect);

/* The first that the port has open, or NULL. */
const struct mesh_suspect *mesh_fabric_suspect(const struct mesh_port *port);

enum mesh_status mesh_port_status(const struct mesh *mesh, const struct mesh_port *port,
                                  char detail[MESH_DETAIL_BYTES]);

/* mesh_figures.c. Each is of one link, or of all the port's when `link` is NULL. */

struct percentiles {
    size_t samples;
    double p50_ns; /* both NaN without samples */
    double p99_ns;
};

struct loss_count mesh_loss(const struct mesh_port *port, const struct peer_link *link,
                            enum way way, enum span span);

/* Over the last `span_s`. */
struct percentiles mesh_round_trips(const struct mesh *mesh, const struct mesh_port *port,
                                    const struct peer_link *link, enum round_trip_part part,
                                    int64_t span_s);

/* Adds the last second to the port's series. */
void mesh_record_second(const struct mesh *mesh, struct mesh_port *port);

/* NaN without probes, and while that way is blocked: loss is counted only when a probe arrives. */
double mesh_loss_ratio(const struct mesh_port *port, const struct peer_link *link, enum way way,
                       enum span span);
