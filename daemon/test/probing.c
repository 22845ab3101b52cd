#include "test/probing.h"

#include "base/number.h"
#include "base/text.h"
#include "result/document.h"
#include "test/load.h"
#include "test/protocol.h"

#define PATIENCE_NS (3 * NS_PER_S)
#define ROCE_HEADER_BYTES 104

/* For the timeouts, where nothing measured the rate: over TCP or iWARP, and for small round trips.
 * A window grows from there. */
#define ASSUMED_BYTES_PER_S 1.25e6

bool probing_is_possible(const struct driver *driver)
{
    enum fabric fabric = driver->path.ends[ROLE_LOCAL].fabric;
    return driver->request.transport != TRANSPORT_TCP && fabric != FABRIC_IWARP &&
           fabric != FABRIC_EFA;
}

json_t *probing_attach_args(const struct driver *driver)
{
    const struct request *request = &driver->request;
    const struct path_end *ends = driver->path.ends;
    /* Each side may make a ping wait for its turn. A diagnosis does not wait. */
    int64_t patience_ns = driver->winding_up ? 0 : clock_ns(request->timeout_s / 3);
    // clang-format off
    return json_pack("{s:[o, o], s:I, s:I, s:I, s:I, s:b, s:f, s:f, s:f, s:I, s:b}",
        "ends", path_end_to_json(&ends[ROLE_LOCAL]), path_end_to_json(&ends[ROLE_REMOTE]),
        "mtu", request->mtu,
        "pkey", request->pkey,
        "service_level", request->service_level,
        "traffic_class", request->traffic_class,
        "probe", probing_is_possible(driver),
        "ping_bytes", load_of_light_ping(request),
        "ping_bytes_at_most", load_of_light_ping_at_most(request),
        "probe_bytes_at_most", load_of_probe_at_most(request),
        "patience_ns", patience_ns,
        "yields", load_yields(request));
    // clang-format on
}

json_t *probing_join_args(const struct driver *driver, enum role role)
{
    const struct request_list *labels = &driver->request.flow_label;
    return json_pack("{s:O?, s:I}", "probe",
                     json_object_get(driver->attached.results[!role], "probe"), "flow_label",
                     labels->count ? labels->items[0] : 0);
}

json_t *probing_args(const struct driver *driver, bool measure_rate)
{
    /* A short timeout_s must leave time for the diagnosis, also when the sides probe in turn. */
    double share = driver->brisk ? 1.0 / 3 : 1.0 / 2;
    int64_t patience_ns = number_min(PATIENCE_NS, clock_ns(driver->request.timeout_s * share));
    return json_pack("{s:I, s:b}", "patience_ns", patience_ns, "rate", measure_rate);
}

static const char *describe_end(const struct driver *driver, enum role role, char *out, size_t size)
{
    const struct path_end *end = &driver->path.ends[role];
    text_format(out, size, "%s %s", document_host(driver->document, role), end->device);
    if (end->fabric == FABRIC_INFINIBAND)
        text_append(out, size, " (LID %d)", end->lid);
    else
        text_append(out, size, " (%s)", end->ip);
    return out;
}

int64_t probing_largest_packet(const json_t *result)
{
    return wire_integer(result, "largest_packet");
}

bool probing_judge(struct driver *driver, json_t *const results[2])
{
    int64_t largest[2];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        largest[role] = results[role] ? probing_largest_packet(results[role]) : INT64_MAX;
    enum role worse = largest[ROLE_REMOTE] < largest[ROLE_LOCAL] ? ROLE_REMOTE : ROLE_LOCAL;
    if (largest[worse] >= driver->request.mtu)
        return true;
    char from[192];
    char to[192];
    describe_end(driver, worse, from, sizeof from);
    describe_end(driver, !worse, to, sizeof to);
    struct fault *fault = &driver->fault;
    if (largest[worse] < 256)
        return fault_set(fault, FAULT_RDMA_PATH_BLOCKED,
                         "the daemons talk, but no RDMA packet %sgets from %s to %s and back",
                         largest[worse] ? "of 256 bytes " : "", from, to);
    fault_set(fault, FAULT_PATH_MTU,
              "packets of %lld bytes get from %s to %s, but those of %lld do not: the largest MTU "
              "that works is %lld",
              (long long)largest[worse], from, to, 2 * (long long)largest[worse],
              (long long)largest[worse]);
    bool ethernet = driver->path.ends[ROLE_LOCAL].fabric != FABRIC_INFINIBAND;
    return fault_hint(fault,
                      "Raise the MTU of every switch and router on the path to at least %lld, or "
                      "test with \"mtu\": %lld.",
                      (long long)driver->request.mtu + (ethernet ? ROCE_HEADER_BYTES : 0),
                      (long long)largest[worse]);
}

void probing_note_speeds(struct driver *driver, json_t *const results[2])
{
    struct tuning *tuning = &driver->tuning;
    tuning->round_trip_ns = 0;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const json_t *result = results[role];
        double bytes_per_s = wire_number(result, "bytes_per_s");
        tuning->round_trip_ns =
            number_clamp(wire_integer(result, "round_trip_ns"), tuning->round_trip_ns, PATIENCE_NS);
        tuning->bytes_per_s[role == ROLE_LOCAL ? DIRECTION_FORWARD : DIRECTION_REVERSE] =
            bytes_per_s >= 1 ? bytes_per_s : ASSUMED_BYTES_PER_S;
    }
}

static bool join(struct driver *driver, struct rpc_call *call)
{
    return driver_ask_each(driver, "join", probing_join_args(driver, ROLE_LOCAL),
                           probing_join_args(driver, ROLE_REMOTE), call);
}

bool probing_run(struct driver *driver, bool measure_rate)
{
    struct rpc_call call = {0};
    driver->stage = "probe";
    bool passed = !probing_is_possible(driver) ||
                  (join(driver, &call) &&
                   driver_ask_both(driver, "probe", probing_args(driver, measure_rate), &call) &&
                   probing_judge(driver, call.results));
    probing_note_speeds(driver, call.results);
    rpc_call_clear(&call);
    return passed;
}
