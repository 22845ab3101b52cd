/* One GET from Kubernetes' API server, on a source's thread. The service account's token and
 * authority are read anew for each, since both rotate. Every wait ends when the source stops. */
#pragma once

#include "fleet/json_stream.h"
#include "fleet/source_internal.h"

struct kubernetes_request;

enum kubernetes_progress {
    KUBERNETES_ASKING,
    KUBERNETES_RECEIVING, /* the server has said 200 */
    KUBERNETES_DONE,
    KUBERNETES_GONE, /* the server no longer has the version that was asked for */
    KUBERNETES_FAILED,
};

struct kubernetes_query {
    const char *what; /* for messages, such as "list nodes" */
    const char *path;
    const char *accept;
    int64_t timeout_s;
    struct json_stream *body; /* gets that of a 200, and is cleared at the end */
};

/* Borrows what `query` points to. NULL and a clause in `why` on failure. */
struct kubernetes_request *kubernetes_request_start(struct source *source,
                                                    const struct kubernetes_query *query,
                                                    char why[SOURCE_WHY_BYTES]);

/* Waits up to a second for more. From KUBERNETES_DONE on it is over, and `why` is set unless it is
 * that. */
enum kubernetes_progress kubernetes_request_advance(struct kubernetes_request *request,
                                                    char why[SOURCE_WHY_BYTES]);

void kubernetes_request_free(struct kubernetes_request *request);

/* All three in one. */
bool kubernetes_request_run(struct source *source, const struct kubernetes_query *query,
                            char why[SOURCE_WHY_BYTES]);

/* A file of the service account, trimmed; the caller frees it. NULL and `why` on failure. */
char *kubernetes_read_account(const struct config *config, const char *file,
                              char why[SOURCE_WHY_BYTES]);
