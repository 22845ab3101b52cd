#include <config.h>

#include "http.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "reply.h"
#include "request/request.h"

#define CALL_TIMEOUT_MS 30000L
#define CONNECT_TIMEOUT_MS 10000L
#define STREAM_SILENCE_S 30L
#define TICK_MS 100

struct transfer {
    CURL *curl;
    struct curl_slist *headers;
    struct buffer body;
    struct sse *sse;
    char error[CURL_ERROR_SIZE];
};

static bool fail(struct http *http, enum status status, const char *hint, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

static bool fail(struct http *http, enum status status, const char *hint, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vformat(http->error, sizeof http->error, format, args);
    va_end(args);
    text_copy(http->hint, sizeof http->hint, hint);
    http->code[0] = '\0';
    http->status = status;
    return false;
}

static const char *skip(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

bool http_open(struct http *http, const char *host, const char *token_file, const char *cacert)
{
    cacert = cacert ? cacert : getenv("RDMABENCH_CACERT");
    *http =
        (struct http){.cacert = cacert && *cacert ? cacert : NULL, .timeout_ms = CALL_TIMEOUT_MS};
    bool plain = skip(host, "http://") != host;
    bool tls = skip(host, "https://") != host || (http->cacert && !plain);

    char address[300];
    text_copy(address, sizeof address, skip(host, plain ? "http://" : "https://"));
    size_t length = strlen(address);
    if (length > 0 && address[length - 1] == '/')
        address[length - 1] = '\0';
    if (!request_peer_is_valid(address))
        return fail(http, STATUS_USAGE, "",
                    "\"%s\" is no host: give a name, IPv4 or [IPv6], with an optional :port", host);

    const char *colon = strrchr(address, ':');
    text_format(http->origin, sizeof http->origin, "%s://%s", tls ? "https" : "http", address);
    if (!colon || strchr(colon, ']'))
        text_append(http->origin, sizeof http->origin, ":%d", CONFIG_DEFAULT_PORT);
    http->status = STATUS_USAGE;
    return token_load(&http->token, token_file, http->error, sizeof http->error);
}

const char *http_own_host(void)
{
    const char *host = getenv("RDMABENCH_HOST");
    return host && *host ? host : "localhost";
}

bool http_open_for(struct http *http, const char *host, const struct invocation *invocation)
{
    return http_open(http, host, invocation_flag(invocation, "token-file"),
                     invocation_flag(invocation, "cacert"));
}

static long http_status(const struct transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t receive(char *bytes, size_t size, size_t count, void *arg)
{
    struct transfer *transfer = arg;
    bool taken = transfer->sse && http_status(transfer) == 200
                     ? sse_feed(transfer->sse, bytes, size * count)
                     : buffer_add(&transfer->body, bytes, size * count);
    return taken ? size * count : 0;
}

static void begin(const struct http *http, const char *path, struct transfer *transfer)
{
    char url[sizeof http->origin + HTTP_PATH_BYTES];
    text_format(url, sizeof url, "%s%s", http->origin, path);
    transfer->headers = curl_slist_append(NULL, "Content-Type: application/json");
    CURL *curl = transfer->curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "rdmabench/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (http->token.text[0]) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, http->token.text);
    }
    if (http->cacert) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, http->cacert);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

static void end(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    buffer_free(&transfer->body);
}

static const char *hint_for(CURLcode code)
{
    switch (code) {
    case CURLE_COULDNT_CONNECT:
        return "Check that rdmabenchd runs there. Unless told otherwise, it listens on loopback "
               "only.";
    case CURLE_COULDNT_RESOLVE_HOST:
        return "Check the host's name.";
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return "Give --cacert the authority that signed the daemon's certificate, and call the "
               "daemon by a name in it.";
    case CURLE_SSL_CONNECT_ERROR:
        return "If the daemon has no TLS, put http:// before its name.";
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return "The daemon may have stopped. If it uses TLS, give --cacert or put https:// before "
               "its name.";
    default:
        return "";
    }
}

static bool fail_with_problem(struct http *http, long status, const json_t *problem)
{
    const char *detail = reply_text(problem, "detail", NULL);
    if (!detail)
        return fail(http, STATUS_NO_ANSWER, "Check the port.",
                    "%s answered with HTTP status %ld, but not as rdmabenchd does", http->origin,
                    status);
    bool denied = status == 401 || status == 403;
    bool refused = status >= 400 && status < 500 && !denied && status != 429;
    fail(http, refused ? STATUS_USAGE : STATUS_NO_ANSWER, reply_text(problem, "hint", ""), "%s",
         detail);
    text_copy(http->code, sizeof http->code, reply_text(problem, "code", ""));

    const char *allowed = reply_text(problem, "allowed", NULL);
    if (denied && http->token.text[0])
        text_format(http->hint, sizeof http->hint, "The token came from %s.", http->token.source);
    else if (denied)
        text_format(http->hint, sizeof http->hint,
                    "No token was sent (%s). Set RDMABENCH_TOKEN, or use --token-file.",
                    http->token.source);
    else if (allowed && !strstr(detail, allowed) && strcmp(allowed, "null") != 0)
        text_format(http->hint, sizeof http->hint, "It takes %s.", allowed);
    return false;
}

/* The reply's JSON, or NULL and the reason in `http`. */
static json_t *conclude(struct http *http, const struct transfer *transfer, CURLcode code)
{
    if (code != CURLE_OK) {
        fail(http, STATUS_NO_ANSWER, hint_for(code), "no answer from %s: %s", http->origin,
             transfer->error[0] ? transfer->error : curl_easy_strerror(code));
        return NULL;
    }
    long status = http_status(transfer);
    json_t *reply = json_loadb(transfer->body.bytes, transfer->body.length, 0, NULL);
    if (status / 100 == 2 && json_is_object(reply))
        return reply;
    fail_with_problem(http, status, reply);
    json_decref(reply);
    return NULL;
}

static json_t *call(struct http *http, const char *path, const char *body)
{
    struct transfer transfer = {0};
    begin(http, path, &transfer);
    curl_easy_setopt(transfer.curl, CURLOPT_TIMEOUT_MS, http->timeout_ms);
    if (body)
        curl_easy_setopt(transfer.curl, CURLOPT_POSTFIELDS, body);
    json_t *reply = conclude(http, &transfer, curl_easy_perform(transfer.curl));
    end(&transfer);
    return reply;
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

bool http_stream(struct http *http, const char *path, struct sse *sse, bool (*tick)(void *arg))
{
    struct transfer transfer = {.sse = sse};
    begin(http, path, &transfer);
    curl_easy_setopt(transfer.curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(transfer.curl, CURLOPT_LOW_SPEED_TIME, STREAM_SILENCE_S);
    CURLM *multi = curl_multi_init();
    curl_multi_add_handle(multi, transfer.curl);

    int running = 0;
    while (curl_multi_perform(multi, &running) == CURLM_OK && running && tick(sse->arg))
        curl_multi_poll(multi, NULL, 0, TICK_MS, NULL);
    int left = 0;
    const CURLMsg *message = curl_multi_info_read(multi, &left);
    CURLcode code = message ? message->data.result : CURLE_OK;
    bool streamed = code == CURLE_OK && http_status(&transfer) == 200;
    if (!streamed)
        json_decref(conclude(http, &transfer, code));

    curl_multi_remove_handle(multi, transfer.curl);
    curl_multi_cleanup(multi);
    end(&transfer);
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
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        text_append(path, HTTP_PATH_BYTES, isalnum(*c) || *c == '-' || *c == '_' ? "%c" : "%%%02X",
                    *c);
}

void http_path_query(char path[HTTP_PATH_BYTES], const char *name, const char *value)
{
    if (!value)
        return;
    text_append(path, HTTP_PATH_BYTES, "%c%s=", strchr(path, '?') ? '&' : '?', name);
    http_path_add(path, value);
}
