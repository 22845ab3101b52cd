#include "sweep/request.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "collective/messages.h"
#include "result/rules.h"
#include "sweep/collective_request.h"
#include "sweep/hosts.h"
#include "sweep/topology_files.h"

/* Latency honestly differs with the number of switches between two hosts. */
#define LATENCY_RATIO_TO_MEDIAN 0.5
#define DROP_RATIO 0.1
#define ROUTED_PATHS 4
#define ROUTED_BANDWIDTH_PATHS 8
#define FASTEST_LINK_BITS_PER_S 1.6e12

#define REFUSE(pointer, ...)                                                                       \
    field_refuse(problem, "invalid_field", pointer, NULL, NULL, __VA_ARGS__)

static bool gives(const json_t *object, const char *key)
{
    return json_object_get(object, key) && !json_is_null(json_object_get(object, key));
}

static bool check_test_names_no_port(const json_t *test, struct problem *problem)
{
    static const char *const sides[] = {"local", "remote"};
    static const char *const keys[] = {"rail", "device", "port", "address"};
    if (test && !json_is_object(test))
        return REFUSE("/test", "it takes an object, as in {\"duration_s\": 1}");
    if (gives(test, "peer"))
        return REFUSE("/test/peer", "the sweep chooses each test's peer, from hosts");
    if (gives(test, "rail"))
        return REFUSE("/test/rail", "the sweep chooses each test's ports; use rails");
    for (size_t i = 0; i < ARRAY_LENGTH(sides) * ARRAY_LENGTH(keys); i++) {
        char pointer[32];
        text_format(pointer, sizeof pointer, "/test/%s/%s", sides[i % 2], keys[i / 2]);
        if (gives(json_object_get(test, sides[i % 2]), keys[i / 2]))
            return REFUSE(pointer, "the sweep chooses each test's ports; use rails");
    }
    return true;
}

static bool refuse_within_test(struct problem *problem)
{
    const struct problem inner = *problem;
    if (inner.pointer[0]) {
        text_format(problem->pointer, sizeof problem->pointer, "/test%s", inner.pointer);
        text_format(problem->detail, sizeof problem->detail, "test.%s", inner.detail);
    }
    return false;
}

/* A repeat's test is an earlier sweep's echo, which has been checked. */
static bool parse_test(struct sweep_request *request, const json_t *body,
                       const struct config *config, struct problem *problem)
{
    const struct sweep_fields *fields = &request->fields;
    if (!pattern_is_collective(fields->pattern))
        return request_parse(body, config, &request->test, problem);
    if (!collective_request_parse(body, config, false, &request->collective, problem))
        return false;
    request->test = collective_request_alone(&request->collective);
    return fields->failed_links_of[0] ||
           collective_request_check(fields->test, &request->collective, problem);
}

static bool read_test(struct sweep_request *request, const struct config *config,
                      struct problem *problem)
{
    struct request *test = &request->test;
    bool shared = pattern_is_shared(request->fields.pattern);
    if (!check_test_names_no_port(request->fields.test, problem))
        return false;
    json_t *body = request->fields.test ? json_deep_copy(request->fields.test) : json_object();
    json_object_set_new(body, "peer", json_string("localhost"));
    if (shared && !gives(body, "direction"))
        json_object_set_new(body, "direction", json_string("forward"));
    bool parsed = parse_test(request, body, config, problem) || refuse_within_test(problem);
    json_decref(body);
    if (!parsed)
        return false;
    if (test->size_bytes.count != 1)
        return REFUSE("/test/size_bytes", "a sweep compares its links at one size");
    if (shared && test->direction != DIRECTION_FORWARD)
        return REFUSE("/test/direction", "the pattern sets the direction");
    /* A site's default port gives way to the sweep's. */
    test->rail[0] = '\0';
    for (enum role role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        test->sides[role].rail[0] = test->sides[role].device[0] = test->sides[role].address[0] =
            '\0';
        test->sides[role].port = REQUEST_UNSET;
    }
    return true;
}

static void resolve_defaults(struct sweep_fields *fields, enum kind kind)
{
    static const double ratios[] = {[KIND_BANDWIDTH] = PLANNER_RATIO_TO_MEDIAN,
                                    [KIND_LATENCY] = LATENCY_RATIO_TO_MEDIAN,
                                    [KIND_PING] = PLANNER_PING_RATIO_TO_MEDIAN};
    /* A shared port is shared out unevenly, and has a rule of its own. */
    if (fields->expect.min_ratio_to_median < 0)
        fields->expect.min_ratio_to_median = pattern_is_shared(fields->pattern) ? 0 : ratios[kind];
    if (fields->expect.min_ratio_to_rails < 0)
        fields->expect.min_ratio_to_rails =
            kind == KIND_BANDWIDTH && fields->expect.min_ratio_to_median > 0
                ? PLANNER_RATIO_TO_RAILS
                : 0;
    if (fields->expect.baseline && fields->expect.max_drop_ratio < 0)
        fields->expect.max_drop_ratio = DROP_RATIO;
    if ((int)fields->keep_tests == FIELD_UNSET)
        fields->keep_tests = kind == KIND_PING ? KEEP_TESTS_FAILED : KEEP_TESTS_ALL;
}

/* What the tests hold themselves to when they are given no floor; see result/checks.c. */
static double default_link_ratio(const struct sweep_request *request)
{
    const struct request *test = &request->test;
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const struct request_floor *floor = &test->expect.directions[direction];
        if (floor->min_bits_per_s >= 0 || floor->min_link_ratio >= 0)
            return 0;
    }
    bool fills = request->fields.pattern != PATTERN_LOOPBACK &&
                 rules_could_fill_link(test, test->size_bytes.items[0], FASTEST_LINK_BITS_PER_S);
    return fills ? RULES_MIN_LINK_RATIO : 0;
}

static struct judge_rules make_rules(const struct sweep_request *request)
{
    const struct sweep_fields *fields = &request->fields;
    bool streams = request->test.kind == KIND_BANDWIDTH;
    double share = request->test.expect.directions[DIRECTION_FORWARD].min_share_ratio;
    struct judge_rules rules = {
        .round_trip = !streams,
        .loaded = request->test.load.on,
        .shared = streams && pattern_is_shared(fields->pattern),
        .collective = request->spec.schedule.collective,
        .confirm_by_retest = request->test.kind == KIND_PING,
        .coverage = fields->pattern == PATTERN_ALL_PAIRS ? COVERAGE_ALL_PAIRS : COVERAGE_SOME_PAIRS,
        .min_ratio_to_median = fields->expect.min_ratio_to_median,
        .min_ratio_to_rails = streams ? fields->expect.min_ratio_to_rails : 0,
        .min_link_ratio = default_link_ratio(request),
        .min_payload_ratio = MAX(fields->expect.min_payload_ratio, 0),
        .min_bits_per_s = MAX(fields->expect.min_bits_per_s, 0),
        .flows = fields->paths > 0 ? fields->paths : rules_count_flows(&request->test),
        .max_drop_ratio = fields->expect.max_drop_ratio,
    };
    if (fields->failed_links_of[0])
        rules.coverage = COVERAGE_REPEAT;
    if (rules.shared)
        rules.min_share_ratio = share < 0 ? RULES_MIN_SHARE_RATIO : share;
    return rules;
}

/* Each label needs a queue pair, and each queue pair that was asked for gets a path of its own. */
static struct label_rules make_label_rules(const struct sweep_request *request,
                                           const struct config *config)
{
    const struct request *test = &request->test;
    int64_t usual = test->kind == KIND_BANDWIDTH ? ROUTED_BANDWIDTH_PATHS : ROUTED_PATHS;
    int64_t routed = test->qps_defaulted ? MAX(usual, test->qps) : test->qps;
    return (struct label_rules){
        .steers = test->flow_label.count == 0 && !transport_of(test->transport)->sockets &&
                  test->connect != CONNECT_CM,
        .bonds_add_flows = rules_may_add_qps(test),
        .several_qps = test->qps > 1,
        .paths = (uint32_t)MAX(request->fields.paths, 0),
        .routed_paths =
            (uint32_t)MIN(MIN(routed, FLOW_LABELS_MAX), config ? config->limits.qps : INT64_MAX),
        .seed = request->spec.schedule.pattern.seed,
    };
}

static void fill_spec(struct sweep_request *request, const struct config *config)
{
    const struct sweep_fields *fields = &request->fields;
    struct planner_spec *spec = &request->spec;
    spec->schedule.pattern.kind = fields->pattern;
    spec->schedule.pattern.seed = fields->seed < 0 ? 0 : (uint64_t)fields->seed + 1;
    spec->schedule.known_good_pairs =
        fields->pattern == PATTERN_BIPARTITE && fields->expect.min_ratio_to_median > 0;
    spec->schedule.collective =
        pattern_is_collective(fields->pattern) && !fields->failed_links_of[0];
    spec->schedule.repeat = (uint32_t)fields->repeat;
    spec->schedule.max_concurrent = (uint32_t)MAX(fields->max_concurrent_tests, 0);
    spec->judging = make_rules(request);
    spec->labels = make_label_rules(request, config);
    spec->covers_uplinks =
        fields->pattern == PATTERN_TOPOLOGY || fields->pattern == PATTERN_ALL_PAIRS;
    spec->inventory.link_bits_per_s = MAX(fields->expect.link_bits_per_s, 0);
    spec->inventory.active_ports = (uint32_t)MAX(fields->expect.active_ports, 0);
    spec->directions[DIRECTION_FORWARD] = request->test.direction != DIRECTION_REVERSE;
    spec->directions[DIRECTION_REVERSE] = request->test.direction != DIRECTION_FORWARD;
    spec->max_retest_rounds = (uint32_t)fields->max_retest_rounds;
}

bool sweep_request_check_size(double links, struct problem *problem)
{
    return links <= SWEEP_MAX_LINKS ||
           field_refuse(problem, "limit_exceeded", "/hosts", NULL, NULL,
                        "the sweep would have %.0f links, and the limit is %d; take fewer hosts or "
                        "rails, or a sparser pattern",
                        links, SWEEP_MAX_LINKS);
}

const char *sweep_request_metric(const struct sweep_request *request)
{
    return request->test.kind == KIND_BANDWIDTH ? "bits_per_s" : "p50_ns";
}

bool sweep_request_check_baseline(const struct sweep_request *request,
                                  const struct stored_summary *summary, struct problem *problem)
{
    const char *metric = summary->metric;
    if (!*metric || !summary->rails)
        return REFUSE("/expect/baseline", "it takes the id or the summary of a sweep that has run");
    if (strcmp(metric, sweep_request_metric(request)) == 0 &&
        (summary->loaded_latency != NULL) != request->test.load.on)
        return REFUSE("/expect/baseline", "it measured latency %s load, and this sweep does not",
                      summary->loaded_latency ? "under" : "without");
    return strcmp(metric, sweep_request_metric(request)) == 0 ||
           REFUSE("/expect/baseline", "it measured %.20s, and this sweep measures %s", metric,
                  sweep_request_metric(request));
}

static bool check_given_baseline(const struct sweep_request *request, struct problem *problem)
{
    struct stored_summary summary = {0};
    if (!codec_read(stored_summary_members, request->fields.expect.baseline, &summary))
        summary.metric[0] = '\0';
    bool fits = sweep_request_check_baseline(request, &summary, problem);
    codec_clear(stored_summary_members, &summary);
    return fits;
}

static bool check_paths(const struct sweep_request *request, const struct config *config,
                        struct problem *problem)
{
    const struct request *test = &request->test;
    int paths = (int)request->fields.paths;
    if (paths <= 0)
        return true;
    if (test->flow_label.count > 0 && test->flow_label.count != (size_t)paths)
        return REFUSE("/paths", "test.flow_label already gives %zu; leave out one of the two",
                      test->flow_label.count);
    if (transport_of(test->transport)->sockets || test->connect == CONNECT_CM)
        return REFUSE("/paths", "with %s the kernel chooses each flow's path",
                      transport_of(test->transport)->sockets ? "the transport tcp" : "connect cm");
    if (!test->qps_defaulted && test->qps < paths)
        return REFUSE("/paths", "each needs a queue pair of its own, so raise test.qps or leave it "
                                "out");
    return !config || paths <= config->limits.qps ||
           field_refuse(problem, "limit_exceeded", "/paths", NULL, NULL,
                        "each needs a queue pair, and qps under [limits] allows %d",
                        (int)config->limits.qps);
}

static bool check_fabric_pattern(const struct sweep_request *request, struct problem *problem)
{
    const struct request *test = &request->test;
    const struct schedule_spec *schedule = &request->spec.schedule;
    bool covers = request->fields.pattern == PATTERN_TOPOLOGY;
    bool loads = request->fields.pattern == PATTERN_UPLINKS;
    if (covers && test->flow_label.count > 0)
        return REFUSE("/test/flow_label", "the pattern topology chooses the labels that reach each "
                                          "uplink");
    if (covers && transport_of(test->transport)->sockets)
        return REFUSE("/test/transport", "the pattern topology cannot steer tcp onto each uplink");
    if (loads && test->kind != KIND_BANDWIDTH)
        return REFUSE("/test/kind", "the pattern uplinks measures bandwidth");
    if (loads && test->direction != DIRECTION_BOTH)
        return REFUSE("/test/direction", "the pattern uplinks loads each leaf both ways");
    if (loads && test->rate_limit_bits_per_s >= 0)
        return REFUSE("/test/rate_limit_bits_per_s", "the pattern uplinks needs the full rate");
    if (loads && schedule->max_concurrent)
        return REFUSE("/max_concurrent_tests", "the pattern uplinks needs all its tests at once");
    return !loads || !schedule->cross_rails ||
           REFUSE("/rails", "the pattern uplinks keeps each rail to itself, so it cannot take all");
}

bool sweep_request_congests(const struct sweep_request *request)
{
    return request->fields.pattern == PATTERN_INCAST && request->test.kind == KIND_BANDWIDTH;
}

static bool check_congestion(const struct sweep_request *request, struct problem *problem)
{
    const struct congestion_expect *expect = &request->fields.expect.congestion;
    const char *given = NULL;
    if (request->fields.bystanders)
        given = "/bystanders";
    else if (expect->min_bystander_ratio >= 0)
        return REFUSE("/expect/min_bystander_ratio", "it needs bystanders");
    else if ((int)expect->control != FIELD_UNSET)
        given = "/expect/congestion";
    else if (expect->priority >= 0)
        given = "/expect/priority";
    return !given || sweep_request_congests(request) ||
           REFUSE(given, "it is only for an incast that measures bandwidth");
}

static bool check_collective(const struct sweep_request *request, struct problem *problem)
{
    const struct schedule_spec *schedule = &request->spec.schedule;
    if (!schedule->collective)
        return true;
    if (request->fields.resume[0])
        return REFUSE("/resume", "a collective runs only as a whole, so start it again");
    if (schedule->cross_rails)
        return REFUSE("/rails", "a collective keeps each rail to itself, so it cannot take all");
    if (schedule->max_concurrent)
        return REFUSE("/max_concurrent_tests", "a collective needs all its links at once");
    return request->fields.pattern != PATTERN_ALL_TO_ALL ||
           request->hosts.count <= RANK_MAX_ALL_TO_ALL ||
           field_refuse(problem, "limit_exceeded", "/hosts", NULL, NULL,
                        "an all-to-all takes at most %d hosts", RANK_MAX_ALL_TO_ALL);
}

static bool check_together(const struct sweep_request *request, struct problem *problem)
{
    const struct sweep_fields *fields = &request->fields;
    const struct schedule_spec *schedule = &request->spec.schedule;
    const json_t *baseline = fields->expect.baseline;
    double pairs = (double)pattern_pair_count(&schedule->pattern);
    if (schedule->cross_rails && fields->pattern == PATTERN_LOOPBACK)
        return REFUSE("/rails", "loopback tests each port with itself, so it cannot take all");
    if (pattern_is_shared(fields->pattern) && schedule->max_concurrent &&
        schedule->max_concurrent < pairs)
        return REFUSE("/max_concurrent_tests", "this pattern needs its %.0f tests at once", pairs);
    if ((fields->expect.min_payload_ratio > 0 || fields->expect.min_bits_per_s > 0) &&
        (request->test.kind != KIND_BANDWIDTH || pattern_is_shared(fields->pattern)))
        return REFUSE(fields->expect.min_bits_per_s > 0 ? "/expect/min_bits_per_s"
                                                        : "/expect/min_payload_ratio",
                      "it is for bandwidth between ports that have their links to themselves");
    if (!baseline && fields->expect.max_drop_ratio >= 0)
        return REFUSE("/expect/max_drop_ratio", "it needs a baseline");
    if (baseline && json_string_length(baseline) == 0 && !check_given_baseline(request, problem))
        return false;
    double directions = request->test.direction == DIRECTION_BOTH ? 2 : 1;
    return sweep_request_check_size(
        pairs * directions * (double)MAX(request->rails.count, 1) * schedule->repeat, problem);
}

static bool read_fields(json_t *body, struct sweep_request *request, struct problem *problem)
{
    request->body = json_incref(body);
    fields_clear(sweep_fields, &request->fields);
    const json_t *const *topology = &request->fields.topology;
    return fields_read(sweep_fields, body, &request->fields, problem) &&
           (!*topology || topology_files_id(*topology) ||
            REFUSE("/topology", "it takes a file's text, or an array of texts"));
}

static bool complete(struct sweep_request *request, const struct config *config,
                     struct problem *problem)
{
    struct sweep_fields *fields = &request->fields;
    if ((int)fields->pattern == FIELD_UNSET)
        fields->pattern = fields->pairs ? PATTERN_PAIRS : PATTERN_ALL_PAIRS;
    if (!sweep_hosts_read(request, problem) || !sweep_rails_read(request, problem) ||
        !read_test(request, config, problem))
        return false;
    resolve_defaults(fields, request->test.kind);
    fill_spec(request, config);
    return check_paths(request, config, problem) && check_fabric_pattern(request, problem) &&
           check_congestion(request, problem) && check_collective(request, problem) &&
           check_together(request, problem);
}

bool sweep_request_parse(json_t *body, const struct config *config, struct sweep_request *request,
                         struct problem *problem)
{
    static const char *const inherited[] = {"/hosts", "/pattern",   "/peers", "/target",
                                            "/pairs", "/rails",     "/test",  "/seed",
                                            "/paths", "/bystanders"};
    static const char *const resumed[] = {"/expect", "/repeat", "/failed_links_of"};
    const struct sweep_fields *fields = &request->fields;
    if (!read_fields(body, request, problem))
        return false;
    if (!fields->failed_links_of[0] && !fields->resume[0])
        return complete(request, config, problem);
    for (size_t i = 0; i < ARRAY_LENGTH(inherited); i++)
        if (gives(body, inherited[i] + 1))
            return REFUSE(inherited[i], "with %s it comes from the earlier sweep",
                          fields->resume[0] ? "resume" : "failed_links_of");
    for (size_t i = 0; fields->resume[0] && i < ARRAY_LENGTH(resumed); i++)
        if (gives(body, resumed[i] + 1))
            return REFUSE(resumed[i], "with resume it comes from the earlier sweep");
    return !fields->resume[0] || !fields->dry_run ||
           REFUSE("/dry_run", "what resume would run is the earlier sweep's summary.inconclusive");
}

/* Drops nulls, and the objects that this leaves empty. Objects nest only a few deep. */
// NOLINTNEXTLINE(misc-no-recursion)
static void drop_unset(json_t *object)
{
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe (object, next, key, value) {
        drop_unset(value);
        if (json_is_null(value) || (json_is_object(value) && json_object_size(value) == 0))
            json_object_del(object, key);
    }
}

/* An older sweep's echo may have a limit that every direction or side overrides. */
static void drop_overridden(json_t *expect)
{
    static const char *const parts[] = {"forward", "reverse", "local", "remote"};
    const char *key = NULL;
    json_t *shared = NULL;
    void *next = NULL;
    json_object_foreach_safe (expect, next, key, shared) {
        bool overridden = false;
        bool used = false;
        for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
            const json_t *part = json_object_get(expect, parts[i]);
            overridden |= gives(part, key);
            used |= json_equal(json_object_get(part, key), shared);
        }
        if (overridden && !used)
            json_object_del(expect, key);
    }
}

/* Turns a stored echo back into a request: removes the defaults that each pair of ports settles. */
static void restore_test(json_t *test, const json_t *defaulted)
{
    size_t index = 0;
    const json_t *key = NULL;
    json_array_foreach (defaulted, index, key)
        json_object_del(test, json_string_value(key));
    /* An older sweep does not say, and one queue pair is far likelier the default than asked for.
     */
    if (!defaulted && json_integer_value(json_object_get(test, "qps")) == 1)
        json_object_del(test, "qps");
    /* Each side has its own, which these may contradict. */
    json_object_del(test, "memory");
    json_object_del(test, "gpu_registration");
    json_object_del(test, "completion");
    drop_overridden(json_object_get(test, "expect"));
}

bool sweep_request_inherit(struct sweep_request *request, const struct stored_sweep *earlier,
                           const struct config *config, struct problem *problem)
{
    json_t *body = json_deep_copy(earlier->request);
    json_t *own = json_deep_copy(request->body);
    drop_unset(own);
    restore_test(json_object_get(body, "test"), earlier->test_defaults);
    if (!request->fields.resume[0])
        json_object_del(body, "repeat");
    json_object_del(body, "resume");
    json_object_del(body, "dry_run");
    json_object_update_recursive(body, own);
    json_decref(own);
    sweep_request_free(request);
    bool parsed = read_fields(body, request, problem) && complete(request, config, problem);
    json_decref(body);
    return parsed;
}

void sweep_request_free(struct sweep_request *request)
{
    json_decref(request->body);
    hostlist_free(&request->hosts);
    free(request->pairs);
    memset(request, 0, sizeof *request);
}

static const struct request *given_test(const struct sweep_request *request)
{
    return request->spec.schedule.collective ? &request->collective : &request->test;
}

static json_t *echo_test(const struct sweep_request *request)
{
    json_t *test = request_to_json(given_test(request));
    json_object_del(test, "peer");
    return test;
}

json_t *sweep_request_to_json(const struct sweep_request *request)
{
    json_t *echo = fields_to_json(sweep_fields, &request->fields);
    if (request->hosts.count == 0)
        return echo;
    json_object_set_new(echo, "test", echo_test(request));
    if (!request->fields.rails)
        json_object_set_new(echo, "rails", json_string("same"));
    return echo;
}

json_t *sweep_request_test_defaults(const struct sweep_request *request)
{
    json_t *names = json_array();
    json_t *echo = request->hosts.count ? request_to_json(given_test(request)) : NULL;
    json_t *body = echo ? request_to_body(given_test(request)) : NULL;
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (echo, key, value)
        if (!json_object_get(body, key))
            json_array_append_new(names, json_string(key));
    json_decref(echo);
    json_decref(body);
    return names;
}

json_t *sweep_request_test(const struct sweep_request *request)
{
    json_t *test = request_to_body(&request->test);
    drop_unset(test);
    return test;
}
