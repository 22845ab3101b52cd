#include "control/station.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "control/path.h"
#include "control/report.h"
#include "control/tuning.h"
#include "control/wire.h"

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
    link_close(&station->link);
    if (station->moved)
        placement_leave();
    station->moved = false;
    station->engine = NULL;
    station->unreported = false;
    station->stage = STATION_CLOSED;
}

static json_t *offer(struct station *station, const json_t *args, struct fault *fault)
{
    (void)args, (void)fault;
    return json_pack("{s:o}", "offer",
                     (station->streams ? path_offer_with_rates : path_offer)(station->config));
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
    if (!link_open(link, fault))
        return false;
    meter_start(&station->meter, link);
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

static json_t *load(struct station *station, const json_t *args, struct fault *fault)
{
    bool again = wire_flag(args, "again");
    if (again)
        meter_start(&station->meter, &station->link);
    double bits_per_s = meter_load(&station->link, again, station->interrupt, fault);
    return json_pack("{s:o}", "bits_per_s", wire_real(bits_per_s < 0 ? NAN : bits_per_s));
}

static json_t *join(struct station *station, const json_t *args, struct fault *fault)
{
    struct probe_address remote = wire_probe(json_object_get(args, "probe"));
    if (!station->probe)
        return refuse_arguments("join", fault);
    return empty_if(
        probe_connect(station->probe, &remote, (uint32_t)wire_integer(args, "flow_label"), fault));
}

static json_t *probe(struct station *station, const json_t *args, struct fault *fault)
{
    struct probe_result result;
    int64_t patience_ns = number_clamp(wire_integer(args, "patience_ns"), 1, LONGEST_PATIENCE_NS);
    if (!probe_run(station->probe, wire_flag(args, "rate"), patience_ns, station->interrupt,
                   &result, fault))
        return NULL;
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

static json_t *connect_flows(struct station *station, const json_t *args, struct fault *fault)
{
    struct engine_address remote;
    drop_probe(station);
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
    return empty_if(engine_arm(station->engine, &run, fault));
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
    return settled ? report_run(station->engine) : NULL;
}

/* Never fails: what is wrong with this side is part of its result. */
static json_t *halt(struct station *station, const json_t *args, struct fault *fault)
{
    (void)fault;
    struct fault of_port = {0};
    struct fault of_workers = {0};
    json_t *run = NULL;
    int64_t cpu_ns = clock_thread_cpu_ns() - station->earlier_cpu_ns;
    if (station->engine) {
        engine_halt(station->engine, &of_workers);
        run = station->unreported ? report_run(station->engine) : NULL;
        cpu_ns += engine_cpu_ns(station->engine);
    }
    if (station->link.context && wire_flag(args, "check"))
        link_check(&station->link, &of_port);
    json_t *result = meter_finish(&station->meter, &station->link);
    json_object_update_new(
        result, json_pack("{s:o?, s:f, s:[o, o]}", "run", run, "cpu_s", clock_seconds(cpu_ns),
                          "faults", wire_fault_to_json(&of_port), wire_fault_to_json(&of_workers)));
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
    {"halt", halt, FROM_ANY, STATION_CLOSED, "run"},
};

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
    text_copy(fault->stage, sizeof fault->stage, operation->fault_stage);
    station->stage = STATION_FAILED;
    return NULL;
}

void station_watch(struct station *station, struct fault *fault)
{
    if (station->stage == STATION_STARTED)
        engine_watch(station->engine, fault);
}
