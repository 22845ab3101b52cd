/* What callers send. */
#include <stdlib.h>
#include <string.h>

#include "accept/request.h"
#include "http/body.h"
#include "request/request.h"
#include "store/store.h"
#include "sweep/host_details.h"
#include "sweep/request.h"
#include "targets.h"

#define NESTING 8

static bool refused(const struct problem *problem)
{
    FUZZ_CHECK(problem->status >= 400 && problem->status < 500 && problem->code);
    json_t *rest = json_pack("[sss]", problem->pointer, problem->given, problem->allowed);
    FUZZ_CHECK(rest);
    json_decref(rest);
    return fuzz_refused(problem->detail);
}

bool fuzz_body(char *text, size_t size)
{
    struct problem problem;
    json_t *body = body_parse(text, size, NESTING, &problem);
    if (!body)
        return refused(&problem);
    char *written = json_dumps(body, JSON_ENCODE_ANY);
    FUZZ_CHECK(written);
    fuzz_check_same(body, body_parse(written, strlen(written), NESTING, &problem));
    free(written);
    return true;
}

/* A peer must read the echo as the same request. */
bool fuzz_request(char *text, size_t size)
{
    struct problem problem;
    struct request request;
    json_t *body = body_parse(text, size, NESTING, &problem);
    bool taken = body && request_parse(body, NULL, &request, &problem);
    json_decref(body);
    if (!taken)
        return refused(&problem);
    json_t *echo = request_to_json(&request);
    FUZZ_CHECK(request_parse_echo(echo, NULL, &request, &problem));
    fuzz_check_same(echo, request_to_json(&request));
    return true;
}

/* The echo, or NULL for a refusal. */
static json_t *echo_sweep(json_t *body, struct problem *problem)
{
    struct sweep_request request = {0};
    bool taken = body && sweep_request_parse(body, NULL, &request, problem);
    json_t *echo = NULL;
    if (taken) /* one that repeats another sweep is incomplete without the history */
        echo = request.hosts.count ? sweep_request_to_json(&request) : json_null();
    sweep_request_free(&request);
    return echo;
}

/* Sending a sweep's echo again must start the same sweep. */
bool fuzz_sweep(char *text, size_t size)
{
    struct problem problem;
    json_t *body = body_parse(text, size, NESTING, &problem);
    json_t *echo = echo_sweep(body, &problem);
    json_decref(body);
    if (json_is_object(echo))
        fuzz_check_same(echo, echo_sweep(echo, &problem));
    return echo || refused(&problem);
}

bool fuzz_acceptance(char *text, size_t size)
{
    struct problem problem;
    struct accept_request request = {0};
    json_t *body = body_parse(text, size, NESTING, &problem);
    bool taken = body && accept_request_parse(body, NULL, &request, &problem);
    if (taken && request.baseline)
        fuzz_check_same(json_incref(request.baseline),
                        accept_baseline_of(request.baseline, &problem));
    FUZZ_CHECK(!taken || (request.hosts.count > 1 && request.hosts.count <= ACCEPT_MAX_HOSTS));
    accept_request_free(&request);
    json_decref(body);
    return taken || refused(&problem);
}

bool fuzz_host_details(char *text, size_t size)
{
    struct host_details details = {0};
    json_t *json = json_loadb(text, size, 0, NULL);
    bool taken = host_details_read(json, &details);
    for (size_t i = 0; i < details.port_count; i++)
        for (size_t c = 0; c < details.ports[i].counters.count; c++)
            FUZZ_CHECK(counter_kind_name(counter_kind_of(details.ports[i].counters.items[c].name)));
    host_details_clear(&details);
    json_decref(json);
    return taken;
}

bool fuzz_filter(char *text, size_t size)
{
    (void)size;
    struct problem problem;
    struct store_filter filter = {0};
    for (char *value; (value = strsep(&text, "&"));) {
        const char *name = strsep(&value, "=");
        if (!store_filter_set(&filter, name, value, &problem))
            return refused(&problem);
    }
    FUZZ_CHECK(filter.limit >= 0 && filter.limit <= STORE_MAX_PAGE && filter.cursor >= 0);
    FUZZ_CHECK(filter.since_ms >= 0 && filter.until_ms >= 0);
    return true;
}
