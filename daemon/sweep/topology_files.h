/* The files that a sweep's request brings as text. The history keeps them once, and documents have
 * only a reference in their place: {"sha256", "bytes", "kinds"}. Any thread; reading blocks. */
#pragma once

#include <jansson.h>

#include "base/problem.h"
#include "path/topology_read.h"

/* What a body may have for them beyond its usual limit, since JSON escapes tabs and quotes. */
#define TOPOLOGY_FILES_BODY_BYTES (TOPOLOGY_MAX_TEXT_BYTES * 3 / 2)

/* Starts zeroed. */
struct topology_files {
    json_t *stored; /* for store_put_topology */
    const struct topology *topology;
};

/* Whether a request's `topology` is a text or an array, and not yet a reference. */
bool topology_files_are_in(const json_t *body);

/* Reads those, and leaves their reference in `body`. Clear `files` either way. */
bool topology_files_take(json_t *body, struct topology_files *files, struct problem *problem);

/* Reads `stored`, as it comes from the history. */
bool topology_files_restore(struct topology_files *files, struct problem *problem);

void topology_files_clear(struct topology_files *files);

/* The id that a reference gives, or NULL if it is none. Lent. */
const char *topology_files_id(const json_t *reference);
