/* This host's answers to whoever gathers the fleet's view. */
#include <stdlib.h>

#include "monitor/fleet_internal.h"
#include "peer/peers.h"
#include "store/suspects.h"
#include "store/sweeps.h"

#define MOST_SWEEPS 10

static void serve_status(struct peer_request *request, json_t *body, void *arg)
{
    (void)body;
    const struct fleet_services *services = arg;
    struct mesh_view view = {0};
    peer_request_reply(request, mesh_make_view(services->mesh, &view)
                                    ? codec_write(mesh_view_members, &view)
                                    : json_object());
    codec_clear(mesh_view_members, &view);
}

static void serve_port(struct peer_request *request, json_t *body, void *arg)
{
    const struct fleet_services *services = arg;
    struct fleet_order order = {0};
    json_t *document = codec_read(fleet_order_members, body, &order)
                           ? mesh_port_document(services->mesh, order.device, order.port)
                           : NULL;
    peer_request_reply(request, document ? document : json_object());
}

struct history_call {
    struct peer_request *request;
    json_t *reply;
    int reads;
};

/* A reply that lacks one of the two lists counts as none. */
static void on_read(json_t *page, const struct problem *problem, void *arg)
{
    (void)problem;
    struct history_call *call = arg;
    json_object_update(call->reply, page);
    if (--call->reads > 0)
        return;
    peer_request_reply(call->request, call->reply);
    free(call);
}

static void serve_history(struct peer_request *request, json_t *body, void *arg)
{
    const struct fleet_services *services = arg;
    struct fleet_order order = {0};
    struct history_call *call =
        codec_read(fleet_order_members, body, &order) ? malloc(sizeof *call) : NULL;
    if (!call) {
        peer_request_reply(request, json_object());
        return;
    }
    *call = (struct history_call){request, json_object(), 2};
    /* As far as the store's positions reach. */
    struct store_filter filter = {.since_ms = number_clamp(order.since_ms, 0, INT64_C(1) << 50),
                                  .limit = MOST_SWEEPS};
    store_list_suspects(services->store, filter.since_ms, on_read, call);
    store_list_sweeps(services->store, &filter, on_read, call);
}

void fleet_serve(struct fleet_services *services)
{
    peers_serve(services->peers, FLEET_STATUS, serve_status, services);
    peers_serve(services->peers, FLEET_PORT, serve_port, services);
    peers_serve(services->peers, FLEET_HISTORY, serve_history, services);
}
