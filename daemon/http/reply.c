/* The replies that a handler can give, streams apart. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "http/internal.h"

static const char no_memory[] = "{\"title\":\"Service Unavailable\",\"status\":503,\"code\":"
                                "\"out_of_memory\",\"detail\":\"The daemon is out of memory.\"}\n";

#define PROBLEM_TYPE "application/problem+json"

void exchange_respond(struct exchange *exchange, unsigned status, const char *content_type,
                      struct MHD_Response *response)
{
    exchange->status = status;
    exchange->response = response;
    exchange_resume(exchange);
    if (!response)
        return;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (!json_object_get(exchange->headers, MHD_HTTP_HEADER_CACHE_CONTROL))
        MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    const char *name;
    json_t *value;
    json_object_foreach (exchange->headers, name, value)
        MHD_add_response_header(response, name, json_string_value(value));
}

static void reply_static(struct exchange *exchange, unsigned status, const char *content_type,
                         const void *body, size_t size)
{
    signed_request_sign_reply(exchange, status, body, size);
    exchange_respond(exchange, status, content_type,
                     MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_PERSISTENT));
    exchange_finish(exchange);
}

void exchange_reply_static(struct exchange *exchange, const char *content_type, const void *body,
                           size_t size)
{
    reply_static(exchange, MHD_HTTP_OK, content_type, body, size);
}

void exchange_refuse_no_memory(struct exchange *exchange)
{
    reply_static(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, PROBLEM_TYPE, no_memory,
                 sizeof no_memory - 1);
}

void exchange_reply_bytes(struct exchange *exchange, unsigned status, const char *content_type,
                          char *body, size_t size)
{
    struct MHD_Response *response =
        body ? MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE) : NULL;
    if (!response) {
        free(body);
        exchange_refuse_no_memory(exchange);
        return;
    }
    signed_request_sign_reply(exchange, status, body, size);
    exchange_respond(exchange, status, content_type, response);
    exchange_finish(exchange);
}

/* Takes `text`. */
static void reply_text(struct exchange *exchange, unsigned status, const char *content_type,
                       char *text)
{
    size_t size = text ? strlen(text) : 0;
    /* For people at a terminal. */
    if (text)
        text[size++] = '\n';
    exchange_reply_bytes(exchange, status, content_type, text, size);
}

void exchange_reply(struct exchange *exchange, unsigned status, const json_t *json)
{
    reply_text(exchange, status, "application/json", json_dumps(json, EXCHANGE_JSON_FLAGS));
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

void exchange_refuse(struct exchange *exchange, const struct problem *problem)
{
    json_t *json = json_pack(
        "{s:s, s:s, s:i, s:s, s:s, s:s*, s:s*, s:s*}", "type", "about:blank", "title",
        MHD_get_reason_phrase_for(problem->status), "status", (int)problem->status, "code",
        problem->code, "detail", problem->detail, "pointer", unless_empty(problem->pointer),
        "given", unless_empty(problem->given), "allowed", unless_empty(problem->allowed));
    reply_text(exchange, problem->status, PROBLEM_TYPE, json_dumps(json, EXCHANGE_JSON_FLAGS));
    json_decref(json);
}

void exchange_refuse_with(struct exchange *exchange, unsigned status, const char *code,
                          const char *format, ...)
{
    struct problem problem = {.status = status, .code = code};
    va_list args;
    va_start(args, format);
    text_vformat(problem.detail, sizeof problem.detail, format, args);
    va_end(args);
    exchange_refuse(exchange, &problem);
}

static void reply_written(struct exchange *exchange, const char *event, char *text)
{
    (void)event;
    reply_text(exchange, MHD_HTTP_OK, "application/json", text);
}

void exchange_reply_read(json_t *json, const struct problem *problem, void *exchange)
{
    exchange_release_hold(exchange);
    if (problem)
        exchange_refuse(exchange, problem);
    else if (!writer_is_large(json) || !writer_submit(exchange, NULL, json, reply_written))
        exchange_reply(exchange, MHD_HTTP_OK, json);
}
