#include "http.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/authority_file.h"
#include "greeting.h"
#include "http_error.h"
#include "output.h"
#include "request/request.h"

#define CALL_TIMEOUT_MS 30000L
#define HTTP_PORT 80
#define HTTPS_PORT 443

static struct {
    const struct members *members;
    struct token token;
} temporary;

static const char *skip(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

void http_set_scheme(struct http *http, bool tls)
{
    http->tls = tls;
    text_format(http->origin, sizeof http->origin, "%s://%s%s", tls ? "https" : "http",
                http->address, http->prefix);
}

static bool take_prefix(struct http *http, const char *path)
{
    size_t length = strlen(path);
    while (length > 0 && path[length - 1] == '/')
        length--;
    for (size_t i = 0; i < length; i++)
        if (!isgraph((unsigned char)path[i]) || strchr("?#", path[i]))
            return false;
    text_format(http->prefix, sizeof http->prefix, "%.*s", (int)length, path);
    return length < sizeof http->prefix;
}

/* `text` has no scheme. A path is a proxy's, so it goes with `scheme_port`, which is 0 for none. */
static bool take_address(struct http *http, const char *text, int scheme_port)
{
    char *address = http->address;
    size_t length = strcspn(text, "/");
    text_format(address, sizeof http->address, "%.*s", (int)length, text);
    if (!request_peer_is_valid(address) || !take_prefix(http, text + length))
        return false;
    bool proxied = http->prefix[0];
    const char *colon = strrchr(address, ':');
    if (!proxied && http->local.address[0] && strcasecmp(address, "localhost") == 0)
        text_copy(address, sizeof http->address, http->local.address);
    else if (!colon || strchr(colon, ']'))
        text_append(address, sizeof http->address, ":%d",
                    proxied ? scheme_port : CONFIG_DEFAULT_PORT);
    http->own_daemon = !proxied && strcasecmp(address, http->local.address) == 0;
    return !proxied || scheme_port;
}

/* A read-only token says nothing of the authority, whose file may have been copied with it. */
static void find_authority_beside(const char *token_file, struct local_config *local)
{
    char path[PATH_MAX];
    if (!token_file || !*token_file)
        return;
    authority_file_path(token_file, path);
    if (access(path, R_OK) == 0)
        memcpy(local->authority_file, path, sizeof path);
}

bool http_use_only(const struct members *members, const char *token)
{
    char why[256];
    temporary.members = members;
    text_copy(temporary.token.source, sizeof temporary.token.source, "this run");
    return tokens_parse(&temporary.token.keys, token, why, sizeof why);
}

bool http_is_temporary(void)
{
    return temporary.members != NULL;
}

static bool open_temporary(struct http *http, const char *host)
{
    int index = hostlist_find(&temporary.members->names, host);
    if (index < 0)
        return http_error(http, STATUS_USAGE, "", "%s is not among the hosts of this run", host);
    if (members_failure(temporary.members, (size_t)index))
        return http_error(http, STATUS_NO_ANSWER, "", "%s has no daemon to ask", host);
    text_copy(http->address, sizeof http->address,
              members_address(temporary.members, (size_t)index));
    http->cacert = NULL;
    http->token = temporary.token;
    http->signs = http->scheme_is_fixed = true;
    http_set_scheme(http, true);
    return true;
}

bool http_open(struct http *http, const char *host, const char *token_file, const char *cacert)
{
    cacert = cacert ? cacert : getenv("RDMABENCH_CACERT");
    *http = (struct http){
        .cacert = cacert && *cacert ? cacert : NULL,
        .timeout_ms = CALL_TIMEOUT_MS,
        .instance = SIGNATURE_NO_INSTANCE,
        .status = STATUS_USAGE,
    };
    if (temporary.members)
        return open_temporary(http, host);
    local_config_load(&http->local);
    bool plain = skip(host, "http://") != host;
    const char *address = skip(host, plain ? "http://" : "https://");
    if (!take_address(http, address, address == host ? 0 : plain ? HTTP_PORT : HTTPS_PORT))
        return http_error(http, STATUS_USAGE, "",
                          "\"%s\" is no host: give a name, IPv4 or [IPv6], with an optional :port, "
                          "or a proxy's URL such as https://proxy/node1",
                          host);
    http->scheme_is_fixed = address != host || http->cacert;
    http_set_scheme(http, http->scheme_is_fixed ? !plain : http->local.tls);
    bool loaded = token_load(&http->token, token_file, &http->local, http->own_daemon, http->error,
                             sizeof http->error);
    http->signs = http->token.keys.count > 0;
    find_authority_beside(token_file ? token_file : getenv("RDMABENCH_TOKEN_FILE"), &http->local);
    return loaded;
}

const char *http_own_host(void)
{
    if (temporary.members)
        return temporary.members->names.names[0];
    const char *host = getenv("RDMABENCH_HOST");
    return host && *host ? host : "localhost";
}

bool http_open_for(struct http *http, const char *host, const struct invocation *invocation)
{
    return http_open(http, host, invocation_flag(invocation, "token-file"),
                     invocation_flag(invocation, "cacert"));
}

/* Whether the daemon itself has answered. If not, the reason is in the transfer's `http`. */
static bool is_answered(const struct transfer *transfer)
{
    if (transfer->code != CURLE_OK)
        return http_error_no_answer(transfer);
    return !transfer->http->signs ||
           (transfer->authentic && transfer->reply.outcome == OUTCOME_OK) ||
           http_error_unproven(transfer);
}

/* Runs a request on a transfer that the caller closes, and tells whether it succeeded. */
static bool request(struct transfer *transfer, struct http *http, const char *path,
                    const char *body)
{
    transfer_open(transfer, http);
    if (!greeting_exchange(transfer))
        return false;
    transfer_run(transfer, path, body);
    /* The daemon has restarted, or this machine has slept. */
    if (transfer->authentic && transfer->reply.outcome == OUTCOME_STALE)
        transfer_run(transfer, path, body);
    return is_answered(transfer) && (transfer->status / 100 == 2 || http_error_refused(transfer));
}

static json_t *call(struct http *http, const char *path, const char *body)
{
    struct transfer transfer;
    bool succeeded = request(&transfer, http, path, body);
    json_t *reply = succeeded ? transfer_json(&transfer) : NULL;
    if (succeeded && !json_is_object(reply)) {
        http_error_refused(&transfer);
        json_decref(reply);
        reply = NULL;
    }
    transfer_close(&transfer);
    return reply;
}

char *http_get_text(struct http *http, const char *path)
{
    struct transfer transfer;
    char *text = NULL;
    if (request(&transfer, http, path, NULL) && !(text = transfer_text(&transfer)))
        http_error(http, STATUS_NO_ANSWER, "", "%s sent nothing that could be kept", http->origin);
    transfer_close(&transfer);
    return text;
}

json_t *http_get(struct http *http, const char *path)
{
    return call(http, path, NULL);
}

json_t *http_post(struct http *http, const char *path, const json_t *body)
{
    char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    json_t *reply = call(http, path, text ? text : "");
    free(text);
    return reply;
}

bool http_stream(struct http *http, const char *path, const char *body, struct sse *sse,
                 bool (*tick)(void *arg))
{
    struct transfer transfer;
    bool streamed = false;
    transfer_open(&transfer, http);
    if (greeting_exchange(&transfer)) {
        transfer_stream(&transfer, path, body, sse, tick);
        streamed = transfer.code == CURLE_OK && transfer.status == 200;
        if (!streamed && is_answered(&transfer))
            http_error_refused(&transfer);
    }
    transfer_close(&transfer);
    return streamed;
}

int http_report(const struct http *http)
{
    output_error("%s", http->error);
    if (http->hint[0])
        output_error("hint: %s", http->hint);
    return (int)http->status;
}

void http_path_add(char path[HTTP_PATH_BYTES], const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    text_append(path, HTTP_PATH_BYTES, "%s", escaped ? escaped : "");
    curl_free(escaped);
}

void http_path_query(char path[HTTP_PATH_BYTES], const char *name, const char *value)
{
    if (!value)
        return;
    text_append(path, HTTP_PATH_BYTES, "%c%s=", strchr(path, '?') ? '&' : '?', name);
    http_path_add(path, value);
}
