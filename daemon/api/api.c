#include "api/api.h"

#include "api/collection.h"
#include "base/text.h"
#include "http/server.h"

static const struct route *const tables[] = {
    api_peer_routes,        api_host_routes,     api_schema_routes, api_check_routes,
    api_discovery_routes,   api_metrics_routes,  api_probe_routes,  api_sweep_routes,
    api_fleet_routes,       api_topology_routes, api_web_routes,    api_acceptance_report_routes,
    api_server_half_routes,
};

static const struct collection *const collections[] = {
    &api_tests,
    &api_sweeps,
    &api_acceptances,
};

bool api_add_routes(struct api *api, struct server *server)
{
    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
        server_add_routes(server, tables[i], 0, api, NULL);
    json_t *keys = store_take_keys(api->store);
    bool served = true;
    for (size_t i = 0; served && i < ARRAY_LENGTH(collections); i++)
        served = collection_serve(collections[i], api, server, keys);
    json_decref(keys);
    run_test_serve(&api->runs);
    fleet_serve(&api->fleet);
    return served && api_start_metrics(api);
}
