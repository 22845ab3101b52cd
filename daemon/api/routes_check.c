/* /v1/check: whether this host is fit for jobs. */
#include <stdlib.h>

#include "api/api.h"
#include "api/parameter.h"
#include "base/clock.h"
#include "base/offload.h"
#include "control/host.h"
#include "health/checkup.h"

#define DEFAULT_TIMEOUT_S 4
#define SHORTEST_S 0.1
#define LONGEST_S 600
#define MAX_PORTS 1024

struct check {
    struct job job;
    struct api *api;
    struct exchange *exchange;
    const struct config *config;
    struct checkup_options options;
    int64_t deadline_ns;
    json_t *host;
    int self;
    struct checkup *checkup;
};

static bool read_options(const struct exchange *exchange, struct checkup_options *options,
                         struct problem *problem)
{
    *options = (struct checkup_options){.timeout_s = DEFAULT_TIMEOUT_S, .peers = PARTNERS_DEFAULT};
    if (!parameter_number(exchange, "timeout_s", UNIT_SECONDS, SHORTEST_S, LONGEST_S,
                          &options->timeout_s, problem) ||
        !parameter_count(exchange, "peers", CHECKUP_CRITICAL_PEERS, PARTNERS_MAX, &options->peers,
                         problem) ||
        !parameter_count(exchange, "active_ports", 0, MAX_PORTS, &options->active_ports, problem) ||
        !parameter_bool(exchange, "bandwidth", &options->bandwidth, problem) ||
        !parameter_number(exchange, "min_bits_per_s", UNIT_BITS_PER_S, 0, 1e15,
                          &options->min_bits_per_s, problem) ||
        !parameter_number(exchange, "min_link_ratio", UNIT_RATIO, 0, 1, &options->min_link_ratio,
                          problem))
        return false;
    options->bandwidth |= options->min_bits_per_s > 0 || options->min_link_ratio > 0;
    return !options->bandwidth || exchange_access(exchange) >= ACCESS_WRITE ||
           problem_set(problem, 403, "forbidden",
                       "The token is read-only, and measuring bandwidth loads the fabric.");
}

static void release(struct check *check)
{
    checkup_free(check->checkup);
    free(check);
}

static void on_done(void *arg)
{
    struct check *check = arg;
    struct exchange *exchange = check->exchange;
    json_t *report = check->checkup ? checkup_report(check->checkup) : NULL;
    release(check);
    exchange_reply(exchange, 200, report);
    json_decref(report);
}

static void on_left(void *arg)
{
    struct check *check = arg;
    struct exchange *exchange = check->exchange;
    release(check);
    exchange_refuse_with(exchange, 503, "unavailable", "The check was given up.");
}

static void read_host(struct job *job)
{
    struct check *check = CONTAINER_OF(job, struct check, job);
    check->host = host_describe(check->config);
    check->self = partners_find_self(check->config, check->api->port);
}

static void begin(struct job *job)
{
    struct check *check = CONTAINER_OF(job, struct check, job);
    struct problem problem;
    if (!exchange_hold(check->exchange, on_left, check, &problem)) {
        exchange_refuse(check->exchange, &problem);
        json_decref(check->host);
        release(check);
        return;
    }
    check->checkup = checkup_start(&check->api->trials, check->config, &check->options, check->host,
                                   check->self, check->deadline_ns, on_done, check);
    if (!check->checkup)
        on_done(check);
}

static void handle_check(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct checkup_options options;
    struct problem problem;
    if (!read_options(exchange, &options, &problem)) {
        exchange_refuse(exchange, &problem);
        return;
    }
    struct check *check = malloc(sizeof *check);
    if (!check) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    *check = (struct check){.api = api,
                            .exchange = exchange,
                            .config = exchange_config(exchange),
                            .options = options,
                            .deadline_ns = clock_now_ns() + clock_ns(options.timeout_s)};
    offload_submit(api->offload, &check->job, read_host, begin);
}

const struct route api_check_routes[] = {
    {"GET", "/v1/check", ACCESS_READ, handle_check,
     "timeout_s peers active_ports bandwidth min_bits_per_s min_link_ratio"},
    {0},
};
