#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/textfile.h"
#include "fleet/fleet_keys.h"
#include "fleet/kubernetes_request_internal.h"
#include "peer/destination.h"
#include "peer/trust.h"

#define HTTP_OK 200
#define HTTP_GONE 410
#define CONNECT_S 10L
#define KEEPALIVE_S 10L /* a watch is silent for minutes, and so is a dead server */
#define STEP_MS 1000
#define MAX_ACCOUNT_BYTES 65536
#define FAIL(why, ...) text_refuse(why, SOURCE_WHY_BYTES, __VA_ARGS__)

struct kubernetes_request {
    struct source *source;
    struct kubernetes_query query;
    struct address server;
    char origin[ADDRESS_HOST_BYTES + 32];
    CURLM *multi;
    CURL *handle;
    struct curl_slist *headers;
    struct destination destination;
    char error[CURL_ERROR_SIZE];
    char refusal[2048]; /* the start of a body that is not a 200's */
};

char *kubernetes_read_account(const struct config *config, const char *file,
                              char why[SOURCE_WHY_BYTES])
{
    char path[PATH_MAX], cause[SOURCE_WHY_BYTES];
    text_format(path, sizeof path, "%s/%s", config->fleet.kubernetes_account, file);
    char *text = textfile_read_up_to(path, MAX_ACCOUNT_BYTES, cause, sizeof cause);
    if (!text) {
        FAIL(why, "the service account's %s %s", path, cause);
        return NULL;
    }
    char *rest = text;
    const char *line = textfile_next_line(&rest);
    if (line && *line)
        return memmove(text, line, strlen(line) + 1);
    FAIL(why, "the service account's %s is empty", path);
    free(text);
    return NULL;
}

static bool find_server(struct kubernetes_request *request, char *why)
{
    const char *url = source_config(request->source)->fleet.kubernetes_api;
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    if (url)
        text_format(request->origin, sizeof request->origin, "https://%.*s",
                    (int)strcspn(url + strlen("https://"), "/"), url + strlen("https://"));
    else if (host && port)
        text_format(request->origin, sizeof request->origin,
                    strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    return fleet_keys_parse_api(request->origin, &request->server) ||
           FAIL(why, "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT name no API server; "
                     "outside a pod, set kubernetes_api");
}

static bool resolve_server(struct kubernetes_request *request, char *why)
{
    const char *host = request->server.host;
    if (address_ip_from_text(host, &(struct in6_addr){0}))
        return true;
    struct lookup *lookup = lookup_start(host);
    if (!lookup)
        return FAIL(why, "no look-up of %s can start: %s", host, strerror(errno));
    struct pollfd ends[] = {{lookup_fd(lookup), POLLIN, 0},
                            {source_stop_fd(request->source), POLLIN, 0}};
    poll(ends, ARRAY_LENGTH(ends), CONNECT_S * 1000);
    const struct lookup_answer *found = lookup_answer(lookup);
    bool resolved =
        found && found->count > 0
            ? destination_apply(&request->destination, request->handle, &request->server, found)
            : FAIL(why, "the API server's name, %s, cannot be resolved", host);
    lookup_free(lookup);
    return resolved;
}

static bool set_headers(struct kubernetes_request *request, char *why)
{
    char *token = kubernetes_read_account(source_config(request->source), "token", why);
    char *authorization = NULL;
    bool written = token && asprintf(&authorization, "Authorization: Bearer %s", token) >= 0;
    free(token);
    if (!written)
        return false;
    request->headers = curl_slist_append(NULL, authorization);
    free(authorization);
    char accept[256];
    text_format(accept, sizeof accept, "Accept: %s", request->query.accept);
    return request->headers && curl_slist_append(request->headers, accept) &&
           curl_easy_setopt(request->handle, CURLOPT_HTTPHEADER, request->headers) == CURLE_OK;
}

/* 0 until the server has answered. */
static long status_of(const struct kubernetes_request *request)
{
    long status = 0;
    curl_easy_getinfo(request->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *arg)
{
    (void)one;
    struct kubernetes_request *request = arg;
    if (status_of(request) == HTTP_OK)
        return json_stream_add(request->query.body, bytes, size) ? size : 0;
    text_append(request->refusal, sizeof request->refusal, "%.*s", (int)size, bytes);
    return strlen(request->refusal) + 1 < sizeof request->refusal ? size : 0;
}

static bool set_options(struct kubernetes_request *request)
{
    CURL *handle = request->handle;
    char authority[PATH_MAX], url[2048];
    text_format(authority, sizeof authority, "%s/ca.crt",
                source_config(request->source)->fleet.kubernetes_account);
    text_format(url, sizeof url, "%s%s", request->origin, request->query.path);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, request->error);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, request);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_S);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, (long)request->query.timeout_s);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPIDLE, 3 * KEEPALIVE_S);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_S);
    return trust_only(handle, authority) &&
           curl_easy_setopt(handle, CURLOPT_USERAGENT, "rdmabenchd") == CURLE_OK &&
           curl_easy_setopt(handle, CURLOPT_PROXY, "") == CURLE_OK &&
           curl_easy_setopt(handle, CURLOPT_URL, url) == CURLE_OK;
}

struct kubernetes_request *kubernetes_request_start(struct source *source,
                                                    const struct kubernetes_query *query,
                                                    char why[SOURCE_WHY_BYTES])
{
    char cause[SOURCE_WHY_BYTES] = "out of memory";
    struct kubernetes_request *request = malloc(sizeof *request);
    if (request) {
        *request = (struct kubernetes_request){source, *query, .multi = curl_multi_init(),
                                               .handle = curl_easy_init()};
        if (request->multi && request->handle && find_server(request, cause) &&
            set_headers(request, cause) && resolve_server(request, cause) && set_options(request) &&
            curl_multi_add_handle(request->multi, request->handle) == CURLM_OK)
            return request;
        kubernetes_request_free(request);
    }
    text_copy(why, SOURCE_WHY_BYTES, cause);
    return NULL;
}

static void explain_refusal(const struct kubernetes_request *request, char *why)
{
    json_t *refusal = json_loads(request->refusal, 0, NULL);
    const char *message = json_string_value(json_object_get(refusal, "message"));
    FAIL(why, "the API server refuses to %s, with %ld: %s", request->query.what, status_of(request),
         message ? message : "it gives no reason");
    json_decref(refusal);
}

static enum kubernetes_progress judge(const struct kubernetes_request *request, CURLcode result,
                                      char *why)
{
    const struct json_stream *body = request->query.body;
    const char *cause = *request->error ? request->error : curl_easy_strerror(result);
    long status = status_of(request);
    if (status && status != HTTP_OK)
        explain_refusal(request, why);
    else if (*body->why || (result == CURLE_OK && body->depth > 0))
        FAIL(why, "the API server's answer to \"%s\" cannot be used: %s", request->query.what,
             *body->why ? body->why : "it is cut short");
    else if (trust_was_refused(result))
        FAIL(why, "the service account's ca.crt does not vouch for the API server at %s: %s",
             request->origin, cause);
    else if (result != CURLE_OK)
        FAIL(why, "the API server at %s does not answer: %s", request->origin, cause);
    else
        return KUBERNETES_DONE;
    return status == HTTP_GONE ? KUBERNETES_GONE : KUBERNETES_FAILED;
}

enum kubernetes_progress kubernetes_request_advance(struct kubernetes_request *request,
                                                    char why[SOURCE_WHY_BYTES])
{
    struct curl_waitfd stop = {source_stop_fd(request->source), CURL_WAIT_POLLIN, 0};
    int count = 0;
    CURLMcode code = curl_multi_wait(request->multi, &stop, 1, STEP_MS, NULL);
    if (code == CURLM_OK)
        code = curl_multi_perform(request->multi, &count);
    if (code != CURLM_OK || !source_wait(request->source, 0)) {
        FAIL(why, "the request to %s was broken off", request->query.what);
        return KUBERNETES_FAILED;
    }
    const CURLMsg *message = curl_multi_info_read(request->multi, &count);
    if (message && message->msg == CURLMSG_DONE)
        return judge(request, message->data.result, why);
    return status_of(request) == HTTP_OK ? KUBERNETES_RECEIVING : KUBERNETES_ASKING;
}

void kubernetes_request_free(struct kubernetes_request *request)
{
    if (request->multi && request->handle)
        curl_multi_remove_handle(request->multi, request->handle);
    curl_easy_cleanup(request->handle);
    if (request->multi)
        curl_multi_cleanup(request->multi);
    destination_release(&request->destination);
    curl_slist_free_all(request->headers);
    json_stream_clear(request->query.body);
    free(request);
}

bool kubernetes_request_run(struct source *source, const struct kubernetes_query *query,
                            char why[SOURCE_WHY_BYTES])
{
    struct kubernetes_request *request = kubernetes_request_start(source, query, why);
    if (!request)
        return false;
    enum kubernetes_progress progress = KUBERNETES_ASKING;
    while (progress < KUBERNETES_DONE)
        progress = kubernetes_request_advance(request, why);
    kubernetes_request_free(request);
    return progress == KUBERNETES_DONE;
}
