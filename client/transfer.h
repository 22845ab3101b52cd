/* A request and its reply on libcurl, signed and checked. Those of one transfer share a connection
 * and a deadline. */
#pragma once

#include <curl/curl.h>

#include "http.h"
#include "peer/destination.h"

struct transfer {
    struct http *http;
    CURL *curl;
    int64_t deadline_ns;
    int authorities_fd;
    struct destination destination;

    /* Of the latest request. */
    struct curl_slist *headers;
    struct signed_call call;
    struct sse *sse;
    int64_t events;
    CURLcode code;
    char error[CURL_ERROR_SIZE];
    long status;
    struct evbuffer *body;
    char reply_header[SIGNATURE_HEADER_BYTES]; /* empty when the reply has no signature */
    struct signed_reply reply;                 /* what that claims */
    bool authentic;
};

void transfer_open(struct transfer *transfer, struct http *http);
void transfer_close(struct transfer *transfer);

/* A GET, or with a `body` a POST. A refusal as stale teaches `http` how to sign the next. */
void transfer_run(struct transfer *transfer, const char *path, const char *body);

/* A call whose events go to `sse`, as http_stream describes. It ends at one that is not signed. */
void transfer_stream(struct transfer *transfer, const char *path, const char *body, struct sse *sse,
                     bool (*tick)(void *arg));

/* The body of an answer. A new reference, or NULL when it is not JSON. */
json_t *transfer_json(const struct transfer *transfer);

/* The same as text, which the caller frees. NULL when it is empty. */
char *transfer_text(const struct transfer *transfer);
