/* Settings that are given once for both sides, or for every direction, and again for each. One
 * that is overridden everywhere has no effect, although its caller relies on it. */
#include "request/request_internal.h"

static bool refuse(struct problem *problem, const char *pointer, const char *overrides)
{
    return field_refuse(problem, "invalid_combination", pointer, NULL, NULL,
                        "it would have no effect beside %s; leave out one or the other", overrides);
}

static bool is_same_memory(struct memory_spec a, struct memory_spec b)
{
    /* "cuda" does not contradict a side that says which GPU. */
    return a.kind == b.kind &&
           (!gpu_is_chosen(a.gpu) || (a.gpu.ordinal == b.gpu.ordinal && a.gpu.pci == b.gpu.pci));
}

static bool settle_sides(const json_t *body, struct request *request, struct problem *problem)
{
    const struct request_side *local = &request->sides[ROLE_LOCAL];
    const struct request_side *remote = &request->sides[ROLE_REMOTE];
    if (!is_same_memory(request->memory, local->memory) &&
        !is_same_memory(request->memory, remote->memory)) {
        if (field_is_given(body, "memory"))
            return refuse(problem, "/memory", "local.memory and remote.memory");
        memory_spec_take_place(&request->memory, local->memory);
    }
    enum gpu_registration *registration = &request->memory.registration;
    if (*registration != local->memory.registration &&
        *registration != remote->memory.registration) {
        if (field_is_given(body, "gpu_registration"))
            return refuse(problem, "/gpu_registration",
                          "local.gpu_registration and remote.gpu_registration");
        *registration = local->memory.registration;
    }
    if (request->completion != local->completion && request->completion != remote->completion) {
        if (field_is_given(body, "completion"))
            return refuse(problem, "/completion", "local.completion and remote.completion");
        request->completion = local->completion;
    }
    return true;
}

/* In a test of one direction, a shared limit is no contradiction: it is there for the other. */
static bool settle_floor(const json_t *expect, struct request *request, const struct field *field,
                         struct problem *problem)
{
    struct request_floor *own = request->expect.directions;
    double *shared = request_floor_limit(&request->expect.each_direction, field);
    if (request->direction != DIRECTION_BOTH || *shared < 0 ||
        *shared == *request_floor_limit(&own[DIRECTION_FORWARD], field) ||
        *shared == *request_floor_limit(&own[DIRECTION_REVERSE], field))
        return true;
    char overrides[FIELD_TEXT_BYTES];
    char pointer[sizeof problem->pointer];
    *shared = REQUEST_UNSET;
    text_format(overrides, sizeof overrides, "expect.forward.%s and expect.reverse.%s", field->name,
                field->name);
    text_format(pointer, sizeof pointer, "/expect/%s", field->name);
    return !field_is_given(expect, field->name) || refuse(problem, pointer, overrides);
}

/* A side's limits start with the shared ones, in the same order. */
static bool settle_counters(const json_t *expect, struct request_expect *limits,
                            struct problem *problem)
{
    for (size_t i = 0; i < limits->each_side.count; i++) {
        const char *name = limits->each_side.items[i].name;
        int64_t *shared = &limits->each_side.items[i].limit;
        int64_t local = limits->sides[ROLE_LOCAL].items[i].limit;
        if (*shared == local || *shared == limits->sides[ROLE_REMOTE].items[i].limit)
            continue;
        char overrides[FIELD_TEXT_BYTES];
        text_format(overrides, sizeof overrides,
                    "the limits on %s in expect.local and expect.remote", name);
        if (field_is_given(json_object_get(expect, "max_counter_delta"), name))
            return refuse(problem, "/expect/max_counter_delta", overrides);
        *shared = local;
    }
    return true;
}

bool request_settle_overrides(const json_t *body, struct request *request, struct problem *problem)
{
    const json_t *expect = json_object_get(body, "expect");
    for (const struct field *field = request_floor_fields; field->name; field++)
        if (!settle_floor(expect, request, field, problem))
            return false;
    return settle_sides(body, request, problem) &&
           settle_counters(expect, &request->expect, problem);
}
