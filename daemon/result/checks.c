#include "result/checks.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/verdict.h"
#include "base/wire_values.h"
#include "host/counter_table.h"
#include "request/outline.h"
#include "result/disturbance.h"
#include "result/document.h"
#include "result/rules.h"

#define NAMED_LABELS 8

struct check {
    enum check_name name;
    bool by_default;
    double limit;
    double measured;
    bool missed;
    struct disturbance excuse;
    char detail[400];     /* of a miss */
    char unmeasured[200]; /* why there may be no figure, where that is known */
    const char *counter;
};

/* Where checks go, and what they are about: a direction of a run, or else a side. */
struct subject {
    const json_t *document;
    const struct measurement *measurement;
    json_t *given;
    json_t *defaults;
    const struct run_figures *run;
    enum direction direction;
    const struct flow_figures *flow;
    const struct request_floor *floor;
    enum role role;
};

const char *checks_name(enum check_name name)
{
    static const char *const names[CHECK_NAME_COUNT] = {
        [CHECK_NONE] = "",
        [CHECK_COUNTER] = "max_counter_delta",
        [CHECK_LOSS] = "max_loss_ratio",
        [CHECK_SHARE] = "min_share_ratio",
        [CHECK_BITS] = "min_bits_per_s",
        [CHECK_LINK_RATIO] = "min_link_ratio",
        [CHECK_P99] = "max_p99_ns",
        [CHECK_WORST_SECOND] = "min_worst_second_ratio",
    };
    return names[name];
}

/* The request's limit, or else the default. */
static struct check new_check(enum check_name name, double given, double fallback, double measured)
{
    return (struct check){.name = name,
                          .by_default = given < 0,
                          .limit = given < 0 ? fallback : given,
                          .measured = measured};
}

/* Loss makes round trips outlast the test's time, and a slow path makes its queue pairs give up. */
static bool may_have_caused(enum check_name name, enum fault_code fault)
{
    if (name == CHECK_SHARE)
        return fault == FAULT_COMPLETION_ERROR || fault == FAULT_STALLED;
    return name == CHECK_LOSS && fault == FAULT_TIMEOUT;
}

/* Gives the verdict, and the reason for an inconclusive one. */
static enum verdict conclude(const struct subject *subject, struct check *check,
                             const char **reason)
{
    enum fault_code fault = subject->measurement->fault;
    bool proven = check->missed && may_have_caused(check->name, fault);
    *reason = NULL;
    if (isnan(check->measured) || (fault != FAULT_NONE && !proven)) {
        const char *why = *check->unmeasured ? check->unmeasured : "this test does not measure it";
        *reason = "not_measured";
        text_format(check->detail, sizeof check->detail, "%s could not be judged, since %s",
                    checks_name(check->name), fault == FAULT_NONE ? why : "the test ended early");
    } else if (check->missed && check->excuse.cause != DISTURBANCE_NONE) {
        *reason = disturbance_name(check->excuse.cause);
        text_append(check->detail, sizeof check->detail, ", perhaps only because %s",
                    disturbance_phrase(check->excuse.cause));
        if (check->excuse.side != FAULT_SIDE_PATH)
            text_append(check->detail, sizeof check->detail, " on %s",
                        document_host(subject->document, (enum role)check->excuse.side));
    }
    if (*reason)
        return VERDICT_INCONCLUSIVE;
    return check->missed ? VERDICT_FAIL : VERDICT_PASS;
}

/* A default that could not be judged is left out, since nobody asked for it. */
static void add(const struct subject *subject, struct check *check)
{
    const char *reason;
    enum verdict verdict = conclude(subject, check, &reason);
    if (check->by_default && verdict == VERDICT_INCONCLUSIVE &&
        check->excuse.cause == DISTURBANCE_NONE)
        return;
    bool sized = subject->run && subject->run->size > 0;
    // clang-format off
    json_array_append_new(check->by_default ? subject->defaults : subject->given, json_pack(
        "{s:s, s:s?, s:o, s:s?, s:s?, s:f, s:o, s:s, s:b, s:s?, s:s?}",
        "name", checks_name(check->name),
        "direction", subject->run ? request_choice_name("direction", subject->direction) : NULL,
        "size_bytes", sized ? json_integer(subject->run->size) : json_null(),
        "side", subject->run ? NULL : fault_side_name((enum fault_side)subject->role),
        "counter", check->counter,
        "limit", check->limit,
        "measured", wire_real(check->measured),
        "verdict", verdict_name(verdict),
        "default", check->by_default,
        "reason", reason,
        "detail", verdict == VERDICT_PASS ? NULL : check->detail));
    // clang-format on
}

static void tell(const struct subject *subject, struct check *check, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static void tell(const struct subject *subject, struct check *check, const char *format, ...)
{
    char rest[sizeof check->detail];
    va_list args;
    va_start(args, format);
    text_vformat(rest, sizeof rest, format, args);
    va_end(args);
    text_format(check->detail, sizeof check->detail, "%s %s",
                request_choice_name("direction", subject->direction), rest);
}

/* `unit_bits_per_s` is what the check counts in. Returns the floor in bits a second. */
static double check_rate(const struct subject *subject, struct check check, double unit_bits_per_s)
{
    char rate[UNITS_TEXT_BYTES];
    char floor[UNITS_TEXT_BYTES];
    check.missed = check.measured < check.limit;
    if (check.missed) {
        check.excuse = disturbance_behind_rate(subject->measurement, subject->run,
                                               subject->direction, check.measured / check.limit);
        tell(subject, &check, "delivered %s, under the floor of %s",
             units_format(subject->flow->bits_per_s, UNIT_BITS_PER_S, rate),
             units_format(check.limit * unit_bits_per_s, UNIT_BITS_PER_S, floor));
    }
    if (check.missed && check.name == CHECK_LINK_RATIO)
        text_append(check.detail, sizeof check.detail, " (%.3g%% of the link's rate)",
                    100 * check.limit);
    add(subject, &check);
    return check.limit * unit_bits_per_s;
}

/* A request's own floor, in either form, replaces the default one. Returns the highest floor. */
static double check_floors(const struct subject *subject)
{
    const struct measurement *measurement = subject->measurement;
    const struct request_floor *given = subject->floor;
    double bits_per_s = subject->flow->bits_per_s;
    double link = measurement->link_bits_per_s;
    double usable = measurement->usable_bits_per_s;
    double highest = 0;
    if (given->min_bits_per_s >= 0)
        highest =
            check_rate(subject, new_check(CHECK_BITS, given->min_bits_per_s, 0, bits_per_s), 1);
    bool by_default = given->min_bits_per_s < 0 && given->min_link_ratio < 0 &&
                      rules_could_fill_link(measurement->asked, subject->run->size, usable);
    if (given->min_link_ratio > 0 || by_default) {
        struct check check = new_check(CHECK_LINK_RATIO, given->min_link_ratio,
                                       RULES_MIN_LINK_RATIO * usable / link, bits_per_s / link);
        highest = fmax(highest, check_rate(subject, check, link));
    }
    return highest;
}

static void check_worst_second(const struct subject *subject, double floor_bits_per_s)
{
    const struct flow_figures *flow = subject->flow;
    struct check check =
        new_check(CHECK_WORST_SECOND, subject->floor->min_worst_second_ratio,
                  RULES_MIN_WORST_SECOND_RATIO, flow->worst_second_bits_per_s / floor_bits_per_s);
    /* A second in which only a few large messages complete may honestly have none. */
    double messages = flow->bits_per_s / 8 / (double)subject->run->size /
                      (double)subject->measurement->request->qps;
    if (check.limit <= 0 || !isfinite(check.measured) ||
        !rules_enough_to_compare(messages, flow->round))
        return;
    char worst[UNITS_TEXT_BYTES];
    char floor[UNITS_TEXT_BYTES];
    check.missed = check.measured < check.limit;
    if (check.missed) {
        check.excuse = disturbance_behind_worst_second(
            subject->measurement, subject->run, subject->direction, check.measured / check.limit);
        tell(subject, &check, "fell to %s for a second, under %.3g%% of its floor of %s",
             units_format(flow->worst_second_bits_per_s, UNIT_BITS_PER_S, worst), 100 * check.limit,
             units_format(floor_bits_per_s, UNIT_BITS_PER_S, floor));
    }
    add(subject, &check);
}

static void check_p99(const struct subject *subject)
{
    struct check check =
        new_check(CHECK_P99, subject->floor->max_p99_ns, 0, subject->flow->latency.p99_ns);
    char p99[UNITS_TEXT_BYTES];
    char limit[UNITS_TEXT_BYTES];
    if (check.by_default)
        return;
    check.missed = check.measured > check.limit;
    if (check.missed) {
        check.excuse = disturbance_behind_p99(subject->measurement, subject->run,
                                              subject->direction, check.limit);
        tell(subject, &check, "has a 99th percentile of %s, over the limit of %s",
             units_format(check.measured, UNIT_NS, p99), units_format(check.limit, UNIT_NS, limit));
    }
    add(subject, &check);
}

static void check_loss(const struct subject *subject)
{
    const struct request *request = subject->measurement->request;
    const struct flow_figures *flow = subject->flow;
    bool round_trips = request->kind != KIND_BANDWIDTH;
    double fallback = round_trips && flow->posted > 0
                          ? rules_losses_by_chance(flow->posted) / flow->posted
                          : RULES_MAX_LOSS_RATIO;
    struct check check =
        new_check(CHECK_LOSS, subject->floor->max_loss_ratio, fallback, flow->lost / flow->posted);
    /* A run that was cut short might have met a given limit, had all the rest arrived. */
    double planned = (double)request->iterations * (double)request->qps;
    check.missed =
        flow->lost / (check.by_default ? flow->posted : fmax(flow->posted, planned)) > check.limit;
    if (check.missed) {
        check.excuse = disturbance_behind_loss(subject->run, subject->direction, round_trips);
        tell(subject, &check, "lost %.0f of %.0f %s, or %.3g%%", flow->lost, flow->posted,
             round_trips ? "round trips" : "messages", 100 * check.measured);
    }
    add(subject, &check);
}

static void name_slow_labels(const struct subject *subject, struct check *check, double best)
{
    const struct request_list *labels = &subject->measurement->request->flow_label;
    char names[NAMED_LABELS * 12] = "";
    size_t count = 0;
    for (size_t i = 0; i < labels->count; i++)
        if (subject->flow->label_messages[i] < check->limit * best && ++count <= NAMED_LABELS)
            text_append(names, sizeof names, "%s%lld", count > 1 ? ", " : "",
                        (long long)labels->items[i]);
    if (count > NAMED_LABELS)
        text_append(names, sizeof names, " and %zu more", count - NAMED_LABELS);
    tell(subject, check,
         "is slow on flow label%s %s, with as little as %.2g%% of what the best get",
         count > 1 ? "s" : "", names, 100 * check->measured);
}

/* With iterations every label carries the same, however long it takes. */
static void check_labels(const struct subject *subject)
{
    const struct request *request = subject->measurement->request;
    size_t count = request->flow_label.count;
    float sorted[REQUEST_MAX_LIST];
    if (request->kind != KIND_BANDWIDTH || request->iterations > 0 || count < 2 ||
        isnan(subject->flow->bits_per_s))
        return;
    memcpy(sorted, subject->flow->label_messages, sizeof sorted);
    double best = rules_best_quarter(sorted, count);
    struct check check = new_check(CHECK_SHARE, subject->floor->min_share_ratio,
                                   RULES_MIN_SHARE_RATIO, sorted[count - 1] / best);
    if (check.limit <= 0 || !rules_enough_to_compare(best, subject->flow->round))
        return;
    check.missed = check.measured < check.limit;
    if (check.missed)
        name_slow_labels(subject, &check, best);
    /* The labels of one worker share its delays. */
    if (check.missed && request->threads > 1)
        check.excuse = disturbance_behind_rate(subject->measurement, subject->run,
                                               subject->direction, check.measured / check.limit);
    add(subject, &check);
}

static void check_run(struct subject subject, const struct run_figures *run)
{
    const struct request *request = subject.measurement->request;
    subject.run = run;
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        subject.direction = direction;
        subject.flow = &run->flows[direction];
        subject.floor = &request->expect.directions[direction];
        double floor_bits_per_s = check_floors(&subject);
        check_p99(&subject);
        check_loss(&subject);
        check_labels(&subject);
        check_worst_second(&subject, floor_bits_per_s);
    }
}

/* Names the driver's counters that are behind a common one. */
static void name_risen(struct check *check, const json_t *counters)
{
    bool any = false;
    const char *name;
    const json_t *change;
    json_object_foreach ((json_t *)counters, name, change) {
        const char *common = counter_kind_name(counter_kind_of(name));
        /* `pause` stands for both of its directions. */
        if (json_integer_value(change) <= 0 || !common ||
            strncmp(common, check->counter, strlen(check->counter)) != 0)
            continue;
        text_append(check->detail, sizeof check->detail, "%s%s +%lld", any ? ", " : ": ", name,
                    json_integer_value(change));
        any = true;
    }
}

static void check_counter(const struct subject *subject, const char *name, double given)
{
    const json_t *side = document_side(subject->document, subject->role);
    const json_t *counters = json_object_get(side, "counters");
    const json_t *common = json_object_get(side, "common_counters");
    const char *host = document_host(subject->document, subject->role);
    bool is_common = json_object_get(common, name);
    struct check check =
        new_check(CHECK_COUNTER, given, 0, wire_number_or_nan(is_common ? common : counters, name));
    check.counter = name;
    check.missed = check.measured > check.limit;
    text_format(check.detail, sizeof check.detail, "%s on %s rose by %.0f%s", name, host,
                check.measured, check.by_default ? ": its link went down" : "");
    if (is_common)
        name_risen(&check, counters);
    text_format(check.unmeasured, sizeof check.unmeasured,
                "the port on %s has no working counter %s %s", host, is_common ? "of" : "named",
                name);
    add(subject, &check);
}

static bool has_limit(const struct request_counter_limits *limits, const char *name)
{
    for (size_t i = 0; i < limits->count; i++)
        if (strcmp(limits->items[i].name, name) == 0)
            return true;
    return false;
}

static void check_counters(struct subject subject, enum role role)
{
    const struct request_counter_limits *limits = &subject.measurement->request->expect.sides[role];
    const char *name;
    const json_t *change;
    subject.role = role;
    for (size_t i = 0; i < limits->count; i++)
        check_counter(&subject, limits->items[i].name, (double)limits->items[i].limit);
    json_object_foreach (json_object_get(document_side(subject.document, role), "counters"), name,
                         change)
        if (counter_kind_of(name) == COUNTER_FLAP && !has_limit(limits, name))
            check_counter(&subject, name, -1);
}

/* Earlier copies of the document share its results, so they are replaced and not changed. */
static void add_disturbances(json_t *results, size_t index, const struct measurement *measurement)
{
    json_t *result = json_copy(json_array_get(results, index));
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const char *name = request_choice_name("direction", direction);
        struct disturbance found =
            disturbance_of_flow(measurement, &measurement->runs[index], direction);
        if (found.cause == DISTURBANCE_NONE ||
            !request_has_direction(measurement->request, direction))
            continue;
        json_t *flow = json_copy(json_object_get(result, name));
        json_object_set_new(flow, "disturbance",
                            json_pack("{s:s, s:s, s:f}", "reason", disturbance_name(found.cause),
                                      "side", fault_side_name(found.side), "ratio", found.ratio));
        json_object_set_new(result, name, flow);
    }
    json_array_set_new(results, index, result);
}

void checks_apply(json_t *document, const struct measurement *measurement)
{
    struct subject subject = {.document = document,
                              .measurement = measurement,
                              .given = json_object_get(document, "checks"),
                              .defaults = json_array()};
    for (size_t i = 0; i < measurement->run_count; i++) {
        add_disturbances(json_object_get(document, "results"), i, measurement);
        check_run(subject, &measurement->runs[i]);
    }
    if (measurement->run_count == 0) { /* so that every expectation shows */
        struct run_figures unmeasured = {.flows = {FLOW_UNMEASURED, FLOW_UNMEASURED}};
        check_run(subject, &unmeasured);
    }
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        check_counters(subject, role);
    json_array_extend(subject.given, subject.defaults);
    json_decref(subject.defaults);
}
