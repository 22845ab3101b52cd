/* What an acceptance asks of each of its sweeps. */
#include "accept/internal.h"
#include "result/rules.h"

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
/* One slow ring may be a collapse, which a second ring shows. After that the burn-in runs in pairs,
 * which take other paths and are held to the limits while they run. */
#define MOST_SLOW_RINGS 2

json_t *step_request_limits(const struct acceptance *acceptance, enum stage_name stage)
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
    json_t *inventory = step_request_limits(acceptance, ACCEPT_INVENTORY);
    json_t *own = step_request_limits(acceptance, stage);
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
        step == STEP_BURN_IN ? steps_period_s(acceptance) : steps_test_s(acceptance, step);
    json_t *test = accept_request_test(&acceptance->request,
                                       in_pairs ? TRAFFIC_STREAMS : accept_steps[step].traffic);
    json_object_update_new(test, json_pack("{ss* s{ss ss}}", "kind", accept_steps[step].kind,
                                           "labels", "acceptance", acceptance->id, "stage",
                                           accept_stage_names[accept_steps[step].stage]));
    if (step == STEP_LONG_PINGS)
        json_object_update_new(
            test, json_pack("{sI sf}", "iterations", count_long_ping_trips(acceptance), "timeout_s",
                            LONG_PING_SLACK_S + 5 * acceptance->request.fields.duration_s));
    else if (step != STEP_PINGS)
        json_object_set_new(
            test, "duration_s",
            json_real(in_pairs ? duration_s / acceptance->ring_rounds : duration_s));
    /* These are there to find loss, which SRD would hide. */
    if (step == STEP_LONG_PINGS && steps_has_fabric(acceptance, FABRIC_EFA))
        json_object_set_new(test, "transport", json_string("ud"));
    if (accept_steps[step].traffic == TRAFFIC_COLLECTIVES && !in_pairs)
        json_object_set_new(test, "size_bytes", size_of_operation(acceptance));
    /* A worker that spins would keep a software device from its CPU. */
    if (step == STEP_LATENCY && acceptance->software)
        json_object_set_new(test, "completion", json_string("event"));
    if (step == STEP_VERIFY)
        json_object_update_new(
            test, json_pack("{sb ss*}", "verify", true, "verb",
                            steps_has_fabric(acceptance, FABRIC_IWARP) ? "send" : NULL));
    return test;
}

/* With no leaf known, topology would add a round that may load every uplink at once, and nothing
 * could then tell a shared uplink from a fault. */
static const char *pattern_of(const struct acceptance *acceptance, bool in_pairs)
{
    if (in_pairs || accept_steps[acceptance->step].by_groups)
        return acceptance->knows_leaves ? "topology" : "ring";
    return accept_steps[acceptance->step].pattern;
}

json_t *step_request_body(struct acceptance *acceptance)
{
    const struct accept_request *request = &acceptance->request;
    enum step step = acceptance->step;
    bool in_pairs =
        step == STEP_BURN_IN && (acceptance->slow_rings >= MOST_SLOW_RINGS ||
                                 acceptance->stages[ACCEPT_ALL_TO_ALL].state == STATE_SKIPPED);
    json_t *hosts = json_array();
    for (uint32_t host = 0; host < request->hosts.count; host++) {
        if (accept_steps[step].by_groups ? !steps_is_on(acceptance, host, acceptance->group)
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
