/* A test's JSON document, as both hosts show and store it. */
#pragma once

#include <jansson.h>

#include "base/fault.h"
#include "request/request.h"

/* A queued test, as its initiator has it. A new reference, or NULL when out of memory. */
json_t *document_new(const char *id, const struct request *request, const char *host_name);

/* A copy, or NULL. The two share `request` and the members of their sides and lists, so those may
 * be replaced afterwards, but never changed. */
json_t *document_copy(const json_t *document);

/* Its `local` or `remote`; lent. */
json_t *document_side(const json_t *document, enum role role);

/* That host's name, or while it is unknown what the request called it; lent. */
const char *document_host(const json_t *document, enum role role);

/* `counters` is lent, and has the driver's names; the side also gets them under the common ones.
 * It may be NULL. */
void document_set_counters(json_t *document, enum role role, json_t *counters);

void document_set_state(json_t *document, const char *state);

/* Sets one of its times to now. */
void document_stamp(json_t *document, const char *key);

/* Gives it its final state, error and verdict, from `fault` and the checks that it has. */
void document_end(json_t *document, const struct fault *fault);

bool document_has_ended(const json_t *document);
