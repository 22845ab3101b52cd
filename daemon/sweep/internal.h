/* What the files that run a sweep share. */
#pragma once

#include "base/timer.h"
#include "sweep/collective_run.h"
#include "sweep/discovery.h"
#include "sweep/leaf_load.h"
#include "sweep/leaves.h"
#include "sweep/ping_batch.h"
#include "sweep/rail_check.h"
#include "sweep/round_client.h"
#include "sweep/round_load.h"
#include "sweep/sweeps.h"
#include "sweep/trace_client.h"
#include "sweep/whole_fleet.h"

struct fetch;

struct sweeps {
    struct sweep_services services;
    struct agent *agent;
    LIST_HEAD(, sweep) live;
    size_t live_count;
    LIST_HEAD(, fetch) fetches;
    void (*ended)(const json_t *document, void *arg);
    void *ended_arg;
    bool closing;
    void (*closed)(void *arg);
    void *closed_arg;
};

/* In this order. Each stage starts something, and the next begins when that has come back. */
enum sweep_stage {
    STAGE_LOAD_RESUMED,
    STAGE_LOAD_EARLIER,
    STAGE_LOAD_UNPASSED,
    STAGE_LOAD_BASELINE,
    STAGE_LOAD_FILES,
    STAGE_DISCOVER,
    STAGE_PORT_MATRIX,
    STAGE_RAIL_CHECK,
    STAGE_SETTLE_RAILS,
    STAGE_PLACE_PORTS,
    STAGE_PLAN,
    STAGE_MAP_UPLINKS,
    STAGE_MAKE_CLIENTS,
    STAGE_TAKE_LINKS,
    STAGE_BEGIN,
    STAGE_ROUNDS,
    STAGE_REDISCOVER,
    STAGE_COMPARE_PORTS,
    STAGE_CONCLUDE,
    STAGE_STORE,
    STAGE_END,
};

struct sweep {
    LIST_ENTRY(sweep) link;
    struct sweeps *sweeps;
    const struct config *config;
    const struct members *members; /* of the fleet, when it began */
    LIST_HEAD(, sweep_watcher) watchers;
    struct sweep_owner owner;
    char id[SWEEP_ID_BYTES];
    json_t *asked; /* the request as it came */
    struct sweep_request request;
    bool is_of_fleet;         /* it named no hosts */
    struct fleet_doubt doubt; /* as of its last checkpoint, or its end */
    int64_t created_ms;
    int64_t started_ms;
    int64_t started_ns;

    enum sweep_stage stage;
    struct timer step;
    struct timer checkpoint;
    bool waiting; /* for the store, a round or traces, which then calls sweep_end_wait */
    bool cancelled;
    json_t *error;

    /* Each of these three is zeroed unless the request names it. */
    struct stored_sweep resumed;
    struct stored_sweep earlier; /* failed_links_of */
    struct stored_sweep
        baseline; /* only its summary, where the request gave one instead of an id */

    int64_t resume_cursor;
    json_t *unpassed;  /* from store_get_unpassed */
    struct pair *only; /* the tests of a repeat */
    size_t unplaced; /* the links and suspect ports that a repeat lacks, since their rail is gone */

    struct discovery *discovery;
    struct discovery *rediscovery; /* reads the hosts' ports again after the rounds */
    struct port_matrix matrix;
    bool late_hosts; /* some have answered that the port matrix lacks */
    struct rail_check *rail_check;
    char no_rails[512];          /* the names of those that the rail check took out */
    struct topology_files files; /* zeroed unless the request has a topology */
    struct leaves *leaves;       /* these two are there after STAGE_SETTLE_RAILS */
    struct trace_client *tracer;
    bool late_ports; /* the port matrix has gained some that have no leaf yet */
    uint32_t *host_leaves;
    struct planner *planner; /* this and the rest are there after STAGE_PLAN, unless it failed */
    struct link_writer *writer;
    struct round_client *client;
    struct ping_batch *pings;          /* NULL unless it pings all pairs */
    struct collective_run *collective; /* NULL unless the pattern is one */
    void (*halt)(void *arg);           /* set while that runs, to end it early */
    void *halt_arg;
    struct round_load load;
    struct leaf_load *leaf_load;   /* NULL unless it runs the pattern uplinks */
    struct congestion *congestion; /* by rail; NULL unless it is an incast of bandwidth */
    struct uplink_coverage planned_coverage;
    json_t *hosts;
    json_t *final;
    enum verdict verdict; /* of `final` */
};

/* sweep.c. Takes `request`, and what `files` holds unless that is NULL. NULL when out of memory;
 * `request` is then freed. */
struct sweep *sweep_new(struct sweeps *sweeps, json_t *asked, struct sweep_request *request,
                        struct topology_files *files, const struct config *config);

/* state.c. The first two schedule the sweep's next step, and the second also clears `waiting`. */
void sweep_schedule_step(void *sweep);
void sweep_end_wait(void *sweep);
bool sweep_is_ending(const struct sweep *sweep);

/* These end it as failed, unless it is ending already. */
void sweep_fail(struct sweep *sweep, const char *code, const char *detail, const char *hint);
void sweep_fail_for_memory(struct sweep *sweep);
void sweep_fail_with(struct sweep *sweep, const struct problem *problem);

/* Reads the answer of store_get_sweep into `stored`. False when that has failed the sweep. */
bool sweep_take_stored(struct sweep *sweep, const json_t *document, const struct problem *failure,
                       struct stored_sweep *stored);

/* fetch.c */
void sweeps_cancel_fetches(struct sweeps *sweeps);

/* lost_hosts.c: which hosts take part. */
void lost_hosts_discover(struct sweep *sweep);
void lost_hosts_note_trial(struct sweep *sweep, struct pair ports);

/* Before each round: tells the planner who has come, and who is waited for. False while the ports
 * of those that came late are traced. */
bool lost_hosts_update(struct sweep *sweep);

/* Asks every host for its ports again, since no test sees a flap between its rounds. */
void lost_hosts_rediscover(struct sweep *sweep);

/* checkpoint.c. All but the first need a planner. */
void checkpoint_note_fleet(struct sweep *sweep); /* sets `doubt` */
void checkpoint_write(struct sweep *sweep);
void checkpoint_soon(struct sweep *sweep);
void checkpoint_on_timer(void *arg);

/* resume.c */
void resume_load(struct sweep *sweep);

/* A page at a time; after the last it goes on to the next stage. */
void resume_take_links(struct sweep *sweep);

/* repeat.c */
void repeat_load_earlier(struct sweep *sweep);
void repeat_load_unpassed(struct sweep *sweep);

/* Fills in `only`. False when out of memory. */
bool repeat_list_tests(struct sweep *sweep);

/* prepare.c: the other stages before the rounds. */
void prepare_load_baseline(struct sweep *sweep);

/* Makes the port matrix and the rail check. */
void prepare_port_matrix(struct sweep *sweep);

/* Takes out what the rail check found to be no rail. */
void prepare_rails(struct sweep *sweep);

/* These two leave no planner if they fail the sweep. The second follows planner_map_uplinks, and
 * is true if it has made another planner, since the pattern topology must do without some routes.
 */
void prepare_planner(struct sweep *sweep);
bool prepare_for_hidden_routes(struct sweep *sweep);

/* map_stage.c. Files can be stored only once the sweep is, with their reference. */
void map_stage_store_files(struct sweep *sweep);
void map_stage_load_files(struct sweep *sweep);
void map_stage_begin(struct sweep *sweep);

/* True when it is to be called again at the sweep's next step. */
bool map_stage_place_ports(struct sweep *sweep);

/* The sweep's next step comes once the list is filled in. */
void map_stage_trace(struct sweep *sweep, struct trace_list *list);

/* document.c, summary.c, explain.c and warnings.c. Each json_t is a new reference. */
void document_renew_hosts(struct sweep *sweep);
json_t *document_progress(const struct sweep *sweep);
json_t *document_final(const struct sweep *sweep, enum verdict *verdict);
json_t *document_checkpoint(const struct sweep *sweep);
json_t *summary_build(const struct sweep *sweep);
json_t *summary_checks(const struct sweep *sweep, enum verdict *worst);
json_t *summary_plan(const struct sweep *sweep);
json_t *explain_suspects(const struct sweep *sweep);
json_t *warnings_of_sweep(const struct sweep *sweep);

/* Whether something went unchecked that no link's verdict shows. */
bool warnings_forbid_pass(const struct sweep *sweep);

/* With those that cover the uplinks. */
uint64_t summary_planned_rounds(const struct sweep *sweep);

/* Links that the sweep has not reached count as inconclusive. */
struct link_tally summary_tally(const struct sweep *sweep);

#define SENTENCE_BYTES 1024

/* The host's name as the request spelled it; lent. */
const char *explain_host(const struct sweep *sweep, uint32_t host);

/* Appends the port's name to a sentence. */
void explain_port(char *sentence, const struct sweep *sweep, uint32_t port);

/* Null for 0, which is what was not measured. */
static inline json_t *figure_or_null(double figure)
{
    return figure > 0 ? json_real(figure) : json_null();
}
