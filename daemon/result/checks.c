#include "result/checks.h"

#include <math.h>

#include "base/wire_values.h"
#include "result/document.h"

struct subject {
    json_t *checks;
    bool completed;
    const char *direction; /* this and `size`, or `side` and `counter` */
    json_t *size;
    const char *side;
    const char *counter;
};

static void add_check(const struct subject *subject, const char *name, double limit,
                      double measured, bool at_least)
{
    if (limit < 0)
        return;
    const char *verdict = (at_least ? measured >= limit : measured <= limit) ? "pass" : "fail";
    if (isnan(measured) || !subject->completed)
        verdict = "inconclusive";
    json_array_append_new(subject->checks,
                          json_pack("{s:s, s:s?, s:O?, s:s?, s:s?, s:f, s:o, s:s}", "name", name,
                                    "direction", subject->direction, "size_bytes", subject->size,
                                    "side", subject->side, "counter", subject->counter, "limit",
                                    limit, "measured", wire_real(measured), "verdict", verdict));
}

static double slower_link(const json_t *document)
{
    double local = wire_number_or_nan(document_side(document, ROLE_LOCAL), "link_bits_per_s");
    double remote = wire_number_or_nan(document_side(document, ROLE_REMOTE), "link_bits_per_s");
    return local > 0 && remote > 0 ? fmin(local, remote) : NAN;
}

static void check_flow(const struct subject *subject, const struct request_floor *floor,
                       const json_t *flow, double bits_per_s, double link_bits_per_s)
{
    add_check(subject, "min_bits_per_s", floor->min_bits_per_s, bits_per_s, true);
    add_check(subject, "min_link_ratio", floor->min_link_ratio, bits_per_s / link_bits_per_s, true);
    add_check(subject, "max_p99_ns", floor->max_p99_ns,
              wire_number_or_nan(json_object_get(flow, "latency"), "p99_ns"), false);
    add_check(subject, "max_loss_ratio", floor->max_loss_ratio,
              wire_number_or_nan(flow, "loss_ratio"), false);
}

static void check_result(struct subject subject, const json_t *document,
                         const struct request *request, const json_t *result)
{
    subject.size = json_object_get(result, "size_bytes");
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        subject.direction = request_choice_name("direction", direction);
        const json_t *flow = json_object_get(result, subject.direction);
        /* One round trip at a time says nothing about bandwidth. */
        double bits_per_s =
            request->kind == KIND_BANDWIDTH ? wire_number_or_nan(flow, "bits_per_s") : NAN;
        check_flow(&subject, &request->expect.directions[direction], flow, bits_per_s,
                   slower_link(document));
    }
}

static void check_counters(struct subject subject, const json_t *document,
                           const struct request_counter_limits *limits, enum role role)
{
    const json_t *counters = json_object_get(document_side(document, role), "counters");
    subject.side = fault_side_name((enum fault_side)role);
    for (size_t i = 0; i < limits->count; i++) {
        subject.counter = limits->items[i].name;
        add_check(&subject, "max_counter_delta", (double)limits->items[i].limit,
                  wire_number_or_nan(counters, subject.counter), false);
    }
}

void checks_apply(json_t *document, const struct request *request, bool completed)
{
    struct subject subject = {.checks = json_object_get(document, "checks"),
                              .completed = completed};
    const json_t *results = json_object_get(document, "results");
    size_t i = 0;
    do /* once even with no result, so that every expectation shows */
        check_result(subject, document, request, json_array_get(results, i));
    while (++i < json_array_size(results));
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        check_counters(subject, document, &request->expect.sides[role], role);
}
