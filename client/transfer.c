#include <config.h>

#include "transfer.h"

#include <errno.h>
#include <event2/buffer.h>
#include <netdb.h>
#include <poll.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>

#include "authorities.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/textfile.h"

#define CONNECT_TIMEOUT_MS 10000L
#define STREAM_SILENCE_S 30L
#define TICK_MS 100

void transfer_open(struct transfer *transfer, struct http *http)
{
    *transfer = (struct transfer){
        .http = http,
        .curl = curl_easy_init(),
        .body = evbuffer_new(),
        .deadline_ns = clock_now_ns() + http->timeout_ms * NS_PER_MS,
        .authorities_fd = -1,
    };
}

void transfer_close(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    destination_release(&transfer->destination);
    if (transfer->body)
        evbuffer_free(transfer->body);
    if (transfer->authorities_fd >= 0)
        close(transfer->authorities_fd);
}

static size_t take_header(char *line, size_t one, size_t size, void *arg)
{
    (void)one;
    struct transfer *transfer = arg;
    static const char name[] = SIGNATURE_REPLY_HEADER ":";
    size_t skip = sizeof name - 1;
    if (size > skip && strncasecmp(line, name, skip) == 0)
        text_format(transfer->reply_header, sizeof transfer->reply_header, "%.*s",
                    (int)(size - skip), line + skip);
    return size;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *arg)
{
    (void)one;
    struct transfer *transfer = arg;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    bool taken = transfer->sse && transfer->status == 200
                     ? sse_feed(transfer->sse, bytes, size)
                     : evbuffer_get_length(transfer->body) < SSE_MAX_BYTES &&
                           evbuffer_add(transfer->body, bytes, size) == 0;
    return taken ? size : 0;
}

/* Each request is a link of its own, so copies of a `struct http` never repeat a number. */
static bool add_signature(struct transfer *transfer, const char *path, const char *body)
{
    const struct http *http = transfer->http;
    struct signed_call *call = &transfer->call;
    *call = (struct signed_call){.sequence = 1, .length = body ? (int64_t)strlen(body) : 0};
    char target[SIGNATURE_HEX_BYTES];
    signature_digest(path, strlen(path), target);
    signature_name_request(call, http->tls, body ? "POST" : "GET", target);
    signature_digest(body, (size_t)call->length, call->digest);
    text_random_hex(call->link, sizeof call->link);
    text_copy(call->instance, sizeof call->instance, http->instance);
    if (strcmp(http->instance, SIGNATURE_NO_INSTANCE) != 0)
        call->clock_ms = clock_now_ns() / NS_PER_MS + http->clock_offset_ms;

    char value[SIGNATURE_HEADER_BYTES];
    char line[SIGNATURE_HEADER_BYTES + sizeof SIGNATURE_REQUEST_HEADER + 2];
    signature_write_call(call, &http->token.keys, value);
    text_format(line, sizeof line, SIGNATURE_REQUEST_HEADER ": %s", value);
    return curl_slist_append(transfer->headers, line) != NULL;
}

static bool fail_lookup(struct transfer *transfer, const char *name, const char *cause)
{
    transfer->code = CURLE_COULDNT_RESOLVE_HOST;
    text_format(transfer->error, sizeof transfer->error, "cannot resolve %.100s: %s", name, cause);
    return false;
}

static bool look_up(struct transfer *transfer, const char *name)
{
    int64_t deadline_ns =
        MIN(transfer->deadline_ns, clock_now_ns() + CONNECT_TIMEOUT_MS * NS_PER_MS);
    struct lookup *lookup = lookup_start(name);
    if (!lookup)
        return fail_lookup(transfer, name, strerror(errno));
    struct pollfd answered = {.fd = lookup_fd(lookup), .events = POLLIN};
    for (int64_t left_ns; !lookup_answer(lookup) && (left_ns = deadline_ns - clock_now_ns()) > 0;)
        poll(&answered, 1, (int)(left_ns / NS_PER_MS) + 1);
    const struct lookup_answer *answer = lookup_answer(lookup);
    if (!answer)
        fail_lookup(transfer, name, "the look-up timed out");
    else if (answer->count == 0)
        fail_lookup(transfer, name, gai_strerror(answer->error));
    else
        transfer->http->found = *answer;
    lookup_free(lookup);
    return transfer->http->found.count > 0;
}

static bool set_destination(struct transfer *transfer)
{
    const struct http *http = transfer->http;
    struct address address;
    if (!address_parse(http->address, &address))
        return fail_lookup(transfer, http->address, "it is no host");
    if (address_ip_from_text(address.host, &(struct in6_addr){0}))
        return true;
    return (http->found.count > 0 || look_up(transfer, address.host)) &&
           destination_apply(&transfer->destination, transfer->curl, &address, &http->found);
}

static bool prepare(struct transfer *transfer, const char *path, const char *body)
{
    const struct http *http = transfer->http;
    CURL *curl = transfer->curl;
    transfer->code = CURLE_OUT_OF_MEMORY;
    transfer->status = 0;
    transfer->authentic = false;
    transfer->error[0] = transfer->reply_header[0] = '\0';
    curl_slist_free_all(transfer->headers);
    transfer->headers = curl_slist_append(NULL, "Content-Type: application/json");
    if (!curl || !transfer->headers || !transfer->body)
        return false;
    evbuffer_drain(transfer->body, SIZE_MAX);
    curl_easy_reset(curl);
    if (!set_destination(transfer) || (http->signs && !add_signature(transfer, path, body)))
        return false;

    curl_easy_setopt(curl, CURLOPT_URL, http->origin);
    /* As it was signed; libcurl would tidy a URL. */
    char target[HTTP_PREFIX_BYTES + HTTP_PATH_BYTES];
    text_format(target, sizeof target, "%s%s", http->prefix, path);
    curl_easy_setopt(curl, CURLOPT_REQUEST_TARGET, target);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "rdmabench/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    return !http->tls || authorities_apply(transfer);
}

static const char *whole_body(const struct transfer *transfer, size_t *size)
{
    const char *bytes = (const char *)evbuffer_pullup(transfer->body, -1);
    *size = bytes ? evbuffer_get_length(transfer->body) : 0;
    return bytes;
}

json_t *transfer_json(const struct transfer *transfer)
{
    size_t size;
    const char *body = whole_body(transfer, &size);
    return json_loadb(body, size, 0, NULL);
}

char *transfer_text(const struct transfer *transfer)
{
    size_t size;
    const char *body = whole_body(transfer, &size);
    return body ? strndup(body, size) : NULL;
}

/* A name may stand for many daemons, as a headless Service does, and only one knows a given id. */
static void keep_to_address(const struct transfer *transfer)
{
    struct lookup_answer *found = &transfer->http->found;
    const char *text = NULL;
    struct in6_addr ip;
    if (found->count > 1 &&
        curl_easy_getinfo(transfer->curl, CURLINFO_PRIMARY_IP, &text) == CURLE_OK && text &&
        address_ip_from_text(text, &ip))
        *found = (struct lookup_answer){.count = 1, .addresses = {ip}};
}

static void finish(struct transfer *transfer, CURLcode code)
{
    struct http *http = transfer->http;
    transfer->code = code;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    if (code == CURLE_OK)
        keep_to_address(transfer);
    if (code != CURLE_OK || !http->signs || !transfer->reply_header[0])
        return;
    char content[SIGNATURE_CONTENT_BYTES];
    size_t size;
    const char *body = whole_body(transfer, &size);
    signature_describe_content((unsigned)transfer->status, body, size, content);
    transfer->authentic =
        signature_read_reply(textfile_trim(transfer->reply_header), &transfer->call, content,
                             &http->token.keys, &transfer->reply);
    if (transfer->authentic && transfer->reply.outcome == OUTCOME_STALE) {
        text_copy(http->instance, sizeof http->instance, transfer->reply.instance);
        http->clock_offset_ms = transfer->reply.clock_ms - clock_now_ns() / NS_PER_MS;
    }
}

void transfer_run(struct transfer *transfer, const char *path, const char *body)
{
    if (!prepare(transfer, path, body))
        return;
    long left_ms = (transfer->deadline_ns - clock_now_ns()) / NS_PER_MS;
    curl_easy_setopt(transfer->curl, CURLOPT_TIMEOUT_MS, MAX(left_ms, 1L));
    finish(transfer, curl_easy_perform(transfer->curl));
}

static bool is_signed(const char *name, const char *data, size_t size, const char *signature,
                      void *arg)
{
    struct transfer *transfer = arg;
    struct signed_event event = {++transfer->events, name, data, size};
    return signature_read_event(signature, &event, &transfer->call, &transfer->http->token.keys);
}

void transfer_stream(struct transfer *transfer, const char *path, const char *body, struct sse *sse,
                     bool (*tick)(void *arg))
{
    if (!prepare(transfer, path, body))
        return;
    transfer->sse = sse;
    sse->admit = transfer->http->signs ? is_signed : NULL;
    sse->admit_arg = transfer;
    curl_easy_setopt(transfer->curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(transfer->curl, CURLOPT_LOW_SPEED_TIME, STREAM_SILENCE_S);
    CURLM *multi = curl_multi_init();
    curl_multi_add_handle(multi, transfer->curl);

    int running = 0;
    while (curl_multi_perform(multi, &running) == CURLM_OK && running && tick(sse->arg))
        curl_multi_wait(multi, NULL, 0, TICK_MS, NULL);
    int left = 0;
    const CURLMsg *message = curl_multi_info_read(multi, &left);
    finish(transfer, message ? message->data.result : CURLE_OK);
    curl_multi_remove_handle(multi, transfer->curl);
    curl_multi_cleanup(multi);
    sse->admit = NULL;
}
