/* Remembers what each Idempotency-Key has started, so that a retried POST starts nothing new. */
#pragma once

#include <jansson.h>

#include "base/problem.h"

#define IDEMPOTENCY_ID_BYTES 64

struct idempotency;

/* Knows those of `earlier`, as store_take_keys gives them, that belong to `scope`, a literal. NULL
 * when out of memory. */
struct idempotency *idempotency_new(const char *scope, const json_t *earlier);
void idempotency_free(struct idempotency *idempotency);

/* `id` is what `key` started, or empty when it is new or NULL. False and `problem` when the key is
 * malformed or came with another body. */
bool idempotency_find(struct idempotency *idempotency, const char *key, const json_t *body,
                      char id[IDEMPOTENCY_ID_BYTES], struct problem *problem);

/* Returns a new reference to what store_put_key takes, or NULL without a key. */
json_t *idempotency_remember(struct idempotency *idempotency, const char *key, const json_t *body,
                             const char *id);
