/* The history, in SQLite on a thread of its own. Call it on the main thread; callbacks come there
 * too, in the order of the calls and never before the call returns. */
#pragma once

#include <jansson.h>

struct store;

/* Inserts or replaces a test by its `id`. It keeps a reference, so `document` must not change.
 * `done`, which may be NULL, runs once the write would survive kill -9, or has failed; the test can
 * then still be read for a while, from memory. */
void store_put_test(struct store *store, json_t *document, void (*done)(void *arg), void *arg);
