#include "sweep/planner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "localize/rail_pairs.h"
#include "localize/retest.h"
#include "localize/slow_rails.h"

#define FEW_LINKS 10000

static struct lane *lane_of(const struct survey *survey, const struct link *link)
{
    return &survey->lanes[roster_lane(survey->roster, link->ends[0], link->ends[1])];
}

static void count_link(struct survey *survey, const struct link *link, int change)
{
    if (link->retest)
        return;
    survey->tally.counts[link->verdict] += (uint64_t)change;
    lane_of(survey, link)->tally.counts[link->verdict] += (uint64_t)change;
}

static bool add_link(struct survey *survey, const struct link *link, const void *detail)
{
    struct link *links =
        link_grow(survey->links, survey->link_count, &survey->link_capacity, sizeof *link);
    if (!links) {
        survey->out_of_memory = true;
        return false;
    }
    survey->links = links;
    links[survey->link_count++] = *link;
    if (survey->phase == PHASE_PATTERN)
        survey->pattern_links = survey->link_count;
    count_link(survey, link, 1);
    if (survey->listener.added)
        survey->listener.added((uint32_t)survey->link_count - 1, link, detail,
                               survey->listener.arg);
    return true;
}

static void revise_link(struct survey *survey, uint32_t index, const struct link *revised)
{
    count_link(survey, &survey->links[index], -1);
    count_link(survey, revised, 1);
    survey->links[index] = *revised;
    if (survey->listener.revised)
        survey->listener.revised(index, revised, survey->listener.arg);
}

static struct link link_of(const struct link_trial *trial, bool reverse)
{
    return (struct link){.ends = {trial->ports.ends[reverse], trial->ports.ends[!reverse]},
                         .reverse = reverse};
}

static bool covers(const struct survey *survey, const struct link_trial *trial, bool reverse)
{
    return survey->spec.directions[reverse] && !trial->measured[reverse];
}

static bool need_trial(struct link_trial *trial, void *arg)
{
    struct survey *survey = arg;
    for (int reverse = 0; reverse < 2 && survey->taken.size; reverse++) {
        struct link link = link_of(trial, reverse);
        trial->measured[reverse] =
            survey->spec.directions[reverse] && link_counts_take(&survey->taken, link.ends);
    }
    return covers(survey, trial, false) || covers(survey, trial, true);
}

static void skip_trial(const struct link_trial *trial, unsigned reason, void *arg)
{
    struct survey *survey = arg;
    for (int reverse = 0; reverse < 2; reverse++) {
        struct link link = link_of(trial, reverse);
        link.verdict = VERDICT_INCONCLUSIVE;
        link.reason = reason;
        if (covers(survey, trial, reverse) && !trial->yardstick)
            add_link(survey, &link, NULL);
    }
}

struct survey *survey_new(const struct survey_spec *spec, const struct roster *roster,
                          struct survey_listener listener)
{
    struct survey *survey = malloc(sizeof *survey);
    if (!survey)
        return NULL;
    size_t capacity = roster_size(roster) + 1;
    *survey = (struct survey){
        .spec = *spec,
        .roster = roster,
        .listener = listener,
        .schedule = schedule_new(&spec->schedule, roster, skip_trial, need_trial, survey),
        .round = {.trials = calloc(capacity, sizeof(struct link_trial)), .capacity = capacity},
        .lanes = calloc(roster_lane_count(roster) + 1, sizeof(struct lane)),
        .round_totals = calloc(roster_lane_count(roster) + 1, sizeof(double)),
        .events = calloc(capacity, sizeof(struct port_events)),
    };
    if (!evidence_init(&survey->evidence, roster_size(roster), spec->judging.round_trip,
                       spec->schedule.repeat) ||
        !survey->schedule || !survey->round.trials || !survey->lanes || !survey->round_totals ||
        !survey->events) {
        survey_free(survey);
        return NULL;
    }
    suspects_inspect(roster, &spec->inventory, &survey->evidence);
    return survey;
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    schedule_free(survey->schedule);
    evidence_free(&survey->evidence);
    link_counts_free(&survey->taken);
    free(survey->round.trials);
    free(survey->links);
    free(survey->lanes);
    free(survey->round_totals);
    free(survey->events);
    free(survey->suspects.items);
    free(survey);
}

uint64_t survey_planned_links(const struct survey *survey)
{
    return schedule_trial_count(survey->schedule) *
           (uint64_t)(survey->spec.directions[0] + survey->spec.directions[1]);
}

uint64_t survey_planned_links_on(const struct survey *survey, uint32_t lane)
{
    uint32_t rails = survey->roster->rail_count;
    uint32_t back = lane % rails * rails + lane / rails;
    return survey->spec.directions[0] * schedule_trial_count_on(survey->schedule, lane) +
           survey->spec.directions[1] * schedule_trial_count_on(survey->schedule, back);
}

static void name_suspects(struct survey *survey)
{
    free(survey->suspects.items);
    survey->suspects = (struct suspects){0};
    suspects_name_rails(survey->roster, &survey->spec.judging, survey->lanes, &survey->suspects);
    suspects_name(survey->roster, &survey->spec.inventory, &survey->evidence, &survey->suspects);
}

void survey_describe_so_far(struct survey *survey)
{
    uint32_t count = roster_lane_count(survey->roster);
    size_t before = survey->described_links;
    if (survey->phase == PHASE_RETESTS)
        return;
    name_suspects(survey);
    if (before > FEW_LINKS && survey->link_count < before + before / 8)
        return;
    survey->described_links = survey->link_count;
    struct lane *lanes = calloc(count + 1, sizeof *lanes);
    bool described = lanes && lanes_describe(&survey->spec.judging, survey->roster, survey->links,
                                             survey->link_count, survey->pattern_links, lanes);
    for (uint32_t i = 0; described && i < count; i++) {
        survey->lanes[i].median = lanes[i].median;
        survey->lanes[i].min = lanes[i].min;
        survey->lanes[i].max = lanes[i].max;
    }
    free(lanes);
}

/* Only now that every link is in is there a median to hold them against. */
static void begin_retests(struct survey *survey)
{
    survey->phase = PHASE_RETESTS;
    if (!lanes_describe(&survey->spec.judging, survey->roster, survey->links, survey->link_count,
                        survey->pattern_links, survey->lanes) ||
        !events_convict_damaged(survey->events, survey->roster, &survey->evidence))
        survey->out_of_memory = true;
    for (uint32_t i = 0; i < survey->link_count; i++) {
        struct link link = survey->links[i];
        if (judge_against_fleet(&survey->spec.judging, survey->roster, lane_of(survey, &link),
                                &link))
            revise_link(survey, i, &link);
        if (link.retest)
            evidence_add_yardstick(&survey->evidence, &link, i);
        else
            evidence_add_link(&survey->evidence, &link, i);
    }
}

static bool can_use(uint32_t port, const void *schedule)
{
    return schedule_can_use(schedule, port);
}

static bool plan_retests(struct survey *survey)
{
    const struct retest_context context = {
        .roster = survey->roster,
        .can_use = can_use,
        .arg = survey->schedule,
        .evidence = &survey->evidence,
        .reverse_only = !survey->spec.directions[0],
        .cross_rails = survey->spec.schedule.cross_rails,
        .max_concurrent = survey->spec.schedule.max_concurrent,
    };
    if (survey->retest_rounds == survey->spec.max_retest_rounds)
        return false;
    if (!retest_plan(&context, &survey->round))
        survey->out_of_memory = true;
    survey->retest_rounds += survey->round.count > 0;
    survey->retests += survey->round.count;
    return survey->round.count > 0;
}

enum survey_step survey_next(struct survey *survey)
{
    bool in_pattern = schedule_in_pattern(survey->schedule);
    if (survey->out_of_memory)
        return SURVEY_DONE;
    if (schedule_must_wait(survey->schedule, survey->awaited))
        return SURVEY_WAIT;
    if (survey->phase == PHASE_PATTERN && !in_pattern &&
        survey->round_number >= schedule_round_count(survey->schedule))
        survey->phase = PHASE_STRAGGLERS;
    survey->round_number++;
    memset(survey->round_totals, 0, roster_lane_count(survey->roster) * sizeof(double));
    if (survey->phase != PHASE_RETESTS && !schedule_next(survey->schedule, &survey->round))
        begin_retests(survey);
    if (survey->phase == PHASE_STRAGGLERS && survey->round.count == 0)
        survey->round_number--;
    if (survey->phase != PHASE_RETESTS || plan_retests(survey))
        return SURVEY_RUN;
    survey->round_number--;
    return SURVEY_DONE;
}

static void note_share(struct survey *survey, const struct link *link, bool comparable)
{
    struct lane *lane = lane_of(survey, link);
    double *total = &survey->round_totals[lane - survey->lanes];
    *total += link->figure;
    lane->peak_total = fmax(lane->peak_total, *total);
    lane->comparable |= comparable;
}

void survey_take_over(struct survey *survey, const struct link *link, uint32_t round)
{
    uint32_t repeat = survey->spec.schedule.repeat;
    if (!survey->taken.size &&
        !link_counts_init(&survey->taken, survey_planned_links(survey) / repeat))
        survey->out_of_memory = true;
    /* A loopback, or a pair listed both ways round, gives each link twice. */
    if (!link_counts_add(&survey->taken, link->ends, 2 * repeat))
        return;
    if (survey->spec.judging.shared && round != survey->taken_round)
        memset(survey->round_totals, 0, roster_lane_count(survey->roster) * sizeof(double));
    survey->taken_round = round;
    if (survey->spec.judging.shared && round > 0)
        note_share(survey, link, false);
    add_link(survey, link, NULL);
}

void survey_record(struct survey *survey, size_t trial, const struct link_outcome *outcome,
                   const void *detail)
{
    const struct link_trial *tried = &survey->round.trials[trial];
    if (!schedule_note(survey->schedule, tried, outcome))
        return;
    events_add(survey->events, tried->ports, outcome, (uint32_t)survey->link_count);
    bool retest = survey->phase == PHASE_RETESTS;
    for (int reverse = 0; reverse < 2; reverse++) {
        if (!covers(survey, tried, reverse))
            continue;
        struct link link = link_of(tried, reverse);
        link.retest = retest || tried->yardstick;
        judge_outcome(&survey->spec.judging, lane_of(survey, &link), outcome, &link);
        if (retest)
            judge_against_fleet(&survey->spec.judging, survey->roster, lane_of(survey, &link),
                                &link);
        else if (survey->spec.judging.shared)
            note_share(survey, &link, outcome->readings[reverse].comparable);
        if (add_link(survey, &link, detail) && retest)
            evidence_add_retest(&survey->evidence, tried, &link, (uint32_t)survey->link_count - 1);
    }
}

static void settle_links(struct survey *survey)
{
    for (uint32_t i = 0; i < survey->link_count; i++) {
        struct link link = survey->links[i];
        bool settled = evidence_settle_link(&survey->evidence, &link);
        if ((!link.retest &&
             slow_rails_revise(&survey->spec.judging, lane_of(survey, &link), &link)) ||
            settled)
            revise_link(survey, i, &link);
    }
    /* A repeat of a slow rail's links is held against this, and not against their own slowness. */
    for (struct lane *lane = survey->lanes;
         lane < survey->lanes + roster_lane_count(survey->roster); lane++)
        if (lane->trouble == REASON_SLOW_RAIL)
            lane->reference = lane->trouble_limit / survey->spec.judging.min_ratio_to_rails;
}

void survey_conclude(struct survey *survey)
{
    if (survey->phase != PHASE_RETESTS)
        begin_retests(survey);
    if (!events_convict_damaged(survey->events, survey->roster, &survey->evidence))
        survey->out_of_memory = true;
    events_convict_flapped(survey->events, &survey->evidence);
    evidence_close(&survey->evidence);
    settle_links(survey);
    name_suspects(survey);
}
