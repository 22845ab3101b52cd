#include "http_error.h"

#include <string.h>

#include "base/text.h"
#include "peer/trust.h"
#include "reply.h"

#define SAME_VERSION_HINT "Use a client of the daemon's version."

bool http_error(struct http *http, enum status status, const char *hint, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vformat(http->error, sizeof http->error, format, args);
    va_end(args);
    text_copy(http->hint, sizeof http->hint, hint);
    http->code[0] = http->pointer[0] = '\0';
    http->status = status;
    return false;
}

static const char *hint_for(CURLcode code)
{
    switch (code) {
    case CURLE_COULDNT_CONNECT:
        return "Check that rdmabenchd runs there. Unless told otherwise, it listens on loopback "
               "only.";
    case CURLE_COULDNT_RESOLVE_HOST:
        return "Check the host's name, and `getent hosts NAME` on this host.";
    case CURLE_SSL_CONNECT_ERROR:
        return "If the daemon has no TLS, put http:// before its name.";
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return "The daemon may have stopped, or the port is another program's.";
    default:
        return "";
    }
}

static void hint_at_token(struct http *http)
{
    if (http->token.keys.count > 0)
        text_format(http->hint, sizeof http->hint, "The token came from %s.", http->token.source);
    else
        text_format(http->hint, sizeof http->hint,
                    "No token was found (%s). Set RDMABENCH_TOKEN, or use --token-file.",
                    http->token.source);
}

static bool explain_distrust(const struct transfer *transfer, const char *cause)
{
    struct http *http = transfer->http;
    if (http->cacert && transfer->code == CURLE_SSL_CACERT_BADFILE)
        return http_error(http, STATUS_NO_ANSWER, "It should be a PEM file, such as fleet-ca.pem.",
                          "cannot read any authority from %s", http->cacert);
    if (trust_failed_on_dates(transfer->curl))
        return http_error(http, STATUS_NO_ANSWER,
                          "Compare `date` on both hosts. If the certificate is your own, renew it.",
                          "the TLS certificate of %s has expired or is not yet valid, by this "
                          "host's clock",
                          http->origin);
    if (!http->cacert && http->token.keys.count == 0 && http->authorities == AUTHORITIES_SYSTEM) {
        http_error(http, STATUS_NO_ANSWER, "", "the TLS certificate of %s is not trusted: %s",
                   http->origin, cause);
        hint_at_token(http);
        text_append(http->hint, sizeof http->hint,
                    " For a site's own certificates, give --cacert their authority.");
        return false;
    }
    if (http->authorities != AUTHORITIES_FLEET)
        return http_error(http, STATUS_NO_ANSWER,
                          "Give --cacert the authority that signed the daemon's certificate, and "
                          "call the daemon by a name in it.",
                          "the TLS certificate of %s is not trusted: %s", http->origin, cause);
    http_error(http, STATUS_NO_ANSWER, "",
               "%s has another token, or a TLS certificate from another authority", http->origin);
    hint_at_token(http);
    text_append(http->hint, sizeof http->hint,
                " With a read-only token or a site's own certificates, give --cacert the "
                "authority, such as the daemon's fleet-ca.pem.");
    return false;
}

bool http_error_no_answer(const struct transfer *transfer)
{
    struct http *http = transfer->http;
    CURLcode code = transfer->code;
    const char *cause = transfer->error[0] ? transfer->error : curl_easy_strerror(code);
    if (trust_was_refused(code))
        return explain_distrust(transfer, cause);
    return http_error(http, STATUS_NO_ANSWER, hint_for(code), "no answer from %s: %s", http->origin,
                      cause);
}

bool http_error_unproven(const struct transfer *transfer)
{
    struct http *http = transfer->http;
    enum signature_outcome claimed =
        transfer->reply_header[0] ? transfer->reply.outcome : OUTCOME_OK;
    if (claimed == OUTCOME_UNAUTHORIZED) {
        http_error(http, STATUS_NO_ANSWER, "", "The token is not one of this daemon's.");
        text_copy(http->code, sizeof http->code, "unauthorized");
        hint_at_token(http);
        return false;
    }
    if (claimed == OUTCOME_VERSION)
        return http_error(http, STATUS_NO_ANSWER, SAME_VERSION_HINT,
                          "%s knows another version of signed requests", http->origin);
    if (transfer->authentic && claimed == OUTCOME_STALE)
        return http_error(http, STATUS_NO_ANSWER, "Call one daemon by its own name.",
                          "%s keeps refusing requests as stale, as if several daemons shared that "
                          "address",
                          http->origin);
    if (transfer->authentic && claimed == OUTCOME_OVERLOADED)
        return http_error(http, STATUS_NO_ANSWER, "Try again in a minute.",
                          "%s has had too many signed requests lately", http->origin);
    if (transfer->authentic)
        return http_error(http, STATUS_NO_ANSWER, "`rdmabench list` shows whether a test started.",
                          "%s says that the request was %s on its way", http->origin,
                          claimed == OUTCOME_REPLAYED ? "repeated" : "altered");
    return http_error(http, STATUS_NO_ANSWER,
                      "Check the host and the port. For a daemon that has no token, set "
                      "RDMABENCH_TOKEN=none. One that is older than this client needs upgrading.",
                      "the reply of %s (HTTP status %ld) is not signed with the token",
                      http->origin, transfer->status);
}

static void explain_problem(struct http *http, long status, const json_t *problem)
{
    const char *detail = reply_text(problem, "detail", "");
    bool denied = status == 401 || status == 403;
    bool refused = status >= 400 && status < 500 && !denied && status != 426 && status != 429;
    http_error(http, refused ? STATUS_USAGE : STATUS_NO_ANSWER, reply_text(problem, "hint", ""),
               "%s", detail);
    text_copy(http->code, sizeof http->code, reply_text(problem, "code", ""));
    text_copy(http->pointer, sizeof http->pointer, reply_text(problem, "pointer", ""));

    const char *allowed = reply_text(problem, "allowed", NULL);
    if (status == 401 && http->token.keys.count > 0 && !http->signs)
        text_copy(http->hint, sizeof http->hint,
                  "The daemon is too old to take signed requests. " SAME_VERSION_HINT);
    else if (denied)
        hint_at_token(http);
    else if (allowed && !strstr(detail, allowed) && strcmp(allowed, "null") != 0)
        text_format(http->hint, sizeof http->hint, "It takes %s.", allowed);
}

bool http_error_refused(const struct transfer *transfer)
{
    struct http *http = transfer->http;
    json_t *problem = transfer_json(transfer);
    if (reply_text(problem, "detail", NULL))
        explain_problem(http, transfer->status, problem);
    else
        http_error(http, STATUS_NO_ANSWER, "Check the port.",
                   "%s answered with HTTP status %ld, but not as rdmabenchd does", http->origin,
                   transfer->status);
    json_decref(problem);
    return false;
}
