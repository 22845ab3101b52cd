#include "test/chain.h"

#include <string.h>

#include "test/protocol.h"

json_t *chain_then(json_t *args, const char *op, json_t *next_args)
{
    json_t *next = json_pack("{s:s, s:o}", "op", op, "args", next_args);
    if (json_object_set_new(args, "then", next) == 0)
        return args;
    json_decref(args);
    return NULL;
}

static bool is_op(const json_t *step, const char *op)
{
    return strcmp(wire_text(step, "op"), op) == 0;
}

static json_t *next_of(const json_t *step)
{
    json_t *next = json_object_get(json_object_get(step, "args"), "then");
    return json_is_object(next) ? next : NULL;
}

static const json_t *next_in_stretch(const json_t *step)
{
    const json_t *next = next_of(step);
    bool sampled = is_op(next, "start") && wire_flag(json_object_get(next, "args"), "intervals");
    return sampled || is_op(next, "acquire") || is_op(next, "arm") ? NULL : next;
}

const json_t *chain_find(const json_t *step, const char *op)
{
    while (step && !is_op(step, op))
        step = next_in_stretch(step);
    return step;
}

json_t *chain_rest(const json_t *step)
{
    for (const json_t *next; (next = next_in_stretch(step));)
        step = next;
    return next_of(step);
}

json_t *chain_perform(struct endpoint *endpoint, const json_t *step, struct fault *fault)
{
    json_t *results = NULL;
    do {
        json_t *result =
            endpoint_perform(endpoint, wire_text(step, "op"), json_object_get(step, "args"), fault);
        json_object_update_missing(result, results);
        json_decref(results);
        results = result;
        step = next_in_stretch(step);
    } while (results && step && interrupt_check(endpoint->interrupt, fault));
    if (!step)
        return results;
    json_decref(results);
    return NULL;
}
