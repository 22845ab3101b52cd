/* A summary on the wire, by one table. */
#include <stddef.h>
#include <string.h>

#include "base/text.h"
#include "result/summary.h"

#define MAX_NUMBER 1e18 /* a larger one would overflow as a time */

enum form {
    FORM_FIGURE, /* a double */
    FORM_CHOICE, /* an enum or another 32-bit integer, below `limit` */
    FORM_FLAG,
    FORM_TEXT,
};

// clang-format off
#define MEMBER(name, form, limit)                                                                  \
    {#name, offsetof(struct test_summary, name), sizeof(((struct test_summary *)0)->name), form, limit}
#define FIGURE(name) MEMBER(name, FORM_FIGURE, 0)
#define CHOICE(name, limit) MEMBER(name, FORM_CHOICE, limit)
#define FLAG(name) MEMBER(name, FORM_FLAG, 0)
#define TEXT(name) MEMBER(name, FORM_TEXT, 0)

// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are members' names
#define RISE(rise) TEXT(rise.counter), FIGURE(rise.count)
#define END(end)                                                                                   \
    TEXT(end.device), CHOICE(end.port, 256), TEXT(end.rail), FLAG(end.busy),                       \
    RISE(end.rises[COUNTER_LOSS]), RISE(end.rises[COUNTER_DAMAGE]), RISE(end.rises[COUNTER_FLAP])
#define FLOW(flow)                                                                                 \
    FIGURE(flow.bits_per_s), FIGURE(flow.p50_ns), FIGURE(flow.p99_ns), FIGURE(flow.loss_ratio),    \
    FIGURE(flow.lost), FIGURE(flow.messages), FIGURE(flow.round), FIGURE(flow.window_s),           \
    FIGURE(flow.lead_s), FIGURE(flow.worst_second_bits_per_s),                                     \
    CHOICE(flow.check.name, CHECK_NAME_COUNT), CHOICE(flow.check.verdict, VERDICT_COUNT),          \
    FLAG(flow.check.by_default), CHOICE(flow.check.excuse, DISTURBANCE_COUNT),                     \
    CHOICE(flow.disturbance.cause, DISTURBANCE_COUNT),                                             \
    CHOICE(flow.disturbance.side, FAULT_SIDE_PATH + 1), FIGURE(flow.disturbance.ratio)
// NOLINTEND(bugprone-macro-parentheses)

static const struct member {
    const char *name;
    size_t offset;
    size_t size;
    enum form form;
    json_int_t limit;
} members[] = {
    CHOICE(verdict, VERDICT_COUNT), TEXT(code), CHOICE(side, FAULT_SIDE_PATH + 1), TEXT(detail),
    FLAG(stood_aside), FLAG(loopback), CHOICE(warnings, 1 << WARNING_COUNT), TEXT(peer), TEXT(kind),
    END(ends[0]), END(ends[1]), FIGURE(link_bits_per_s), FIGURE(mtu), FIGURE(size_bytes),
    TEXT(latency_definition), FLOW(flows[0]), FLOW(flows[1]),
};
// clang-format on

/* NULL for a member that is as in `unset`. */
static json_t *member_to_json(const struct member *member, const void *value, const void *unset)
{
    if (member->form == FORM_TEXT)
        return *(const char *)value ? json_string(value) : NULL;
    if (memcmp(value, unset, member->size) == 0)
        return NULL;
    if (member->form == FORM_CHOICE)
        return json_integer(*(const uint32_t *)value);
    return member->form == FORM_FLAG ? json_true() : json_real(*(const double *)value);
}

json_t *summary_to_json(const struct test_summary *summary)
{
    struct test_summary unset;
    json_t *json = json_object();
    summary_init(&unset);
    for (const struct member *member = members; member < members + ARRAY_LENGTH(members);
         member++) {
        json_t *value = member_to_json(member, (const char *)summary + member->offset,
                                       (const char *)&unset + member->offset);
        if (value)
            json_object_set_new(json, member->name, value);
    }
    return json;
}

static void read_member(const struct member *member, const json_t *json, void *value)
{
    double number = json_number_value(json);
    if (member->form == FORM_TEXT)
        text_copy(value, member->size, json_string_value(json));
    else if (member->form == FORM_FLAG)
        *(bool *)value = json_is_true(json);
    else if (!json_is_number(json) || number < 0 || number >= MAX_NUMBER)
        return;
    else if (member->form != FORM_CHOICE)
        *(double *)value = number;
    else if (number < (double)member->limit)
        *(uint32_t *)value = (uint32_t)number;
}

void summary_from_json(struct test_summary *summary, const json_t *json)
{
    summary_init(summary);
    for (const struct member *member = members; member < members + ARRAY_LENGTH(members); member++)
        read_member(member, json_object_get(json, member->name), (char *)summary + member->offset);
}
