/* /healthz and /v1/host */
#include <stdlib.h>

#include "api/access_findings.h"
#include "api/api.h"
#include "base/offload.h"
#include "control/host.h"
#include "store/store.h"

struct description {
    struct job job;
    struct exchange *exchange;
    const struct config *config;
    struct store_health history;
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
    const struct store_health *history = &description->history;
    description->host = host_describe(description->config);
    json_object_set_new(description->host, "automatic_tls",
                        json_boolean(description->config->tls.automatic));
    access_findings_add(json_object_get(description->host, "findings"), description->config);
    if (history->code)
        json_array_append_new(json_object_get(description->host, "findings"),
                              json_pack("{s:s, s:s, s:n, s:n, s:s, s:s}", "code", history->code,
                                        "severity", "warning", "device", "port", "detail",
                                        history->detail, "hint", history->hint));
}

static void deliver(struct job *job)
{
    struct description *description = CONTAINER_OF(job, struct description, job);
    json_object_set_new(description->host, "read_only",
                        json_boolean(exchange_access(description->exchange) != ACCESS_WRITE));
    exchange_reply(description->exchange, 200, description->host);
    json_decref(description->host);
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
                                        .history = *store_health(api->store)};
    offload_submit(api->offload, &description->job, describe, deliver);
}

const struct route api_host_routes[] = {
    {"GET", "/healthz", ACCESS_NONE, handle_health, "*"},
    {"GET", "/v1/host", ACCESS_READ, handle_host, NULL},
    {0},
};
