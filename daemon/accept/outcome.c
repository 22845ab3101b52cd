/* What a sweep that has ended means for its stage. */
#include <string.h>

#include "accept/internal.h"

#define KEPT_SWEEPS 100
#define NAMED_LINKS 8
/* Of a burn-in's periods, one in so many may be run again. */
#define PERIODS_FOR_A_REPEAT 20

static const char *detail_of_warning(const json_t *document, const char *code)
{
    size_t index = 0;
    const json_t *warning = NULL;
    json_array_foreach (json_object_get(document, "warnings"), index, warning)
        if (strcmp(wire_text(warning, "code"), code) == 0)
            return wire_text(warning, "detail");
    return NULL;
}

static const json_t *find_check(const json_t *document, enum verdict verdict)
{
    size_t index = 0;
    const json_t *check = NULL;
    json_array_foreach (json_object_get(document, "checks"), index, check)
        if (strcmp(wire_text(check, "verdict"), verdict_name(verdict)) == 0)
            return check;
    return NULL;
}

/* False when the sweep gives no cause for doubt. */
static bool explain_doubt(const json_t *document, char why[ACCEPT_SENTENCE_BYTES])
{
    static const char *const causes[] = {"collective_ended", "slow_together",       "untested",
                                         "damage_unknown",   "uplinks_unconfirmed", "no_links"};
    const char *cause =
        json_string_value(json_object_get(json_object_get(document, "error"), "detail"));
    const json_t *check = find_check(document, VERDICT_INCONCLUSIVE);
    for (size_t i = 0; !cause && i < ARRAY_LENGTH(causes); i++)
        cause = detail_of_warning(document, causes[i]);
    if (cause)
        text_copy(why, ACCEPT_SENTENCE_BYTES, cause);
    else if (check && strcmp(wire_text(check, "name"), "max_drop_ratio") == 0 &&
             !field_is_given(check, "baseline"))
        text_format(why, ACCEPT_SENTENCE_BYTES, "The baseline has no figure for rail %s.",
                    wire_text(check, "rail"));
    else if (check)
        text_format(why, ACCEPT_SENTENCE_BYTES,
                    "Rail %s missed %s, perhaps only because its hosts were busy.",
                    wire_text(check, "rail"), wire_text(check, "name"));
    else
        text_format(why, ACCEPT_SENTENCE_BYTES, "Its sweep %s was %s, and proved nothing.",
                    wire_text(document, "id"), wire_text(document, "state"));
    return cause || check;
}

/* Links that failed and that no retest pinned on a part still have two ends to look at. */
static void name_failed_links(struct acceptance *acceptance, const struct planner *planner)
{
    enum unit unit = planner->spec.judging.round_trip ? UNIT_NS : UNIT_BITS_PER_S;
    size_t named = 0;
    for (size_t i = 0; i < planner->link_count && named < NAMED_LINKS; i++) {
        const struct link *link = &planner->links[i];
        if (link->retest || stage_figures_link_verdict(planner, link) != VERDICT_FAIL)
            continue;
        uint32_t ends[] = {ports_of_sweep(acceptance, planner->matrix, link->ends[0]),
                           ports_of_sweep(acceptance, planner->matrix, link->ends[1])};
        if (ends[0] == PORT_MATRIX_NO_PORT || ends[1] == PORT_MATRIX_NO_PORT ||
            acceptance->ports[ends[0]].faulty || acceptance->ports[ends[1]].faulty)
            continue;
        char detail[ACCEPT_SENTENCE_BYTES] = "The link from ";
        char figure[UNITS_TEXT_BYTES];
        ports_name(detail, acceptance, ends[0]);
        text_append(detail, sizeof detail, " to ");
        ports_name(detail, acceptance, ends[1]);
        text_append(detail, sizeof detail, " failed with %s", link_reason_name(link->reason));
        if (link->figure > 0)
            text_append(detail, sizeof detail, ", at %s", units_format(link->figure, unit, figure));
        text_append(detail, sizeof detail,
                    ", and retests pinned that on no part. Look for congestion, a limit that a "
                    "host's ports share, or a fault that comes and goes.");
        judgement_add_suspect(acceptance,
                              judgement_make_suspect(acceptance, SCOPE_UNDECIDED, ends, 2,
                                                     link_reason_name(link->reason), detail));
        named++;
    }
}

static size_t count_failed_links(const struct planner *planner)
{
    size_t count = 0;
    for (size_t i = 0; planner->tally.counts[VERDICT_FAIL] > 0 && i < planner->link_count; i++)
        count += !planner->links[i].retest &&
                 stage_figures_link_verdict(planner, &planner->links[i]) == VERDICT_FAIL;
    return count;
}

/* What the inventory named fails every sweep, and is held against no other stage. */
static enum verdict judge(struct acceptance *acceptance, const struct planner *planner,
                          const json_t *document, char why[ACCEPT_SENTENCE_BYTES])
{
    bool named = false;
    size_t index = 0;
    const json_t *suspect = NULL;
    json_array_foreach (json_object_get(document, "suspects"), index, suspect)
        named |= judgement_add_suspect(acceptance, json_deep_copy(suspect));
    bool doubted = explain_doubt(document, why);
    if (!planner || strcmp(wire_text(document, "state"), "completed") != 0)
        return VERDICT_INCONCLUSIVE;
    if (acceptance->step == STEP_INVENTORY)
        return VERDICT_PASS;
    const json_t *check = find_check(document, VERDICT_FAIL);
    bool failed = count_failed_links(planner) > 0;
    if (failed && !named)
        name_failed_links(acceptance, planner);
    if (!check && !failed && !named)
        return doubted || strcmp(wire_text(document, "verdict"), "inconclusive") == 0
                   ? VERDICT_INCONCLUSIVE
                   : VERDICT_PASS;
    why[0] = '\0';
    if (check)
        text_format(why, ACCEPT_SENTENCE_BYTES, "Rail %s as a whole missed %s.",
                    wire_text(check, "rail"), wire_text(check, "name"));
    return VERDICT_FAIL;
}

static void keep_id(struct stage *stage, const json_t *document, enum verdict verdict)
{
    if (!stage->sweeps)
        stage->sweeps = json_array();
    size_t count = json_array_size(stage->sweeps);
    if (stage->last_is_spare && count > 0)
        json_array_remove(stage->sweeps, --count);
    json_array_append(stage->sweeps, json_object_get(document, "id"));
    stage->last_is_spare = verdict == VERDICT_PASS || count >= KEPT_SWEEPS;
}

/* A busy moment or a daemon's restart should not cost a run that takes hours. */
static bool is_worth_repeating(struct acceptance *acceptance)
{
    double periods = acceptance->step == STEP_BURN_IN
                         ? acceptance->request.fields.burn_in_s / steps_period_s(acceptance)
                         : 0;
    return acceptance->step != STEP_INVENTORY && !acceptance_is_ending(acceptance) &&
           judgement_verdict_so_far(acceptance) == VERDICT_PASS &&
           running_stage(acceptance)->repeats <
               2 + fmin(periods, ACCEPT_MAX_PERIODS) / PERIODS_FOR_A_REPEAT;
}

/* Half a load is no burn-in, though every port then passes alone. A software device's ring is as
 * fast as its CPU allows, so there only a floor can ask for more. */
static bool repeat_slow_ring(struct acceptance *acceptance, const json_t *document)
{
    bool follows_cpu =
        acceptance->software && acceptance->request.fields.limits.min_bits_per_s <= 0;
    if (!acceptance->period || follows_cpu || !detail_of_warning(document, "slow_collective") ||
        acceptance_is_ending(acceptance) || judgement_verdict_so_far(acceptance) == VERDICT_FAIL)
        return false;
    acceptance->slow_rings++;
    acceptance->repeats = true;
    judgement_warn(acceptance, "slow_collective",
                   "A ring of the burn-in carried under half of what its ports do alone, so its "
                   "time did not count. After two such rings, tests in pairs are the load.");
    return true;
}

static void pass_on_warnings(struct acceptance *acceptance, const json_t *document)
{
    size_t index = 0;
    const json_t *warning = NULL;
    json_array_foreach (json_object_get(document, "warnings"), index, warning) {
        const char *code = wire_text(warning, "code");
        if (strcmp(code, "no_topology") == 0)
            judgement_warn(
                acceptance, code,
                "No port's switch is known, so uplinks are tested only by chance. If there are "
                "several switches, give topology, or run lldpd on the hosts.");
        else if (strcmp(code, "verify_uses_immediate") != 0)
            judgement_warn(acceptance, code, "%s", wire_text(warning, "detail"));
    }
}

/* A sweep does not see a port that was gone for its whole length. */
static void check_coverage(struct acceptance *acceptance)
{
    for (uint32_t rail = 0; rail < acceptance->matrix.rail_count; rail++) {
        bool taken = steps_takes_rail(acceptance, rail);
        for (uint32_t host = 0; taken && host < acceptance->matrix.host_count; host++) {
            uint32_t port = port_matrix_port(&acceptance->matrix, host, rail);
            char why[ACCEPT_SENTENCE_BYTES] = "No link passed at ";
            if (!port_is_active(acceptance, port) ||
                acceptance->ports[port].passed >> acceptance->step & 1)
                continue;
            ports_name(why, acceptance, port);
            text_append(why, sizeof why, ".");
            judgement_lower_verdict(acceptance, VERDICT_INCONCLUSIVE, why);
        }
    }
}

/* Only time under load counts towards a pass. A run that cannot pass ends by the clock. */
static void count_time(struct acceptance *acceptance, enum verdict verdict, double loaded_s)
{
    acceptance->burnt_s +=
        verdict == VERDICT_PASS && loaded_s > 0
            ? loaded_s
            : fmax(clock_seconds(clock_now_ns() - acceptance->sweep_began_ns), 1);
    for (uint32_t port = 0; port < port_matrix_size(&acceptance->matrix); port++)
        if (acceptance->ports[port].passed >> STEP_BURN_IN & 1)
            acceptance->ports[port].loaded_s += loaded_s;
}

void outcome_take(struct acceptance *acceptance, const struct planner *planner,
                  const json_t *document)
{
    struct stage *stage = running_stage(acceptance);
    char why[ACCEPT_SENTENCE_BYTES];
    if (planner && acceptance->step == STEP_PINGS)
        stage_figures_drop_no_rails(acceptance, planner);
    enum verdict verdict = judge(acceptance, planner, document, why);
    double loaded_s = acceptance->period ? timeline_take(acceptance, planner, document) : 0;
    stage->last_is_spare &= acceptance->step == STEP_BURN_IN;
    keep_id(stage, document, verdict);
    if (verdict == VERDICT_PASS && repeat_slow_ring(acceptance, document))
        return;
    acceptance->repeats = verdict == VERDICT_INCONCLUSIVE && is_worth_repeating(acceptance);
    if (acceptance->repeats) {
        stage->repeats++;
        judgement_warn(acceptance, "repeated", "A sweep proved nothing, and was run again. %s",
                       why);
        return;
    }
    judgement_lower_verdict(acceptance, verdict, why);
    pass_on_warnings(acceptance, document);
    if (planner)
        stage_figures_take(acceptance, planner, document);
    if (acceptance->step != STEP_INVENTORY) {
        check_coverage(acceptance);
    } else {
        steps_take_plan(acceptance, json_object_get(document, "plan"));
        inventory_judge(acceptance);
    }
    if (acceptance->period)
        count_time(acceptance, verdict, loaded_s);
}
