/* /v1/check: whether this host is fit for jobs. */
#include <stdlib.h>

#include "api/api.h"
#include "base/clock.h"
#include "base/offload.h"
#include "fleet/membership.h"
#include "http/parameter.h"
#include "monitor/node_check.h"

#define DEFAULT_TIMEOUT_S 4
#define SHORTEST_S 0.1
#define LONGEST_S 600
#define MAX_PORTS 1024

struct check_call {
    struct job job;
    struct api *api;
    struct exchange *exchange;
    const struct config *config;
    const struct members *members;
    struct node_check_options options;
    int64_t deadline_ns;
    struct host_reading reading;
    int self;
    struct node_check *node_check;
};

static bool read_options(const struct exchange *exchange, const struct api *api,
                         struct node_check_options *options, struct problem *problem)
{
    *options = (struct node_check_options){
        .timeout_s = DEFAULT_TIMEOUT_S, .peers = PARTNERS_DEFAULT, .min_link_ratio = -1};
    bool uses_mesh = true;
    if (!parameter_bool(exchange, "mesh", &uses_mesh, problem) ||
        !parameter_number(exchange, "timeout_s", UNIT_SECONDS, SHORTEST_S, LONGEST_S,
                          &options->timeout_s, problem) ||
        !parameter_count(exchange, "peers", NODE_CHECK_CRITICAL_PEERS, PARTNERS_MAX,
                         &options->peers, problem) ||
        !parameter_count(exchange, "active_ports", 0, MAX_PORTS, &options->active_ports, problem) ||
        !parameter_bool(exchange, "bandwidth", &options->bandwidth, problem) ||
        !parameter_number(exchange, "min_bits_per_s", UNIT_BITS_PER_S, 0, 1e15,
                          &options->min_bits_per_s, problem) ||
        !parameter_number(exchange, "min_link_ratio", UNIT_RATIO, 0, 1, &options->min_link_ratio,
                          problem))
        return false;
    options->mesh = uses_mesh ? api->fleet.mesh : NULL;
    options->bandwidth |= options->min_bits_per_s > 0 || options->min_link_ratio > 0;
    return !options->bandwidth || exchange_access(exchange) >= ACCESS_WRITE ||
           problem_set(problem, 403, "forbidden",
                       "The token is read-only, and measuring bandwidth loads the fabric.");
}

static void release(struct check_call *check)
{
    node_check_free(check->node_check);
    host_reading_clear(&check->reading);
    members_unref(check->members);
    free(check);
}

static void on_done(void *arg)
{
    struct check_call *check = arg;
    struct exchange *exchange = check->exchange;
    json_t *report = check->node_check ? node_check_report(check->node_check) : NULL;
    release(check);
    exchange_reply(exchange, 200, report);
    json_decref(report);
}

static void on_left(void *arg)
{
    struct check_call *check = arg;
    struct exchange *exchange = check->exchange;
    release(check);
    exchange_refuse_with(exchange, 503, "unavailable", "The check was given up.");
}

static void read_host(struct job *job)
{
    struct check_call *check = CONTAINER_OF(job, struct check_call, job);
    known_ports_read(check->api->known, check->config, HOST_FINDINGS, &check->reading);
    check->self = partners_find_self(check->members, check->config, check->api->port);
}

static void begin(struct job *job)
{
    struct check_call *check = CONTAINER_OF(job, struct check_call, job);
    struct problem problem;
    if (!exchange_hold(check->exchange, on_left, check, &problem)) {
        exchange_refuse(check->exchange, &problem);
        release(check);
        return;
    }
    check->node_check =
        node_check_start(&check->api->runs, check->config, check->members, &check->options,
                         &check->reading, check->self, check->deadline_ns, on_done, check);
    if (!check->node_check)
        on_done(check);
}

/* NULL, with the exchange refused, when out of memory. */
static struct check_call *new_check(struct exchange *exchange, struct api *api)
{
    struct check_call *check = calloc(1, sizeof *check);
    if (!check) {
        exchange_refuse_no_memory(exchange);
        return NULL;
    }
    check->api = api;
    check->exchange = exchange;
    check->config = exchange_config(exchange);
    check->members = members_ref(membership_current(api->membership));
    return check;
}

static void handle_check(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct node_check_options options;
    struct problem problem;
    if (!read_options(exchange, api, &options, &problem)) {
        exchange_refuse(exchange, &problem);
        return;
    }
    struct check_call *check = new_check(exchange, api);
    if (!check)
        return;
    check->options = options;
    check->deadline_ns = clock_now_ns() + clock_ns(options.timeout_s);
    offload_submit(api->offload, &check->job, read_host, begin);
}

static void accept_ports(struct job *job)
{
    struct check_call *check = CONTAINER_OF(job, struct check_call, job);
    known_ports_accept(check->api->known, check->config, &check->reading);
}

static void confirm(struct job *job)
{
    struct check_call *check = CONTAINER_OF(job, struct check_call, job);
    const struct host_reading *reading = &check->reading;
    json_t *reply =
        reading->inventory ? json_pack("{s:i}", "ports", (int)reading->record.count) : NULL;
    if (reading->record_error[0])
        exchange_refuse_with(check->exchange, 503, "unavailable", "Nothing was accepted: %s.",
                             reading->record_error);
    else
        exchange_reply(check->exchange, 200, reply);
    json_decref(reply);
    release(check);
}

static void handle_accept(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct check_call *check = new_check(exchange, api);
    if (check)
        offload_submit(api->offload, &check->job, accept_ports, confirm);
}

const struct route api_check_routes[] = {
    {"GET", "/v1/check", ACCESS_READ, handle_check,
     "timeout_s peers active_ports bandwidth min_bits_per_s min_link_ratio mesh"},
    {"POST", "/v1/check/accept", ACCESS_WRITE, handle_accept, NULL},
    {0},
};
