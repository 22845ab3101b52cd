#include "localize/rail_pairs.h"

#include <math.h>
#include <stdlib.h>

#include "localize/slow_rails.h"
#include "localize/statistics.h"
#include "result/rules.h"

/* Fewer figures than this say too little, and are pooled with those of lanes like theirs. */
#define MIN_FIGURES 12
/* Faults that make a figure many times worse are held against the best sixteenth of the links. */
#define BEST_PART 16

/* The figures of a sweep's links, in groups of lanes. */
struct groups {
    const struct judge_rules *rules;
    const struct roster *roster;
    const struct link *links;
    uint32_t *of_lane;
    size_t *starts;
    size_t *sizes;
    float *figures;
};

/* The median, unless it would itself fail beside the best quarter: then most links are bad, as when
 * three of eight hosts are slow, and the bad ones must not set the standard. */
static double reference_of(const struct judge_rules *rules, float *values, size_t count)
{
    if (rules->confirm_by_retest) {
        double median = statistics_at_rank(values, count, (count - 1) / 2);
        double best = statistics_at_rank(values, count, count / BEST_PART);
        return best / median < rules->min_ratio_to_median ? best : median;
    }
    double median = statistics_median(values, count);
    double good =
        statistics_at_rank(values, count, rules->round_trip ? count / 4 : count - 1 - count / 4);
    return judge_ratio(rules, median, good) < rules->min_ratio_to_median ? good : median;
}

/* Where busy CPUs account for most pings being slow, the few that were spared are no standard. */
static void set_reference(const struct judge_rules *rules, float *values, size_t count,
                          struct lane *lane)
{
    lane->reference = reference_of(rules, values, count);
    if (rules->confirm_by_retest &&
        lane->reference >= rules->min_ratio_to_median * lane->undisturbed_median)
        lane->reference = statistics_at_rank(values, count, (count - 1) / 2);
}

typedef double link_value_fn(const struct judge_rules *rules, const struct link *link);

static double figure_of(const struct judge_rules *rules, const struct link *link)
{
    (void)rules;
    return link->figure;
}

static double error_level_of(const struct judge_rules *rules, const struct link *link)
{
    (void)rules;
    return link->error_level;
}

/* Sorts a value of each measured link into its group. The sizes must be known. */
static void gather(struct groups *groups, link_value_fn *value, size_t count)
{
    const struct roster *roster = groups->roster;
    const struct link *links = groups->links;
    size_t start = 0;
    for (uint32_t group = 0; group < roster_lane_count(roster); group++) {
        groups->starts[group] = start;
        start += groups->sizes[group];
        groups->sizes[group] = 0;
    }
    for (const struct link *link = links; link < links + count; link++) {
        uint32_t group = groups->of_lane[roster_lane(roster, link->ends[0], link->ends[1])];
        if (link->figure > 0 && !link->retest)
            groups->figures[groups->starts[group] + groups->sizes[group]++] =
                (float)value(groups->rules, link);
    }
}

double lanes_link_rate(const struct roster *roster, uint32_t lane)
{
    return fmin(roster->rails[lane / roster->rail_count].bits_per_s,
                roster->rails[lane % roster->rail_count].bits_per_s);
}

static bool crosses_rails(const struct roster *roster, uint32_t lane)
{
    return lane / roster->rail_count != lane % roster->rail_count;
}

/* Joins small lanes of one rate in the group of the first. Returns whether there were any. */
static bool pool_small_lanes(struct groups *groups, const struct roster *roster)
{
    bool pooled = false;
    /* Backwards, so that the lanes before this one still have their own sizes. */
    for (uint32_t lane = roster_lane_count(roster); lane-- > 0;) {
        for (uint32_t first = 0; first < lane && groups->sizes[lane] < MIN_FIGURES; first++) {
            if (groups->sizes[first] < MIN_FIGURES &&
                lanes_link_rate(roster, first) == lanes_link_rate(roster, lane) &&
                crosses_rails(roster, first) == crosses_rails(roster, lane)) {
                groups->of_lane[lane] = first;
                pooled = pooled || groups->sizes[lane] > 0;
                break;
            }
        }
    }
    for (uint32_t lane = 0; lane < roster_lane_count(roster); lane++) {
        if (groups->of_lane[lane] != lane) {
            groups->sizes[groups->of_lane[lane]] += groups->sizes[lane];
            groups->sizes[lane] = 0;
        }
    }
    return pooled;
}

static void count_figures(struct groups *groups, size_t count)
{
    for (uint32_t lane = 0; lane < roster_lane_count(groups->roster); lane++) {
        groups->of_lane[lane] = lane;
        groups->sizes[lane] = 0;
    }
    for (const struct link *link = groups->links; link < groups->links + count; link++)
        groups->sizes[roster_lane(groups->roster, link->ends[0], link->ends[1])] +=
            link->figure > 0 && !link->retest;
}

/* A sender that ran late had the shared port to itself, and is no standard for the others. */
static void find_best_quarters(struct groups *groups, size_t together, struct lane *lanes)
{
    count_figures(groups, together);
    gather(groups, figure_of, together);
    for (uint32_t i = 0; i < roster_lane_count(groups->roster); i++)
        if (lanes[i].best_quarter <= 0 && lanes[i].comparable && groups->sizes[i] > 1)
            lanes[i].best_quarter =
                rules_best_quarter(groups->figures + groups->starts[i], groups->sizes[i]);
}

static void describe_lanes(struct groups *groups, size_t count, struct lane *lanes)
{
    uint32_t lane_count = roster_lane_count(groups->roster);
    const size_t *sizes = groups->sizes;
    count_figures(groups, count);
    gather(groups, judge_undisturbed, count);
    for (uint32_t i = 0; i < lane_count; i++)
        if (sizes[i] > 0)
            lanes[i].undisturbed_median =
                statistics_median(groups->figures + groups->starts[i], sizes[i]);
    /* In a small fleet most links touch one of two bad ports. */
    gather(groups, error_level_of, count);
    for (uint32_t i = 0; i < lane_count; i++)
        if (sizes[i] > 0)
            lanes[i].usual_error_level = (unsigned)statistics_at_rank(
                groups->figures + groups->starts[i], sizes[i], (sizes[i] - 1) / BEST_PART);
    gather(groups, figure_of, count);
    for (uint32_t i = 0; i < lane_count; i++) {
        float *figures = groups->figures + groups->starts[i];
        if (sizes[i] == 0)
            continue;
        lanes[i].min = statistics_at_rank(figures, sizes[i], 0);
        lanes[i].max = statistics_at_rank(figures, sizes[i], sizes[i] - 1);
        lanes[i].median = statistics_median(figures, sizes[i]);
        lanes[i].own_reference = reference_of(groups->rules, figures, sizes[i]);
    }
}

static void find_yardsticks(const struct judge_rules *rules, const struct roster *roster,
                            const struct link *links, size_t count, double *by_rail)
{
    float figures[ROSTER_MAX_RAILS][2 * LINK_YARDSTICK_PEERS] = {{0}};
    size_t sizes[ROSTER_MAX_RAILS] = {0};
    for (const struct link *link = links; link < links + count; link++) {
        if (!link->retest || link->figure <= 0)
            continue;
        uint32_t rail = roster_rail_of(roster, link->ends[0]);
        figures[rail][sizes[rail]++] = link->figure;
    }
    for (uint32_t rail = 0; rail < roster->rail_count; rail++)
        by_rail[rail] = sizes[rail] ? reference_of(rules, figures[rail], sizes[rail]) : 0;
}

/* A new host is in every link, so it sets the median itself. The yardstick has few figures, and
 * takes over only from a reference that would fail beside it. */
static void apply_yardsticks(const struct judge_rules *rules, const struct roster *roster,
                             const double *by_rail, struct lane *lanes)
{
    for (uint32_t i = 0; i < roster_lane_count(roster); i++) {
        struct lane *lane = &lanes[i];
        double from = by_rail[i / roster->rail_count];
        double to = by_rail[i % roster->rail_count];
        if (from <= 0 || to <= 0 || lane->reference <= 0)
            continue;
        lane->yardstick = judge_ratio(rules, from, to) < 1 ? from : to;
        if (judge_ratio(rules, lane->reference, lane->yardstick) < rules->min_ratio_to_median)
            lane->reference = lane->yardstick;
    }
}

/* Known-good peers have few errors, though every link of a bad new host has many. */
static void apply_yardstick_errors(const struct roster *roster, const struct link *links,
                                   size_t count, struct lane *lanes)
{
    for (const struct link *link = links; link < links + count; link++) {
        struct lane *lane = &lanes[roster_lane(roster, link->ends[0], link->ends[1])];
        if (link->retest && link->figure > 0 && link->error_level < lane->usual_error_level)
            lane->usual_error_level = link->error_level;
    }
}

bool lanes_describe(const struct judge_rules *rules, const struct roster *roster,
                    const struct link *links, size_t count, size_t together, struct lane *lanes)
{
    size_t lane_count = roster_lane_count(roster);
    struct groups groups = {
        .rules = rules,
        .roster = roster,
        .links = links,
        .of_lane = calloc(lane_count + 1, sizeof(uint32_t)),
        .starts = calloc(lane_count + 1, sizeof(size_t)),
        .sizes = calloc(lane_count + 1, sizeof(size_t)),
        .figures = calloc(count + 1, sizeof(float)),
    };
    bool allocated = groups.of_lane && groups.starts && groups.sizes && groups.figures;
    if (allocated) {
        if (rules->shared)
            find_best_quarters(&groups, together, lanes);
        describe_lanes(&groups, count, lanes);
        if (pool_small_lanes(&groups, roster))
            gather(&groups, figure_of, count);
    }
    for (size_t lane = 0; allocated && lane < lane_count; lane++) {
        uint32_t group = groups.of_lane[lane];
        if (lanes[lane].reference <= 0 && groups.sizes[group] > 0)
            set_reference(rules, groups.figures + groups.starts[group], groups.sizes[group],
                          &lanes[lane]);
    }
    double yardsticks[ROSTER_MAX_RAILS];
    find_yardsticks(rules, roster, links, count, yardsticks);
    apply_yardsticks(rules, roster, yardsticks, lanes);
    apply_yardstick_errors(roster, links, count, lanes);
    free(groups.of_lane);
    free(groups.starts);
    free(groups.sizes);
    free(groups.figures);
    return allocated && slow_rails_find(rules, roster, links, count, lanes);
}
