#include "sweep/collective_request.h"

#include <math.h>
#include <string.h>

#define MAX_SIZE_BYTES 0x1p36
/* By default S is what the slowest rail carries in about this time. */
#define DEFAULT_SIZE_S 0.4
#define LEAST_DEFAULT_BYTES 0x1p18
#define MOST_DEFAULT_BYTES 0x1p30
#define UNKNOWN_RATE_BYTES 0x1p20
#define ALONE_BYTES 65536
#define ALONE_S 2
#define ALONE_WARMUP_S 0.2
#define ALONE_SLACK_S 130

/* Leaves `sizes` empty unless the body lists some. */
static bool read_sizes(const json_t *body, struct request_list *sizes, struct problem *problem)
{
    struct field fields[2] = {*fields_find(request_fields, "size_bytes")};
    fields[0].offset = 0;
    fields[0].max = MAX_SIZE_BYTES;
    json_t *own = json_pack("{sO?}", "size_bytes", json_object_get(body, "size_bytes"));
    bool read = own ? fields_read(fields, own, sizes, problem) : problem_no_memory(problem);
    json_decref(own);
    if (sizes->items[0] < 1) /* "all" */
        sizes->count = 0;
    return read;
}

bool collective_request_parse(const json_t *body, const struct config *config, bool echo,
                              struct request *request, struct problem *problem)
{
    struct request_list sizes = {0};
    if (!read_sizes(body, &sizes, problem))
        return false;
    /* A site's [defaults] for these are meant for tests. */
    json_t *test = json_pack("{ss ss ss ss si}", "kind", "bandwidth", "verb", "write", "transport",
                             "rc", "direction", "forward", "size_bytes", ALONE_BYTES);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)body, key, value)
        if (!json_is_null(value))
            json_object_set(test, key, value);
    /* So that another transport is refused under its own name. */
    if (!field_is_given(body, "verb") && field_is_given(body, "transport"))
        json_object_del(test, "verb");
    /* The limits on time go by the number of sizes. */
    if (sizes.count > 0)
        json_object_set_new(test, "size_bytes", json_array());
    for (size_t i = 0; i < sizes.count; i++)
        json_array_append_new(json_object_get(test, "size_bytes"), json_integer((json_int_t)i + 1));
    bool parsed = (echo ? request_parse_echo : request_parse)(test, config, request, problem);
    json_decref(test);
    if (sizes.count > 0)
        request->size_bytes = sizes;
    /* The sweep chooses the ports, whatever a site's defaults say. */
    request->rail[0] = '\0';
    for (struct request_side *side = request->sides; side <= request->sides + ROLE_REMOTE; side++) {
        side->rail[0] = side->device[0] = '\0';
        side->port = REQUEST_UNSET;
    }
    request->size_defaulted |= !field_is_given(body, "size_bytes");
    return parsed;
}

static bool is_used(const char *key)
{
    static const char *const used[] = {
        "size_bytes", "duration_s", "iterations",       "warmup_s",        "qps",
        "completion", "mtu",        "service_level",    "traffic_class",   "pkey",
        "flow_label", "memory",     "gpu_registration", "local",           "if_in_use",
        "timeout_s",  "labels",     "expect",           "stall_timeout_s", "ack_timeout_exponent"};
    for (size_t i = 0; i < ARRAY_LENGTH(used); i++)
        if (strcmp(key, used[i]) == 0)
            return true;
    return false;
}

bool collective_request_check(const json_t *given, const struct request *request,
                              struct problem *problem)
{
    struct request plain;
    json_t *least = json_pack("{ss}", "peer", "localhost");
    bool fits = least ? collective_request_parse(least, NULL, true, &plain, problem)
                      : problem_no_memory(problem);
    json_t *usual = fits ? request_to_json(&plain) : NULL;
    json_t *asked = request_to_json(request);
    json_object_set(usual, "remote", json_object_get(asked, "local"));
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)given, key, value) {
        char pointer[sizeof problem->pointer];
        text_format(pointer, sizeof pointer, "/%s", key);
        if (fits && !json_is_null(value) && !is_used(key) &&
            !json_equal(json_object_get(asked, key), json_object_get(usual, key)))
            fits = field_refuse(problem, "invalid_field", pointer, NULL, NULL, "%s",
                                strcmp(key, "remote") == 0
                                    ? "in a collective, local applies to every host"
                                    : "a collective measures the bandwidth of RC writes in a way "
                                      "of its own, so leave this out");
    }
    static const char *const unused[] = {"pkey_index", "affinity", "numa_node",
                                         "completion_vector"};
    for (size_t i = 0; fits && i < ARRAY_LENGTH(unused); i++)
        if (field_is_given(json_object_get(given, "local"), unused[i]))
            fits = field_refuse(problem, "invalid_field", "/local", NULL, NULL,
                                "a collective chooses its own %s, so leave that out", unused[i]);
    json_decref(least);
    json_decref(usual);
    json_decref(asked);
    return fits;
}

struct request collective_request_alone(const struct request *request)
{
    struct request test = *request;
    bool timed = request->duration_s > 0;
    test.size_bytes = (struct request_list){1, {ALONE_BYTES}};
    test.size_defaulted = true;
    test.iterations = REQUEST_UNSET;
    test.duration_s = timed ? fmin(request->duration_s, ALONE_S) : ALONE_S;
    test.warmup_s = timed ? fmin(request->warmup_s, ALONE_S) : ALONE_WARMUP_S;
    test.warmup_defaulted = false;
    test.timeout_s = request_traffic_s(&test) + ALONE_SLACK_S;
    test.sides[ROLE_REMOTE] = test.sides[ROLE_LOCAL];
    return test;
}

void collective_request_fit_size(struct request *request, const struct port_matrix *matrix)
{
    double bytes = MOST_DEFAULT_BYTES;
    if (!request->size_defaulted || request->size_bytes.count != 1)
        return;
    for (const struct rail *rail = matrix->rails; rail < matrix->rails + matrix->rail_count; rail++)
        bytes =
            fmin(bytes, rail->usable_bits_per_s > 0 ? rail->usable_bits_per_s / 8 * DEFAULT_SIZE_S
                                                    : UNKNOWN_RATE_BYTES);
    request->size_bytes.items[0] = (int64_t)exp2(floor(log2(fmax(bytes, LEAST_DEFAULT_BYTES))));
}
