/* Which sweeps an acceptance runs, what it asks of each, and how long they take. */
#include <sys/param.h>

#include "accept/internal.h"
#include "result/rules.h"

/* Starting a sweep, and reading the hosts after it. */
#define SWEEP_S 0.3
/* Connecting a round, and warming it up. */
#define ROUND_S 0.3
/* What each host adds where all pairs meet. */
#define HOST_S 0.03
#define SHORTEST_TEST_S 0.1
#define LONGEST_PERIOD_S 600
/* A period is at least this many bandwidth tests long, so that the pauses between them stay small.
 */
#define TESTS_IN_A_PERIOD 30
/* After a collective its sweep tests each port alone, for at most this long. */
#define ALONE_S 2
/* One operation of a collective takes about this share of duration_s, within these sizes. */
#define OPERATION_SHARE 0.2
#define LEAST_OPERATION_BYTES 0x1p16
#define MOST_OPERATION_BYTES 0x1p30
/* So many tell a loss of 0.3% from chance. */
#define LONG_PING_TRIPS 5000
#define LONG_PING_SLACK_S 6
/* A round trip through five switches can honestly take three times as long as through one. */
#define LATENCY_RATIO_TO_MEDIAN 0.25
#define LATENCY_DROP_RATIO 0.5

const char *const accept_stage_names[ACCEPT_STAGE_COUNT] = {
    "inventory", "ping", "bandwidth", "latency", "verify", "all_to_all", "burn_in"};

/* The pattern topology meets every port and every known uplink in a few rounds, and keeps most
 * links within their leaves. A ring all-reduce loads every port both ways, for any count of hosts.
 */
static const struct {
    enum stage_name stage;
    enum accept_traffic traffic;
    const char *pattern; /* NULL for a ring */
    const char *kind;
    double share; /* of duration_s, for each test */
    bool by_groups;
} steps[STEP_COUNT] = {
    [STEP_INVENTORY] = {ACCEPT_INVENTORY, TRAFFIC_STREAMS, "topology", "bandwidth", 1, false},
    [STEP_PINGS] = {ACCEPT_PING, TRAFFIC_ROUND_TRIPS, "all_pairs", "ping", 0, false},
    [STEP_LONG_PINGS] = {ACCEPT_PING, TRAFFIC_ROUND_TRIPS, NULL, "ping", 0.25, true},
    [STEP_BANDWIDTH] = {ACCEPT_BANDWIDTH, TRAFFIC_STREAMS, NULL, "bandwidth", 1, true},
    [STEP_LATENCY] = {ACCEPT_LATENCY, TRAFFIC_ROUND_TRIPS, NULL, "latency", 0.25, true},
    [STEP_VERIFY] = {ACCEPT_VERIFY, TRAFFIC_STREAMS, NULL, "bandwidth", 0.5, true},
    [STEP_ALL_TO_ALL] = {ACCEPT_ALL_TO_ALL, TRAFFIC_COLLECTIVES, "all_to_all", NULL, 1, false},
    [STEP_BURN_IN] = {ACCEPT_BURN_IN, TRAFFIC_COLLECTIVES, "all_reduce", NULL, 0, false},
};

enum stage_name steps_stage(enum step step)
{
    return steps[MIN(step, STEP_COUNT - 1)].stage;
}

bool steps_measures_time(enum stage_name stage)
{
    return stage == ACCEPT_PING || stage == ACCEPT_LATENCY;
}

static bool has_fabric(const struct acceptance *acceptance, enum fabric fabric)
{
    for (uint32_t port = 0; port < port_matrix_size(&acceptance->matrix); port++)
        if (port_is_active(acceptance, port) &&
            acceptance->matrix.slots[port].facts->fabric == fabric)
            return true;
    return false;
}

static bool runs_collectives(const struct acceptance *acceptance)
{
    return !has_fabric(acceptance, FABRIC_IWARP) && !has_fabric(acceptance, FABRIC_EFA);
}

static void skip(struct stage *stage, const char *why)
{
    stage->state = STATE_SKIPPED;
    text_copy(stage->why, sizeof stage->why, why);
}

void steps_mark_skipped(struct acceptance *acceptance)
{
    if (acceptance->request.fields.burn_in_s <= 0)
        skip(&acceptance->stages[ACCEPT_BURN_IN], "No burn-in was asked for.");
    if (!runs_collectives(acceptance))
        skip(&acceptance->stages[ACCEPT_ALL_TO_ALL], "Collectives do not run on iWARP or EFA.");
}

static bool is_skipped(const struct acceptance *acceptance, enum step step)
{
    return acceptance->stages[steps[step].stage].state == STATE_SKIPPED;
}

/* Groups. A ring over all hosts could miss a rail that only some of them have, so such rails get a
 * ring of their own. */

static bool is_on(const struct acceptance *acceptance, uint32_t host, uint32_t rail)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    return ports_host_takes_part(acceptance, host) &&
           matrix->slots[port_matrix_port(matrix, host, rail)].state != SLOT_EMPTY;
}

static bool have_same_hosts(const struct acceptance *acceptance, uint32_t rail, uint32_t other)
{
    for (uint32_t host = 0; host < acceptance->matrix.host_count; host++)
        if (is_on(acceptance, host, rail) != is_on(acceptance, host, other))
            return false;
    return true;
}

/* The first rail from `rail` on that begins a group, or the count of rails. */
static uint32_t next_group(const struct acceptance *acceptance, uint32_t rail)
{
    for (; rail < acceptance->matrix.rail_count; rail++) {
        uint32_t hosts = 0;
        uint32_t first = 0;
        for (uint32_t host = 0; host < acceptance->matrix.host_count; host++)
            hosts += is_on(acceptance, host, rail);
        while (!have_same_hosts(acceptance, first, rail))
            first++;
        if (hosts > 1 && first == rail)
            break;
    }
    return rail;
}

bool steps_takes_rail(const struct acceptance *acceptance, uint32_t rail)
{
    return !steps[acceptance->step].by_groups ||
           have_same_hosts(acceptance, acceptance->group, rail);
}

static double burn_in_left_s(const struct acceptance *acceptance)
{
    return fmax(acceptance->request.fields.burn_in_s - acceptance->burnt_s, 0);
}

void steps_advance(struct acceptance *acceptance)
{
    uint32_t rails = acceptance->matrix.rail_count;
    if (acceptance->step == STEP_BURN_IN && burn_in_left_s(acceptance) > 0)
        return;
    if (steps[acceptance->step].by_groups &&
        (acceptance->group = next_group(acceptance, acceptance->group + 1)) < rails)
        return;
    acceptance->group = next_group(acceptance, 0);
    acceptance->step_began_ns = clock_now_ns();
    acceptance->step = acceptance->group < rails ? acceptance->step + 1 : STEP_COUNT;
    while (acceptance->step < STEP_COUNT && is_skipped(acceptance, acceptance->step))
        acceptance->step++;
}

/* Times. */

static double whole_period_s(const struct accept_fields *fields)
{
    return fmin(
        fmax(fields->burn_in_s / ACCEPT_MAX_PERIODS, TESTS_IN_A_PERIOD * fields->duration_s),
        LONGEST_PERIOD_S);
}

/* The last takes the rest, so that none is too short to judge. */
double steps_period_s(const struct acceptance *acceptance)
{
    const struct accept_fields *fields = &acceptance->request.fields;
    double left_s = burn_in_left_s(acceptance);
    return left_s < 1.5 * whole_period_s(fields) ? fmax(left_s, fields->duration_s)
                                                 : whole_period_s(fields);
}

static double test_s(const struct acceptance *acceptance, enum step step)
{
    return fmax(steps[step].share * acceptance->request.fields.duration_s, SHORTEST_TEST_S);
}

static uint32_t plain_ring_rounds(const struct acceptance *acceptance)
{
    return acceptance->matrix.host_count > 2 ? 2 + acceptance->matrix.host_count % 2 : 1;
}

void steps_take_plan(struct acceptance *acceptance, const json_t *plan)
{
    json_int_t rounds =
        acceptance->knows_leaves ? json_integer_value(json_object_get(plan, "rounds")) : 0;
    acceptance->ring_rounds = (uint32_t)number_max(rounds, plain_ring_rounds(acceptance));
}

static double alone_s(const struct acceptance *acceptance, double collective_s)
{
    uint32_t rounds = MAX(plain_ring_rounds(acceptance), 2);
    return is_skipped(acceptance, STEP_ALL_TO_ALL)
               ? 0
               : rounds * (ROUND_S + fmin(collective_s, ALONE_S));
}

static double burn_in_estimate_s(const struct acceptance *acceptance, double loaded_s)
{
    double periods = fmax(round(loaded_s / whole_period_s(&acceptance->request.fields)), 1);
    return loaded_s + periods * (SWEEP_S + ROUND_S + alone_s(acceptance, loaded_s / periods));
}

static double step_estimate_s(const struct acceptance *acceptance, enum step step)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    if (is_skipped(acceptance, step))
        return 0;
    if (step == STEP_INVENTORY)
        return (double)(acceptance->started_ms - acceptance->created_ms) / 1000;
    if (step == STEP_BURN_IN)
        return burn_in_estimate_s(acceptance, acceptance->request.fields.burn_in_s);
    double round_s = ROUND_S + test_s(acceptance, step);
    if (!steps[step].by_groups)
        return SWEEP_S + round_s + HOST_S * matrix->host_count +
               (step == STEP_ALL_TO_ALL ? alone_s(acceptance, test_s(acceptance, step)) : 0);
    double total_s = 0;
    for (uint32_t rail = 0; (rail = next_group(acceptance, rail)) < matrix->rail_count; rail++)
        total_s += SWEEP_S + round_s * acceptance->ring_rounds;
    return total_s;
}

double steps_estimate_s(const struct acceptance *acceptance, enum stage_name stage)
{
    double total_s = 0;
    for (enum step step = 0; step < STEP_COUNT; step++)
        total_s += steps[step].stage == stage ? step_estimate_s(acceptance, step) : 0;
    return total_s;
}

/* A step that has overrun is at its retests, and is given one more round. */
double steps_remaining_s(const struct acceptance *acceptance)
{
    enum step step = MIN(acceptance->step, STEP_COUNT - 1);
    int64_t now_ns = clock_now_ns();
    double left_s =
        step_estimate_s(acceptance, step) - clock_seconds(now_ns - acceptance->step_began_ns);
    if (step == STEP_BURN_IN) {
        double running_s =
            acceptance->sweep ? clock_seconds(now_ns - acceptance->sweep_began_ns) : 0;
        left_s = burn_in_estimate_s(acceptance, burn_in_left_s(acceptance)) -
                 fmin(running_s, steps_period_s(acceptance));
    }
    left_s = fmax(left_s, ROUND_S + test_s(acceptance, step));
    while (++step < STEP_COUNT)
        left_s += step_estimate_s(acceptance, step);
    return left_s;
}

/* Requests. */

json_t *steps_limits(const struct acceptance *acceptance, enum stage_name stage)
{
    static const char *const names[ACCEPT_STAGE_COUNT][6] = {
        [ACCEPT_INVENTORY] = {"link_bits_per_s", "active_ports", "mtu", "pcie_width", "firmware"},
        [ACCEPT_BANDWIDTH] = {"min_link_ratio", "min_bits_per_s", "min_ratio_to_median",
                              "max_drop_ratio"},
        [ACCEPT_LATENCY] = {"max_p99_ns"},
        [ACCEPT_ALL_TO_ALL] = {"min_ratio_to_median", "max_drop_ratio"},
        [ACCEPT_BURN_IN] = {"min_link_ratio", "min_bits_per_s", "min_ratio_to_median",
                            "max_damage_per_hour"},
    };
    const struct accept_limits *limits = &acceptance->request.fields.limits;
    json_t *all = fields_to_json(fields_find(accept_fields, "limits")->members, limits);
    json_t *own = json_object();
    for (const char *const *name = names[stage]; *name; name++)
        if (field_is_given(all, *name))
            json_object_set(own, *name, json_object_get(all, *name));
    json_decref(all);
    if (stage == ACCEPT_PING)
        json_object_set_new(own, "max_loss_ratio", json_real(RULES_MAX_LOSS_RATIO));
    if (stage == ACCEPT_LATENCY)
        json_object_set_new(own, "min_ratio_to_median",
                            json_real(acceptance->software ? 0 : LATENCY_RATIO_TO_MEDIAN));
    if (stage == ACCEPT_LATENCY && !acceptance->software && limits->max_drop_ratio >= 0)
        json_object_set_new(own, "max_drop_ratio",
                            json_real(fmax(limits->max_drop_ratio, LATENCY_DROP_RATIO)));
    return own;
}

static void copy_limit(json_t *to, const char *name, const json_t *limits, const char *own_name)
{
    if (json_object_get(limits, own_name))
        json_object_set(to, name, json_object_get(limits, own_name));
}

/* Where a test's own default floor is higher than what the request asks, it is turned off. */
static void add_limits(const struct acceptance *acceptance, json_t *fleet, json_t *test)
{
    const struct accept_request *request = &acceptance->request;
    enum stage_name stage = steps_stage(acceptance->step);
    json_t *baseline = accept_baseline_stage(request->baseline, accept_stage_names[stage]);
    json_t *inventory = steps_limits(acceptance, ACCEPT_INVENTORY);
    json_t *own = steps_limits(acceptance, stage);
    copy_limit(fleet, "link_bits_per_s", inventory, "link_bits_per_s");
    copy_limit(fleet, "active_ports", own, "active_ports");
    copy_limit(fleet, "min_payload_ratio", own, "min_link_ratio");
    copy_limit(fleet, "min_bits_per_s", own, "min_bits_per_s");
    copy_limit(fleet, "min_ratio_to_median", own, "min_ratio_to_median");
    copy_limit(test, "max_p99_ns", own, "max_p99_ns");
    if (baseline && json_object_get(own, "max_drop_ratio")) {
        json_object_set(fleet, "baseline", baseline);
        copy_limit(fleet, "max_drop_ratio", own, "max_drop_ratio");
    }
    if (acceptance->step == STEP_LONG_PINGS || acceptance->step == STEP_VERIFY)
        json_object_set_new(fleet, "min_ratio_to_median", json_integer(0));
    if (!steps_measures_time(stage) &&
        request->fields.limits.min_link_ratio < 1.25 * RULES_MIN_LINK_RATIO)
        json_object_set_new(test, "min_link_ratio", json_integer(0));
    json_decref(inventory);
    json_decref(own);
}

/* As many as fit, by the slowest rail's short pings, which take half a round trip. */
static json_int_t count_long_ping_trips(const struct acceptance *acceptance)
{
    double p50_ns = 1;
    for (uint32_t rail = 0; rail < acceptance->matrix.rail_count; rail++)
        p50_ns = fmax(p50_ns, acceptance->stages[ACCEPT_PING].rails[rail].median);
    double trips = acceptance->request.fields.duration_s * 1e9 / (2 * p50_ns);
    return (json_int_t)fmin(fmax(trips, REQUEST_PING_ITERATIONS), LONG_PING_TRIPS);
}

/* By what the slowest rail carried, since a link rate may mean nothing. Null leaves it to the
 * sweep. */
static json_t *size_of_operation(const struct acceptance *acceptance)
{
    double bits_per_s = NAN;
    for (uint32_t rail = 0; rail < acceptance->matrix.rail_count; rail++)
        if (acceptance->stages[ACCEPT_BANDWIDTH].rails[rail].median > 0)
            bits_per_s = fmin(bits_per_s, acceptance->stages[ACCEPT_BANDWIDTH].rails[rail].median);
    if (isnan(bits_per_s))
        return json_null();
    double bytes = bits_per_s / 8 * OPERATION_SHARE * acceptance->request.fields.duration_s;
    return json_integer((json_int_t)exp2(
        round(log2(fmin(fmax(bytes, LEAST_OPERATION_BYTES), MOST_OPERATION_BYTES)))));
}

static json_t *describe_test(const struct acceptance *acceptance, bool in_pairs)
{
    enum step step = acceptance->step;
    double duration_s =
        step == STEP_BURN_IN ? steps_period_s(acceptance) : test_s(acceptance, step);
    json_t *test =
        accept_request_test(&acceptance->request, in_pairs ? TRAFFIC_STREAMS : steps[step].traffic);
    json_object_update_new(test, json_pack("{ss* s{ss ss}}", "kind", steps[step].kind, "labels",
                                           "acceptance", acceptance->id, "stage",
                                           accept_stage_names[steps[step].stage]));
    if (step == STEP_LONG_PINGS)
        json_object_update_new(
            test, json_pack("{sI sf}", "iterations", count_long_ping_trips(acceptance), "timeout_s",
                            LONG_PING_SLACK_S + 5 * acceptance->request.fields.duration_s));
    else if (step != STEP_PINGS)
        json_object_set_new(
            test, "duration_s",
            json_real(in_pairs ? duration_s / acceptance->ring_rounds : duration_s));
    if (steps[step].traffic == TRAFFIC_COLLECTIVES && !in_pairs)
        json_object_set_new(test, "size_bytes", size_of_operation(acceptance));
    /* A worker that spins would keep a software device from its CPU. */
    if (step == STEP_LATENCY && acceptance->software)
        json_object_set_new(test, "completion", json_string("event"));
    if (step == STEP_VERIFY)
        json_object_update_new(test,
                               json_pack("{sb ss*}", "verify", true, "verb",
                                         has_fabric(acceptance, FABRIC_IWARP) ? "send" : NULL));
    return test;
}

/* With no leaf known, topology would add a round that may load every uplink at once, and nothing
 * could then tell a shared uplink from a fault. */
static const char *pattern_of(const struct acceptance *acceptance, bool in_pairs)
{
    if (in_pairs || steps[acceptance->step].by_groups)
        return acceptance->knows_leaves ? "topology" : "ring";
    return steps[acceptance->step].pattern;
}

json_t *steps_sweep_body(struct acceptance *acceptance)
{
    const struct accept_request *request = &acceptance->request;
    enum step step = acceptance->step;
    bool in_pairs = step == STEP_BURN_IN && is_skipped(acceptance, STEP_ALL_TO_ALL);
    json_t *hosts = json_array();
    for (uint32_t host = 0; host < request->hosts.count; host++) {
        if (steps[step].by_groups ? !is_on(acceptance, host, acceptance->group)
                                  : !ports_host_takes_part(acceptance, host))
            continue;
        acceptance->members[json_array_size(hosts)] = host;
        json_array_append_new(hosts, json_string(request->hosts.names[host]));
    }
    json_t *test = describe_test(acceptance, in_pairs);
    json_t *fleet_limits = json_object();
    json_t *test_limits = json_object();
    add_limits(acceptance, fleet_limits, test_limits);
    if (json_object_size(test_limits) > 0)
        json_object_set(test, "expect", test_limits);
    json_decref(test_limits);
    // clang-format off
    return json_pack("{so ss so so sO* sO* sf ss sb}",
        "hosts", hosts,
        "pattern", pattern_of(acceptance, in_pairs),
        "test", test,
        "expect", fleet_limits,
        "rails", request->rails.count > 0 ? request->fields.rails : NULL,
        "topology", request->fields.topology,
        "lost_host_timeout_s", request->fields.lost_host_timeout_s,
        "keep_tests", "failed",
        "dry_run", step == STEP_INVENTORY);
    // clang-format on
}
