/* The route that other daemons call. */
#include <string.h>

#include "api/api.h"
#include "peer/incoming.h"

static void answer(const char *header, char *body, const struct problem *problem, void *exchange)
{
    exchange_add_header(exchange, SIGNATURE_REPLY_HEADER, header);
    if (body)
        exchange_reply_bytes(exchange, 200, "application/json", body, strlen(body));
    else
        exchange_refuse(exchange, problem);
}

static void handle_call(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    size_t size;
    const char *body = exchange_body(exchange, &size);
    peers_receive(api->peers, exchange_peer_ticket(exchange), body, size, answer, exchange);
}

const struct route api_peer_routes[] = {
    {"POST", PEERS_PATH "*", ACCESS_PEER, handle_call, NULL},
    {0},
};
