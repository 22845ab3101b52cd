#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "localize/rail_pairs.h"
#include "localize/slow_rails.h"
#include "sweep/planner_internal.h"

#define FEW_LINKS 10000

static struct link link_of(const struct link_trial *trial, bool reverse)
{
    return (struct link){.ends = {trial->ports.ends[reverse], trial->ports.ends[!reverse]},
                         .reverse = reverse};
}

static bool covers(const struct planner *planner, const struct link_trial *trial, bool reverse)
{
    return planner->spec.directions[reverse] && !trial->measured[reverse];
}

static bool need_trial(struct link_trial *trial, void *arg)
{
    struct planner *planner = arg;
    for (int reverse = 0; reverse < 2 && planner->taken.size; reverse++) {
        struct link link = link_of(trial, reverse);
        trial->measured[reverse] =
            planner->spec.directions[reverse] && link_counts_take(&planner->taken, link.ends);
    }
    return covers(planner, trial, false) || covers(planner, trial, true);
}

static void skip_trial(const struct link_trial *trial, unsigned reason, void *arg)
{
    struct planner *planner = arg;
    for (int reverse = 0; reverse < 2; reverse++) {
        struct link link = link_of(trial, reverse);
        link.verdict = VERDICT_INCONCLUSIVE;
        link.reason = reason;
        planner->trial = trial;
        if (covers(planner, trial, reverse) && !trial->known_good)
            planner_add_link(planner, &link, NULL);
        planner->trial = NULL;
    }
}

struct planner *planner_new(const struct planner_spec *spec, const struct port_matrix *matrix,
                            struct planner_listener listener)
{
    struct planner *planner = malloc(sizeof *planner);
    if (!planner)
        return NULL;
    size_t capacity = port_matrix_size(matrix) + 1;
    *planner = (struct planner){
        .spec = *spec,
        .matrix = matrix,
        .listener = listener,
        .schedule = schedule_new(&spec->schedule, matrix, skip_trial, need_trial, planner),
        .round = {.trials = calloc(capacity, sizeof(struct link_trial)), .capacity = capacity},
        .rail_pairs = calloc(port_matrix_rail_pair_count(matrix) + 1, sizeof(struct rail_pair)),
        .round_totals = calloc(port_matrix_rail_pair_count(matrix) + 1, sizeof(double)),
    };
    if (!evidence_init(&planner->evidence, port_matrix_size(matrix), spec->judging.round_trip,
                       spec->schedule.repeat) ||
        !planner->schedule || !planner->round.trials || !planner->rail_pairs ||
        !planner->round_totals || !events_init(&planner->events, port_matrix_size(matrix))) {
        planner_free(planner);
        return NULL;
    }
    suspects_inspect(matrix, &spec->inventory, &planner->evidence);
    planner_open_fabric(planner);
    return planner;
}

void planner_free(struct planner *planner)
{
    if (!planner)
        return;
    planner_close_fabric(planner);
    groups_free(&planner->groups);
    free(planner->miscabled.items);
    schedule_free(planner->schedule);
    evidence_free(&planner->evidence);
    link_counts_free(&planner->taken);
    free(planner->round.trials);
    free(planner->links);
    free(planner->rail_pairs);
    free(planner->round_totals);
    events_free(&planner->events);
    free(planner->suspects.items);
    free(planner);
}

uint64_t planner_planned_links(const struct planner *planner)
{
    return schedule_trial_count(planner->schedule) *
           (uint64_t)(planner->spec.directions[0] + planner->spec.directions[1]);
}

uint64_t planner_planned_links_on(const struct planner *planner, uint32_t rail_pair)
{
    uint32_t rails = planner->matrix->rail_count;
    uint32_t back = rail_pair % rails * rails + rail_pair / rails;
    return planner->spec.directions[0] * schedule_trial_count_on(planner->schedule, rail_pair) +
           planner->spec.directions[1] * schedule_trial_count_on(planner->schedule, back);
}

static void name_suspects(struct planner *planner, const struct evidence *evidence)
{
    free(planner->suspects.items);
    planner->suspects = (struct suspects){0};
    suspects_name_rails(planner->matrix, &planner->spec.judging, planner->rail_pairs,
                        &planner->suspects);
    planner_name_fabric(planner);
    suspects_name(planner->matrix, &planner->spec.inventory, evidence, &planner->miscabled,
                  &planner->suspects);
}

/* Works on a copy, since later tests may change whether a port's damage stands out. Paths are left
 * out, since they need retests. */
static void name_ports_so_far(struct planner *planner)
{
    struct evidence copy = planner->evidence;
    copy.failed_pair_count = 0;
    copy.records = calloc(copy.port_count + 1, sizeof *copy.records);
    if (!copy.records)
        return;
    memcpy(copy.records, planner->evidence.records, copy.port_count * sizeof *copy.records);
    if (events_blame_damaged(&planner->events, planner->matrix, &copy)) {
        events_blame_flapped(&planner->events, &copy);
        name_suspects(planner, &copy);
    }
    free(copy.records);
}

void planner_describe_so_far(struct planner *planner)
{
    uint32_t count = port_matrix_rail_pair_count(planner->matrix);
    size_t before = planner->described_links;
    name_ports_so_far(planner);
    if (planner->phase == PHASE_RETESTS)
        return;
    if (before > FEW_LINKS && planner->link_count < before + before / 8)
        return;
    planner->described_links = planner->link_count;
    struct rail_pair *rail_pairs = calloc(count + 1, sizeof *rail_pairs);
    bool described =
        rail_pairs && rail_pairs_describe(&planner->spec.judging, planner->matrix, planner->links,
                                          planner->link_count, planner->pattern_links, rail_pairs);
    for (uint32_t i = 0; described && i < count; i++) {
        planner->rail_pairs[i].median = rail_pairs[i].median;
        planner->rail_pairs[i].min = rail_pairs[i].min;
        planner->rail_pairs[i].max = rail_pairs[i].max;
    }
    free(rail_pairs);
}

static void begin_retests(struct planner *planner)
{
    planner->phase = PHASE_RETESTS;
    planner_judge_pattern(planner);
}

enum planner_step planner_next(struct planner *planner)
{
    bool in_pattern = schedule_in_pattern(planner->schedule);
    if (planner->out_of_memory)
        return PLANNER_DONE;
    if (schedule_must_wait(planner->schedule, planner->awaited))
        return PLANNER_WAIT;
    if (planner->phase == PHASE_PATTERN && !in_pattern &&
        planner->round_number >= schedule_round_count(planner->schedule))
        planner->phase = PHASE_STRAGGLERS;
    planner->round_number++;
    memset(planner->round_totals, 0, port_matrix_rail_pair_count(planner->matrix) * sizeof(double));
    if (planner->phase != PHASE_RETESTS && !schedule_next(planner->schedule, &planner->round))
        begin_retests(planner);
    if (planner->phase == PHASE_STRAGGLERS && planner->round.count == 0)
        planner->round_number--;
    enum planner_step step =
        planner->phase == PHASE_RETESTS ? planner_plan_retests(planner) : PLANNER_RUN;
    planner->round_number -= step != PLANNER_RUN;
    return step;
}

static void note_share(struct planner *planner, const struct link *link, bool comparable)
{
    struct rail_pair *rail_pair = planner_rail_pair_of(planner, link);
    double *total = &planner->round_totals[rail_pair - planner->rail_pairs];
    *total += link->figure;
    rail_pair->peak_total = fmax(rail_pair->peak_total, *total);
    rail_pair->comparable |= comparable;
}

void planner_take_over(struct planner *planner, const struct link *link, uint32_t round)
{
    uint32_t repeat = planner->spec.schedule.repeat;
    if (!planner->taken.size &&
        !link_counts_init(&planner->taken, planner_planned_links(planner) / repeat))
        planner->out_of_memory = true;
    /* A loopback, or a pair listed both ways round, gives each link twice. */
    if (!link_counts_add(&planner->taken, link->ends, 2 * repeat) && link->verdict != VERDICT_FAIL)
        return;
    if (planner->spec.judging.shared && round != planner->taken_round)
        memset(planner->round_totals, 0,
               port_matrix_rail_pair_count(planner->matrix) * sizeof(double));
    planner->taken_round = round;
    if (planner->spec.judging.shared && round > 0)
        note_share(planner, link, false);
    planner_add_link(planner, link, NULL);
    planner->taken_links = planner->link_count;
}

void planner_record(struct planner *planner, size_t trial, const struct link_outcome *outcome,
                    const void *detail)
{
    const struct link_trial *tried = &planner->round.trials[trial];
    if (!schedule_note(planner->schedule, tried, outcome))
        return;
    events_add(&planner->events, tried->ports, outcome, (uint32_t)planner->link_count);
    bool retest = planner->phase == PHASE_RETESTS;
    planner->trial = tried;
    for (int reverse = 0; reverse < 2; reverse++) {
        if (!covers(planner, tried, reverse))
            continue;
        struct link link = link_of(tried, reverse);
        link.retest = retest || tried->known_good;
        judge_outcome(&planner->spec.judging, planner_rail_pair_of(planner, &link), outcome, &link);
        if (retest) {
            planner_record_retest(planner, tried, outcome, &link, detail);
            continue;
        }
        if (planner->spec.judging.shared)
            note_share(planner, &link, outcome->readings[reverse].comparable);
        planner_add_link(planner, &link, detail);
    }
    planner->trial = NULL;
}

static void settle_links(struct planner *planner)
{
    for (uint32_t i = 0; i < planner->link_count; i++) {
        struct link link = planner_link_in_turn(planner, i);
        bool settled = planner_settle_shared(planner, i, &link);
        settled |= evidence_settle_link(&planner->evidence, &link);
        if ((!link.retest && slow_rails_revise(&planner->spec.judging,
                                               planner_rail_pair_of(planner, &link), &link)) ||
            settled)
            planner_revise_link(planner, i, &link);
    }
    /* A repeat compares a slow rail's links with this, and not with their own median. */
    for (struct rail_pair *rail_pair = planner->rail_pairs;
         rail_pair < planner->rail_pairs + port_matrix_rail_pair_count(planner->matrix);
         rail_pair++)
        if (rail_pair->trouble == REASON_SLOW_RAIL)
            rail_pair->reference =
                rail_pair->trouble_limit / planner->spec.judging.min_ratio_to_rails;
}

void planner_conclude(struct planner *planner)
{
    if (planner->phase != PHASE_RETESTS)
        begin_retests(planner);
    planner_end_retests(planner);
    if (!events_blame_damaged(&planner->events, planner->matrix, &planner->evidence))
        planner->out_of_memory = true;
    events_blame_flapped(&planner->events, &planner->evidence);
    evidence_close(&planner->evidence);
    if (planner->spec.judging.collective)
        planner_settle_collective(planner);
    settle_links(planner);
    name_suspects(planner, &planner->evidence);
}
