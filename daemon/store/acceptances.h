/* Acceptances in the history. Each is one document, which does not depend on its sweeps. Calls
 * follow store.h's rules. */
#pragma once

#include "store/store.h"

/* As store_put_test. */
void store_put_acceptance(struct store *store, json_t *document, void (*done)(void *arg),
                          void *arg);

void store_get_acceptance(struct store *store, const char *id, store_read_fn *done, void *arg);

/* Gives {"acceptances": [...], "next_cursor": text or null}, newest first. The filter's `peer` is
 * any of an acceptance's hosts. */
void store_list_acceptances(struct store *store, const struct store_filter *filter,
                            store_read_fn *done, void *arg);
