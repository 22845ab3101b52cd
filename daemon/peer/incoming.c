#include "peer/incoming.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "peer/internal.h"
#include "peer/replay.h"

struct peer_request {
    struct peers *peers;
    struct peer_ticket ticket;
    peer_answer_fn *answer;
    void *arg;
};

static const struct {
    unsigned status;
    const char *code;
    const char *detail;
} refusals[OUTCOME_COUNT] = {
    [OUTCOME_STALE] = {409, "stale_call", "The call was signed for another daemon or time."},
    [OUTCOME_REPLAYED] = {409, "replayed_call", "This call has been received before."},
    [OUTCOME_ALTERED] = {401, "unauthorized", "The body is not the one that was signed."},
    [OUTCOME_UNAUTHORIZED] = {401, "unauthorized",
                              "The call is not signed with any of this daemon's tokens."},
    [OUTCOME_NOT_ALLOWED] = {403, "forbidden", "The caller's address is not in allow_peers."},
    [OUTCOME_VERSION] = {400, "incompatible", "This daemon speaks another protocol version."},
    [OUTCOME_MALFORMED] = {400, "invalid_json", "The body is not JSON."},
    [OUTCOME_UNKNOWN_METHOD] = {404, "not_found", "This daemon has no such peer method."},
    [OUTCOME_TOO_LARGE] = {413, "limit_exceeded", "A peer call or its reply is limited to 16 MiB."},
    [OUTCOME_OVERLOADED] = {503, "limit_exceeded", "This daemon has no memory for the call."},
    [OUTCOME_MISDIRECTED] = {421, "misdirected", "The call is for another host of the fleet."},
};

/* A name does not tell which address a host calls from, so with names in the list only the token is
 * checked. */
static bool source_is_allowed(const struct allowlist *list, const struct in6_addr *source)
{
    return list->network_count == 0 || list->names.count > 0 || allowlist_has_address(list, source);
}

static enum signature_outcome judge(struct peers *peers, const struct signed_call *call,
                                    const struct in6_addr *source)
{
    if (!source_is_allowed(&peers->config->allow_peers, source))
        return OUTCOME_NOT_ALLOWED;
    if (strcmp(call->instance, peers->instance) != 0)
        return OUTCOME_STALE;
    if ((size_t)call->length > PEERS_MAX_BODY_BYTES)
        return OUTCOME_TOO_LARGE;
    return replay_admit(peers->replay, call, peers_clock_ms(peers));
}

struct peer_ticket peers_admit(struct peers *peers, const char *method, const char *header,
                               const struct in6_addr *source)
{
    struct peer_ticket ticket = {0};
    ticket.outcome =
        signature_read_call(header, method, &peers->config->tokens, &ticket.call, &ticket.key);
    ticket.authentic = ticket.outcome == OUTCOME_OK;
    if (ticket.authentic)
        ticket.outcome = judge(peers, &ticket.call, source);
    return ticket;
}

/* Takes `body`, which goes with OUTCOME_OK alone. */
static void conclude(const struct peer_request *request, enum signature_outcome outcome, char *body)
{
    const struct peer_ticket *ticket = &request->ticket;
    struct signed_reply reply = {.outcome = outcome, .clock_ms = peers_clock_ms(request->peers)};
    text_copy(reply.instance, sizeof reply.instance, request->peers->instance);
    char digest[SIGNATURE_HEX_BYTES] = "";
    struct problem problem;
    if (body)
        signature_digest(body, strlen(body), digest);
    else
        problem_set(&problem, refusals[outcome].status, refusals[outcome].code, "%s",
                    refusals[outcome].detail);

    char header[SIGNATURE_HEADER_BYTES];
    signature_write_reply(&reply, &ticket->call, digest, ticket->authentic ? &ticket->key : NULL,
                          header);
    request->answer(header, body, body ? NULL : &problem, request->arg);
}

void peer_request_reply(struct peer_request *request, json_t *reply)
{
    char *body = json_dumps(reply, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(reply);
    if (body && strlen(body) > PEERS_MAX_BODY_BYTES) {
        free(body);
        conclude(request, OUTCOME_TOO_LARGE, NULL);
    } else {
        conclude(request, body ? OUTCOME_OK : OUTCOME_OVERLOADED, body);
    }
    free(request);
}

static const struct peer_method *find_method(const struct peers *peers, const char *name)
{
    for (size_t i = 0; i < peers->method_count; i++)
        if (strcmp(peers->methods[i].name, name) == 0)
            return &peers->methods[i];
    return NULL;
}

/* A daemon that has no member's name cannot tell. */
static bool is_for_another(const struct peers *peers, const char *callee)
{
    const struct hostlist *names = &peers->members->names;
    if (!callee || address_same_name(callee, peers->config->host_name))
        return false;
    for (size_t i = 0; i < names->count; i++)
        if (address_same_name(names->names[i], peers->config->host_name))
            return true;
    return false;
}

/* With OUTCOME_OK, the method's handler has taken over. */
static enum signature_outcome dispatch(const struct peer_request *pattern, const char *body,
                                       size_t size)
{
    char digest[SIGNATURE_HEX_BYTES];
    signature_digest(body, size, digest);
    if (strcmp(digest, pattern->ticket.call.digest) != 0)
        return OUTCOME_ALTERED;
    const struct peer_method *method = find_method(pattern->peers, pattern->ticket.call.method);
    if (!method)
        return OUTCOME_UNKNOWN_METHOD;
    json_t *json = json_loadb(body, size, JSON_DECODE_ANY, NULL);
    if (!json)
        return OUTCOME_MALFORMED;
    if (is_for_another(pattern->peers, json_string_value(json_object_get(json, PEER_CALLEE)))) {
        json_decref(json);
        return OUTCOME_MISDIRECTED;
    }
    json_object_del(json, PEER_CALLEE);

    struct peer_request *request = malloc(sizeof *request);
    enum signature_outcome outcome = request ? OUTCOME_OK : OUTCOME_OVERLOADED;
    if (request) {
        *request = *pattern;
        method->handler(request, json, method->arg);
    }
    json_decref(json);
    return outcome;
}

void peers_receive(struct peers *peers, const struct peer_ticket *ticket, const char *body,
                   size_t size, peer_answer_fn *answer, void *arg)
{
    struct peer_request request = {peers, *ticket, answer, arg};
    enum signature_outcome outcome = ticket->outcome;
    if (outcome == OUTCOME_OK)
        outcome = dispatch(&request, body, size);
    if (outcome != OUTCOME_OK)
        conclude(&request, outcome, NULL);
}
