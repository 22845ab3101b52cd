/* Calls to one daemon. They ignore proxy variables and redirects, so the token goes nowhere else.
 */
#pragma once

#include "command.h"
#include "sse.h"
#include "token.h"

#define HTTP_PATH_BYTES 4096

/* Plain data; nothing to release. */
struct http {
    char origin[320];
    const char *cacert; /* may be NULL */
    struct token token;
    long timeout_ms; /* of each call; may be changed */

    /* Why the last call failed. */
    enum status status;
    char code[48]; /* the problem's; empty when there was none */
    char error[768];
    char hint[512];
};

/* `host` is HOST[:PORT], perhaps after http:// or https://. The two files may be NULL, and must
 * outlive it. Nothing is sent yet. */
bool http_open(struct http *http, const char *host, const char *token_file, const char *cacert);

/* The daemon to call when none is named: RDMABENCH_HOST, or else this host's. */
const char *http_own_host(void);

/* http_open with the common flags. */
bool http_open_for(struct http *http, const char *host, const struct invocation *invocation);

/* Each gives the reply, a new reference, or NULL. `body` is lent and may be NULL. */
json_t *http_get(struct http *http, const char *path);
json_t *http_post(struct http *http, const char *path, const json_t *body);

/* Feeds `sse` until the stream ends, falls silent or `tick`, which runs several times a second and
 * after any data, returns false. False when it failed. */
bool http_stream(struct http *http, const char *path, struct sse *sse, bool (*tick)(void *arg));

/* Prints why the last call failed, and returns the exit status for it. */
int http_report(const struct http *http);

/* Appends `text` to a path, percent-encoded. */
void http_path_add(char path[HTTP_PATH_BYTES], const char *text);

/* Appends a query parameter, unless `value` is NULL. */
void http_path_query(char path[HTTP_PATH_BYTES], const char *name, const char *value);
