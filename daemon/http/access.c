/* Who may use a route. */
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/address.h"
#include "base/text.h"
#include "base/textfile.h"
#include "http/connections.h"
#include "http/internal.h"

#define BEARER "Bearer "

enum {
    TOKEN_BYTES = 1024,
};

/* `own` with or without its domain. */
static bool is_name_of(const char *own, const char *name)
{
    size_t length = strlen(name);
    return strncasecmp(own, name, length) == 0 && (!own[length] || own[length] == '.');
}

/* Against DNS rebinding: a web page gets this daemon's origin only under a name that its author
 * controls. */
static bool is_own_host(const struct config *config, const char *host)
{
    struct address address;
    struct in6_addr ip;
    char system_name[HOST_NAME_MAX + 1] = "";
    (void)gethostname(system_name, sizeof system_name - 1);
    return address_parse(host, &address) &&
           (address_ip_from_text(address.host, &ip) || is_name_of("localhost", address.host) ||
            is_name_of(config->host_name, address.host) || is_name_of(system_name, address.host) ||
            hostlist_find(&config->server_names, address.host) >= 0);
}

static bool is_same_origin(const char *origin, const char *host)
{
    const char *scheme_end = strstr(origin, "://");
    return host && scheme_end && strcasecmp(scheme_end + strlen("://"), host) == 0;
}

bool access_check_origin(struct exchange *exchange)
{
    if (exchange->config->tokens.count > 0)
        return true;
    struct problem *problem = &exchange->problem;
    const char *host = exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    const char *origin = exchange_header(exchange, MHD_HTTP_HEADER_ORIGIN);
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");
    /* Peers use any name for this host, and unlike a browser's POST they send no Origin. */
    bool from_peer = exchange->route->access == ACCESS_PEER && !origin;
    if (host && !from_peer && !is_own_host(exchange->config, host))
        return problem_set(problem, MHD_HTTP_FORBIDDEN, "forbidden",
                           "This daemon has no token, so it refuses the foreign Host \"%.200s\". "
                           "Use its address, or add the name to server_names under [access].",
                           host);
    if (origin && !is_same_origin(origin, host))
        return problem_set(problem, MHD_HTTP_FORBIDDEN, "forbidden",
                           "This daemon has no token, so it refuses the foreign Origin \"%.200s\".",
                           origin);
    /* An image or a link makes a GET without an Origin. */
    if (site && exchange->route->access != ACCESS_NONE && strcmp(site, "same-origin") != 0 &&
        strcmp(site, "none") != 0)
        return problem_set(problem, MHD_HTTP_FORBIDDEN, "forbidden",
                           "This daemon has no token, so it refuses requests from other sites.");
    return true;
}

static bool refuse_token(struct exchange *exchange, const char *detail)
{
    exchange_add_header(exchange, MHD_HTTP_HEADER_WWW_AUTHENTICATE, ACCESS_CHALLENGE);
    return problem_set(&exchange->problem, MHD_HTTP_UNAUTHORIZED, "unauthorized", "%s", detail);
}

static bool check_bearer(struct exchange *exchange)
{
    const char *header = exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!header || strncasecmp(header, BEARER, strlen(BEARER)) != 0)
        return refuse_token(exchange, "This route needs the header Authorization: Bearer TOKEN.");
    char copy[TOKEN_BYTES];
    text_copy(copy, sizeof copy, header + strlen(BEARER));
    const char *token = textfile_trim((char *)textfile_skip_bom(textfile_trim(copy)));
    if (tokens_accept(&exchange->config->tokens, token))
        exchange->access = ACCESS_WRITE;
    else if (tokens_accept(&exchange->config->read_tokens, token))
        exchange->access = ACCESS_READ;
    if (exchange->access != ACCESS_NONE)
        return true;
    refusals_log(&exchange->server->refusals, exchange->http,
                 "a token that is not one of this daemon's");
    return refuse_token(exchange, "The token is not one of this daemon's.");
}

static bool check_token(struct exchange *exchange)
{
    if (!exchange->signature.authentic && !check_bearer(exchange))
        return false;
    if (exchange->access >= exchange->route->access)
        return true;
    refusals_log(&exchange->server->refusals, exchange->http,
                 "a read-only token on a route that changes something");
    return problem_set(&exchange->problem, MHD_HTTP_FORBIDDEN, "forbidden",
                       "The token is read-only, and this route changes something.");
}

/* A refused call goes on to its handler too, since peer/ must sign the refusal. */
static void admit_peer(struct exchange *exchange)
{
    static const char *const logged[OUTCOME_COUNT] = {
        [OUTCOME_UNAUTHORIZED] =
            "a peer's call that is not signed with any of this daemon's tokens",
        [OUTCOME_REPLAYED] = "a peer's call that has been received before",
        [OUTCOME_NOT_ALLOWED] = "a peer's call from an address that is not in allow_peers",
    };
    struct in6_addr source = connections_source(exchange->http);
    exchange->ticket = peers_admit(exchange->server->peers, exchange->segment,
                                   exchange_header(exchange, SIGNATURE_CALL_HEADER), &source);
    enum signature_outcome outcome = exchange->ticket.outcome;
    /* A client's signature counts for nothing here. */
    exchange->signature = (struct request_signature){0};
    exchange->access = outcome == OUTCOME_OK ? ACCESS_PEER : ACCESS_NONE;
    if (logged[outcome])
        refusals_log(&exchange->server->refusals, exchange->http, logged[outcome]);
}

bool access_check(struct exchange *exchange)
{
    if (exchange->route->access == ACCESS_NONE)
        return true;
    if (exchange->route->access == ACCESS_PEER)
        admit_peer(exchange);
    else if (exchange->config->tokens.count > 0)
        return check_token(exchange);
    else
        exchange->access = ACCESS_WRITE;
    return true;
}
