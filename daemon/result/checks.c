#include "result/checks.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "host/counters.h"
#include "request/outline.h"
#include "result/rules.h"

struct check {
    enum check_name name;
    bool by_default;
    double limit;
    double measured;
    bool missed;
    bool only_doubts; /* a miss spoils the figure, and shows no fault */
    struct disturbance excuse;
    char detail[400];     /* of a miss */
    char unmeasured[200]; /* why there may be no figure, where that is known */
    const char *counter;
};

/* Where checks go, and what they are about: a direction of a run, or else a side. */
struct subject {
    struct test_result *result;
    const struct measurement *measurement;
    bool of_load;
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
        [CHECK_UNLOADED] = "max_unloaded_ratio",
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

/* A disturbance stays the excuse only of a miss that could be judged. */
static enum verdict conclude(const struct subject *subject, struct check *check)
{
    enum fault_code fault = subject->measurement->fault;
    bool proven = check->missed && may_have_caused(check->name, fault);
    if (isnan(check->measured) || (fault != FAULT_NONE && !proven)) {
        const char *why = *check->unmeasured ? check->unmeasured : "this test does not measure it";
        text_format(check->detail, sizeof check->detail, "%s could not be judged, since %s",
                    checks_name(check->name), fault == FAULT_NONE ? why : "the test ended early");
        check->excuse.cause = DISTURBANCE_NONE;
        return VERDICT_INCONCLUSIVE;
    }
    if (!check->missed)
        return VERDICT_PASS;
    if (check->excuse.cause == DISTURBANCE_NONE)
        return check->only_doubts ? VERDICT_INCONCLUSIVE : VERDICT_FAIL;
    text_append(check->detail, sizeof check->detail, ", perhaps only because %s",
                disturbance_phrase(check->excuse.cause));
    if (check->excuse.side != FAULT_SIDE_PATH)
        text_append(check->detail, sizeof check->detail, " on %s",
                    result_host(subject->result, (enum role)check->excuse.side));
    return VERDICT_INCONCLUSIVE;
}

/* A default that could not be judged is left out, since nobody asked for it. */
static void add(const struct subject *subject, struct check *check)
{
    struct test_result *result = subject->result;
    enum verdict verdict = conclude(subject, check);
    if (check->by_default && verdict == VERDICT_INCONCLUSIVE &&
        check->excuse.cause == DISTURBANCE_NONE && !check->only_doubts)
        return;
    result->verdict = verdict_worse(result->verdict, verdict);
    struct check_result *grown =
        reallocarray(result->checks, result->check_count + 1, sizeof *grown);
    if (!grown)
        return;
    result->checks = grown;
    struct check_result *added = &grown[result->check_count++];
    *added = (struct check_result){
        .name = check->name,
        .by_default = check->by_default,
        .of_load = subject->of_load,
        .direction = subject->direction,
        .size = subject->run ? subject->run->size : 0,
        .role = subject->role,
        .limit = check->limit,
        .measured = check->measured,
        .verdict = verdict,
        .excuse = check->excuse.cause,
    };
    text_copy(added->counter, sizeof added->counter, check->counter);
    text_copy(added->detail, sizeof added->detail, check->detail);
}

__attribute__((format(printf, 3, 4))) static void tell(const struct subject *subject,
                                                       struct check *check, const char *format, ...)
{
    char rest[sizeof check->detail];
    va_list args;
    va_start(args, format);
    text_vformat(rest, sizeof rest, format, args);
    va_end(args);
    text_format(check->detail, sizeof check->detail, "%s%s %s",
                subject->of_load ? "the load going " : "",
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
    const struct request_list *asked = &subject->measurement->request->flow_label;
    struct probed_labels labels = {.count = asked->count};
    uint64_t slow = 0;
    char names[128];
    for (size_t i = 0; i < asked->count; i++) {
        labels.items[i] = (uint32_t)asked->items[i];
        slow |= (uint64_t)(subject->flow->label_messages[i] < check->limit * best) << i;
    }
    tell(subject, check, "is slow on %s, with as little as %.2g%% of what the best get",
         label_paths_name(&labels, slow, names, sizeof names), 100 * check->measured);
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
    bool starved =
        sorted[count - 1] <= 0 && rules_gave_each_a_turn(best, subject->flow->settings.depth);
    if (check.limit <= 0 || !(starved || rules_enough_to_compare(best, subject->flow->round)))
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

/* Round trips follow each other faster without a load, so a short standstill may hold many. */
static void check_load_kept_up(struct subject subject, size_t index)
{
    const struct measurement *load = &subject.result->load;
    const struct request *request = subject.measurement->request;
    const struct flow_figures *carried = load->runs[index].flows;
    enum direction worse =
        carried[DIRECTION_REVERSE].standstill_s > carried[DIRECTION_FORWARD].standstill_s;
    double still_s = carried[worse].standstill_s;
    subject.run = &subject.measurement->runs[index];
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const struct flow_figures *flow = &subject.run->flows[direction];
        if (!request_has_direction(request, direction))
            continue;
        double each_ns =
            flow->latency.per_round_trip * fmax(flow->idle_latency.p50_ns, flow->latency.min_ns);
        double share = still_s * 1e9 * (double)request->threads / each_ns / flow->latency.samples;
        struct check check = new_check(CHECK_UNLOADED, REQUEST_UNSET, RULES_MAX_UNLOADED_RATIO,
                                       share > 1 ? 1 : share);
        char span[UNITS_TEXT_BYTES];
        subject.direction = direction;
        check.only_doubts = true;
        check.missed = check.measured > check.limit;
        if (check.missed) {
            check.excuse = disturbance_of_flow(load, &load->runs[index], worse);
            tell(&subject, &check,
                 "may have taken %.0f%% of its samples without the load, which stood still for %s",
                 100 * check.measured, units_format(still_s * 1e9, UNIT_NS, span));
        }
        add(&subject, &check);
    }
}

static void check_load(struct subject subject)
{
    const struct measurement *load = &subject.result->load;
    for (size_t i = 0; i < load->run_count; i++) {
        check_run((struct subject){.result = subject.result, .measurement = load, .of_load = true},
                  &load->runs[i]);
        if (load->fault == FAULT_NONE)
            check_load_kept_up(subject, i);
    }
}

/* Names the driver's counters that are behind a common one. */
static void name_risen(struct check *check, const struct counters *changes)
{
    bool any = false;
    for (size_t i = 0; i < changes->count; i++) {
        const struct counter *change = &changes->items[i];
        const char *common = counter_kind_name(counter_kind_of(change->name));
        /* `pause` stands for both of its directions. */
        if (!change->value || !common ||
            strncmp(common, check->counter, strlen(check->counter)) != 0)
            continue;
        text_append(check->detail, sizeof check->detail, "%s%s +%" PRIu64, any ? ", " : ": ",
                    change->name, change->value);
        any = true;
    }
}

static bool find_common(const struct counters *changes, const char *name, double *count)
{
    struct common_counters common = common_counters_of(changes);
    const char *each;
    for (size_t i = 0; (each = common_counters_at(&common, i, count)); i++)
        if (strcmp(each, name) == 0)
            return true;
    return false;
}

static void check_counter(const struct subject *subject, const char *name, double given)
{
    const struct counters *changes = result_counters(subject->result, subject->role);
    const char *host = result_host(subject->result, subject->role);
    double count;
    bool is_common = changes && find_common(changes, name, &count);
    if (!is_common)
        count = changes ? counter_figure(counters_find(changes, name)) : NAN;
    struct check check = new_check(CHECK_COUNTER, given, 0, count);
    check.counter = name;
    check.missed = check.measured > check.limit;
    text_format(check.detail, sizeof check.detail, "%s on %s rose by %.0f%s", name, host,
                check.measured, check.by_default ? ": its link went down" : "");
    if (is_common)
        name_risen(&check, changes);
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
    const struct counters *changes = result_counters(subject.result, role);
    subject.role = role;
    for (size_t i = 0; i < limits->count; i++)
        check_counter(&subject, limits->items[i].name, (double)limits->items[i].limit);
    for (size_t i = 0; changes && i < changes->count; i++) {
        const char *name = changes->items[i].name;
        if (counter_kind_of(name) == COUNTER_FLAP && !has_limit(limits, name))
            check_counter(&subject, name, -1);
    }
}

void checks_apply(struct test_result *result)
{
    const struct measurement *measurement = &result->measurement;
    struct subject subject = {.result = result, .measurement = measurement};
    for (size_t i = 0; i < measurement->run_count; i++)
        check_run(subject, &measurement->runs[i]);
    if (measurement->run_count == 0) { /* so that every expectation shows */
        struct run_figures unmeasured = {.flows = {FLOW_UNMEASURED, FLOW_UNMEASURED}};
        check_run(subject, &unmeasured);
    }
    check_load(subject);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        check_counters(subject, role);
}
