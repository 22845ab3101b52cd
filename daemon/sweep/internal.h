/* What the files that run a sweep share. */
#pragma once

#include "sweep/discovery.h"
#include "sweep/rail_check.h"
#include "sweep/round_client.h"
#include "sweep/round_load.h"
#include "sweep/sweeps.h"

struct fetch;

struct sweeps {
    struct fleet_services services;
    struct agent *agent;
    LIST_HEAD(, sweep) live;
    size_t live_count;
    LIST_HEAD(, fetch) fetches;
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
    STAGE_CALL_ROLL,
    STAGE_LAY_OUT,
    STAGE_RAIL_CHECK,
    STAGE_PLAN,
    STAGE_TAKE_LINKS,
    STAGE_BEGIN,
    STAGE_ROUNDS,
    STAGE_CALL_AGAIN,
    STAGE_COMPARE_PORTS,
    STAGE_CONCLUDE,
    STAGE_STORE,
    STAGE_END,
};

struct sweep {
    LIST_ENTRY(sweep) link;
    struct sweeps *sweeps;
    const struct config *config;
    LIST_HEAD(, sweep_watcher) watchers;
    char id[SWEEP_ID_BYTES];
    json_t *asked; /* the request as it came */
    struct sweep_request request;
    int64_t created_ms;
    int64_t started_ms;
    int64_t started_ns;

    enum sweep_stage stage;
    struct event *step;
    struct event *checkpoint;
    bool waiting; /* for the store or for a round, which then calls sweep_resume */
    bool cancelled;
    json_t *error;

    json_t *resumed; /* the document of the sweep whose links it takes over */
    int64_t resume_cursor;
    json_t *earlier;  /* the document of failed_links_of */
    json_t *unpassed; /* from store_get_unpassed */
    json_t *baseline; /* a summary */
    struct pair *only;
    size_t unplaced; /* of the earlier links and named ports, on rails that are gone */

    struct discovery *discovery;
    struct discovery *closing_call; /* after the rounds */
    struct port_matrix matrix;
    bool late_hosts; /* some have answered that the port matrix lacks */
    struct rail_check *rail_check;
    char no_rails[512];      /* the names of those that the rail check took out */
    struct planner *planner; /* this and the rest are there after STAGE_PLAN, unless it failed */
    struct link_writer *writer;
    struct round_client *client;
    struct round_load load;
    json_t *hosts;
    json_t *final;
};

/* sweep.c: its life. */

/* Takes `request`. NULL when out of memory; `request` is then freed. */
struct sweep *sweep_new(struct sweeps *sweeps, struct sweep_request *request,
                        const struct config *config);
void sweep_resume(struct sweep *sweep);

/* Has it look again at what it can do. */
void sweep_nudge(void *sweep);
void sweep_interrupt(struct sweep *sweep);

/* Ends it as failed, unless it is ending already. */
void sweep_fail(struct sweep *sweep, const char *code, const char *detail, const char *hint);
void sweep_fail_for_memory(struct sweep *sweep);

/* sweeps.c. The sweep is about to be freed. */
void sweeps_forget(struct sweeps *sweeps, struct sweep *sweep);

/* fetch.c */
void sweeps_cancel_fetches(struct sweeps *sweeps);

/* lost_hosts.c: which hosts take part. */
void lost_hosts_discover(struct sweep *sweep);
void lost_hosts_note_trial(struct sweep *sweep, struct pair ports);

/* Before each round: tells the planner who has come, and who is waited for. */
void lost_hosts_update(struct sweep *sweep);

/* Whether a host's ports were not all seen: it never answered, or so late that one of them had no
 * rail to join. A repeat needs no more than its links. */
bool lost_hosts_left_out(const struct sweep *sweep, uint32_t host);

/* No test sees what happens to a port between rounds, or in one that it sits out. */
void lost_hosts_call_again(struct sweep *sweep);

/* checkpoint.c. Only once there is a planner. */
void checkpoint_write(struct sweep *sweep);
void checkpoint_soon(struct sweep *sweep);
void checkpoint_on_timer(int fd, short what, void *arg);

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
void prepare_fail(struct sweep *sweep, const struct problem *problem);
void prepare_load_baseline(struct sweep *sweep);

/* What an earlier sweep's port, by its index or as an endpoint, is here; or PORT_MATRIX_NO_PORT. */
uint32_t prepare_port_now(const struct sweep *sweep, const json_t *earlier, uint32_t port);
uint32_t prepare_port_named(const struct sweep *sweep, const json_t *endpoint);

/* Whether each endpoint of an earlier sweep's suspect is itself at fault. */
bool prepare_names_ports(const json_t *suspect);

/* Makes the port matrix and the rail check. */
void prepare_port_matrix(struct sweep *sweep);

/* Settles the port matrix, and makes the planner. False when the sweep has failed. */
bool prepare_planner(struct sweep *sweep);

/* document.c, summary.c, explain.c and sweep_warnings.c. All give new references. */
json_t *document_progress(const struct sweep *sweep);
json_t *document_hosts(const struct sweep *sweep);
json_t *document_build(const struct sweep *sweep, bool ended);
json_t *document_checkpoint(const struct sweep *sweep);
json_t *summary_build(const struct sweep *sweep);
json_t *summary_checks(const struct sweep *sweep);
json_t *summary_plan(const struct sweep *sweep);
json_t *explain_suspects(const struct sweep *sweep);
json_t *explain_warnings(const struct sweep *sweep);

/* With the links that it has not reached, as inconclusive. */
struct link_tally summary_tally(const struct sweep *sweep);

#define SENTENCE_BYTES 1024

/* The host's name as the request spelled it; lent. */
const char *explain_host(const struct sweep *sweep, uint32_t host);

/* Appends the port's name to a sentence. */
void explain_port(char *sentence, const struct sweep *sweep, uint32_t port);

/* Whether a rail that should work is down on every host. */
bool explain_has_dead_rail(const struct sweep *sweep);

/* Whether a port's damage could not be seen, since its counter is stuck. */
bool explain_has_saturated_port(const struct sweep *sweep);

/* Whether new hosts passed with no peers, floor or baseline to be held against. */
bool explain_lacks_standard(const struct sweep *sweep);

/* Null for 0, which is what was not measured. */
static inline json_t *figure_or_null(double figure)
{
    return figure > 0 ? json_real(figure) : json_null();
}
