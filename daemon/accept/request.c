#include "accept/request.h"

#include <string.h>

#include "base/clock.h"
#include "base/wire_values.h"
#include "sweep/request.h"

#define MIN_LINK_RATIO 0.9
#define MAX_DAMAGE_PER_HOUR 10
#define MAX_DROP_RATIO 0.1
#define ALL_TRAFFIC (TRAFFIC_ROUND_TRIPS | TRAFFIC_STREAMS | TRAFFIC_COLLECTIVES)

#define REFUSE(pointer, ...)                                                                       \
    field_refuse(problem, "invalid_field", pointer, NULL, NULL, __VA_ARGS__)

static const struct {
    const char *name;
    unsigned traffic;
} test_fields[] = {
    {"traffic_class", ALL_TRAFFIC},
    {"service_level", ALL_TRAFFIC},
    {"pkey", ALL_TRAFFIC},
    {"if_in_use", ALL_TRAFFIC},
    {"memory", TRAFFIC_STREAMS | TRAFFIC_COLLECTIVES},
    {"gpu_registration", TRAFFIC_STREAMS | TRAFFIC_COLLECTIVES},
    {"qps", TRAFFIC_STREAMS | TRAFFIC_COLLECTIVES},
    {"threads", TRAFFIC_STREAMS},
};

json_t *accept_request_test(const struct accept_request *request, enum accept_traffic traffic)
{
    json_t *test = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(test_fields); i++) {
        const char *name = test_fields[i].name;
        if (test_fields[i].traffic & traffic && field_is_given(request->fields.test, name))
            json_object_set(test, name, json_object_get(request->fields.test, name));
    }
    return test;
}

static bool check_test_fields(const struct accept_request *request, struct problem *problem)
{
    char allowed[128] = "";
    for (size_t i = 0; i < ARRAY_LENGTH(test_fields); i++)
        text_append(allowed, sizeof allowed, "%s%s", i ? ", " : "", test_fields[i].name);
    json_t *known = accept_request_test(request, TRAFFIC_STREAMS);
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)request->fields.test, name, value)
        if (!json_is_null(value) && !json_object_get(known, name))
            break;
    json_decref(known);
    return !name || field_refuse(problem, "invalid_field", "/test", name, allowed,
                                 "the stages choose their own tests, so it cannot take \"%.60s\"; "
                                 "it takes %s",
                                 name, allowed);
}

/* The fields that go on to the sweeps have the same names there, so a sweep's refusal fits. */
static bool read_as_sweep(struct accept_request *request, const struct config *config,
                          struct problem *problem)
{
    const struct accept_fields *fields = &request->fields;
    struct sweep_request sweep = {0};
    json_t *body = json_pack("{sO* sO* sO* sO* sO* ss}", "hosts", fields->hosts, "min_hosts",
                             json_object_get(request->body, "min_hosts"), "rails", fields->rails,
                             "test", fields->test, "topology", fields->topology, "pattern", "ring");
    bool parsed =
        body ? sweep_request_parse(body, config, &sweep, problem) : problem_no_memory(problem);
    size_t count = sweep.hosts.count;
    request->hosts = sweep.hosts;
    request->rails = sweep.rails;
    sweep.hosts = (struct hostlist){0};
    sweep_request_free(&sweep);
    json_decref(body);
    if (!parsed && count == 1 && !*problem->given && strcmp(problem->pointer, "/hosts") == 0)
        return REFUSE("/hosts", "it names one host, and a link needs two");
    return parsed && (count <= ACCEPT_MAX_HOSTS ||
                      field_refuse(problem, "limit_exceeded", "/hosts", NULL, NULL,
                                   "it names %zu hosts, and the limit is %d; accept them in parts",
                                   count, ACCEPT_MAX_HOSTS));
}

static json_t *figures_of(const json_t *stage)
{
    json_t *rails = json_array();
    size_t index = 0;
    const json_t *rail = NULL;
    json_array_foreach (json_object_get(stage, "rails"), index, rail) {
        double median = json_number_value(json_object_get(rail, "median"));
        const char *name = wire_text(rail, "rail");
        if (median > 0 && index < PORT_MATRIX_MAX_RAILS && strlen(name) < PORT_MATRIX_NAME_BYTES)
            json_array_append_new(
                rails, json_pack("{ss sf sf}", "rail", name, "median", median, "max",
                                 fmax(json_number_value(json_object_get(rail, "max")), median)));
    }
    return rails;
}

json_t *accept_baseline_stage(const json_t *baseline, const char *name)
{
    size_t index = 0;
    json_t *stage = NULL;
    json_array_foreach (json_object_get(baseline, "stages"), index, stage)
        if (strcmp(wire_text(stage, "name"), name) == 0)
            return json_array_size(json_object_get(stage, "rails")) ? stage : NULL;
    return NULL;
}

json_t *accept_baseline_of(const json_t *document, struct problem *problem)
{
    static const char *const compared[][2] = {
        {"bandwidth", "bits_per_s"}, {"latency", "p50_ns"}, {"all_to_all", "bits_per_s"}};
    char id[SWEEP_ID_BYTES];
    char created[CLOCK_TEXT_BYTES];
    text_copy(id, sizeof id, wire_text(document, "id"));
    text_copy(created, sizeof created, wire_text(document, "created_at"));
    json_t *stages = json_array();
    for (size_t i = 0; i < ARRAY_LENGTH(compared); i++)
        json_array_append_new(
            stages,
            json_pack("{ss ss so}", "name", compared[i][0], "metric", compared[i][1], "rails",
                      figures_of(accept_baseline_stage(document, compared[i][0]))));
    json_t *baseline = json_pack("{ss ss so}", "id", id, "created_at", created, "stages", stages);
    if (*id && accept_baseline_stage(baseline, "bandwidth"))
        return baseline;
    json_decref(baseline);
    REFUSE("/baseline", "it takes the id or the document of an acceptance that measured bandwidth");
    return NULL;
}

static bool read_baseline(struct accept_request *request, struct problem *problem)
{
    const json_t *given = request->fields.baseline;
    double *drop = &request->fields.limits.max_drop_ratio;
    if (!given)
        return *drop < 0 || REFUSE("/limits/max_drop_ratio", "it needs a baseline");
    if (*drop < 0)
        *drop = MAX_DROP_RATIO;
    if (json_string_length(given) > 0 && json_string_length(given) < SWEEP_ID_BYTES)
        return true;
    request->baseline = accept_baseline_of(given, problem);
    return request->baseline != NULL;
}

bool accept_request_parse(json_t *body, const struct config *config, struct accept_request *request,
                          struct problem *problem)
{
    struct accept_limits *limits = &request->fields.limits;
    request->body = json_incref(body);
    fields_clear(accept_fields, &request->fields);
    if (!fields_read(accept_fields, body, &request->fields, problem))
        return false;
    if (limits->min_link_ratio < 0)
        limits->min_link_ratio = limits->min_bits_per_s < 0 ? MIN_LINK_RATIO : 0;
    if (limits->max_damage_per_hour < 0)
        limits->max_damage_per_hour = MAX_DAMAGE_PER_HOUR;
    if (limits->mtu > 0 && limits->mtu & (limits->mtu - 1))
        return REFUSE("/limits/mtu", "it takes an RDMA MTU: 256, 512, 1024, 2048 or 4096");
    return check_test_fields(request, problem) && read_as_sweep(request, config, problem) &&
           read_baseline(request, problem);
}

void accept_request_free(struct accept_request *request)
{
    json_decref(request->body);
    json_decref(request->baseline);
    hostlist_free(&request->hosts);
    *request = (struct accept_request){0};
}

json_t *accept_request_to_json(const struct accept_request *request)
{
    json_t *echo = fields_to_json(accept_fields, &request->fields);
    if (request->baseline)
        json_object_set(echo, "baseline", json_object_get(request->baseline, "id"));
    return echo;
}
