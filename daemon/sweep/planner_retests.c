#include "localize/crossed_cables.h"
#include "localize/retest.h"
#include "localize/slow_rails.h"
#include "sweep/planner_internal.h"

/* Retests would crowd each other out as the pattern's links did, and blame a sound port. */
static bool has_crowded_rail(const struct planner *planner)
{
    for (uint32_t i = 0; i < port_matrix_rail_pair_count(planner->matrix); i++)
        if (planner->rail_pairs[i].crowded)
            return true;
    return false;
}

static struct retest_context context_of(struct planner *planner)
{
    return (struct retest_context){
        .matrix = planner->matrix,
        .can_use = planner_can_use,
        .are_parted = planner_are_parted,
        .arg = planner,
        .map = planner->spec.judging.map,
        .evidence = &planner->evidence,
        .reverse_only = !planner->spec.directions[0],
        .cross_rails = planner->spec.schedule.cross_rails,
        .max_concurrent = has_crowded_rail(planner) ? 1 : planner->spec.schedule.max_concurrent,
    };
}

/* The fabric and the groups each leave a part of the budget to the ports. */
static bool has_budget(const struct planner *planner)
{
    static const uint64_t quarters[RETEST_DONE + 1] = {2, 2, 3, 4, 4};
    return 4 * (uint64_t)planner->retest_rounds <
           quarters[planner->stage] * planner->spec.max_retest_rounds;
}

static void end_stage(struct planner *planner)
{
    if (planner->stage == RETEST_FABRIC) {
        planner_release_links(planner);
        planner->out_of_memory |=
            !groups_find(&planner->groups, planner->matrix, &planner->evidence);
    } else if (planner->stage == RETEST_GROUPS) {
        groups_conclude(&planner->groups, &planner->evidence);
    }
    planner->stage++;
}

/* One rail at a time, since rails may share switches. */
static void plan_rail(struct planner *planner)
{
    if (planner->spec.map && fabric_map_leaf_count(planner->spec.map) > 0)
        return;
    while (planner->round.count == 0 && planner->next_rail < planner->matrix->rail_count) {
        const struct link *link =
            slow_rails_typical_link(&planner->spec.judging, planner->matrix, planner->links,
                                    planner->link_count, planner->rail_pairs, planner->next_rail++);
        if (link && planner_can_use(link->ends[0], planner) &&
            planner_can_use(link->ends[1], planner))
            planner->round.trials[planner->round.count++] =
                (struct link_trial){.ports = link_trial_ports(link),
                                    .subject = PORT_MATRIX_NO_PORT,
                                    .retest = true,
                                    .second_try = true};
    }
}

static void plan_without_search(struct planner *planner)
{
    const struct retest_context context = context_of(planner);
    if (planner->stage == RETEST_RAILS)
        plan_rail(planner);
    else if (planner->stage == RETEST_GROUPS)
        groups_plan(&planner->groups, &context, &planner->round);
    else if (planner->stage == RETEST_PORTS)
        planner->out_of_memory |= !retest_plan(&context, &planner->round);
    while (planner->stage == RETEST_CABLES && planner->round.count == 0 &&
           crossed_cables_plan(&context, planner->cable_step, &planner->round))
        planner->cable_step++;
}

enum planner_step planner_plan_retests(struct planner *planner)
{
    planner->round.count = 0;
    for (; planner->stage < RETEST_DONE && !planner->out_of_memory; end_stage(planner)) {
        enum search_step step = SEARCH_RETEST;
        if (planner->stage == RETEST_FABRIC && planner->search)
            step = fabric_search_next(planner->search, planner->links, has_budget(planner),
                                      &planner->traces, &planner->round);
        else if (has_budget(planner))
            plan_without_search(planner);
        if (step == SEARCH_TRACE)
            return PLANNER_TRACE;
        if (planner->round.count > 0) {
            planner->retest_rounds += step == SEARCH_RETEST;
            planner->retests += planner->round.count;
            return PLANNER_RUN;
        }
    }
    return PLANNER_DONE;
}

void planner_record_retest(struct planner *planner, const struct link_trial *trial,
                           const struct link_outcome *outcome, struct link *link,
                           const void *detail)
{
    uint32_t index = (uint32_t)planner->link_count;
    struct link measured = *link;
    judge_against_fleet(&planner->spec.judging, planner->matrix,
                        planner_rail_pair_of(planner, link), link);
    if (!planner_add_link(planner, link, detail))
        return;
    if (planner->stage == RETEST_RAILS) {
        if (link->reverse == !planner->spec.directions[0])
            slow_rails_note_test_alone(planner_rail_pair_of(planner, link), link);
        evidence_add_known_good(&planner->evidence, link, index);
    } else if (planner->stage == RETEST_FABRIC) {
        fabric_search_record(planner->search, trial, &measured, index,
                             outcome->readings[link->reverse].failed_labels);
    } else if (planner->stage == RETEST_GROUPS) {
        groups_record(&planner->groups, &planner->evidence, trial, link, index);
        evidence_add_known_good(&planner->evidence, link, index);
    } else if (planner->stage == RETEST_PORTS) {
        evidence_add_retest(&planner->evidence, trial, link, index);
    } else {
        planner->out_of_memory |= !crossed_cables_record(planner->matrix, &planner->evidence, trial,
                                                         link, &planner->miscabled);
    }
}

void planner_end_retests(struct planner *planner)
{
    while (planner->stage < RETEST_DONE)
        end_stage(planner);
}
