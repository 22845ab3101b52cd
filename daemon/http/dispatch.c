/* Takes a request to its handler: checks the headers, reads the body, then calls the route. */
#include <event2/buffer.h>
#include <stdlib.h>

#include "http/connections.h"
#include "http/internal.h"

/* A caller that is still sending may miss a refusal, so up to this much is read and dropped. */
#define DRAIN_BYTES (2 * PEERS_MAX_BODY_BYTES)
/* Versions of libmicrohttpd have no name for it in common. */
#define STATUS_TOO_LARGE 413

static void set_rank(const struct exchange *exchange, enum connection_rank rank)
{
    if (exchange->access != ACCESS_NONE)
        connections_set_rank(exchange->server->connections, exchange->http, rank);
}

static void drop_body(struct exchange *exchange)
{
    if (exchange->body)
        evbuffer_free(exchange->body);
    exchange->body = NULL;
}

static void refuse_large_body(struct exchange *exchange)
{
    drop_body(exchange);
    if (exchange->access == ACCESS_PEER) {
        exchange->ticket.outcome = OUTCOME_ALTERED;
        return;
    }
    exchange->refused = true;
    problem_set(&exchange->problem, STATUS_TOO_LARGE, "limit_exceeded",
                "The body is over the limit of %zu bytes (body_bytes under [limits]%s).",
                exchange->body_limit, exchange->file_bytes ? ", and room for files" : "");
}

static void dispatch(struct exchange *exchange)
{
    exchange->dispatched = true;
    exchange->reply_pending = true;
    set_rank(exchange, RANK_BUSY);
    if (exchange->server->draining)
        exchange_refuse_with(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "shutting_down",
                             "The daemon is stopping.");
    else if (exchange->refused || !signed_request_check_body(exchange))
        exchange_refuse(exchange, &exchange->problem);
    else
        exchange->route->handle(exchange, exchange->route_arg);
}

static mhd_result answer_or_wait(struct exchange *exchange)
{
    if (exchange->queued)
        return MHD_YES;
    if (exchange->status == 0) {
        exchange_suspend(exchange);
        return MHD_YES;
    }
    if (!exchange->response)
        return MHD_NO;
    mhd_result result = MHD_queue_response(exchange->http, exchange->status, exchange->response);
    MHD_destroy_response(exchange->response);
    exchange->response = NULL;
    exchange->queued = true;
    if (!exchange->stream.open)
        set_rank(exchange, RANK_AUTHORIZED);
    return result;
}

static mhd_result take_headers(struct exchange *exchange, const char *method, const char *path)
{
    exchange->refused = !signed_request_admit(exchange, method) ||
                        !router_match(exchange, method, path) || !access_check_origin(exchange) ||
                        !access_check(exchange) || !router_read_query(exchange);
    set_rank(exchange, RANK_AUTHORIZED);

    const char *length_text = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    size_t length = length_text ? strtoull(length_text, NULL, 10) : 0;
    if (!exchange->refused && exchange->access >= ACCESS_WRITE) {
        exchange->body_limit =
            (size_t)(exchange->access == ACCESS_PEER ? exchange->ticket.call.length
                                                     : exchange->config->limits.body_bytes) +
            exchange->file_bytes;
        if (length > exchange->body_limit)
            refuse_large_body(exchange);
        else if (!(exchange->body = evbuffer_new()))
            return MHD_NO;
    }

    bool asks_first = exchange_header(exchange, MHD_HTTP_HEADER_EXPECT) != NULL;
    if (exchange->body || (length <= DRAIN_BYTES && !asks_first))
        return MHD_YES;
    dispatch(exchange);
    return answer_or_wait(exchange);
}

static mhd_result take_piece(struct exchange *exchange, const char *piece, size_t size)
{
    exchange->body_bytes += size;
    if (exchange->body && exchange->body_bytes > exchange->body_limit)
        refuse_large_body(exchange);
    if (!exchange->body)
        return exchange->body_bytes <= exchange->body_limit + DRAIN_BYTES ? MHD_YES : MHD_NO;
    set_rank(exchange, RANK_AUTHORIZED);
    return evbuffer_add(exchange->body, piece, size) == 0 ? MHD_YES : MHD_NO;
}

mhd_result dispatch_handle(void *server, struct MHD_Connection *http, const char *path,
                           const char *method, const char *version, const char *piece,
                           size_t *piece_bytes, void **state)
{
    /* An old libmicrohttpd takes a line with no version for HTTP/0.9, whose reply has no status. */
    if (!*version)
        return MHD_NO;
    struct exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = exchange_new(server, http);
        return exchange ? take_headers(exchange, method, path) : MHD_NO;
    }
    size_t size = *piece_bytes;
    *piece_bytes = 0;
    if (size > 0)
        return take_piece(exchange, piece, size);
    if (!exchange->dispatched)
        dispatch(exchange);
    return answer_or_wait(exchange);
}

void dispatch_complete(void *server, struct MHD_Connection *http, void **state,
                       enum MHD_RequestTerminationCode why)
{
    (void)server, (void)http, (void)why;
    struct exchange *exchange = *state;
    *state = NULL;
    if (!exchange)
        return;
    set_rank(exchange, RANK_AUTHORIZED);
    exchange_detach(exchange);
}
