#include "test/endpoint.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "path/path.h"
#include "path/peer_routes.h"
#include "rdma/routes.h"
#include "test/protocol.h"
#include "test/report.h"
#include "test/tuning.h"

#define LONGEST_PATIENCE_NS (60 * NS_PER_S)

static json_t *refuse_arguments(const char *op, struct fault *fault)
{
    fault_set(fault, FAULT_PEER_INCOMPATIBLE, "the initiator sent an unusable \"%s\"", op);
    return NULL;
}

static json_t *empty_if(bool succeeded)
{
    return succeeded ? json_object() : NULL;
}

bool endpoint_read_request(const json_t *echo, const struct config *config, struct request *request,
                           struct fault *fault)
{
    struct problem problem;
    if (request_parse_echo(echo, config, request, &problem))
        return true;
    bool limit = strcmp(problem.code, "limit_exceeded") == 0;
    return fault_set(fault, limit ? FAULT_LIMIT_EXCEEDED : FAULT_PEER_INCOMPATIBLE, "%s",
                     problem.detail);
}

static void drop_probe(struct endpoint *endpoint)
{
    path_probe_free(endpoint->probe);
    endpoint->probe = NULL;
}

void endpoint_close(struct endpoint *endpoint)
{
    engine_free(endpoint->engine);
    drop_probe(endpoint);
    counter_window_discard(&endpoint->counting);
    traffic_watch_close(&endpoint->watch, false);
    open_port_close(&endpoint->nic);
    if (endpoint->moved)
        placement_leave();
    endpoint->moved = false;
    endpoint->engine = NULL;
    endpoint->unreported = false;
    endpoint->port_fault = (struct fault){0};
    endpoint->stage = ENDPOINT_CLOSED;
}

static json_t *port_list(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    (void)args, (void)fault;
    return json_pack(
        "{s:o}", "offer",
        (endpoint->streams ? path_port_list_with_rates : path_port_list)(endpoint->config));
}

static json_t *find_routes(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    (void)endpoint, (void)fault;
    return json_pack("{s:o}", "routes", peer_routes_answer(args, routes_ask));
}

static void start_counter_window(struct endpoint *endpoint)
{
    counter_window_start(&endpoint->counting, &endpoint->nic);
    traffic_watch_mark(&endpoint->watch, &endpoint->counting);
}

static int64_t patience_of(const json_t *args)
{
    return number_clamp(wire_integer(args, "patience_ns"), 0, LONGEST_PATIENCE_NS);
}

static double bytes_of(const json_t *args, const char *key)
{
    return fmin(fmax(wire_number(args, key), 0), UINT32_MAX);
}

static bool open_link(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    endpoint_close(endpoint);
    struct open_port *nic = &endpoint->nic;
    const json_t *ends = json_object_get(args, "ends");
    if (!path_end_from_json(json_array_get(ends, endpoint->role), &nic->local) ||
        !path_end_from_json(json_array_get(ends, !endpoint->role), &nic->remote)) {
        refuse_arguments("attach", fault);
        return false;
    }
    nic->mtu = (int)number_clamp(wire_integer(args, "mtu"), 0, nic->local.mtu);
    nic->pkey = (int)wire_integer(args, "pkey");
    nic->service_level = (int)wire_integer(args, "service_level");
    nic->traffic_class = (int)wire_integer(args, "traffic_class");
    struct traffic_terms terms = {
        bytes_of(args, "ping_bytes"), bytes_of(args, "ping_bytes_at_most"),
        bytes_of(args, "probe_bytes_at_most"), patience_of(args), wire_flag(args, "yields")};
    if (!open_port_init(nic, fault) ||
        !traffic_watch_open(&endpoint->watch, nic, &terms, endpoint->interrupt, fault) ||
        !open_port_forget_flaps(nic, fault))
        return false;
    start_counter_window(endpoint);
    return true;
}

/* `again` replaces only the probe, so that the counters still show what the last one met. */
static json_t *attach(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    const struct open_port *nic = &endpoint->nic;
    if (wire_flag(args, "again") && endpoint->stage == ENDPOINT_PROBING)
        drop_probe(endpoint);
    else if (!open_link(endpoint, args, fault))
        return NULL;
    struct path_probe_address address = {0};
    if (wire_flag(args, "probe") && !(endpoint->probe = path_probe_new(nic, &address, fault)))
        return NULL;
    return json_pack("{s:i, s:i, s:o, s:o}", "gid_index", nic->local.gid_index, "pkey", nic->pkey,
                     "limits", tuning_device_limits(nic), "probe", wire_probe_to_json(&address));
}

/* What the port went through while the test waited for it is no part of the test. */
static json_t *load(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    bool again = wire_flag(args, "again");
    if (again)
        start_counter_window(endpoint);
    double bits_per_s =
        traffic_watch_look(&endpoint->watch, again, patience_of(args), endpoint->interrupt, fault);
    bool waited = clock_now_ns() - endpoint->counting.started_ns > 3 * WATCH_READ_NS;
    bool idle = bits_per_s <= 0 && fault->code == FAULT_NONE;
    if (idle && (again ? open_port_forget_flaps(&endpoint->nic, fault) : waited))
        start_counter_window(endpoint);
    return json_pack("{s:f, s:s}", "bits_per_s", fmax(bits_per_s, 0), "unseen",
                     endpoint->watch.unseen);
}

static json_t *join(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    struct path_probe_address remote = wire_probe(json_object_get(args, "probe"));
    if (!endpoint->probe)
        return refuse_arguments("join", fault);
    traffic_watch_begin_probe(&endpoint->watch);
    return empty_if(path_probe_connect(endpoint->probe, &remote,
                                       (uint32_t)wire_integer(args, "flow_label"), fault));
}

static json_t *probe(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    struct path_probe_result result;
    int64_t patience_ns = number_max(patience_of(args), 1);
    if (!path_probe_run(endpoint->probe, wire_flag(args, "rate"), patience_ns, endpoint->interrupt,
                        &result, fault))
        return NULL;
    traffic_watch_note_probe(&endpoint->watch, result.bytes_per_s);
    return json_pack("{s:i, s:I, s:f}", "largest_packet", result.largest_packet, "round_trip_ns",
                     result.round_trip_ns, "bytes_per_s", result.bytes_per_s);
}

static json_t *prepare(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    struct request request;
    struct plan plan;
    if (!wire_flag(args, "keep_probe")) /* for a peer that has yet to probe */
        drop_probe(endpoint);
    if (!endpoint_read_request(json_object_get(args, "request"), endpoint->config, &request, fault))
        return NULL;
    if (request.threads != endpoint->threads ||
        !tuning_make_plan(&request, json_object_get(args, "tuning"), endpoint->role, &plan))
        return refuse_arguments("prepare", fault);
    plan.pinned_limit = endpoint->config->limits.pinned_bytes;
    if (!placement_choose(&plan.placement, request.sides[endpoint->role].cpus,
                          endpoint->nic.local.numa_node, fault))
        return NULL;
    /* This thread moves too, so that the queues it allocates are near the NIC. */
    endpoint->moved = plan.placement.moves;
    if (!placement_enter(&plan.placement, 0, fault))
        return NULL;
    endpoint->engine =
        engine_new(&plan, &endpoint->nic, endpoint->live_counts, endpoint->interrupt, fault);
    if (!endpoint->engine)
        return NULL;
    struct engine_address address = engine_address(endpoint->engine);
    return json_pack("{s:o, s:s?, s:b}", "address", wire_address_to_json(&address), "gpu",
                     engine_gpu_name(endpoint->engine), "off_node", plan.placement.off_node);
}

static bool check_port(void *arg, struct fault *fault)
{
    struct endpoint *endpoint = arg;
    if (open_port_check_events(&endpoint->nic, &endpoint->port_fault))
        return traffic_watch_update(&endpoint->watch, endpoint->engine, fault);
    *fault = endpoint->port_fault;
    return false;
}

static json_t *connect_flows(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    struct engine_address remote;
    drop_probe(endpoint);
    traffic_watch_end_probe(&endpoint->watch);
    engine_observe(
        endpoint->engine,
        (struct engine_observer){check_port, endpoint, traffic_watch_period_ns(&endpoint->watch)});
    bool connected = wire_address(json_object_get(args, "address"), &remote) &&
                     engine_connect(endpoint->engine, &remote, fault);
    wire_address_free(&remote);
    return empty_if(connected);
}

static json_t *arm(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    const struct plan *plan = engine_plan(endpoint->engine);
    int64_t size = wire_integer(args, "size");
    int64_t longest_ns = endpoint->config->limits.duration_s * NS_PER_S;
    if (size < plan->smallest_size || size > plan->largest_size)
        return refuse_arguments("arm", fault);
    struct run run = {
        .size = (uint32_t)size,
        .iterations = (uint64_t)number_max(wire_integer(args, "iterations"), 0),
        .warmup_ns = number_clamp(wire_integer(args, "warmup_ns"), 0, longest_ns),
        .duration_ns = number_clamp(wire_integer(args, "duration_ns"), 0, longest_ns),
    };
    if (!engine_arm(endpoint->engine, &run, fault))
        return NULL;
    traffic_watch_begin_run(&endpoint->watch, run.size);
    return json_object();
}

static json_t *posted(const struct endpoint *endpoint)
{
    json_t *counts = json_array();
    for (unsigned worker = 0; worker < endpoint->threads; worker++)
        json_array_append_new(counts,
                              json_integer((json_int_t)engine_posted(endpoint->engine, worker)));
    return json_pack("{s:o}", "posted", counts);
}

static json_t *start(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    (void)args;
    endpoint->unreported = true;
    return engine_start(endpoint->engine, fault) ? posted(endpoint) : NULL;
}

static json_t *stop(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    (void)args;
    return engine_stop(endpoint->engine, fault) ? posted(endpoint) : NULL;
}

static json_t *settle(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    uint64_t *expected = calloc((size_t)endpoint->threads, sizeof *expected);
    if (!expected)
        return NULL;
    bool counts = plan_counts_arrivals(engine_plan(endpoint->engine));
    for (size_t i = 0; counts && i < (size_t)endpoint->threads; i++)
        expected[i] =
            (uint64_t)json_integer_value(json_array_get(json_object_get(args, "posted"), i));
    bool settled = engine_settle(endpoint->engine, expected, fault);
    free(expected);
    endpoint->unreported = !settled;
    if (settled)
        traffic_watch_end_run(&endpoint->watch, endpoint->engine);
    return settled ? report_run(endpoint->engine) : NULL;
}

static json_t *finish_counter_window(struct endpoint *endpoint)
{
    struct counter_window *counting = &endpoint->counting;
    if (!counting->started)
        return json_object();
    json_t *result = counter_window_finish(counting, &endpoint->nic, &endpoint->port_fault);
    json_object_update_new(result, traffic_watch_finish(&endpoint->watch, counting));
    /* A light ping fills no buffer, and TCP needs no lossless class. */
    if (endpoint->engine && engine_plan(endpoint->engine)->transport != TRANSPORT_TCP &&
        endpoint->watch.terms.ping_bytes <= 0)
        counter_window_note_pfc(counting, &endpoint->nic, result);
    return result;
}

/* Ends the workers and reads the port, but leaves the queue pairs to answer the peer. Never fails:
 * what is wrong with this side is part of its result. */
static json_t *cease(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    (void)fault;
    struct fault of_workers = {0};
    json_t *run = NULL;
    int64_t cpu_ns = clock_thread_cpu_ns() - endpoint->earlier_cpu_ns;
    if (endpoint->engine) {
        engine_halt(endpoint->engine, &of_workers);
        traffic_watch_end_run(&endpoint->watch, endpoint->engine);
        run = endpoint->unreported ? report_run(endpoint->engine) : NULL;
        cpu_ns += engine_cpu_ns(endpoint->engine);
    }
    if (!wire_flag(args, "check"))
        traffic_watch_await_counters(&endpoint->watch, endpoint->interrupt);
    if (endpoint->nic.context)
        (wire_flag(args, "check") ? open_port_check
                                  : open_port_check_events)(&endpoint->nic, &endpoint->port_fault);
    json_t *result = finish_counter_window(endpoint);
    json_object_update_new(result, json_pack("{s:o?, s:f, s:[o, o]}", "run", run, "cpu_s",
                                             clock_seconds(cpu_ns), "faults",
                                             wire_fault_to_json(&endpoint->port_fault),
                                             wire_fault_to_json(&of_workers)));
    return result;
}

static json_t *halt(struct endpoint *endpoint, const json_t *args, struct fault *fault)
{
    json_t *result = wire_flag(args, "ceased") ? json_object() : cease(endpoint, args, fault);
    traffic_watch_close(&endpoint->watch, true);
    endpoint_close(endpoint);
    return result;
}

#define FROM(stage) (1U << ENDPOINT_##stage)
#define FROM_ANY (~0U)

static const struct operation {
    const char *name;
    json_t *(*perform)(struct endpoint *endpoint, const json_t *args, struct fault *fault);
    unsigned from;
    enum endpoint_stage to;
    const char *fault_stage;
} operations[] = {
    {"open", port_list, FROM(CLOSED), ENDPOINT_CLOSED, "contact"},
    {"routes", find_routes, FROM(CLOSED), ENDPOINT_CLOSED, "path"},
    {"attach", attach, FROM_ANY, ENDPOINT_ATTACHED, "probe"},
    {"load", load, FROM(ATTACHED), ENDPOINT_ATTACHED, "queue"},
    {"join", join, FROM(ATTACHED), ENDPOINT_PROBING, "probe"},
    {"probe", probe, FROM(PROBING), ENDPOINT_PROBING, "probe"},
    {"prepare", prepare, FROM(ATTACHED) | FROM(PROBING), ENDPOINT_PREPARED, "prepare"},
    {"connect", connect_flows, FROM(PREPARED), ENDPOINT_CONNECTED, "connect"},
    {"arm", arm, FROM(CONNECTED), ENDPOINT_ARMED, "run"},
    {"start", start, FROM(ARMED), ENDPOINT_STARTED, "run"},
    {"stop", stop, FROM(STARTED), ENDPOINT_STARTED, "run"},
    {"settle", settle, FROM(STARTED), ENDPOINT_CONNECTED, "run"},
    {"cease", cease, FROM_ANY, ENDPOINT_FAILED, "run"},
    {"halt", halt, FROM_ANY, ENDPOINT_CLOSED, "run"},
};

/* The initiator may have moved on, and then hears of it only as the side halts. */
static void keep_port_fault(struct endpoint *endpoint, const struct fault *fault)
{
    if (fault->code == FAULT_PORT_DOWN && endpoint->port_fault.code == FAULT_NONE)
        endpoint->port_fault = *fault;
}

json_t *endpoint_perform(struct endpoint *endpoint, const char *op, const json_t *args,
                         struct fault *fault)
{
    const struct operation *operation = operations;
    const struct operation *end = operations + ARRAY_LENGTH(operations);
    while (operation < end && strcmp(operation->name, op) != 0)
        operation++;
    if (operation == end || !(operation->from & 1U << endpoint->stage))
        return refuse_arguments(op, fault);

    if (!endpoint->earlier_cpu_ns)
        endpoint->earlier_cpu_ns = clock_thread_cpu_ns();
    json_t *result = operation->perform(endpoint, args, fault);
    if (result && fault->code == FAULT_NONE) {
        endpoint->stage = operation->to;
        return result;
    }
    json_decref(result);
    fault_call(fault, op, ENOMEM);
    keep_port_fault(endpoint, fault);
    text_copy(fault->stage, sizeof fault->stage, operation->fault_stage);
    endpoint->stage = ENDPOINT_FAILED;
    return NULL;
}

void endpoint_watch(struct endpoint *endpoint, struct fault *fault)
{
    if (endpoint->stage == ENDPOINT_STARTED)
        engine_watch(endpoint->engine, fault);
    keep_port_fault(endpoint, fault);
}
