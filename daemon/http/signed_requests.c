#include "http/signed_requests.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "http/connections.h"
#include "http/internal.h"

static const struct {
    unsigned status;
    const char *code;
    const char *detail;
    const char *logged; /* NULL for what is no sign of trouble with a token */
} refusals[OUTCOME_COUNT] = {
    [OUTCOME_STALE] = {409, "stale_call", "The request was signed for another daemon or time.",
                       NULL},
    [OUTCOME_REPLAYED] = {409, "replayed_call", "This request has been received before.",
                          "a signed request that has been received before"},
    [OUTCOME_ALTERED] = {401, "unauthorized", "The body is not the one that was signed.",
                         "a request whose body is not the one that was signed"},
    [OUTCOME_UNAUTHORIZED] = {401, "unauthorized",
                              "The request is not signed with any of this daemon's tokens.",
                              "a request that is not signed with any of this daemon's tokens"},
    [OUTCOME_VERSION] = {400, "incompatible", "This daemon knows another version of signatures.",
                         "a request with another version of signature"},
    [OUTCOME_OVERLOADED] = {503, "limit_exceeded", "Too many signed requests have come lately.",
                            NULL},
};

bool signed_requests_init(struct signed_requests *requests)
{
    *requests = (struct signed_requests){
        .started_ns = clock_now_ns(), .writers = replay_new(), .readers = replay_new()};
    text_random_hex(requests->instance, sizeof requests->instance);
    return requests->writers && requests->readers;
}

void signed_requests_clear(struct signed_requests *requests)
{
    replay_free(requests->writers);
    replay_free(requests->readers);
}

static bool refuse(struct exchange *exchange, enum signature_outcome outcome)
{
    exchange->signature.reply.outcome = outcome;
    if (refusals[outcome].logged)
        refusals_log(&exchange->server->refusals, exchange->http, refusals[outcome].logged);
    if (refusals[outcome].status == MHD_HTTP_UNAUTHORIZED)
        exchange_add_header(exchange, MHD_HTTP_HEADER_WWW_AUTHENTICATE, ACCESS_CHALLENGE);
    return problem_set(&exchange->problem, refusals[outcome].status, refusals[outcome].code, "%s",
                       refusals[outcome].detail);
}

/* A TLS port refuses a request that was signed for plain HTTP, which anybody could have captured. A
 * plain port takes both kinds, since a proxy may have ended the TLS. */
static enum signature_outcome verify(struct exchange *exchange, const char *header,
                                     const char *method, const struct tokens *tokens)
{
    struct request_signature *signature = &exchange->signature;
    enum signature_outcome outcome = OUTCOME_UNAUTHORIZED;
    int schemes = tokens->count == 0 ? 0 : exchange->server->tls ? 1 : 2;
    for (int i = 0; i < schemes && outcome == OUTCOME_UNAUTHORIZED; i++) {
        signature_name_request(&signature->call, i == 0, method,
                               connections_target_digest(exchange->http));
        outcome = signature_read_request(header, tokens, &signature->call, &signature->key);
    }
    return outcome;
}

bool signed_request_admit(struct exchange *exchange, const char *method)
{
    const struct config *config = exchange->config;
    const char *header = exchange_header(exchange, SIGNATURE_REQUEST_HEADER);
    if (!header || config->tokens.count == 0)
        return true;
    struct signed_requests *requests = &exchange->server->signed_requests;
    struct request_signature *signature = &exchange->signature;
    signature->present = true;
    signature->reply.clock_ms = (clock_now_ns() - requests->started_ns) / NS_PER_MS;
    text_copy(signature->reply.instance, sizeof signature->reply.instance, requests->instance);

    enum signature_outcome outcome = verify(exchange, header, method, &config->tokens);
    bool writer = outcome != OUTCOME_UNAUTHORIZED;
    if (!writer)
        outcome = verify(exchange, header, method, &config->read_tokens);
    signature->authentic = outcome == OUTCOME_OK;
    if (outcome == OUTCOME_OK && strcmp(signature->call.instance, requests->instance) != 0)
        outcome = OUTCOME_STALE;
    if (outcome == OUTCOME_OK)
        outcome = replay_admit(writer ? requests->writers : requests->readers, &signature->call,
                               signature->reply.clock_ms);
    if (outcome != OUTCOME_OK)
        return refuse(exchange, outcome);
    exchange->access = writer ? ACCESS_WRITE : ACCESS_READ;
    return true;
}

bool signed_request_check_body(struct exchange *exchange)
{
    /* No handler sees a body that was not kept. */
    if (!exchange->signature.authentic || !exchange->body)
        return true;
    size_t size;
    const char *body = exchange_body(exchange, &size);
    char digest[SIGNATURE_HEX_BYTES];
    signature_digest(body, size, digest);
    return strcmp(digest, exchange->signature.call.digest) == 0 ||
           refuse(exchange, OUTCOME_ALTERED);
}

void signed_request_sign_reply(struct exchange *exchange, unsigned status, const char *body,
                               size_t size)
{
    const struct request_signature *signature = &exchange->signature;
    if (!signature->present)
        return;
    char content[SIGNATURE_CONTENT_BYTES];
    char header[SIGNATURE_HEADER_BYTES];
    signature_describe_content(status, body, size, content);
    signature_write_reply(&signature->reply, &signature->call, content,
                          signature->authentic ? &signature->key : NULL, header);
    exchange_add_header(exchange, SIGNATURE_REPLY_HEADER, header);
}
