/* /probe: one test for each scrape, in the manner of Prometheus's blackbox_exporter. */
#include <math.h>
#include <stdlib.h>

#include "api/api.h"
#include "api/module.h"
#include "base/clock.h"
#include "fleet/membership.h"
#include "http/parameter.h"
#include "monitor/figure_metrics.h"
#include "monitor/run_test.h"

#define TIMEOUT_HEADER "X-Prometheus-Scrape-Timeout-Seconds"
#define LONGEST_S 120.0 /* for a caller that names no timeout */
#define REPLY_S 0.5

struct probe_scrape {
    struct exchange *exchange;
    struct run_test *run;
    int64_t start_ns;
};

static bool read_target(const struct exchange *exchange, const struct members *members,
                        const char **target, struct problem *problem)
{
    const struct config *config = exchange_config(exchange);
    *target = exchange_parameter(exchange, "target");
    if (!*target || !**target)
        return parameter_refuse(problem, "target", "name the peer, as in /probe?target=node2");
    if (!request_peer_is_valid(*target))
        return parameter_refuse(problem, "target",
                                "\"%.100s\" is not a name, IPv4 or [IPv6], with an optional port",
                                *target);
    return exchange_access(exchange) >= ACCESS_WRITE ||
           hostlist_find(&members->names, *target) >= 0 ||
           allowlist_has_peer(&config->allow_peers, *target) ||
           problem_set(problem, 403, "forbidden",
                       "The token is read-only, and %s is neither in allow_peers under [access] "
                       "nor in hosts under [fleet].",
                       *target);
}

static bool fit_to_scrape(const struct exchange *exchange, struct request *request,
                          struct problem *problem)
{
    const char *header = exchange_header(exchange, TIMEOUT_HEADER);
    double limit_s = LONGEST_S;
    char why[UNITS_WHY_BYTES];
    if (header && !units_parse(header, UNIT_SECONDS, &limit_s, why))
        return parameter_refuse(problem, TIMEOUT_HEADER, "%s", why);
    return run_test_fit(request, limit_s - fmin(REPLY_S, limit_s / 4)) ||
           parameter_refuse(problem, "module",
                            "its traffic takes %g s, which does not fit a scrape timeout of %g s",
                            request_traffic_s(request), limit_s);
}

static bool read_request(const struct exchange *exchange, const struct members *members,
                         struct request *request, struct problem *problem)
{
    const char *target;
    const char *module = module_name(exchange_parameter(exchange, "module"));
    json_t *body = read_target(exchange, members, &target, problem)
                       ? module_body(exchange_config(exchange), module, problem)
                       : NULL;
    if (!body)
        return false;
    const char *rail = exchange_parameter(exchange, "rail");
    json_object_set_new(body, "peer", json_string(target));
    if (rail && *rail)
        json_object_set_new(body, "rail", json_string(rail));
    bool valid = request_parse(body, exchange_config(exchange), request, problem);
    json_decref(body);
    return valid && fit_to_scrape(exchange, request, problem);
}

static void expose(struct exposition *out, const struct test_summary *summary, double duration_s)
{
    bool passed = summary->verdict == VERDICT_PASS;
    /* With no probe_success, a site's rule for all its probes stays quiet too. */
    exposition_single(out, "probe_success", summary->stood_aside ? NAN : (double)passed,
                      "Whether the test passed. Absent when the probe stood aside.");
    exposition_single(out, "probe_duration_seconds", duration_s, "How long the probe took.");
    exposition_single(out, "rdmabench_probe_stood_aside", summary->stood_aside,
                      "Whether other traffic or another test had the port, so nothing was tested.");
    exposition_single(out, "rdmabench_probe_rdma_failed",
                      summary->verdict == VERDICT_INCONCLUSIVE ? NAN : (double)!passed,
                      "Whether RDMA is broken or missed an expectation. Absent when untested.");
    exposition_family(out, "rdmabench_probe_error_info", "Why the test did not pass.");
    if (!passed)
        exposition_sample(out, 1, "code", summary_code(summary), "side",
                          fault_side_name(summary->side), NULL);
    exposition_family(out, "rdmabench_probe_path_info", "The devices that were tested.");
    if (summary->ends[ROLE_LOCAL].device[0])
        exposition_sample(out, 1, "device", summary->ends[ROLE_LOCAL].device, "peer_device",
                          summary->ends[ROLE_REMOTE].device, NULL);
    figure_metrics_expose(out, "rdmabench_probe", summary, 1, false);
}

static void on_done(const struct test_summary *summary, void *arg)
{
    struct probe_scrape *scrape = arg;
    struct exposition out;
    exposition_open(&out);
    expose(&out, summary, clock_seconds(clock_now_ns() - scrape->start_ns));
    char *text = exposition_close(&out);
    exchange_reply_bytes(scrape->exchange, 200, EXPOSITION_TYPE, text, out.size);
    free(scrape);
}

static void on_left(void *arg)
{
    struct probe_scrape *scrape = arg;
    run_test_cancel(scrape->run);
    exchange_refuse_with(scrape->exchange, 503, "unavailable", "The probe was given up.");
    free(scrape);
}

static void handle_probe(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct request request;
    struct problem problem;
    struct probe_scrape *scrape = malloc(sizeof *scrape);
    if (!scrape) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    *scrape = (struct probe_scrape){.exchange = exchange, .start_ns = clock_now_ns()};
    if (!read_request(exchange, membership_current(api->membership), &request, &problem) ||
        !exchange_hold(exchange, on_left, scrape, &problem)) {
        exchange_refuse(exchange, &problem);
        free(scrape);
        return;
    }
    scrape->run = run_test_start(&api->runs, NULL, &request, on_done, scrape);
    if (!scrape->run)
        on_left(scrape);
}

const struct route api_probe_routes[] = {
    {"GET", "/probe", ACCESS_READ, handle_probe, "target module rail"},
    {0},
};
