/* A sweep's figures as JSON: its summary, its checks of whole rails, and a dry run's plan. */
#include <stdlib.h>

#include "base/units.h"
#include "base/wire_values.h"
#include "localize/rail_pairs.h"
#include "localize/slow_rails.h"
#include "sweep/collective_links.h"
#include "sweep/congestion.h"
#include "sweep/internal.h"

/* What a round takes besides its traffic; see docs/performance.md. */
#define ROUND_SETUP_S 0.1
#define MAX_PLANNED_PAIRS 10000

static json_t *describe_tally(const struct link_tally *tally)
{
    return json_pack("{sI sI sI sI}", "links", (json_int_t)link_tally_total(tally), "passed",
                     (json_int_t)tally->counts[VERDICT_PASS], "failed",
                     (json_int_t)tally->counts[VERDICT_FAIL], "inconclusive",
                     (json_int_t)tally->counts[VERDICT_INCONCLUSIVE]);
}

static json_t *name_rail_pair(const struct port_matrix *matrix, uint32_t rail_pair)
{
    return json_pack("{ss ss}", "rail", matrix->rails[rail_pair / matrix->rail_count].name,
                     "to_rail", matrix->rails[rail_pair % matrix->rail_count].name);
}

static struct link_tally tally_of_rail_pair(const struct sweep *sweep, uint32_t rail_pair)
{
    struct link_tally tally = sweep->planner->rail_pairs[rail_pair].tally;
    uint64_t planned = planner_planned_links_on(sweep->planner, rail_pair);
    if (!sweep->request.fields.dry_run && planned > link_tally_total(&tally))
        tally.counts[VERDICT_INCONCLUSIVE] += planned - link_tally_total(&tally);
    return tally;
}

struct link_tally summary_tally(const struct sweep *sweep)
{
    struct link_tally sum = {0};
    for (uint32_t rail_pair = 0; rail_pair < port_matrix_rail_pair_count(&sweep->matrix);
         rail_pair++) {
        struct link_tally tally = tally_of_rail_pair(sweep, rail_pair);
        for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
            sum.counts[verdict] += tally.counts[verdict];
    }
    return sum;
}

static json_t *describe_rail_pairs(const struct sweep *sweep)
{
    const struct planner *planner = sweep->planner;
    json_t *entries = json_array();
    for (uint32_t i = 0; i < port_matrix_rail_pair_count(planner->matrix); i++) {
        const struct rail_pair *rail_pair = &planner->rail_pairs[i];
        struct link_tally tally = tally_of_rail_pair(sweep, i);
        if (link_tally_total(&tally) == 0)
            continue;
        json_t *entry = name_rail_pair(planner->matrix, i);
        json_object_update_new(entry, describe_tally(&tally));
        double link_bits_per_s = rail_pairs_link_rate(planner->matrix, i);
        bool has_ratio = link_bits_per_s > 0 && !planner->spec.judging.round_trip;
        double carried = planner->spec.judging.shared ? rail_pair->peak_total : rail_pair->median;
        // clang-format off
        json_object_update_new(entry, json_pack("{so so so so so so so}",
            "median", figure_or_null(rail_pair->median),
            "min", figure_or_null(rail_pair->min),
            "max", figure_or_null(rail_pair->max),
            "reference", figure_or_null(rail_pair->reference),
            "best_quarter", figure_or_null(rail_pair->best_quarter),
            "link_bits_per_s", figure_or_null(link_bits_per_s),
            "link_ratio", figure_or_null(has_ratio ? carried / link_bits_per_s : 0)));
        // clang-format on
        json_array_append_new(entries, entry);
    }
    return entries;
}

static json_t *describe_overlap(const struct round_load *load)
{
    if (load->rounds == 0)
        return json_null();
    return json_pack("{sf sf}", "min", load->least_overlap, "mean",
                     load->overlap_sum / load->rounds);
}

static json_int_t count_lost_hosts(const struct planner *planner)
{
    json_int_t count = 0;
    for (uint32_t host = 0; host < planner->matrix->host_count; host++)
        count += host_health_fault(schedule_health(planner->schedule), host) != FAULT_NONE;
    return count;
}

static json_t *describe_coverage(const struct sweep *sweep, uint32_t ports_covered,
                                 struct uplink_coverage uplinks)
{
    json_int_t ports = 0;
    for (uint32_t port = 0; port < port_matrix_size(&sweep->matrix); port++)
        ports += sweep->matrix.slots[port].state != SLOT_EMPTY;
    // clang-format off
    return json_pack("{sI sI so so}",
        "ports", ports,
        "ports_covered", (json_int_t)ports_covered,
        "uplinks", uplinks.known ? json_integer(uplinks.known) : json_null(),
        "uplinks_covered", uplinks.known ? json_integer(uplinks.covered) : json_null());
    // clang-format on
}

/* Until the planner has concluded, its count is only the plan's. */
static json_t *describe_measured_coverage(const struct sweep *sweep)
{
    struct uplink_coverage uplinks = sweep->planner->coverage;
    if (sweep->stage < STAGE_CONCLUDE || sweep->request.fields.dry_run)
        uplinks = (struct uplink_coverage){.known = sweep->planned_coverage.known};
    return describe_coverage(sweep, link_writer_measured_ports(sweep->writer), uplinks);
}

static json_t *describe_leaves(const struct sweep *sweep)
{
    uint32_t count = 0;
    const struct leaf_figures *figures = leaf_load_figures(sweep->leaf_load, &count);
    json_t *leaves = json_array();
    for (uint32_t i = 0; i < count; i++) {
        const struct leaf_figures *leaf = &figures[i];
        // clang-format off
        if (leaf->ports > 0)
            json_array_append_new(leaves, json_pack("{ss ss sI sI so so so so}",
                "switch", sweep->leaves->map->switches[i].name,
                "rail", sweep->matrix.rails[leaf->rail].name,
                "ports", (json_int_t)leaf->ports,
                "loaded_ports", (json_int_t)leaf->loaded_ports,
                "within_bits_per_s", figure_or_null(leaf->within),
                "out_bits_per_s", figure_or_null(leaf->carried[WAY_SEND]),
                "in_bits_per_s", figure_or_null(leaf->carried[WAY_RECEIVE]),
                "oversubscription", figure_or_null(leaf->oversubscription)));
        // clang-format on
    }
    return leaves;
}

json_t *summary_build(const struct sweep *sweep)
{
    const struct planner *planner = sweep->planner;
    struct link_tally tally = summary_tally(sweep);
    json_t *summary = describe_tally(&tally);
    // clang-format off
    json_object_update_new(summary, json_pack("{sI sI sI sI sI sf ss so so so so so?}",
        "suspects", (json_int_t)planner->suspects.count + (json_int_t)planner->suspects.left_out,
        "hosts", (json_int_t)sweep->matrix.host_count,
        "hosts_lost", count_lost_hosts(planner),
        "rounds", (json_int_t)planner->round_number,
        "retests", (json_int_t)planner->retests,
        "duration_s", clock_seconds(clock_now_ns() - sweep->started_ns),
        "metric", sweep_request_metric(&sweep->request),
        "overlap_ratio", describe_overlap(&sweep->load),
        "peak_total_bits_per_s", figure_or_null(sweep->load.peak_bits_per_s),
        "coverage", describe_measured_coverage(sweep),
        "rails", describe_rail_pairs(sweep),
        "incast", json_copy(sweep->load.incast)));
    // clang-format on
    sweep_congestion_describe(sweep, summary);
    if (sweep->request.test.load.on)
        json_object_set_new(summary, "loaded_latency", link_writer_loaded_latency(sweep->writer));
    if (sweep->leaf_load)
        json_object_set_new(summary, "leaves", describe_leaves(sweep));
    if (sweep->collective)
        json_object_set_new(summary, "collectives",
                            collective_figures_to_json(collective_run_figures(sweep->collective),
                                                       &sweep->matrix, sweep->writer));
    if (sweep->unplaced > 0)
        json_object_set_new(summary, "not_repeated", json_integer((json_int_t)sweep->unplaced));
    return summary;
}

struct rail_checks {
    const struct planner *planner;
    json_t *rows;
    enum verdict worst;
};

static void add_check(struct rail_checks *checks, uint32_t index, const char *name, double limit,
                      double measured, enum verdict verdict)
{
    const struct planner *planner = checks->planner;
    const struct rail_pair *rail_pair = &planner->rail_pairs[index];
    json_t *check = name_rail_pair(planner->matrix, index);
    // clang-format off
    json_object_update_new(check, json_pack("{ss sf so so so ss}",
        "name", name,
        "limit", limit,
        "measured", wire_real(measured),
        "baseline", figure_or_null(rail_pair->baseline),
        "median", figure_or_null(rail_pair->median),
        "verdict", verdict_name(verdict)));
    // clang-format on
    json_array_append_new(checks->rows, check);
    checks->worst = verdict_worse(checks->worst, verdict);
}

static void check_baseline(struct rail_checks *checks, uint32_t index)
{
    const struct rail_pair *rail_pair = &checks->planner->rail_pairs[index];
    const struct judge_rules *rules = &checks->planner->spec.judging;
    double kept = 1 - rules->max_drop_ratio;
    double limit = rules->round_trip ? rail_pair->baseline / kept : rail_pair->baseline * kept;
    if (rail_pair->median <= 0 || rail_pair->baseline <= 0)
        add_check(checks, index, "max_drop_ratio", rules->max_drop_ratio, NAN,
                  VERDICT_INCONCLUSIVE);
    else
        add_check(checks, index, "max_drop_ratio", rules->max_drop_ratio,
                  1 - judge_ratio(rules, rail_pair->median, rail_pair->baseline),
                  slow_rails_verdict(rules, rail_pair, limit));
}

static void check_floor(struct rail_checks *checks, uint32_t index)
{
    const struct rail_pair *rail_pair = &checks->planner->rail_pairs[index];
    double rate = rail_pairs_link_rate(checks->planner->matrix, index);
    if (rail_pair->floor > 0 && rail_pair->unshared_median > 0)
        add_check(checks, index, "min_link_ratio", rail_pair->floor / rate,
                  rail_pair->unshared_median / rate,
                  slow_rails_floor_verdict(&checks->planner->spec.judging, rail_pair));
}

static void check_beside_rails(struct rail_checks *checks, uint32_t index)
{
    const struct rail_pair *rail_pair = &checks->planner->rail_pairs[index];
    const struct judge_rules *rules = &checks->planner->spec.judging;
    double best = rail_pair->best_other_rail;
    if (best > 0)
        add_check(checks, index, "min_ratio_to_rails", rules->min_ratio_to_rails,
                  rail_pair->median / best,
                  slow_rails_verdict(rules, rail_pair, rules->min_ratio_to_rails * best));
}

/* Links that stall in turn are each fast while they send, so only the bus bandwidth shows it. */
static void check_bus(struct rail_checks *checks, const struct sweep *sweep, uint32_t rail)
{
    double limit = collective_links_floor(&sweep->request, sweep->matrix.rails[rail].bits_per_s);
    double bus = collective_figures_bus_bits_per_s(collective_run_figures(sweep->collective), rail);
    char texts[2][UNITS_TEXT_BYTES];
    if (limit <= 0 || bus <= 0)
        return;
    add_check(checks, port_matrix_rail_pair(&sweep->matrix, rail, rail), "min_bus_bits_per_s",
              limit, bus, bus < limit ? VERDICT_FAIL : VERDICT_PASS);
    json_object_set_new(json_array_get(checks->rows, json_array_size(checks->rows) - 1), "detail",
                        json_sprintf("The bus bandwidth was %s, and at least %s was expected.",
                                     units_format(bus, UNIT_BITS_PER_S, texts[0]),
                                     units_format(limit, UNIT_BITS_PER_S, texts[1])));
}

json_t *summary_checks(const struct sweep *sweep, enum verdict *worst)
{
    const struct planner *planner = sweep->planner;
    uint32_t count = port_matrix_rail_pair_count(&sweep->matrix);
    struct rail_checks checks = {planner, json_array(), VERDICT_PASS};
    for (uint32_t i = 0; sweep->request.fields.expect.baseline && i < count; i++)
        if (link_tally_total(&planner->rail_pairs[i].tally) > 0)
            check_baseline(&checks, i);
    for (uint32_t i = 0; i < count; i++) {
        check_floor(&checks, i);
        check_beside_rails(&checks, i);
    }
    for (uint32_t rail = 0; sweep->collective && rail < sweep->matrix.rail_count; rail++)
        check_bus(&checks, sweep, rail);
    *worst = verdict_worse(checks.worst, sweep_congestion_check(sweep, checks.rows));
    return checks.rows;
}

/* The first rounds of the pattern, as pairs of hosts. */
static json_t *describe_pairings(const struct sweep *sweep)
{
    const struct pattern *pattern = schedule_pattern(sweep->planner->schedule);
    char *const *names = sweep->request.hosts.names;
    bool has_order = !sweep->earlier.id[0] && sweep->request.fields.pattern != PATTERN_ALL_TO_ALL;
    struct pair *pairs = !has_order ? NULL : calloc(sweep->matrix.host_count, sizeof *pairs);
    json_t *rounds = json_array();
    size_t listed = 0;
    for (uint32_t round = 0;
         pairs && round < pattern_round_count(pattern) && listed < MAX_PLANNED_PAIRS; round++) {
        size_t count = pattern_round(pattern, round, pairs);
        json_t *list = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(
                list, json_pack("[ss]", names[pairs[i].ends[0]], names[pairs[i].ends[1]]));
        json_array_append_new(rounds, list);
        listed += count;
    }
    free(pairs);
    return rounds;
}

static uint64_t active_rails(const struct port_matrix *matrix, uint32_t host)
{
    uint64_t rails = 0;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        if (matrix->slots[port_matrix_port(matrix, host, rail)].state == SLOT_ACTIVE)
            rails |= UINT64_C(1) << rail;
    return rails;
}

/* `active` and `covered` have a bit for each rail of each host. */
static void cover_by_pattern(const struct sweep *sweep, const uint64_t *active, uint64_t *covered)
{
    const struct pattern *pattern = schedule_pattern(sweep->planner->schedule);
    bool cross_rails = sweep->request.spec.schedule.cross_rails;
    struct pair *pairs = calloc(sweep->matrix.host_count, sizeof *pairs);
    for (uint32_t round = 0; pairs && round < pattern_round_count(pattern); round++)
        for (size_t i = pattern_round(pattern, round, pairs); i-- > 0;)
            for (int end = 0; end < 2; end++) {
                uint64_t theirs = active[pairs[i].ends[!end]];
                if (pattern_is_bystander(&sweep->request.spec.schedule.pattern, pairs[i].ends[end]))
                    continue;
                covered[pairs[i].ends[end]] |= cross_rails && theirs ? UINT64_MAX : theirs;
            }
    free(pairs);
}

/* The active ports that are to meet another. */
static uint32_t count_planned_ports(const struct sweep *sweep)
{
    const struct port_matrix *matrix = &sweep->matrix;
    uint64_t *active = calloc(2 * (size_t)matrix->host_count, sizeof *active);
    if (!active)
        return 0;
    uint64_t *covered = active + matrix->host_count;
    for (uint32_t host = 0; host < matrix->host_count; host++)
        active[host] = active_rails(matrix, host);
    if (!sweep->only)
        cover_by_pattern(sweep, active, covered);
    for (size_t i = 0; sweep->only && i < 2 * sweep->request.spec.schedule.only_count; i++) {
        const uint32_t *ends = sweep->only[i / 2].ends;
        if (matrix->slots[ends[1 - i % 2]].state == SLOT_ACTIVE)
            covered[port_matrix_host_of(matrix, ends[i % 2])] |=
                UINT64_C(1) << port_matrix_rail_of(matrix, ends[i % 2]);
    }
    uint32_t count = 0;
    for (uint32_t host = 0; host < matrix->host_count; host++)
        count += (uint32_t)__builtin_popcountll(active[host] & covered[host]);
    free(active);
    return count;
}

uint64_t summary_planned_rounds(const struct sweep *sweep)
{
    /* After a collective, its ring is tested pair by pair. */
    uint64_t alone = sweep->collective ? 2 + sweep->matrix.host_count % 2 : 0;
    return schedule_round_count(sweep->planner->schedule) + sweep->planned_coverage.rounds + alone;
}

/* NaN when the traffic is counted, and so takes as long as it takes. */
static double estimate_s(const struct sweep *sweep)
{
    const struct request *test = &sweep->request.test;
    const struct request *collective = &sweep->request.collective;
    double runs = sweep->collective ? (double)schedule_round_count(sweep->planner->schedule) : 0;
    if (sweep->collective ? collective->duration_s <= 0
                          : test->duration_s <= 0 && test->kind == KIND_BANDWIDTH)
        return NAN;
    return ((double)summary_planned_rounds(sweep) - runs) *
               (request_traffic_s(test) + ROUND_SETUP_S) +
           runs * (request_traffic_s(collective) + collective_run_setup_s(sweep->collective));
}

json_t *summary_plan(const struct sweep *sweep)
{
    const struct schedule *schedule = sweep->planner->schedule;
    // clang-format off
    return json_pack("{sI sI sI so so so}",
        "rounds", (json_int_t)summary_planned_rounds(sweep),
        "tests", (json_int_t)schedule_trial_count(schedule) + sweep->planned_coverage.tests,
        "links", (json_int_t)planner_planned_links(sweep->planner),
        "estimated_s", wire_real(estimate_s(sweep)),
        "coverage", describe_coverage(sweep, count_planned_ports(sweep), sweep->planned_coverage),
        "pairings", describe_pairings(sweep));
    // clang-format on
}
