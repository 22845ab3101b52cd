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

bool station_read_request(const json_t *echo, const struct config *config, struct request *request,
                          struct fault *fault)
{
    struct problem problem;
    if (request_parse_echo(echo, config, request, &problem))
        return true;
    bool limit = strcmp(problem.code, "limit_exceeded") == 0;
    return fault_set(fault, limit ? FAULT_LIMIT_EXCEEDED : FAULT_PEER_INCOMPATIBLE, "%s",
                     problem.detail);
}

static void drop_probe(struct station *station)
{
    probe_free(station->probe);
    station->probe = NULL;
}

void station_close(struct station *station)
{
    engine_free(station->engine);
    drop_probe(station);
    meter_discard(&station->meter);
    traffic_watch_close(&station->watch, false);
    link_close(&station->link);
    if (station->moved)
        placement_leave();
    station->moved = false;
    station->engine = NULL;
    station->unreported = false;
    station->port_fault = (struct fault){0};
    station->stage = STATION_CLOSED;
}

static json_t *offer(struct station *station, const json_t *args, struct fault *fault)
{
    (void)args, (void)fault;
    return json_pack("{s:o}", "offer",
                     (station->streams ? path_offer_with_rates : path_offer)(station->config));
}

static json_t *find_routes(struct station *station, const json_t *args, struct fault *fault)
{
    (void)station, (void)fault;
    return json_pack("{s:o}", "routes", peer_routes_answer(args, routes_ask));
}

static void start_meter(struct station *station)
{
    meter_start(&station->meter, &station->link);
    traffic_watch_mark(&station->watch, &station->meter);
}

static int64_t patience_of(const json_t *args)
{
    return number_clamp(wire_integer(args, "patience_ns"), 0, LONGEST_PATIENCE_NS);
}

static double bytes_of(const json_t *args, const char *key)
{
    return fmin(fmax(wire_number(args, key), 0), UINT32_MAX);
}

static bool open_link(struct station *station, const json_t *args, struct fault *fault)
{
    station_close(station);
    struct link *link = &station->link;
    const json_t *ends = json_object_get(args, "ends");
    if (!path_endpoint_from_json(json_array_get(ends, station->role), &link->local) ||
        !path_endpoint_from_json(json_array_get(ends, !station->role), &link->remote)) {
        refuse_arguments("attach", fault);
        return false;
    }
    link->mtu = (int)number_clamp(wire_integer(args, "mtu"), 0, link->local.mtu);
    link->pkey = (int)wire_integer(args, "pkey");
    link->service_level = (int)wire_integer(args, "service_level");
    link->traffic_class = (int)wire_integer(args, "traffic_class");
    struct traffic_terms terms = {
        bytes_of(args, "ping_bytes"), bytes_of(args, "ping_bytes_at_most"),
        bytes_of(args, "probe_bytes_at_most"), patience_of(args), wire_flag(args, "yields")};
    if (!link_open(link, fault) ||
        !traffic_watch_open(&station->watch, link, &terms, station->interrupt, fault) ||
        !link_forget_flaps(link, fault))
        return false;
    start_meter(station);
    return true;
}

/* `again` replaces only the probe, so that the counters still show what the last one met. */
static json_t *attach(struct station *station, const json_t *args, struct fault *fault)
{
    const struct link *link = &station->link;
    if (wire_flag(args, "again") && station->stage == STATION_PROBING)
        drop_probe(station);
    else if (!open_link(station, args, fault))
        return NULL;
    struct probe_address address = {0};
    if (wire_flag(args, "probe") && !(station->probe = probe_new(link, &address, fault)))
        return NULL;
    return json_pack("{s:i, s:i, s:o, s:o}", "gid_index", link->local.gid_index, "pkey", link->pkey,
                     "limits", tuning_device_limits(link), "probe", wire_probe_to_json(&address));
}

/* What the port went through while the test waited for it is no part of the test. */
static json_t *load(struct station *station, const json_t *args, struct fault *fault)
{
    bool again = wire_flag(args, "again");
    if (again)
        start_meter(station);
    double bits_per_s =
        traffic_watch_look(&station->watch, again, patience_of(args), station->interrupt, fault);
    bool waited = clock_now_ns() - station->meter.started_ns > 3 * WATCH_READ_NS;
    bool idle = bits_per_s <= 0 && fault->code == FAULT_NONE;
    if (idle && (again ? link_forget_flaps(&station->link, fault) : waited))
        start_meter(station);
    return json_pack("{s:f, s:s}", "bits_per_s", fmax(bits_per_s, 0), "unseen",
                     station->watch.unseen);
}

static json_t *join(struct station *station, const json_t *args, struct fault *fault)
{
    struct probe_address remote = wire_probe(json_object_get(args, "probe"));
    if (!station->probe)
        return refuse_arguments("join", fault);
    traffic_watch_begin_probe(&station->watch);
    return empty_if(
        probe_connect(station->probe, &remote, (uint32_t)wire_integer(args, "flow_label"), fault));
}

static json_t *probe(struct station *station, const json_t *args, struct fault *fault)
{
    struct probe_result result;
    int64_t patience_ns = number_max(patience_of(args), 1);
    if (!probe_run(station->probe, wire_flag(args, "rate"), patience_ns, station->interrupt,
                   &result, fault))
        return NULL;
    traffic_watch_note_probe(&station->watch, result.bytes_per_s);
    return json_pack("{s:i, s:I, s:f}", "largest_packet", result.largest_packet, "round_trip_ns",
                     result.round_trip_ns, "bytes_per_s", result.bytes_per_s);
}

static json_t *prepare(struct station *station, const json_t *args, struct fault *fault)
{
    struct request request;
    struct plan plan;
    if (!wire_flag(args, "keep_probe")) /* for a peer that has yet to probe */
        drop_probe(station);
    if (!station_read_request(json_object_get(args, "request"), station->config, &request, fault))
        return NULL;
    if (request.threads != station->threads ||
        !tuning_make_plan(&request, json_object_get(args, "tuning"), station->role, &plan))
        return refuse_arguments("prepare", fault);
    plan.pinned_limit = station->config->limits.pinned_bytes;
    if (!placement_choose(&plan.placement, request.sides[station->role].cpus,
                          station->link.local.numa_node, fault))
        return NULL;
    /* This thread moves too, so that the queues it allocates are near the NIC. */
    station->moved = plan.placement.moves;
    if (!placement_enter(&plan.placement, 0, fault))
        return NULL;
    station->engine = engine_new(&plan, &station->link, station->gauges, station->interrupt, fault);
    if (!station->engine)
        return NULL;
    struct engine_address address = engine_address(station->engine);
    return json_pack("{s:o, s:s?, s:b}", "address", wire_address_to_json(&address), "gpu",
                     engine_gpu_name(station->engine), "off_node", plan.placement.off_node);
}

static bool check_port(void *arg, struct fault *fault)
{
    struct station *station = arg;
    if (link_check_events(&station->link, &station->port_fault))
        return traffic_watch_update(&station->watch, station->engine, fault);
    *fault = station->port_fault;
    return false;
}

static json_t *connect_flows(struct station *station, const json_t *args, struct fault *fault)
{
    struct engine_address remote;
    drop_probe(station);
    traffic_watch_end_probe(&station->watch);
    engine_observe(
        station->engine,
        (struct engine_observer){check_port, station, traffic_watch_period_ns(&station->watch)});
    bool connected = wire_address(json_object_get(args, "address"), &remote) &&
                     engine_connect(station->engine, &remote, fault);
    wire_address_free(&remote);
    return empty_if(connected);
}

static json_t *arm(struct station *station, const json_t *args, struct fault *fault)
{
    const struct plan *plan = engine_plan(station->engine);
    int64_t size = wire_integer(args, "size");
    int64_t longest_ns = station->config->limits.duration_s * NS_PER_S;
    if (size < plan->smallest_size || size > plan->largest_size)
        return refuse_arguments("arm", fault);
    struct run run = {
        .size = (uint32_t)size,
        .iterations = (uint64_t)number_max(wire_integer(args, "iterations"), 0),
        .warmup_ns = number_clamp(wire_integer(args, "warmup_ns"), 0, longest_ns),
        .duration_ns = number_clamp(wire_integer(args, "duration_ns"), 0, longest_ns),
    };
    if (!engine_arm(station->engine, &run, fault))
        return NULL;
    traffic_watch_begin_run(&station->watch, run.size);
    return json_object();
}

static json_t *posted(const struct station *station)
{
    json_t *counts = json_array();
    for (unsigned worker = 0; worker < station->threads; worker++)
        json_array_append_new(counts,
                              json_integer((json_int_t)engine_posted(station->engine, worker)));
    return json_pack("{s:o}", "posted", counts);
}

static json_t *start(struct station *station, const json_t *args, struct fault *fault)
{
    (void)args;
    station->unreported = true;
    return engine_start(station->engine, fault) ? posted(station) : NULL;
}

static json_t *stop(struct station *station, const json_t *args, struct fault *fault)
{
    (void)args;
    return engine_stop(station->engine, fault) ? posted(station) : NULL;
}

static json_t *settle(struct station *station, const json_t *args, struct fault *fault)
{
    uint64_t *expected = calloc((size_t)station->threads, sizeof *expected);
    if (!expected)
        return NULL;
    bool counts = plan_counts_arrivals(engine_plan(station->engine));
    for (size_t i = 0; counts && i < (size_t)station->threads; i++)
        expected[i] =
            (uint64_t)json_integer_value(json_array_get(json_object_get(args, "posted"), i));
    bool settled = engine_settle(station->engine, expected, fault);
    free(expected);
    station->unreported = !settled;
    if (settled)
        traffic_watch_end_run(&station->watch, station->engine);
    return settled ? report_run(station->engine) : NULL;
}

static json_t *finish_meter(struct station *station)
{
    struct meter *meter = &station->meter;
    if (!meter->started)
        return json_object();
    json_t *result = meter_finish(meter, &station->link, &station->port_fault);
    json_object_update_new(result, traffic_watch_finish(&station->watch, meter));
    /* A light ping fills no buffer, and TCP needs no lossless class. */
    if (station->engine && engine_plan(station->engine)->transport != TRANSPORT_TCP &&
        station->watch.terms.ping_bytes <= 0)
        meter_note_pfc(meter, &station->link, result);
    return result;
}

/* Ends the workers and reads the port, but leaves the queue pairs to answer the peer. Never fails:
 * what is wrong with this side is part of its result. */
static json_t *cease(struct station *station, const json_t *args, struct fault *fault)
{
    (void)fault;
    struct fault of_workers = {0};
    json_t *run = NULL;
    int64_t cpu_ns = clock_thread_cpu_ns() - station->earlier_cpu_ns;
    if (station->engine) {
        engine_halt(station->engine, &of_workers);
        traffic_watch_end_run(&station->watch, station->engine);
        run = station->unreported ? report_run(station->engine) : NULL;
        cpu_ns += engine_cpu_ns(station->engine);
    }
    if (!wire_flag(args, "check"))
        traffic_watch_await_counters(&station->watch, station->interrupt);
    if (station->link.context)
        (wire_flag(args, "check") ? link_check : link_check_events)(&station->link,
                                                                    &station->port_fault);
    json_t *result = finish_meter(station);
    json_object_update_new(result, json_pack("{s:o?, s:f, s:[o, o]}", "run", run, "cpu_s",
                                             clock_seconds(cpu_ns), "faults",
                                             wire_fault_to_json(&station->port_fault),
                                             wire_fault_to_json(&of_workers)));
    return result;
}

static json_t *halt(struct station *station, const json_t *args, struct fault *fault)
{
    json_t *result = wire_flag(args, "ceased") ? json_object() : cease(station, args, fault);
    traffic_watch_close(&station->watch, true);
    station_close(station);
    return result;
}

#define FROM(stage) (1U << STATION_##stage)
#define FROM_ANY (~0U)

static const struct operation {
    const char *name;
    json_t *(*perform)(struct station *station, const json_t *args, struct fault *fault);
    unsigned from;
    enum station_stage to;
    const char *fault_stage;
} operations[] = {
    {"open", offer, FROM(CLOSED), STATION_CLOSED, "contact"},
    {"routes", find_routes, FROM(CLOSED), STATION_CLOSED, "path"},
    {"attach", attach, FROM_ANY, STATION_ATTACHED, "probe"},
    {"load", load, FROM(ATTACHED), STATION_ATTACHED, "queue"},
    {"join", join, FROM(ATTACHED), STATION_PROBING, "probe"},
    {"probe", probe, FROM(PROBING), STATION_PROBING, "probe"},
    {"prepare", prepare, FROM(ATTACHED) | FROM(PROBING), STATION_PREPARED, "prepare"},
    {"connect", connect_flows, FROM(PREPARED), STATION_CONNECTED, "connect"},
    {"arm", arm, FROM(CONNECTED), STATION_ARMED, "run"},
    {"start", start, FROM(ARMED), STATION_STARTED, "run"},
    {"stop", stop, FROM(STARTED), STATION_STARTED, "run"},
    {"settle", settle, FROM(STARTED), STATION_CONNECTED, "run"},
    {"cease", cease, FROM_ANY, STATION_FAILED, "run"},
    {"halt", halt, FROM_ANY, STATION_CLOSED, "run"},
};

/* The initiator may have moved on, and then hears of it only as the side halts. */
static void keep_port_fault(struct station *station, const struct fault *fault)
{
    if (fault->code == FAULT_PORT_DOWN && station->port_fault.code == FAULT_NONE)
        station->port_fault = *fault;
}

json_t *station_perform(struct station *station, const char *op, const json_t *args,
                        struct fault *fault)
{
    const struct operation *operation = operations;
    const struct operation *end = operations + ARRAY_LENGTH(operations);
    while (operation < end && strcmp(operation->name, op) != 0)
        operation++;
    if (operation == end || !(operation->from & 1U << station->stage))
        return refuse_arguments(op, fault);

    if (!station->earlier_cpu_ns)
        station->earlier_cpu_ns = clock_thread_cpu_ns();
    json_t *result = operation->perform(station, args, fault);
    if (result && fault->code == FAULT_NONE) {
        station->stage = operation->to;
        return result;
    }
    json_decref(result);
    fault_call(fault, op, ENOMEM);
    keep_port_fault(station, fault);
    text_copy(fault->stage, sizeof fault->stage, operation->fault_stage);
    station->stage = STATION_FAILED;
    return NULL;
}

void station_watch(struct station *station, struct fault *fault)
{
    if (station->stage == STATION_STARTED)
        engine_watch(station->engine, fault);
    keep_port_fault(station, fault);
}
