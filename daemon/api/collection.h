/* The five routes that tests, sweeps and acceptances share: create, list, get, cancel and events,
 * with ?wait and Idempotency-Key. An item is live until it has ended; then the store has it. */
#pragma once

#include "http/exchange.h"
#include "store/store.h"

struct api;
struct server;

struct follower;

/* `body` and `findings`, which is for `start`, are lent. Both may be NULL; the body is then read
 * from the exchange. */
typedef void collection_proceed_fn(struct exchange *exchange, json_t *body, void *findings,
                                   void *arg);

struct collection {
    const char *path;  /* such as "/v1/tests" */
    size_t file_bytes; /* what a POST may have beyond body_bytes */

    /* Optional. Sees a POST first, and refuses it or calls `proceed`, now or later. */
    void (*screen)(struct exchange *exchange, struct api *api, collection_proceed_fn *proceed,
                   void *arg);

    /* The live item, or NULL and `problem`. The arguments are lent. */
    void *(*start)(struct api *api, json_t *body, void *findings, const struct config *config,
                   struct problem *problem);

    /* NULL when it is not live. */
    void *(*find)(struct api *api, const char *id);

    /* A new reference, with an `id`. */
    json_t *(*document)(void *item);

    void (*cancel)(void *item);

    /* Reports the item's events to `follower`, none before it returns. `unwatch` is called exactly
     * once, perhaps from within a follower_ call. */
    void (*watch)(void *item, struct follower *follower);
    void (*unwatch)(struct follower *follower);

    /* Optional. Tells a new stream what it has missed, after its first `state`. */
    void (*catch_up)(void *item, struct follower *follower);

    /* The items that have ended, as store_get_test and store_list_tests give them. */
    void (*load)(struct store *store, const char *id, store_read_fn *done, void *arg);
    void (*list)(struct store *store, const struct store_filter *filter, store_read_fn *done,
                 void *arg);
};

/* Adds the routes to `server`. `earlier_keys`, from store_take_keys, is lent. False when out of
 * memory. */
bool collection_serve(const struct collection *collection, struct api *api, struct server *server,
                      const json_t *earlier_keys);

extern const struct collection api_tests;
extern const struct collection api_sweeps;
extern const struct collection api_acceptances;
