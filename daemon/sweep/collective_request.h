/* The `test` of a sweep whose pattern is a collective. */
#pragma once

#include "localize/port_matrix.h"
#include "request/request.h"

/* As request_parse, or with `echo` as request_parse_echo, but size_bytes is S. That is never
 * pinned, so it may be larger than a test's message. */
bool collective_request_parse(const json_t *body, const struct config *config, bool echo,
                              struct request *request, struct problem *problem);

/* Refuses what `given`, the test as the user wrote it, asks for and no collective does. */
bool collective_request_check(const json_t *given, const struct request *request,
                              struct problem *problem);

/* The ordinary test that measures one of the collective's links alone. */
struct request collective_request_alone(const struct request *request);

/* Chooses S if the request left it out. */
void collective_request_fit_size(struct request *request, const struct port_matrix *matrix);
