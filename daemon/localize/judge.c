#include "localize/judge.h"

#include <math.h>
#include <stdlib.h>

/* A ratio this close to its floor may be noise. */
#define NEAR_MISS_MARGIN 0.1
/* Fewer figures than this say too little, and are pooled with those of lanes like theirs. */
#define MIN_FIGURES 12

/* The figures of a sweep's links, in groups of lanes. */
struct groups {
    uint32_t *of_lane;
    size_t *starts;
    size_t *sizes;
    float *figures;
};

double judge_ratio(const struct judge_rules *rules, double figure, double standard)
{
    return rules->round_trip ? standard / figure : figure / standard;
}

/* A round trip takes longer with each switch, so a distant pair is always far from the median. */
double judge_link_baseline(const struct judge_rules *rules, const struct lane *lane)
{
    return rules->round_trip ? fmax(lane->baseline, lane->baseline_max) : lane->baseline;
}

static void fail(struct link *link, unsigned reason, bool near_miss)
{
    link->verdict = VERDICT_FAIL;
    link->reason = (uint8_t)reason;
    link->near_miss = near_miss;
}

static bool fail_if_below(const struct judge_rules *rules, double standard, double floor,
                          enum reason reason, struct link *link)
{
    if (link->verdict != VERDICT_PASS || standard <= 0)
        return false;
    double ratio = judge_ratio(rules, link->figure, standard);
    if (ratio < floor)
        fail(link, reason, ratio >= floor - NEAR_MISS_MARGIN);
    return ratio < floor;
}

bool judge_against_fleet(const struct judge_rules *rules, const struct lane *lane,
                         struct link *link)
{
    return fail_if_below(rules, lane->reference, rules->min_ratio_to_median, REASON_BELOW_MEDIAN,
                         link);
}

void judge_outcome(const struct judge_rules *rules, const struct lane *lane,
                   const struct link_outcome *outcome, struct link *link)
{
    const struct link_reading *reading = &outcome->readings[link->reverse];
    unsigned culprits = link_fault_culprits(outcome);
    link->culprits = link->reverse && culprits != 3 ? culprits ^ 3 : culprits;
    link->figure = outcome->fault == FAULT_NONE ? (float)reading->figure : 0;
    link->verdict = VERDICT_INCONCLUSIVE;
    link->reason = outcome->fault == FAULT_NONE ? REASON_NOT_MEASURED : outcome->fault;
    if (outcome->fault != FAULT_NONE) {
        if (fault_blames_rdma(outcome->fault))
            link->verdict = VERDICT_FAIL;
    } else if (reading->checks == VERDICT_FAIL) {
        fail(link, REASON_EXPECTATION, false);
    } else if (reading->loss_ratio > rules->max_loss_ratios[link->reverse]) {
        fail(link, REASON_LOSS, reading->lost <= 1);
    } else if (reading->checks == VERDICT_PASS && link->figure > 0) {
        link->verdict = VERDICT_PASS;
        link->reason = REASON_NONE;
        fail_if_below(rules, judge_link_baseline(rules, lane), 1 - rules->max_drop_ratio,
                      REASON_BELOW_BASELINE, link);
    }
}

/* The value that sorting would put at `rank`, in linear time. It reorders `values`. */
static float select_rank(float *values, size_t count, size_t rank)
{
    uint64_t random = count;
    ptrdiff_t low = 0;
    ptrdiff_t high = (ptrdiff_t)count - 1;
    while (low < high) {
        float pivot = values[low + (ptrdiff_t)(number_random(&random) % (uint64_t)(high - low))];
        ptrdiff_t left = low;
        ptrdiff_t right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                float swapped = values[left];
                values[left++] = values[right];
                values[right--] = swapped;
            }
        }
        if (right < (ptrdiff_t)rank)
            low = left;
        if ((ptrdiff_t)rank < left)
            high = right;
    }
    return values[rank];
}

static double median_of(float *values, size_t count)
{
    double upper = select_rank(values, count, count / 2);
    return count % 2 ? upper : (select_rank(values, count, count / 2 - 1) + upper) / 2;
}

/* The median, unless it would itself fail beside the best quarter: then most links are bad, as when
 * three of eight hosts are slow, and the bad ones must not set the standard. */
static double reference_of(const struct judge_rules *rules, float *values, size_t count)
{
    double median = median_of(values, count);
    double good = select_rank(values, count, rules->round_trip ? count / 4 : count - 1 - count / 4);
    return judge_ratio(rules, median, good) < rules->min_ratio_to_median ? good : median;
}

static void gather(struct groups *groups, const struct roster *roster, const struct link *links,
                   size_t count)
{
    size_t start = 0;
    for (uint32_t group = 0; group < roster_lane_count(roster); group++) {
        groups->starts[group] = start;
        start += groups->sizes[group];
        groups->sizes[group] = 0;
    }
    for (const struct link *link = links; link < links + count; link++) {
        uint32_t group = groups->of_lane[roster_lane(roster, link->ends[0], link->ends[1])];
        if (link->figure > 0 && !link->retest)
            groups->figures[groups->starts[group] + groups->sizes[group]++] = link->figure;
    }
}

static double lane_rate(const struct roster *roster, uint32_t lane)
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
                lane_rate(roster, first) == lane_rate(roster, lane) &&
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

static void describe_lanes(struct groups *groups, const struct roster *roster,
                           const struct link *links, size_t count, struct lane *lanes)
{
    for (const struct link *link = links; link < links + count; link++) {
        uint32_t lane = roster_lane(roster, link->ends[0], link->ends[1]);
        if (link->figure <= 0 || link->retest)
            continue;
        if (groups->sizes[lane]++ == 0 || link->figure < lanes[lane].min)
            lanes[lane].min = link->figure;
        if (link->figure > lanes[lane].max)
            lanes[lane].max = link->figure;
    }
    for (uint32_t lane = 0; lane < roster_lane_count(roster); lane++)
        groups->of_lane[lane] = lane;
    gather(groups, roster, links, count);
    for (uint32_t lane = 0; lane < roster_lane_count(roster); lane++)
        if (groups->sizes[lane] > 0)
            lanes[lane].median =
                median_of(groups->figures + groups->starts[lane], groups->sizes[lane]);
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

bool judge_lanes(const struct judge_rules *rules, const struct roster *roster,
                 const struct link *links, size_t count, struct lane *lanes)
{
    size_t lane_count = roster_lane_count(roster);
    struct groups groups = {
        .of_lane = calloc(lane_count + 1, sizeof(uint32_t)),
        .starts = calloc(lane_count + 1, sizeof(size_t)),
        .sizes = calloc(lane_count + 1, sizeof(size_t)),
        .figures = calloc(count + 1, sizeof(float)),
    };
    bool allocated = groups.of_lane && groups.starts && groups.sizes && groups.figures;
    if (allocated) {
        describe_lanes(&groups, roster, links, count, lanes);
        if (pool_small_lanes(&groups, roster))
            gather(&groups, roster, links, count);
    }
    for (size_t lane = 0; allocated && lane < lane_count; lane++) {
        uint32_t group = groups.of_lane[lane];
        if (lanes[lane].reference <= 0 && groups.sizes[group] > 0)
            lanes[lane].reference =
                reference_of(rules, groups.figures + groups.starts[group], groups.sizes[group]);
    }
    double yardsticks[ROSTER_MAX_RAILS];
    find_yardsticks(rules, roster, links, count, yardsticks);
    apply_yardsticks(rules, roster, yardsticks, lanes);
    free(groups.of_lane);
    free(groups.starts);
    free(groups.sizes);
    free(groups.figures);
    return allocated;
}
