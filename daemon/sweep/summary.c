/* A sweep's figures as JSON: its summary, its checks of whole rails, and a dry run's plan. */
#include <stdlib.h>

#include "base/wire_values.h"
#include "localize/rail_pairs.h"
#include "localize/slow_rails.h"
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

static json_t *name_lane(const struct roster *roster, uint32_t lane)
{
    return json_pack("{ss ss}", "rail", roster->rails[lane / roster->rail_count].name, "to_rail",
                     roster->rails[lane % roster->rail_count].name);
}

static struct link_tally tally_of_lane(const struct sweep *sweep, uint32_t lane)
{
    struct link_tally tally = sweep->survey->lanes[lane].tally;
    uint64_t planned = survey_planned_links_on(sweep->survey, lane);
    if (!sweep->request.fields.dry_run && planned > link_tally_total(&tally))
        tally.counts[VERDICT_INCONCLUSIVE] += planned - link_tally_total(&tally);
    return tally;
}

struct link_tally summary_tally(const struct sweep *sweep)
{
    struct link_tally sum = {0};
    for (uint32_t lane = 0; lane < roster_lane_count(&sweep->roster); lane++) {
        struct link_tally tally = tally_of_lane(sweep, lane);
        for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
            sum.counts[verdict] += tally.counts[verdict];
    }
    return sum;
}

static json_t *describe_lanes(const struct sweep *sweep)
{
    const struct survey *survey = sweep->survey;
    json_t *entries = json_array();
    for (uint32_t i = 0; i < roster_lane_count(survey->roster); i++) {
        const struct lane *lane = &survey->lanes[i];
        struct link_tally tally = tally_of_lane(sweep, i);
        if (link_tally_total(&tally) == 0)
            continue;
        json_t *entry = name_lane(survey->roster, i);
        json_object_update_new(entry, describe_tally(&tally));
        double link_bits_per_s = lanes_link_rate(survey->roster, i);
        bool has_ratio = link_bits_per_s > 0 && !survey->spec.judging.round_trip;
        double carried = survey->spec.judging.shared ? lane->peak_total : lane->median;
        // clang-format off
        json_object_update_new(entry, json_pack("{so so so so so so so}",
            "median", figure_or_null(lane->median),
            "min", figure_or_null(lane->min),
            "max", figure_or_null(lane->max),
            "reference", figure_or_null(lane->reference),
            "best_quarter", figure_or_null(lane->best_quarter),
            "link_bits_per_s", figure_or_null(link_bits_per_s),
            "link_ratio", figure_or_null(has_ratio ? carried / link_bits_per_s : 0)));
        // clang-format on
        json_array_append_new(entries, entry);
    }
    return entries;
}

static json_t *describe_overlap(const struct load *load)
{
    if (load->rounds == 0)
        return json_null();
    return json_pack("{sf sf}", "min", load->least_overlap, "mean",
                     load->overlap_sum / load->rounds);
}

static json_int_t count_lost_hosts(const struct survey *survey)
{
    json_int_t count = 0;
    for (uint32_t host = 0; host < survey->roster->host_count; host++)
        count += schedule_host_fault(survey->schedule, host) != FAULT_NONE;
    return count;
}

json_t *summary_build(const struct sweep *sweep)
{
    const struct survey *survey = sweep->survey;
    struct link_tally tally = summary_tally(sweep);
    json_t *summary = describe_tally(&tally);
    // clang-format off
    json_object_update_new(summary, json_pack("{sI sI sI sI sI sf ss so so so so?}",
        "suspects", (json_int_t)survey->suspects.count + (json_int_t)survey->suspects.left_out,
        "hosts", (json_int_t)sweep->roster.host_count,
        "hosts_lost", count_lost_hosts(survey),
        "rounds", (json_int_t)survey->round_number,
        "retests", (json_int_t)survey->retests,
        "duration_s", clock_seconds(clock_now_ns() - sweep->started_ns),
        "metric", sweep_request_metric(&sweep->request),
        "overlap_ratio", describe_overlap(&sweep->load),
        "peak_total_bits_per_s", figure_or_null(sweep->load.peak_bits_per_s),
        "rails", describe_lanes(sweep),
        "incast", json_copy(sweep->load.incast)));
    // clang-format on
    return summary;
}

static json_t *describe_check(const struct survey *survey, uint32_t index, const char *name,
                              double limit, double measured, enum verdict verdict)
{
    const struct lane *lane = &survey->lanes[index];
    json_t *check = name_lane(survey->roster, index);
    // clang-format off
    json_object_update_new(check, json_pack("{ss sf so so so ss}",
        "name", name,
        "limit", limit,
        "measured", wire_real(measured),
        "baseline", figure_or_null(lane->baseline),
        "median", figure_or_null(lane->median),
        "verdict", verdict_name(verdict)));
    // clang-format on
    return check;
}

static json_t *check_baseline(const struct survey *survey, uint32_t index)
{
    const struct lane *lane = &survey->lanes[index];
    const struct judge_rules *rules = &survey->spec.judging;
    if (lane->median <= 0 || lane->baseline <= 0)
        return describe_check(survey, index, "max_drop_ratio", rules->max_drop_ratio, NAN,
                              VERDICT_INCONCLUSIVE);
    double kept = 1 - rules->max_drop_ratio;
    double limit = rules->round_trip ? lane->baseline / kept : lane->baseline * kept;
    return describe_check(survey, index, "max_drop_ratio", rules->max_drop_ratio,
                          1 - judge_ratio(rules, lane->median, lane->baseline),
                          slow_rails_verdict(rules, lane, limit));
}

/* `whole` is what the limit is a share of. */
static json_t *check_share(const struct survey *survey, uint32_t index, const char *name,
                           double limit, double whole)
{
    const struct lane *lane = &survey->lanes[index];
    return describe_check(survey, index, name, limit / whole, lane->median / whole,
                          slow_rails_verdict(&survey->spec.judging, lane, limit));
}

json_t *summary_checks(const struct sweep *sweep)
{
    const struct survey *survey = sweep->survey;
    uint32_t count = roster_lane_count(&sweep->roster);
    json_t *checks = json_array();
    for (uint32_t i = 0; sweep->baseline && i < count; i++)
        if (link_tally_total(&survey->lanes[i].tally) > 0)
            json_array_append_new(checks, check_baseline(survey, i));
    for (uint32_t i = 0; i < count; i++) {
        const struct lane *lane = &survey->lanes[i];
        if (lane->floor > 0)
            json_array_append_new(checks, check_share(survey, i, "min_link_ratio", lane->floor,
                                                      lanes_link_rate(&sweep->roster, i)));
        if (lane->rival > 0)
            json_array_append_new(checks,
                                  check_share(survey, i, "min_ratio_to_rails",
                                              survey->spec.judging.min_ratio_to_rails * lane->rival,
                                              lane->rival));
    }
    return checks;
}

/* The first rounds of the pattern, as pairs of hosts. */
static json_t *describe_pairings(const struct sweep *sweep)
{
    const struct pattern *pattern = schedule_pattern(sweep->survey->schedule);
    char *const *names = sweep->request.hosts.names;
    struct pair *pairs = sweep->earlier ? NULL : calloc(sweep->roster.host_count, sizeof *pairs);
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

json_t *summary_plan(const struct sweep *sweep)
{
    const struct schedule *schedule = sweep->survey->schedule;
    const struct request *test = &sweep->request.test;
    double round_s = request_traffic_s(test) + ROUND_SETUP_S;
    bool predictable = test->duration_s > 0 || test->kind != KIND_BANDWIDTH;
    // clang-format off
    return json_pack("{sI sI sI so so}",
        "rounds", (json_int_t)schedule_round_count(schedule),
        "tests", (json_int_t)schedule_trial_count(schedule),
        "links", (json_int_t)survey_planned_links(sweep->survey),
        "estimated_s", predictable ? json_real(round_s * (double)schedule_round_count(schedule)) : json_null(),
        "pairings", describe_pairings(sweep));
    // clang-format on
}
