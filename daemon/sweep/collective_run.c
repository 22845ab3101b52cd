#include "sweep/collective_run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "sweep/collective_calls.h"
#include "sweep/collective_links.h"
#include "sweep/collective_request.h"
#include "sweep/internal.h"

#define MAX_QUEUE_S 120.0
/* For the hosts to report what they have, after a stop. It outlasts a call to a dead one. */
#define STOPPING_NS (9 * NS_PER_S)
#define LONG_PAUSE_S 1
#define LINKS_PER_STEP 4096
#define NO_HOST UINT32_MAX
#define MAX_NEW_ADDRESSES 8 /* so that a faulty host cannot keep the others preparing for ever */
#define SETUP_S 0.5
/* The coordinator sends each rank about a kilobyte for each of its peers. */
#define SETUP_S_PER_PEER 50e-6
#define SETUP_MARGIN 3

enum run_state {
    RUN_IDLE,
    RUN_STEPPING,
    RUN_STOPPING,
    RUN_LEAVING,
    RUN_RECORDING,
};

struct collective_run {
    struct sweep *sweep;
    void (*progressed)(void *sweep);
    struct collective_calls *calls;
    struct collective_members members;
    struct collective_figures figures;
    struct timer deadline;
    char trouble[SENTENCE_BYTES];

    /* Of the present run. */
    enum run_state state;
    enum rank_step step;
    bool *holds_ports; /* by host */
    uint32_t awaited;  /* the host whose ports are queued for */
    bool impatient;    /* the time for queueing is over */
    bool must_prepare; /* a member has left, or has a new address */
    unsigned prepares; /* so far */
    uint64_t sizes_done;
    struct collective_ending ending;
    uint32_t next_port; /* to be recorded */
};

static uint32_t host_count(const struct collective_run *run)
{
    return run->sweep->matrix.host_count;
}

static double connecting_s(const struct collective_run *run)
{
    double peers = run->members.kind == COLLECTIVE_ALL_TO_ALL ? host_count(run) - 1 : 2;
    return SETUP_S_PER_PEER * peers * port_matrix_size(&run->sweep->matrix);
}

double collective_run_setup_s(const struct collective_run *run)
{
    return run ? SETUP_S + connecting_s(run) : 0;
}

static void leave(struct collective_run *run)
{
    run->state = RUN_LEAVING;
    timer_stop(&run->deadline);
    for (uint32_t host = 0; host < host_count(run); host++)
        collective_calls_dismiss(run->calls, host);
    collective_calls_await(run->calls);
}

/* Queue pairs stay until all have stopped, so that nobody fails for a peer that merely ended. */
static void stop(struct collective_run *run)
{
    if (run->state != RUN_STEPPING)
        return;
    if (run->step != RANK_RUN) {
        leave(run);
        return;
    }
    run->state = RUN_STOPPING;
    timer_start(&run->deadline, STOPPING_NS);
    collective_calls_stop(run->calls);
}

static void stop_for(struct collective_run *run, unsigned reason, const char *detail)
{
    if (run->state != RUN_STEPPING)
        return;
    run->ending.reason = reason;
    if (!run->trouble[0])
        text_copy(run->trouble, sizeof run->trouble, detail);
    stop(run);
}

static void on_halt(void *run)
{
    stop(run);
}

/* Below zero if the first host's ports come first, in the one order in which all ports are taken.
 */
static int compare_hosts(const struct collective_run *run, uint32_t one, uint32_t other)
{
    return strcmp(discovery_hello(run->sweep->discovery, one)->instance,
                  discovery_hello(run->sweep->discovery, other)->instance);
}

static bool takes_part(const struct collective_run *run, uint32_t host, enum rank_step step)
{
    if (step == RANK_TRY_PORTS)
        return !run->holds_ports[host];
    if (step == RANK_RELEASE_PORTS)
        return run->holds_ports[host] && compare_hosts(run, host, run->awaited) > 0;
    return step != RANK_AWAIT_PORTS || host == run->awaited;
}

static void take_step(struct collective_run *run, enum rank_step step)
{
    run->step = step;
    run->prepares += step == RANK_PREPARE;
    if (step >= RANK_OPEN)
        timer_start(&run->deadline, clock_ns(run->sweep->request.collective.timeout_s +
                                             SETUP_MARGIN * connecting_s(run)));
    if (step <= RANK_PREPARE) {
        collective_members_arrange(&run->members);
        run->must_prepare = false;
    }
    for (uint32_t host = 0; host < host_count(run); host++) {
        if (!collective_members_have_host(&run->members, host))
            collective_calls_dismiss(run->calls, host);
        else if (takes_part(run, host, step))
            collective_calls_order(run->calls, host, step);
    }
    collective_calls_await(run->calls);
    if (step == RANK_AWAIT_PORTS || step == RANK_OPEN || step == RANK_RUN)
        run->progressed(run->sweep);
}

static void give_up_on_ports(struct collective_run *run, uint32_t host)
{
    struct fault fault = {.stage = FAULT_STAGE_QUEUE};
    fault_set(&fault, FAULT_QUEUE_TIMEOUT, "Another test kept one of the host's ports busy.");
    collective_members_leave_out_host(&run->members, host, &fault);
    collective_calls_dismiss(run->calls, host);
}

static void queue_or_open(struct collective_run *run)
{
    run->awaited = NO_HOST;
    for (uint32_t host = 0; host < host_count(run); host++) {
        if (run->holds_ports[host] || !collective_members_have_host(&run->members, host))
            continue;
        if (run->impatient)
            give_up_on_ports(run, host);
        else if (run->awaited == NO_HOST || compare_hosts(run, host, run->awaited) < 0)
            run->awaited = host;
    }
    take_step(run, run->awaited == NO_HOST ? RANK_OPEN : RANK_RELEASE_PORTS);
}

/* Where no device can run a collective, tests alone would only hide that. */
static void fail_if_unsupported(struct collective_run *run)
{
    const struct fault *refusal = NULL;
    for (uint32_t port = 0; port < port_matrix_size(&run->sweep->matrix); port++) {
        const struct collective_member *member = &run->members.ports[port];
        if (member->joined)
            return;
        if (!refusal && member->fault.code == FAULT_UNSUPPORTED)
            refusal = &member->fault;
    }
    if (refusal)
        sweep_fail(run->sweep, fault_code_name(refusal->code), refusal->detail, refusal->hint);
}

static void finish(struct collective_run *run)
{
    struct sweep *sweep = run->sweep;
    sweep->load.peak_bits_per_s = fmax(sweep->load.peak_bits_per_s,
                                       collective_figures_close_run(&run->figures, &run->members));
    fail_if_unsupported(run);
    sweep->halt = NULL;
    run->state = RUN_RECORDING;
    run->next_port = 0;
    sweep_end_wait(sweep);
}

static void on_settled(void *arg)
{
    struct collective_run *run = arg;
    if (run->state == RUN_LEAVING)
        finish(run);
    else if (run->step == RANK_RUN)
        leave(run);
    else if (run->step == RANK_TRY_PORTS)
        queue_or_open(run);
    else if (run->step < RANK_OPEN)
        take_step(run, run->step == RANK_RELEASE_PORTS && !run->impatient ? RANK_AWAIT_PORTS
                                                                          : RANK_TRY_PORTS);
    else if (collective_members_leave_out_failed(&run->members) || run->must_prepare)
        take_step(run, RANK_PREPARE);
    else
        take_step(run, run->step + 1);
}

static void on_deadline(void *arg)
{
    struct collective_run *run = arg;
    if (run->state == RUN_STOPPING) {
        leave(run);
    } else if (run->step >= RANK_OPEN) {
        stop_for(run, FAULT_TIMEOUT, "It ran out of test.timeout_s.");
    } else {
        run->impatient = true;
        if (run->step == RANK_AWAIT_PORTS && !run->holds_ports[run->awaited])
            give_up_on_ports(run, run->awaited);
    }
}

static void note_running_port(struct collective_run *run, uint32_t port, bool done,
                              const struct rank_port_status *status)
{
    const struct collective_member *member = &run->members.ports[port];
    if (done)
        collective_figures_note(&run->figures, &run->members, port, status);
    if (member->joined && member->fault.code != FAULT_NONE)
        stop_for(run, REASON_NOT_MEASURED, member->fault.detail);
    if (status->sizes_done > run->sizes_done) {
        run->sizes_done = status->sizes_done;
        run->progressed(run->sweep);
    }
}

static void on_reported(uint32_t host, struct rank_status *status, void *arg)
{
    struct collective_run *run = arg;
    uint32_t port = PORT_MATRIX_NO_PORT;
    if (run->step < RANK_OPEN) {
        run->holds_ports[host] = status->done && status->holds_ports;
        return;
    }
    run->ending.paused |= status->pause_s >= LONG_PAUSE_S;
    for (size_t i = 0; (status->done || run->step == RANK_RUN) && i < status->port_count; i++) {
        port = collective_members_next_listed(&run->members, host, port);
        if (port == PORT_MATRIX_NO_PORT)
            break;
        collective_members_note(&run->members, port, run->step, &status->ports[i]);
        run->must_prepare |=
            status->ports[i].has_new_address && run->prepares < host_count(run) + MAX_NEW_ADDRESSES;
        if (run->step == RANK_RUN)
            note_running_port(run, port, status->done, &status->ports[i]);
    }
}

static void lose_host(struct collective_run *run, uint32_t host, const struct fault *cause)
{
    struct sweep *sweep = run->sweep;
    struct fault fault = {.side = FAULT_SIDE_REMOTE, .stage = FAULT_STAGE_RUN};
    struct report report;
    fault_set(&fault, FAULT_PEER_LOST, "%s was lost, which ended the collective on every host: %s",
              explain_host(sweep, host), cause->detail);
    protocol_fail_report(&report, &fault);
    link_writer_note_report(sweep->writer, (struct pair){0}, &report);
    schedule_settle_host(sweep->planner->schedule, host, FAULT_PEER_LOST);
    sweep_fail(sweep, fault_code_name(fault.code), fault.detail,
               "Look at that daemon's log and at the management network, then start the sweep "
               "again.");
}

/* A host that refuses to join costs only its own links. */
static void on_failed(uint32_t host, const struct fault *fault, void *arg)
{
    struct collective_run *run = arg;
    if (run->step == RANK_RUN || link_fault_is_daemons(fault->code)) {
        lose_host(run, host, fault);
        return;
    }
    collective_members_leave_out_host(&run->members, host, fault);
    run->must_prepare = true;
}

static json_t *write_order(uint32_t host, enum rank_step step, void *arg)
{
    const struct collective_run *run = arg;
    return collective_members_write_order(&run->members, host, step);
}

void collective_run_start(struct collective_run *run)
{
    struct sweep *sweep = run->sweep;
    const struct request *test = &sweep->request.collective;
    sweep->waiting = true;
    sweep->halt = on_halt;
    sweep->halt_arg = run;
    run->state = RUN_STEPPING;
    run->impatient = false;
    run->prepares = 0;
    run->sizes_done = 0;
    run->ending = (struct collective_ending){.reason = REASON_NOT_MEASURED};
    memset(run->holds_ports, 0, host_count(run) * sizeof *run->holds_ports);
    run->members.allow_peers = allowlist_digest(&sweep->config->allow_peers);
    collective_members_reset(&run->members);
    collective_calls_begin(run->calls, sweep->planner->round_number);
    timer_start(&run->deadline,
                clock_ns(fmin(test->timeout_s - request_traffic_s(test), MAX_QUEUE_S)));
    take_step(run, RANK_TRY_PORTS);
}

bool collective_run_record(struct collective_run *run)
{
    if (!run || run->state != RUN_RECORDING)
        return false;
    struct sweep *sweep = run->sweep;
    size_t enough = sweep->planner->link_count + LINKS_PER_STEP;
    while (run->next_port < port_matrix_size(&sweep->matrix) && sweep->planner->link_count < enough)
        collective_links_record(&run->members, run->next_port++, run->ending, sweep->planner,
                                sweep->writer);
    if (run->next_port == port_matrix_size(&sweep->matrix)) {
        run->state = RUN_IDLE;
        run->progressed(sweep);
    }
    return true;
}

json_t *collective_run_progress(const struct collective_run *run)
{
    if (!run || run->state != RUN_STEPPING)
        return NULL;
    const char *step = run->step == RANK_RUN ? "running" : "connecting";
    size_t sizes = run->figures.sizes->count;
    return json_pack("{ss sI sI}", "step", run->step == RANK_AWAIT_PORTS ? "queued" : step,
                     "sizes_done", (json_int_t)number_min((int64_t)run->sizes_done, (int64_t)sizes),
                     "sizes", (json_int_t)sizes);
}

const struct collective_figures *collective_run_figures(const struct collective_run *run)
{
    return &run->figures;
}

const char *collective_run_trouble(const struct collective_run *run)
{
    return run->trouble;
}

static struct collective_calls *make_calls(struct collective_run *run)
{
    struct sweep *sweep = run->sweep;
    struct request test = sweep->request.collective;
    test.size_defaulted = test.warmup_defaulted = false;
    struct collective_order common = {.kind = run->members.kind, .test = request_to_body(&test)};
    text_copy(common.sweep, sizeof common.sweep, sweep->id);
    return collective_calls_new(
        &sweep->sweeps->services, &sweep->request.hosts, sweep->matrix.rail_count, &common,
        (struct collective_listener){write_order, on_reported, on_failed, on_settled, run});
}

struct collective_run *collective_run_new(struct sweep *sweep, void (*progressed)(void *sweep))
{
    struct collective_run *run = malloc(sizeof *run);
    if (!run)
        return NULL;
    *run = (struct collective_run){.sweep = sweep,
                                   .progressed = progressed,
                                   .holds_ports = calloc(sweep->matrix.host_count, sizeof(bool))};
    timer_init(&run->deadline, sweep->sweeps->services.base, on_deadline, run);
    collective_request_fit_size(&sweep->request.collective, &sweep->matrix);
    if (run->holds_ports &&
        collective_members_init(&run->members, sweep->planner, &sweep->request) &&
        collective_figures_init(&run->figures, &sweep->request.collective.size_bytes,
                                sweep->matrix.rail_count))
        run->calls = make_calls(run);
    if (run->calls)
        return run;
    collective_run_free(run);
    return NULL;
}

void collective_run_free(struct collective_run *run)
{
    if (!run)
        return;
    timer_stop(&run->deadline);
    collective_calls_free(run->calls);
    collective_figures_free(&run->figures);
    collective_members_free(&run->members);
    free(run->holds_ports);
    free(run);
}
