/* The mesh's suspects in the history. Calls follow store.h's rules. */
#pragma once

#include "store/store.h"

#define STORE_SUSPECTS_PAGE 500

/* Inserts or replaces one by its `id`, as store_put_test does. It has ended once it has `until`.
 * One that an earlier run left open ends at its `last_seen`. */
void store_put_suspect(struct store *store, json_t *document);

/* Gives {"suspects": [...], "truncated": bool}: those that lasted past `since_ms`, newest first. */
void store_list_suspects(struct store *store, int64_t since_ms, store_read_fn *done, void *arg);
