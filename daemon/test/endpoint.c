#include "test/endpoint.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "path/peer_routes.h"

#define LONGEST_PATIENCE_NS (60 * NS_PER_S)

enum {
    OWN,
    LOAD
}; /* an operation's `of_load` */

static void drop_probe(struct endpoint *endpoint)
{
    path_probe_free(endpoint->probe);
    endpoint->probe = NULL;
}

void endpoint_close(struct endpoint *endpoint)
{
    for (int which = OWN; which <= LOAD; which++) {
        engine_free(endpoint->engines[which]);
        endpoint->engines[which] = NULL;
        endpoint->unreported[which] = false;
    }
    drop_probe(endpoint);
    counter_window_discard(&endpoint->counting);
    traffic_watch_close(&endpoint->watch, false);
    open_port_close(&endpoint->nic);
    if (endpoint->moved)
        placement_leave();
    endpoint->moved = false;
    endpoint->port_fault = (struct fault){0};
    endpoint->stage = endpoint->load_stage = ENDPOINT_CLOSED;
}

static bool list_ports(struct endpoint *endpoint, const struct operation *args,
                       struct outcome *outcome)
{
    (void)args;
    return port_list_read(endpoint->config, endpoint->streams ? HOST_RATES : 0,
                          &outcome->opened.port_list);
}

static bool find_routes(struct endpoint *endpoint, const struct operation *args,
                        struct outcome *outcome)
{
    (void)endpoint;
    return peer_routes_answer(&args->question, routes_ask, &outcome->routes);
}

static void start_counting(struct endpoint *endpoint)
{
    counter_window_start(&endpoint->counting, &endpoint->nic);
    traffic_watch_mark(&endpoint->watch, &endpoint->counting);
}

static int64_t bound_patience(int64_t patience_ns)
{
    return number_clamp(patience_ns, 0, LONGEST_PATIENCE_NS);
}

static struct traffic_terms bound_terms(struct traffic_terms terms)
{
    double *bytes[] = {&terms.ping_bytes, &terms.ping_bytes_at_most, &terms.probe_bytes_at_most};
    for (size_t i = 0; i < ARRAY_LENGTH(bytes); i++)
        *bytes[i] = fmin(fmax(*bytes[i], 0), UINT32_MAX);
    terms.patience_ns = bound_patience(terms.patience_ns);
    return terms;
}

static bool attach(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    struct fault *fault = &outcome->fault;
    struct open_port *nic = &endpoint->nic;
    struct traffic_terms terms = bound_terms(args->attach.terms);
    endpoint_close(endpoint);
    nic->local = args->attach.ends[endpoint->role];
    nic->remote = args->attach.ends[!endpoint->role];
    if (!nic->local.port || !nic->remote.port || args->attach.label_count > PATH_PROBE_MAX_LABELS)
        return operation_refuse(OP_ATTACH, fault);
    nic->mtu = (int)number_clamp(args->attach.mtu, 0, nic->local.mtu);
    nic->pkey = args->attach.pkey;
    nic->pkey_by_index = args->attach.pkey_indexes[endpoint->role] >= 0;
    nic->pkey_index = nic->pkey_by_index ? args->attach.pkey_indexes[endpoint->role] : 0;
    nic->service_level = args->attach.service_level;
    nic->traffic_class = args->attach.traffic_class;
    if (!open_port_init(nic, fault) ||
        !traffic_watch_open(&endpoint->watch, nic, &terms, endpoint->interrupt, fault) ||
        !open_port_forget_flaps(nic, fault))
        return false;
    start_counting(endpoint);
    outcome->attached.idle = traffic_watch_knows_idle(&endpoint->watch);
    outcome->attached.gid_index = nic->local.gid_index;
    outcome->attached.pkey = nic->pkey;
    outcome->attached.limits = tuning_device_limits(nic);
    endpoint->labels.count = args->attach.label_count;
    for (size_t i = 0; i < endpoint->labels.count; i++)
        endpoint->labels.items[i] = args->attach.labels[i] & REQUEST_MAX_FLOW_LABEL;
    return !endpoint->labels.count ||
           (endpoint->probe =
                path_probe_new(nic, &endpoint->labels, &outcome->attached.probe, fault));
}

/* What the port went through while the test waited for it is no part of the test. */
static bool look(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    struct fault *fault = &outcome->fault;
    bool again = args->look.again;
    if (again)
        start_counting(endpoint);
    double bits_per_s =
        traffic_watch_look(&endpoint->watch, again, bound_patience(args->look.patience_ns),
                           endpoint->interrupt, fault);
    bool waited = clock_now_ns() - endpoint->counting.started_ns > 3 * WATCH_READ_NS;
    bool idle = bits_per_s <= 0 && fault->code == FAULT_NONE;
    if (idle && (again ? open_port_forget_flaps(&endpoint->nic, fault) : waited))
        start_counting(endpoint);
    outcome->load.bits_per_s = fmax(bits_per_s, 0);
    text_copy(outcome->load.unseen, sizeof outcome->load.unseen, endpoint->watch.unseen);
    return true;
}

static bool join(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    if (!endpoint->probe)
        return operation_refuse(OP_JOIN, &outcome->fault);
    traffic_watch_begin_probe(&endpoint->watch);
    return path_probe_connect(endpoint->probe, &args->theirs->attached.probe, &outcome->fault);
}

static bool probe(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    int64_t patience_ns = number_max(bound_patience(args->probe.patience_ns), 1);
    if (!path_probe_run(endpoint->probe, args->probe.rate, patience_ns, endpoint->interrupt,
                        &outcome->probed, &outcome->fault))
        return false;
    traffic_watch_note_probe(&endpoint->watch, outcome->probed.bytes_per_s);
    return true;
}

/* Label 0 stands for one that the driver makes up, so its path cannot be known. */
static bool trace(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    const struct open_port *nic = &endpoint->nic;
    struct trace_flow flows[PATH_PROBE_MAX_LABELS];
    struct trace traces[PATH_PROBE_MAX_LABELS];
    size_t indexes[PATH_PROBE_MAX_LABELS];
    size_t count = 0;
    if (!(outcome->traced.traces = calloc(endpoint->labels.count, sizeof(struct trace))))
        return false;
    outcome->traced.count = endpoint->labels.count;
    for (size_t i = 0; i < endpoint->labels.count; i++) {
        uint32_t label = endpoint->labels.items[i];
        if (!label || !(args->trace.labels >> i & 1))
            continue;
        flows[count] = (struct trace_flow){.from = nic->local.gid,
                                           .to = nic->remote.gid,
                                           .source_port = trace_source_port(label),
                                           .traffic_class = (uint8_t)nic->traffic_class,
                                           .flow_label = label};
        text_copy(flows[count].netdev, sizeof flows[count].netdev, nic->local.netdev);
        indexes[count++] = i;
    }
    trace_run(flows, traces, count, clock_now_ns() + bound_patience(args->trace.patience_ns),
              endpoint->interrupt);
    for (size_t i = 0; i < count; i++)
        outcome->traced.traces[indexes[i]] = traces[i];
    return true;
}

/* NULL for none, and when out of memory. */
static uint32_t *copy_numbers(const uint32_t *numbers, size_t count)
{
    uint32_t *copy = count ? calloc(count, sizeof *copy) : NULL;
    return copy ? memcpy(copy, numbers, count * sizeof *copy) : NULL;
}

/* The outcome may outlive the engine. */
static bool copy_address(const struct engine *engine, struct engine_address *address)
{
    bool copied = true;
    *address = engine_address(engine);
    for (struct flow_address *end = address->ends; end < address->ends + 2; end++) {
        end->rkeys = copy_numbers(end->rkeys, end->rkey_count);
        end->qpns = copy_numbers(end->qpns, end->qpn_count);
        copied &= (end->rkeys || !end->rkey_count) && (end->qpns || !end->qpn_count);
    }
    return copied;
}

static bool prepare(struct endpoint *endpoint, const struct operation *args,
                    struct outcome *outcome)
{
    const struct request *request = args->request;
    struct fault *fault = &outcome->fault;
    struct plan plan;
    drop_probe(endpoint);
    if ((args->of_load ? request->kind != KIND_BANDWIDTH : request->threads != endpoint->threads) ||
        !tuning_make_plan(request, &args->tuning, endpoint->role, &plan))
        return operation_refuse(OP_PREPARE, fault);
    if (args->of_load) {
        endpoint->load_nic = endpoint->nic;
        endpoint->load_nic.service_level = (int)request->service_level;
        endpoint->load_nic.traffic_class = (int)request->traffic_class;
        plan.first_place = (unsigned)endpoint->threads;
    }
    plan.pinned_limit = endpoint->config->limits.pinned_bytes;
    const struct request_side *side = &request->sides[endpoint->role];
    int nic_node = endpoint->nic.local.numa_node;
    if (!placement_choose_on(&plan.placement, side->cpus, plan.numa_node, nic_node, fault))
        return false;
    placement_confine(&plan.placement, side->affinity, nic_node, &plan.numa_node);
    /* This thread moves too, so that the queues it allocates are near the NIC. */
    endpoint->moved |= plan.placement.moves;
    if (!placement_enter(&plan.placement, 0, fault))
        return false;
    struct engine *engine = endpoint->engines[args->of_load] =
        engine_new(&plan, args->of_load ? &endpoint->load_nic : &endpoint->nic,
                   args->of_load ? NULL : endpoint->live_counts, endpoint->interrupt, fault);
    if (!engine)
        return false;
    outcome->prepared.gpu = engine_gpu_use(engine);
    outcome->prepared.off_node = plan.placement.off_node;
    return copy_address(engine, &outcome->prepared.address);
}

/* Says that a fault is the load's, unless it is the whole port's. Returns false. */
static bool blame_load(struct fault *fault)
{
    static const char prefix[] = "in the load, ";
    const struct fault told = *fault;
    if (told.code != FAULT_NONE && told.code != FAULT_CANCELLED && told.code != FAULT_PORT_IN_USE &&
        told.code != FAULT_PORT_DOWN && !strstr(told.detail, prefix))
        text_format(fault->detail, sizeof fault->detail, "%s%s", prefix, told.detail);
    return false;
}

static bool check_port(void *arg, struct fault *fault)
{
    struct endpoint *endpoint = arg;
    if (!open_port_check_events(&endpoint->nic, &endpoint->port_fault)) {
        *fault = endpoint->port_fault;
        return false;
    }
    if (endpoint->engines[LOAD] && !engine_check(endpoint->engines[LOAD], fault))
        return blame_load(fault);
    return traffic_watch_update(&endpoint->watch, endpoint->engines[OWN], fault);
}

static bool connect_flows(struct endpoint *endpoint, const struct operation *args,
                          struct outcome *outcome)
{
    traffic_watch_end_probe(&endpoint->watch);
    struct engine_observer observer = {check_port, endpoint,
                                       traffic_watch_period_ns(&endpoint->watch)};
    return engine_connect(endpoint->engines[args->of_load], &args->theirs->prepared.address,
                          observer, &outcome->fault);
}

static bool arm(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    struct engine *engine = endpoint->engines[args->of_load];
    const struct plan *plan = engine_plan(engine);
    int64_t longest_ns = endpoint->config->limits.duration_s * NS_PER_S;
    struct run run = args->run;
    run.open_ended = args->of_load;
    if (run.size < plan->smallest_size || run.size > plan->largest_size ||
        (run.open_ended && run.iterations))
        return operation_refuse(OP_ARM, &outcome->fault);
    run.warmup_ns = number_clamp(run.warmup_ns, 0, longest_ns);
    run.duration_ns = number_clamp(run.duration_ns, 0, longest_ns);
    if (!engine_arm(engine, &run, &outcome->fault))
        return false;
    if (args->of_load)
        traffic_watch_begin_load(&endpoint->watch, engine);
    else
        traffic_watch_begin_run(&endpoint->watch, run.size);
    return true;
}

static bool count_posted(const struct engine *engine, struct outcome *outcome)
{
    unsigned threads = engine_plan(engine)->threads;
    uint64_t *counts = outcome->posted.counts = calloc(threads, sizeof *counts);
    for (unsigned worker = 0; counts && worker < threads; worker++)
        counts[outcome->posted.count++] = engine_posted(engine, worker);
    return counts;
}

static bool start(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    struct engine *engine = endpoint->engines[args->of_load];
    endpoint->unreported[args->of_load] = true;
    return engine_start(engine, &outcome->fault) && count_posted(engine, outcome);
}

static bool stop(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    struct engine *engine = endpoint->engines[args->of_load];
    return engine_stop(engine, &outcome->fault) && count_posted(engine, outcome);
}

static void end_run(struct endpoint *endpoint, bool of_load)
{
    if (of_load)
        traffic_watch_end_load(&endpoint->watch);
    else
        traffic_watch_end_run(&endpoint->watch, endpoint->engines[OWN]);
}

static bool settle(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    struct engine *engine = endpoint->engines[args->of_load];
    size_t threads = engine_plan(engine)->threads;
    if (args->theirs->posted.count != threads)
        return operation_refuse(OP_SETTLE, &outcome->fault);
    uint64_t *expected = calloc(threads, sizeof *expected);
    if (expected && plan_counts_arrivals(engine_plan(engine)))
        memcpy(expected, args->theirs->posted.counts, threads * sizeof *expected);
    bool settled = expected && engine_settle(engine, expected, &outcome->fault);
    free(expected);
    endpoint->unreported[args->of_load] = !settled;
    if (settled)
        end_run(endpoint, args->of_load);
    return settled && engine_report(engine, &outcome->settled);
}

/* Where the far end takes no part in a message, neither side's run waits for the other's. So a
 * warm-up starts, settles and makes way for the next run without a call between. */
static bool warm_up(struct endpoint *endpoint, const struct operation *args,
                    struct outcome *outcome)
{
    struct engine *engine = endpoint->engines[OWN];
    if (args->of_load || plan_counts_arrivals(engine_plan(engine)))
        return operation_refuse(OP_WARM_UP, &outcome->fault);
    endpoint->unreported[OWN] =
        !engine_start(engine, &outcome->fault) || !engine_settle(engine, NULL, &outcome->fault);
    if (endpoint->unreported[OWN])
        return false;
    end_run(endpoint, OWN);
    return arm(endpoint, args, outcome);
}

static void finish_counting(struct endpoint *endpoint, struct side_readings *readings)
{
    struct counter_window *counting = &endpoint->counting;
    if (!counting->started)
        return;
    counter_window_finish(counting, &endpoint->nic, readings, &endpoint->port_fault);
    traffic_watch_finish(&endpoint->watch, counting, readings);
    /* A light ping fills no buffer, and TCP needs no lossless class. */
    if (!endpoint->engines[OWN] || plan_transport(engine_plan(endpoint->engines[OWN]))->sockets ||
        endpoint->watch.terms.ping_bytes > 0)
        return;
    counter_window_note_pfc(counting, &endpoint->nic, readings);
    if (endpoint->engines[LOAD] && !readings->pfc[0])
        counter_window_note_pfc(counting, &endpoint->load_nic, readings);
}

/* Returns its workers' CPU time. */
static int64_t halt_engine(struct endpoint *endpoint, bool of_load, struct halted *halted)
{
    struct engine *engine = endpoint->engines[of_load];
    struct fault fault = {0};
    if (!engine)
        return 0;
    int64_t cpu_ns = engine_halt(engine, &fault);
    end_run(endpoint, of_load);
    if (endpoint->unreported[of_load] &&
        !engine_report(engine, of_load ? &halted->load_run : &halted->run))
        fault_call(&fault, "calloc", ENOMEM);
    if (of_load)
        blame_load(&fault);
    if (halted->of_workers.code == FAULT_NONE)
        halted->of_workers = fault;
    return cpu_ns;
}

/* Ends the workers and reads the port, but leaves the queue pairs to answer the peer. Never fails:
 * what is wrong with this side is part of its outcome. */
static bool cease(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    struct halted *halted = &outcome->halted;
    int64_t cpu_ns = clock_thread_cpu_ns() - endpoint->earlier_cpu_ns;
    cpu_ns += halt_engine(endpoint, OWN, halted);
    cpu_ns += halt_engine(endpoint, LOAD, halted);
    if (!args->halt.check)
        traffic_watch_await_counters(&endpoint->watch, endpoint->interrupt);
    if (endpoint->nic.context)
        (args->halt.check ? open_port_check : open_port_check_events)(&endpoint->nic,
                                                                      &endpoint->port_fault);
    finish_counting(endpoint, &halted->readings);
    halted->readings.cpu_s = clock_seconds(cpu_ns);
    halted->of_port = endpoint->port_fault;
    return true;
}

static bool halt(struct endpoint *endpoint, const struct operation *args, struct outcome *outcome)
{
    if (!args->halt.ceased)
        cease(endpoint, args, outcome);
    traffic_watch_close(&endpoint->watch, true);
    endpoint_close(endpoint);
    return true;
}

#define FROM(stage) (1U << ENDPOINT_##stage)
#define FROM_ANY (~0U)

static const struct transition {
    /* False with no fault means that memory ran out. */
    bool (*perform)(struct endpoint *endpoint, const struct operation *args,
                    struct outcome *outcome);
    unsigned from;
    enum endpoint_stage to;
} transitions[OP_COUNT] = {
    [OP_OPEN] = {list_ports, FROM(CLOSED), ENDPOINT_CLOSED},
    [OP_ROUTES] = {find_routes, FROM(CLOSED), ENDPOINT_CLOSED},
    [OP_ATTACH] = {attach, FROM_ANY, ENDPOINT_ATTACHED},
    [OP_LOOK] = {look, FROM(ATTACHED), ENDPOINT_ATTACHED},
    [OP_JOIN] = {join, FROM(ATTACHED), ENDPOINT_PROBING},
    [OP_PROBE] = {probe, FROM(PROBING), ENDPOINT_PROBING},
    [OP_TRACE] = {trace, FROM(PROBING), ENDPOINT_PROBING},
    [OP_PREPARE] = {prepare, FROM(ATTACHED) | FROM(PROBING), ENDPOINT_PREPARED},
    [OP_CONNECT] = {connect_flows, FROM(PREPARED), ENDPOINT_CONNECTED},
    [OP_ARM] = {arm, FROM(CONNECTED), ENDPOINT_ARMED},
    [OP_WARM_UP] = {warm_up, FROM(ARMED), ENDPOINT_ARMED},
    [OP_START] = {start, FROM(ARMED), ENDPOINT_STARTED},
    [OP_STOP] = {stop, FROM(STARTED), ENDPOINT_STARTED},
    [OP_SETTLE] = {settle, FROM(STARTED), ENDPOINT_CONNECTED},
    [OP_CEASE] = {cease, FROM_ANY, ENDPOINT_FAILED},
    [OP_HALT] = {halt, FROM_ANY, ENDPOINT_CLOSED},
};

/* The initiator may have moved on, and then hears of it only as the side halts. */
static void keep_port_fault(struct endpoint *endpoint, const struct fault *fault)
{
    if (fault->code == FAULT_PORT_DOWN && endpoint->port_fault.code == FAULT_NONE)
        endpoint->port_fault = *fault;
}

/* A load goes through the same stages, while the test's own engine is between runs. */
static bool is_in_turn(const struct endpoint *endpoint, const struct operation *operation)
{
    unsigned from = transitions[operation->op].from;
    if (!operation->of_load)
        return from & 1U << endpoint->stage;
    return endpoint->stage == ENDPOINT_CONNECTED &&
           (operation->op == OP_PREPARE ? FROM(CLOSED) : from) & 1U << endpoint->load_stage;
}

void endpoint_perform(struct endpoint *endpoint, const struct operation *operation,
                      struct outcome *outcome)
{
    const struct transition *transition = &transitions[operation->op];
    if (!is_in_turn(endpoint, operation)) {
        operation_refuse(operation->op, &outcome->fault);
        return;
    }
    if (!endpoint->earlier_cpu_ns)
        endpoint->earlier_cpu_ns = clock_thread_cpu_ns();
    if (!transition->perform(endpoint, operation, outcome))
        fault_call(&outcome->fault, operation_name(operation->op), ENOMEM);
    keep_port_fault(endpoint, &outcome->fault);
    if (operation->of_load)
        blame_load(&outcome->fault);
    if (outcome->fault.code != FAULT_NONE)
        endpoint->stage = ENDPOINT_FAILED;
    else
        *(operation->of_load ? &endpoint->load_stage : &endpoint->stage) = transition->to;
}

bool endpoint_needs_watching(const struct endpoint *endpoint)
{
    return endpoint->stage == ENDPOINT_STARTED ||
           (endpoint->stage != ENDPOINT_FAILED && endpoint->load_stage == ENDPOINT_STARTED);
}

void endpoint_watch(struct endpoint *endpoint, struct fault *fault)
{
    if (endpoint->stage == ENDPOINT_STARTED) {
        engine_watch(endpoint->engines[OWN], fault);
    } else if (endpoint_needs_watching(endpoint)) {
        engine_watch(endpoint->engines[LOAD], fault);
        blame_load(fault);
    }
    keep_port_fault(endpoint, fault);
}
