/* A request from JSON, and back. */
#include <string.h>

#include "request/request_internal.h"

bool request_parse_echo(const json_t *echo, const struct config *config, struct request *request,
                        struct problem *problem)
{
    request_clear(request);
    return request_resolve(echo, config, request, problem);
}

bool request_parse(const json_t *body, const struct config *config, struct request *request,
                   struct problem *problem)
{
    if (config && config->defaults.count > 0)
        return request_parse_over_defaults(body, config, request, problem);
    return request_parse_echo(body, config, request, problem);
}

bool request_check_module(const struct config_entries *entries, const struct config *config,
                          struct problem *problem, int *line)
{
    if (!request_check_defaults(entries, problem, line))
        return false;
    struct request request;
    json_t *body = request_body_from_entries(entries);
    bool valid = json_object_set_new(body, "peer", json_string("localhost")) == 0
                     ? request_parse(body, config, &request, problem)
                     : problem_no_memory(problem);
    json_decref(body);
    for (size_t i = 0; !valid && i < entries->count; i++)
        if (i == 0 || strcmp(entries->items[i].key, problem->pointer + 1) == 0)
            *line = entries->items[i].line;
    return valid;
}

bool request_default_ping(const struct config *config, struct request *request)
{
    struct problem problem;
    json_t *body = json_pack("{ss ss}", "peer", "localhost", "kind", "ping");
    bool parsed = body && request_parse(body, config, request, &problem);
    json_decref(body);
    return parsed;
}

json_t *request_to_json(const struct request *request)
{
    return fields_to_json(request_fields, request);
}

json_t *request_to_body(const struct request *request)
{
    json_t *body = request_to_json(request);
    if (request->verb_defaulted)
        json_object_del(body, "verb");
    if (request->transport_defaulted)
        json_object_del(body, "transport");
    if (request->warmup_defaulted)
        json_object_del(body, "warmup_s");
    if (request->qps_defaulted)
        json_object_del(body, "qps");
    if (request->size_defaulted && request->size_bytes.count == 1)
        json_object_del(body, "size_bytes");
    return body;
}
