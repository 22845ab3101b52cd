/* An acceptance request, checked and with its defaults. */
#pragma once

#include "accept/fields.h"
#include "base/hostlist.h"
#include "localize/port_matrix.h"

#define ACCEPT_MAX_HOSTS 1024

/* Which tests a field of the request's `test` goes to. */
enum accept_traffic {
    TRAFFIC_ROUND_TRIPS = 1 << 0,
    TRAFFIC_STREAMS = 1 << 1,
    TRAFFIC_COLLECTIVES = 1 << 2,
};

/* Starts zeroed. */
struct accept_request {
    json_t *body;
    struct accept_fields fields; /* lent from `body` */
    struct hostlist hosts;
    struct rail_choice rails;
    json_t *baseline; /* from accept_baseline_of; NULL until one that has only an id is loaded */
};

/* Keeps a reference to `body`. The request must be freed either way. */
bool accept_request_parse(json_t *body, const struct config *config, struct accept_request *request,
                          struct problem *problem);
void accept_request_free(struct accept_request *request);

/* These two return new references. */
json_t *accept_request_to_json(const struct accept_request *request);
json_t *accept_request_test(const struct accept_request *request, enum accept_traffic traffic);

/* What a comparison needs of an acceptance's document, in the same shape. Takes anything, on any
 * thread. A new reference, or NULL and `problem`. */
json_t *accept_baseline_of(const json_t *document, struct problem *problem);

/* A stage of that, which serves as a sweep's baseline. Lent; NULL when it has no figures. */
json_t *accept_baseline_stage(const json_t *baseline, const char *name);
