/* What the files that run an acceptance share. */
#pragma once

#include "accept/acceptances.h"
#include "accept/request.h"
#include "base/timer.h"
#include "base/wire_values.h"
#include "localize/scope.h"
#include "sweep/discovery.h"
#include "sweep/host_details.h"
#include "sweep/planner.h"

#define ACCEPT_SENTENCE_BYTES 1024
#define ACCEPT_MAX_PERIODS 120

struct acceptances {
    struct sweep_services services;
    struct sweeps *sweeps;
    LIST_HEAD(, acceptance) live;
    size_t live_count;
    void (*closed)(void *arg); /* set once it is shutting down */
    void *closed_arg;
};

enum stage_name {
    ACCEPT_INVENTORY,
    ACCEPT_PING,
    ACCEPT_BANDWIDTH,
    ACCEPT_LATENCY,
    ACCEPT_VERIFY,
    ACCEPT_ALL_TO_ALL,
    ACCEPT_BURN_IN,
    ACCEPT_STAGE_COUNT,
};

/* A step is one kind of sweep. It runs once for each group of rails, or each period of a burn-in.
 */
enum step {
    STEP_INVENTORY,
    STEP_PINGS,
    STEP_LONG_PINGS,
    STEP_BANDWIDTH,
    STEP_LATENCY,
    STEP_VERIFY,
    STEP_ALL_TO_ALL,
    STEP_BURN_IN,
    STEP_COUNT,
};

struct step_terms {
    enum stage_name stage;
    enum accept_traffic traffic;
    const char *pattern; /* NULL for a ring */
    const char *kind;
    double share; /* of duration_s, for each test */
    bool by_groups;
};

/* One rail in one stage. Figures are 0 where there are none. */
struct rail_figures {
    uint32_t sweeps;
    double median; /* the mean of theirs */
    double bus_bytes_per_s;
    double min;
    double max;
    double baseline;
    double best_ring_bits_per_s; /* of a burn-in's periods */
    struct ring {
        double bits_per_s;
        uint32_t slowest[2];
    } worst_ring; /* of those periods that have not been named */
    struct map_cell {
        float figure;
        enum verdict verdict;
        bool used;
    } * map;
};

struct stage {
    enum stage_state {
        STATE_PENDING,
        STATE_RUNNING,
        STATE_COMPLETED,
        STATE_SKIPPED,
        STATE_FAILED,
        STATE_CANCELLED,
    } state;
    enum verdict verdict;            /* by its links and checks; see judgement_stage_verdict */
    char why[ACCEPT_SENTENCE_BYTES]; /* the first cause of that */
    int64_t started_ms;
    int64_t ended_ms;
    uint32_t repeats; /* of sweeps that proved nothing */
    struct link_tally tally;
    json_t *sweeps;
    bool last_is_spare; /* of those ids; the next replaces it */
    struct rail_figures rails[PORT_MATRIX_MAX_RAILS];
    json_t *described_rails; /* NULL until it has figures */
};

struct accept_host {
    struct host_details first;
    struct host_details latest; /* zeroed until it has been read again */
    bool lost;                  /* the latest reading lacks it */
    json_t *error;              /* why; may be NULL */
};

/* What is known of a slot of the port matrix. Figures are 0 where there are none. */
struct accept_port {
    const struct port_details *details; /* of the first reading; NULL when there is no port */
    double rises[COUNTER_FAULT_KINDS];
    unsigned passed; /* a bit for each step, or the latest period, in which a link of it did */
    bool offered;    /* to the running sweep */
    bool faulty;     /* a suspect names it, alone or with its host */
    bool in_doubt;   /* a suspect names it among others */
    char leaf[PORT_MATRIX_NAME_BYTES];
    double bits_per_s[2]; /* by enum way */
    double p50_ns;
    double p99_ns;
    double loaded_s; /* in the periods of the burn-in that it passed */
    double burn_in_sum;
    uint32_t burn_in_links;
};

struct accept_suspect {
    json_t *json; /* in a sweep's form, with `also`. Replaced and never changed, as documents share
                     it. */
    enum scope scope;
    unsigned stages;
};

struct period {
    int64_t started_ms;
    double duration_s;
    double loaded_s;
    double bits; /* sent in that time */
    uint32_t ports;
    double min_bits_per_s;
    double rises[COUNTER_FAULT_KINDS];
    enum verdict verdict;
    json_t *events; /* NULL for a period that has not begun */
};

struct acceptance {
    LIST_ENTRY(acceptance) link;
    struct acceptances *acceptances;
    const struct config *config;
    LIST_HEAD(, sweep_watcher) watchers;
    char id[SWEEP_ID_BYTES];
    struct accept_request request;
    struct topology_files files; /* zeroed unless the request brought their text */
    int64_t created_ms;
    int64_t created_ns;
    int64_t started_ms; /* 0 until the inventory is taken */

    /* Called from the event loop, unless it is `waiting`. */
    void (*next)(struct acceptance *acceptance);
    struct timer turn;
    struct timer tick;
    bool waiting; /* for the store or a sweep */
    bool cancelled;
    json_t *error;
    json_t *final;

    struct discovery *first_reading; /* owns the ports' facts */
    struct discovery *reading;
    int64_t reading_since_ns;
    int64_t read_ms; /* when the counters were last read */

    /* These are there after the first reading. An unused port's slot is SLOT_EMPTY. */
    struct port_matrix matrix;
    struct accept_host *hosts;
    struct accept_port *ports;
    bool has_dead_rail;
    bool software; /* every port is a software device, so its figures follow the CPU */

    enum step step;
    uint32_t group; /* the first rail of those that a step by groups is at */
    int64_t step_began_ns;
    uint32_t ring_rounds;
    bool knows_leaves;
    struct sweep *sweep;
    struct sweep_watcher watcher;
    uint32_t *members; /* the running sweep's hosts */
    int64_t sweep_began_ns;
    bool repeats; /* the sweep that has just ended is run again */
    double ratio; /* of the progress, which never falls */

    struct stage stages[ACCEPT_STAGE_COUNT];
    struct accept_suspect *suspects;
    size_t suspect_count;
    size_t suspect_capacity;
    bool is_of_fleet; /* it named no hosts */
    json_t *warnings;
    json_t *described_hosts;
    double burnt_s;
    uint32_t slow_rings;   /* periods whose ring did not load the ports */
    struct period *period; /* of `timeline`, during the burn-in */
    struct period timeline[ACCEPT_MAX_PERIODS];
};

/* acceptance.c. Takes `request` and what `files` holds. NULL when out of memory. */
struct acceptance *acceptance_new(struct acceptances *acceptances, struct accept_request *request,
                                  struct topology_files *files, const struct config *config);

/* Ends it as failed, once its sweep has ended, unless it is ending already. */
void acceptance_fail(struct acceptance *acceptance, const char *code, const char *detail,
                     const char *hint);

/* steps.c */
extern const struct step_terms accept_steps[STEP_COUNT];
extern const char *const accept_stage_names[ACCEPT_STAGE_COUNT];
enum stage_name steps_stage(enum step step);
bool steps_measures_time(enum stage_name stage);

/* Once the inventory is taken; `plan` is its sweep's. */
void steps_take_plan(struct acceptance *acceptance, const json_t *plan);
void steps_mark_skipped(struct acceptance *acceptance);

/* Whether the running step takes that rail. */
bool steps_takes_rail(const struct acceptance *acceptance, uint32_t rail);

/* Moves on to the next sweep, which may be of the same step. */
void steps_advance(struct acceptance *acceptance);

bool steps_has_fabric(const struct acceptance *acceptance, enum fabric fabric);

/* Whether the host takes part, and has or should have a port on that rail. */
bool steps_is_on(const struct acceptance *acceptance, uint32_t host, uint32_t rail);

/* The measured time of each of the step's tests. */
double steps_test_s(const struct acceptance *acceptance, enum step step);

/* How long the next period of the burn-in is to be. */
double steps_period_s(const struct acceptance *acceptance);

/* Once the inventory is taken. */
double steps_estimate_s(const struct acceptance *acceptance, enum stage_name stage);
double steps_remaining_s(const struct acceptance *acceptance);

/* step_request.c. The next sweep's request, as a new reference. It fills in `members`. */
json_t *step_request_body(struct acceptance *acceptance);

/* Those of the request's limits that a stage applies. A new reference. */
json_t *step_request_limits(const struct acceptance *acceptance, enum stage_name stage);

/* ports.c. False and a sentence in `error` when the hosts' ports cannot be laid out. */
bool ports_lay_out(struct acceptance *acceptance, char *error, size_t error_size);
void ports_free(struct acceptance *acceptance);

/* Whether the host told of its ports at the start, and is no second name of another. */
bool ports_host_takes_part(const struct acceptance *acceptance, uint32_t host);

/* Whether it has just as many active ports as limits.active_ports. With more, the limit may have
 * left out its storage ports, and then a lost rail would hide behind them. */
bool ports_limit_counts_all(const struct acceptance *acceptance, uint32_t host);

/* Whether its ports that are down and on no rail in use are spares. */
bool ports_is_spare(const struct acceptance *acceptance, uint32_t host,
                    const struct port_facts *facts);

/* Each gives a slot of `matrix`, or PORT_MATRIX_NO_PORT: by a host's port, by a suspect's endpoint,
 * and by a slot of the running sweep's matrix. */
uint32_t ports_find(const struct acceptance *acceptance, uint32_t host, const char *device,
                    int number);
uint32_t ports_of_endpoint(const struct acceptance *acceptance, const json_t *endpoint);
uint32_t ports_of_sweep(const struct acceptance *acceptance, const struct port_matrix *sweep,
                        uint32_t port);

/* A sweep's endpoint, as a new reference. */
json_t *ports_endpoint(const struct acceptance *acceptance, uint32_t port);

/* Appends its host, device and number to a sentence. */
void ports_name(char *sentence, const struct acceptance *acceptance, uint32_t port);

/* spares.c: settles which ports are used, before any sweep. */
void spares_choose_ports(struct acceptance *acceptance);

/* inventory.c */
void inventory_judge(struct acceptance *acceptance);

/* readings.c: compares `reading` with the one before it. */
void readings_compare(struct acceptance *acceptance);

/* Whether it lacks a host that the one before it had. */
bool readings_lack_a_host(const struct acceptance *acceptance);

/* judgement.c. What it is given belongs to the running stage. */
__attribute__((format(printf, 3, 4))) void
judgement_warn(struct acceptance *acceptance, const char *code, const char *format, ...);

/* Lowers the stage's verdict, and keeps `why` if that is its first cause. */
void judgement_lower_verdict(struct acceptance *acceptance, enum verdict verdict, const char *why);

/* Warns, and makes the stage inconclusive at best. */
void judgement_cannot_pass(struct acceptance *acceptance, const char *code, const char *why);

/* At the end of one that took the whole fleet: hosts that have joined are missing from its
 * inventory. */
void judgement_check_fleet(struct acceptance *acceptance);

/* A suspect in a sweep's form, as a new reference. */
json_t *judgement_make_suspect(const struct acceptance *acceptance, enum scope scope,
                               const uint32_t *ports, size_t count, const char *reason,
                               const char *detail);

/* Takes `suspect`, and merges it with one that names the same part. False when it only repeats what
 * the inventory found. */
bool judgement_add_suspect(struct acceptance *acceptance, json_t *suspect);

/* Forgets those whose ports have turned out to be unused. */
void judgement_drop_unused(struct acceptance *acceptance);

enum verdict judgement_stage_verdict(const struct acceptance *acceptance, enum stage_name stage);

/* The worst of the stages so far. */
enum verdict judgement_verdict_so_far(const struct acceptance *acceptance);

/* stage_figures.c: what a sweep measured. The first two are a struct sweep_owner's, with the
 * acceptance as `arg`. */
void stage_figures_offer_ports(struct port_matrix *sweep, void *arg);
void stage_figures_note_report(const uint32_t ends[2], const struct report *report, void *arg);
void stage_figures_take(struct acceptance *acceptance, const struct planner *planner,
                        const json_t *document);

/* The sweep's verdict, with one exception. A sweep that knows no leaves cannot see that links
 * shared an uplink. So a slow link passes if it passed alone, and both its ports kept up with
 * another partner under the same load. */
enum verdict stage_figures_link_verdict(const struct planner *planner, const struct link *link);

/* Leaves out the ports that the sweep found to be no rail. */
void stage_figures_drop_no_rails(struct acceptance *acceptance, const struct planner *planner);
void stage_figures_free(struct acceptance *acceptance);

/* outcome.c: takes all that the sweep that has just ended found, and sets `repeats`. `planner` may
 * be NULL. */
void outcome_take(struct acceptance *acceptance, const struct planner *planner,
                  const json_t *document);

/* timeline.c. Around each sweep of the burn-in. */
void timeline_begin_period(struct acceptance *acceptance);

/* Returns how long the sweep loaded its ports. */
double timeline_take(struct acceptance *acceptance, const struct planner *planner,
                     const json_t *document);
json_t *timeline_to_json(const struct acceptance *acceptance);

/* host_document.c. `described_hosts` is as of the last call of the first. */
void host_document_renew(struct acceptance *acceptance, bool ended);
json_t *host_document_rails(const struct acceptance *acceptance);

/* VERDICT_COUNT for a port that is unused, or has none yet. */
enum verdict host_document_port_verdict(const struct acceptance *acceptance, uint32_t port,
                                        bool ended);

/* document.c. New references. */
json_t *accept_document_progress(const struct acceptance *acceptance, bool ended);
json_t *accept_document_final(const struct acceptance *acceptance);

static inline struct stage *running_stage(struct acceptance *acceptance)
{
    return &acceptance->stages[steps_stage(acceptance->step)];
}

static inline bool acceptance_is_ending(const struct acceptance *acceptance)
{
    return acceptance->cancelled || acceptance->error;
}

static inline bool port_is_active(const struct acceptance *acceptance, uint32_t port)
{
    return acceptance->matrix.slots[port].state == SLOT_ACTIVE;
}

/* Null for 0, which is what was not measured. */
static inline json_t *positive_or_null(double figure)
{
    return figure > 0 ? wire_real(figure) : json_null();
}

static inline const char *plural(double count)
{
    return count == 1 ? "" : "s";
}
