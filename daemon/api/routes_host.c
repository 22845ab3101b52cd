/* /healthz and /v1/host */
#include <stdlib.h>

#include "api/access_findings.h"
#include "api/api.h"
#include "base/offload.h"
#include "fleet/membership.h"
#include "host/description.h"
#include "store/store.h"

struct description {
    struct job job;
    struct exchange *exchange;
    const struct config *config;
    json_t *daemon_findings;
    json_t *host;
};

static void handle_health(struct exchange *exchange, void *arg)
{
    (void)arg;
    json_t *health = json_pack("{s:s}", "status", "ok");
    exchange_reply(exchange, 200, health);
    json_decref(health);
}

static void describe(struct job *job)
{
    struct description *description = CONTAINER_OF(job, struct description, job);
    struct host_reading reading;
    if (host_read(description->config, HOST_COUNTERS | HOST_FINDINGS, &reading))
        description->host = host_describe(&reading, description->config);
    host_reading_clear(&reading);
    json_object_set_new(description->host, "automatic_tls",
                        json_boolean(description->config->tls.automatic));
    access_findings_add(json_object_get(description->host, "findings"), description->config);
    json_array_extend(json_object_get(description->host, "findings"), description->daemon_findings);
}

static void deliver(struct job *job)
{
    struct description *description = CONTAINER_OF(job, struct description, job);
    json_object_set_new(description->host, "read_only",
                        json_boolean(exchange_access(description->exchange) != ACCESS_WRITE));
    exchange_reply(description->exchange, 200, description->host);
    json_decref(description->host);
    json_decref(description->daemon_findings);
    free(description);
}

static void handle_host(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct description *description = malloc(sizeof *description);
    if (!description) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    *description = (struct description){.exchange = exchange,
                                        .config = exchange_config(exchange),
                                        .daemon_findings = store_findings(api->store)};
    json_t *fleet_findings = membership_findings(api->membership);
    json_array_extend(description->daemon_findings, fleet_findings);
    json_decref(fleet_findings);
    offload_submit_low(api->offload, &description->job, describe, deliver);
}

const struct route api_host_routes[] = {
    {"GET", "/healthz", ACCESS_NONE, handle_health, "*"},
    {"GET", "/v1/host", ACCESS_READ, handle_host, NULL},
    {0},
};
