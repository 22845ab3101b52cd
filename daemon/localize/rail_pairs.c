#include "localize/rail_pairs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "localize/slow_rails.h"
#include "localize/statistics.h"
#include "result/rules.h"

/* Fewer figures than this say too little, and are pooled with those of rail pairs like theirs. */
#define MIN_FIGURES 12
/* Round trips and error counts can be many times worse than usual, so their reference is the best
 * sixteenth of the links. */
#define BEST_PART 16
#define MOST_CROSSING_RATIO 3

/* The figures of a sweep's links, in groups of rail pairs. */
struct groups {
    const struct judge_rules *rules;
    const struct port_matrix *matrix;
    const struct link *links;
    uint32_t *of_rail_pair;
    size_t *starts; /* each has room for all of its measured links */
    size_t *sizes;
    float *figures;
};

enum which_links {
    ALL_LINKS,
    UNSHARED_LINKS, /* see judge_shares_uplinks */
    CROSSING_LINKS,
};

static inline bool is_counted(const struct groups *groups, enum which_links which,
                              const struct link *link)
{
    if (link->figure <= 0 || link->retest != groups->rules->collective)
        return false;
    if (which == CROSSING_LINKS)
        return fabric_map_crosses(groups->rules->map, link->ends);
    return which == ALL_LINKS || !judge_shares_uplinks(groups->rules, link);
}

/* The reference is the median. If that is below min_ratio_to_median times the 75th percentile, most
 * links are bad, as when three of eight hosts are slow, and the percentile is the reference. For
 * latency it is the 25th, and for pings the best sixteenth. */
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

/* If most pings are slow only because of busy CPUs, the median stays the reference. */
static void set_reference(const struct judge_rules *rules, float *values, size_t count,
                          struct rail_pair *rail_pair)
{
    rail_pair->reference = reference_of(rules, values, count);
    if (rules->confirm_by_retest &&
        rail_pair->reference >= rules->min_ratio_to_median * rail_pair->undisturbed_median)
        rail_pair->reference = statistics_at_rank(values, count, (count - 1) / 2);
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

static void make_room(struct groups *groups)
{
    size_t start = 0;
    for (uint32_t group = 0; group < port_matrix_rail_pair_count(groups->matrix); group++) {
        groups->starts[group] = start;
        start += groups->sizes[group];
    }
}

/* Sorts a value of each such link into its group, and sets the sizes. */
static inline void gather(struct groups *groups, enum which_links which, link_value_fn *value,
                          size_t count)
{
    const struct port_matrix *matrix = groups->matrix;
    memset(groups->sizes, 0, port_matrix_rail_pair_count(matrix) * sizeof *groups->sizes);
    for (const struct link *link = groups->links; link < groups->links + count; link++) {
        if (!is_counted(groups, which, link))
            continue;
        uint32_t group =
            groups->of_rail_pair[port_matrix_rail_pair(matrix, link->ends[0], link->ends[1])];
        groups->figures[groups->starts[group] + groups->sizes[group]++] =
            (float)value(groups->rules, link);
    }
}

double rail_pairs_link_rate(const struct port_matrix *matrix, uint32_t rail_pair)
{
    return fmin(matrix->rails[rail_pair / matrix->rail_count].bits_per_s,
                matrix->rails[rail_pair % matrix->rail_count].bits_per_s);
}

static bool crosses_rails(const struct port_matrix *matrix, uint32_t rail_pair)
{
    return rail_pair / matrix->rail_count != rail_pair % matrix->rail_count;
}

/* Joins small rail pairs of one rate in the group of the first. Returns whether there were any. */
static bool pool_small_rail_pairs(struct groups *groups, const struct port_matrix *matrix)
{
    bool pooled = false;
    /* Backwards, so that the rail pairs before this one still have their own sizes. */
    for (uint32_t rail_pair = port_matrix_rail_pair_count(matrix); rail_pair-- > 0;) {
        for (uint32_t first = 0; first < rail_pair && groups->sizes[rail_pair] < MIN_FIGURES;
             first++) {
            if (groups->sizes[first] < MIN_FIGURES &&
                rail_pairs_link_rate(matrix, first) == rail_pairs_link_rate(matrix, rail_pair) &&
                crosses_rails(matrix, first) == crosses_rails(matrix, rail_pair)) {
                groups->of_rail_pair[rail_pair] = first;
                pooled = pooled || groups->sizes[rail_pair] > 0;
                break;
            }
        }
    }
    for (uint32_t rail_pair = 0; rail_pair < port_matrix_rail_pair_count(matrix); rail_pair++) {
        if (groups->of_rail_pair[rail_pair] != rail_pair) {
            groups->sizes[groups->of_rail_pair[rail_pair]] += groups->sizes[rail_pair];
            groups->sizes[rail_pair] = 0;
        }
    }
    return pooled;
}

/* Gives each rail pair a group of its own. */
static void make_groups(struct groups *groups, size_t count)
{
    for (uint32_t rail_pair = 0; rail_pair < port_matrix_rail_pair_count(groups->matrix);
         rail_pair++) {
        groups->of_rail_pair[rail_pair] = rail_pair;
        groups->sizes[rail_pair] = 0;
    }
    for (const struct link *link = groups->links; link < groups->links + count; link++)
        groups->sizes[port_matrix_rail_pair(groups->matrix, link->ends[0], link->ends[1])] +=
            is_counted(groups, ALL_LINKS, link);
    make_room(groups);
}

/* A sender that ran late had the shared port to itself, so it is left out of the best quarter. */
static void find_best_quarters(struct groups *groups, size_t together, struct rail_pair *rail_pairs)
{
    gather(groups, ALL_LINKS, figure_of, together);
    for (uint32_t i = 0; i < port_matrix_rail_pair_count(groups->matrix); i++)
        if (rail_pairs[i].best_quarter <= 0 && rail_pairs[i].comparable && groups->sizes[i] > 1)
            rail_pairs[i].best_quarter =
                rules_best_quarter(groups->figures + groups->starts[i], groups->sizes[i]);
}

/* Of the group's figures as last gathered; 0 when it has none. */
static double median_of(const struct groups *groups, uint32_t group)
{
    size_t size = groups->sizes[group];
    return size > 0 ? statistics_median(groups->figures + groups->starts[group], size) : 0;
}

static void describe_noise(struct groups *groups, size_t count, struct rail_pair *rail_pairs)
{
    uint32_t rail_pair_count = port_matrix_rail_pair_count(groups->matrix);
    const size_t *sizes = groups->sizes;
    gather(groups, ALL_LINKS, judge_undisturbed, count);
    for (uint32_t i = 0; i < rail_pair_count; i++)
        rail_pairs[i].undisturbed_median = median_of(groups, i);
    /* The best sixteenth and not the median, since in a small fleet most links may touch a bad
     * port. */
    gather(groups, ALL_LINKS, error_level_of, count);
    for (uint32_t i = 0; i < rail_pair_count; i++)
        if (sizes[i] > 0)
            rail_pairs[i].usual_error_level = (unsigned)statistics_at_rank(
                groups->figures + groups->starts[i], sizes[i], (sizes[i] - 1) / BEST_PART);
}

static void describe_figures(struct groups *groups, size_t count, struct rail_pair *rail_pairs)
{
    const size_t *sizes = groups->sizes;
    gather(groups, ALL_LINKS, figure_of, count);
    for (uint32_t i = 0; i < port_matrix_rail_pair_count(groups->matrix); i++) {
        float *figures = groups->figures + groups->starts[i];
        if (sizes[i] == 0)
            continue;
        struct extremes extremes = statistics_extremes(figures, sizes[i]);
        rail_pairs[i].min = extremes.min;
        rail_pairs[i].max = extremes.max;
        rail_pairs[i].median = median_of(groups, i);
        if (!groups->rules->map) {
            rail_pairs[i].unshared_median = rail_pairs[i].median;
            rail_pairs[i].unshared_undisturbed_median = rail_pairs[i].undisturbed_median;
        }
        rail_pairs[i].own_reference = reference_of(groups->rules, figures, sizes[i]);
    }
}

static void set_references(struct groups *groups, size_t fewest, struct rail_pair *rail_pairs)
{
    for (size_t i = 0; i < port_matrix_rail_pair_count(groups->matrix); i++) {
        uint32_t group = groups->of_rail_pair[i];
        if (rail_pairs[i].reference <= 0 && groups->sizes[group] >= fewest)
            set_reference(groups->rules, groups->figures + groups->starts[group],
                          groups->sizes[group], &rail_pairs[i]);
    }
}

/* Where uplinks are oversubscribed, only the links within a leaf show what a port can do. */
static void describe_unshared(struct groups *groups, size_t count, struct rail_pair *rail_pairs)
{
    uint32_t rail_pair_count = port_matrix_rail_pair_count(groups->matrix);
    gather(groups, UNSHARED_LINKS, judge_undisturbed, count);
    for (uint32_t i = 0; i < rail_pair_count; i++)
        rail_pairs[i].unshared_undisturbed_median = median_of(groups, i);
    gather(groups, UNSHARED_LINKS, figure_of, count);
    for (uint32_t i = 0; i < rail_pair_count; i++)
        rail_pairs[i].unshared_median = median_of(groups, i);
    set_references(groups, MIN_FIGURES, rail_pairs);
}

/* A round trip between leaves passes three or five switches, and one within a leaf only one. */
static void set_crossing_references(struct groups *groups, size_t count,
                                    struct rail_pair *rail_pairs)
{
    make_groups(groups, count);
    gather(groups, CROSSING_LINKS, figure_of, count);
    for (size_t i = 0; i < port_matrix_rail_pair_count(groups->matrix); i++)
        if (groups->sizes[i] > 0)
            rail_pairs[i].crossing_reference =
                fmax(rail_pairs[i].reference, fmin(median_of(groups, (uint32_t)i),
                                                   MOST_CROSSING_RATIO * rail_pairs[i].reference));
}

static void measure_known_good(const struct judge_rules *rules, const struct port_matrix *matrix,
                               const struct link *links, size_t count, double *by_rail)
{
    float figures[PORT_MATRIX_MAX_RAILS][2 * LINK_KNOWN_GOOD_PEERS] = {{0}};
    size_t sizes[PORT_MATRIX_MAX_RAILS] = {0};
    for (const struct link *link = links; link < links + count; link++) {
        if (!link->retest || link->figure <= 0 || rules->collective)
            continue;
        uint32_t rail = port_matrix_rail_of(matrix, link->ends[0]);
        figures[rail][sizes[rail]++] = link->figure;
    }
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        by_rail[rail] = sizes[rail] ? reference_of(rules, figures[rail], sizes[rail]) : 0;
}

/* In a bipartite sweep a slow new host may be in every link, and so set the median. What the
 * known-good peers did with each other is then the reference. They give few figures, so only when
 * the reference is below min_ratio_to_median times theirs. */
static void apply_known_good(const struct judge_rules *rules, const struct port_matrix *matrix,
                             const double *by_rail, struct rail_pair *rail_pairs)
{
    for (uint32_t i = 0; i < port_matrix_rail_pair_count(matrix); i++) {
        struct rail_pair *rail_pair = &rail_pairs[i];
        double from = by_rail[i / matrix->rail_count];
        double to = by_rail[i % matrix->rail_count];
        if (from <= 0 || to <= 0 || rail_pair->reference <= 0)
            continue;
        rail_pair->known_good = judge_ratio(rules, from, to) < 1 ? from : to;
        if (judge_ratio(rules, rail_pair->reference, rail_pair->known_good) <
            rules->min_ratio_to_median)
            rail_pair->reference = rail_pair->known_good;
    }
}

/* Known-good peers have few errors, though every link of a bad new host has many. */
static void apply_known_good_errors(const struct port_matrix *matrix, const struct link *links,
                                    size_t count, struct rail_pair *rail_pairs)
{
    for (const struct link *link = links; link < links + count; link++) {
        if (!link->retest || link->figure <= 0)
            continue;
        struct rail_pair *rail_pair =
            &rail_pairs[port_matrix_rail_pair(matrix, link->ends[0], link->ends[1])];
        if (link->error_level < rail_pair->usual_error_level)
            rail_pair->usual_error_level = link->error_level;
    }
}

bool rail_pairs_describe(const struct judge_rules *rules, const struct port_matrix *matrix,
                         const struct link *links, size_t count, size_t together,
                         struct rail_pair *rail_pairs)
{
    size_t rail_pair_count = port_matrix_rail_pair_count(matrix);
    struct groups groups = {
        .rules = rules,
        .matrix = matrix,
        .links = links,
        .of_rail_pair = calloc(rail_pair_count + 1, sizeof(uint32_t)),
        .starts = calloc(rail_pair_count + 1, sizeof(size_t)),
        .sizes = calloc(rail_pair_count + 1, sizeof(size_t)),
        .figures = calloc(count + 1, sizeof(float)),
    };
    bool allocated = groups.of_rail_pair && groups.starts && groups.sizes && groups.figures;
    if (allocated) {
        make_groups(&groups, count);
        if (rules->shared)
            find_best_quarters(&groups, together, rail_pairs);
        describe_noise(&groups, count, rail_pairs);
        if (rules->map)
            describe_unshared(&groups, count, rail_pairs);
        describe_figures(&groups, count, rail_pairs);
        if (pool_small_rail_pairs(&groups, matrix)) {
            make_room(&groups);
            gather(&groups, ALL_LINKS, figure_of, count);
        }
        set_references(&groups, 1, rail_pairs);
    }
    double known_good_pairs[PORT_MATRIX_MAX_RAILS];
    measure_known_good(rules, matrix, links, count, known_good_pairs);
    apply_known_good(rules, matrix, known_good_pairs, rail_pairs);
    apply_known_good_errors(matrix, links, count, rail_pairs);
    if (allocated && rules->map && rules->round_trip && !rules->confirm_by_retest)
        set_crossing_references(&groups, count, rail_pairs);
    free(groups.of_rail_pair);
    free(groups.starts);
    free(groups.sizes);
    free(groups.figures);
    return allocated && slow_rails_find(rules, matrix, links, count, rail_pairs);
}
