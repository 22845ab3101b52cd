/* Operations that follow one another in one message. A step is {op, args}, and `args.then` is the
 * step to take after it has succeeded.
 *
 * An endpoint's thread takes a whole stretch of steps at once. A stretch ends before a step that
 * the main thread must see begin: `acquire`, `arm`, or a `start` with intervals. */
#pragma once

#include <jansson.h>

#include "test/endpoint.h"

/* Adds a next step to `args` and returns that. Takes both references; NULL when out of memory. */
json_t *chain_then(json_t *args, const char *op, json_t *next_args);

/* The step named `op` in the stretch that `step` begins, or NULL; lent. */
const json_t *chain_find(const json_t *step, const char *op);

/* The first step after that stretch, or NULL; lent. */
json_t *chain_rest(const json_t *step);

/* Performs the stretch. Its results as one object, in which later members win; or NULL and the
 * first fault. */
json_t *chain_perform(struct endpoint *endpoint, const json_t *step, struct fault *fault);
