/* /v1/topology */
#include <stdlib.h>

#include "api/api.h"
#include "base/offload.h"
#include "fleet/membership.h"
#include "sweep/host_topology.h"

struct survey {
    struct job job;
    struct exchange *exchange;
    const struct config *config;
    const struct members *members;
    json_t *document;
};

static void survey_host(struct job *job)
{
    struct survey *survey = CONTAINER_OF(job, struct survey, job);
    survey->document = host_topology_describe(survey->config, survey->members);
}

static void deliver(struct job *job)
{
    struct survey *survey = CONTAINER_OF(job, struct survey, job);
    if (survey->document)
        exchange_reply(survey->exchange, 200, survey->document);
    else
        exchange_refuse_no_memory(survey->exchange);
    json_decref(survey->document);
    members_unref(survey->members);
    free(survey);
}

static void handle_topology(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct survey *survey = malloc(sizeof *survey);
    if (!survey) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    *survey = (struct survey){.exchange = exchange,
                              .config = exchange_config(exchange),
                              .members = members_ref(membership_current(api->membership))};
    offload_submit_low(api->offload, &survey->job, survey_host, deliver);
}

const struct route api_topology_routes[] = {
    {"GET", "/v1/topology", ACCESS_READ, handle_topology, NULL},
    {0},
};
