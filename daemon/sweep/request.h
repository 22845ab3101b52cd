/* A sweep request, checked and with its defaults. */
#pragma once

#include "base/hostlist.h"
#include "request/request.h"
#include "sweep/planner.h"
#include "sweep/stored.h"

/* Starts zeroed. */
struct sweep_request {
    json_t *body;
    struct sweep_fields fields; /* lent from `body` */
    struct hostlist hosts;      /* peers and target included */
    struct pair *pairs;
    struct rail_choice rails;
    struct request test; /* with a stand-in for its peer */
    struct request
        collective; /* in those patterns `test` as given; the above is then for retests */
    struct planner_spec spec;
};

/* Keeps a reference to `body`. With `failed_links_of` or `resume` it reads only the fields, and
 * sweep_request_inherit must follow. The request must be freed either way. */
bool sweep_request_parse(json_t *body, const struct config *config, struct sweep_request *request,
                         struct problem *problem);

/* Completes a request from the sweep that it repeats or resumes. */
bool sweep_request_inherit(struct sweep_request *request, const struct stored_sweep *earlier,
                           const struct config *config, struct problem *problem);

void sweep_request_free(struct sweep_request *request);

/* Every effective setting. A new reference. */
json_t *sweep_request_to_json(const struct sweep_request *request);

/* The test as it goes to the hosts, whose trials replace its peer. It leaves out what is unset. A
 * new reference. */
json_t *sweep_request_test(const struct sweep_request *request);

/* The name of the figure that links are compared by. */
const char *sweep_request_metric(const struct sweep_request *request);

/* Whether `summary` can be this request's baseline. */
bool sweep_request_check_baseline(const struct sweep_request *request,
                                  const struct stored_summary *summary, struct problem *problem);

/* Whether it is an incast of bandwidth, whose congestion is read. */
bool sweep_request_congests(const struct sweep_request *request);

/* Refuses a sweep of too many links. */
bool sweep_request_check_size(double links, struct problem *problem);

/* The names of the test's fields that each pair of ports may settle otherwise than the echo says. A
 * new reference. */
json_t *sweep_request_test_defaults(const struct sweep_request *request);
