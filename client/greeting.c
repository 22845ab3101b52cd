#include "greeting.h"

#include <string.h>

#include "authorities.h"
#include "base/address.h"
#include "base/text.h"
#include "http_error.h"
#include "peer/trust.h"

#define PATH "/healthz"
#define STATUS_TLS_REQUIRED 426

/* Falling back to plain HTTP is safe: a daemon with TLS takes no request that was signed for it. */
static bool wants_other_scheme(const struct transfer *transfer)
{
    const struct http *http = transfer->http;
    if (http->scheme_is_fixed)
        return false;
    return http->tls ? transfer->code == CURLE_SSL_CONNECT_ERROR
                     : transfer->code == CURLE_OK && transfer->status == STATUS_TLS_REQUIRED;
}

static bool connect_somehow(struct transfer *transfer)
{
    struct http *http = transfer->http;
    transfer_run(transfer, PATH, NULL);
    if (wants_other_scheme(transfer)) {
        http_set_scheme(http, !http->tls);
        transfer_run(transfer, PATH, NULL);
    }
    if (transfer->code == CURLE_OK)
        return true;
    /* The first authorities are the likeliest, so theirs is the error to tell. */
    http_error_no_answer(transfer);
    while (trust_was_refused(transfer->code) && authorities_next(http))
        transfer_run(transfer, PATH, NULL);
    return transfer->code == CURLE_OK;
}

/* A daemon without a token cannot sign. It is believed where no other host can have answered. */
static bool may_be_tokenless(const struct transfer *transfer)
{
    const struct http *http = transfer->http;
    const char *text = NULL;
    struct in6_addr ip;
    curl_easy_getinfo(transfer->curl, CURLINFO_PRIMARY_IP, &text);
    bool loopback = text && address_ip_from_text(text, &ip) && address_ip_is_loopback(&ip);
    const char *own_port = strrchr(http->local.address, ':');
    if (http->own_daemon ||
        (loopback && own_port && strcmp(own_port, strrchr(http->address, ':')) == 0))
        return !http->local.token_file[0];
    return http->tls || loopback;
}

static bool judge(const struct transfer *transfer)
{
    struct http *http = transfer->http;
    if (transfer->authentic && transfer->reply.outcome == OUTCOME_STALE)
        return true;
    if (http->signs && transfer->reply_header[0])
        return http_error_unproven(transfer);
    if (transfer->status != 200)
        return http_error_refused(transfer);
    if (http->signs && !may_be_tokenless(transfer))
        return http_error_unproven(transfer);
    http->signs = false;
    return true;
}

bool greeting_exchange(struct transfer *transfer)
{
    struct http *http = transfer->http;
    if (http->greeted)
        return true;
    http->authorities = AUTHORITIES_NONE;
    authorities_next(http);
    http->greeted = connect_somehow(transfer) && judge(transfer);
    if (!http->greeted && http->local.unusable[0])
        text_append(http->hint, sizeof http->hint, "%sThis host's config was not used: %s.",
                    http->hint[0] ? " " : "", http->local.unusable);
    return http->greeted;
}
