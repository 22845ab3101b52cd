/* The five routes that tests and sweeps share: create, list, get, cancel and events, with ?wait
 * and Idempotency-Key. An item is live until it has ended; then the store has it. */
#pragma once

#include "http/exchange.h"
#include "store/store.h"

struct api;
struct server;

/* Somebody who waits for an item or follows it. */
struct follower;

struct collection {
    const char *path; /* such as "/v1/tests" */

    /* Optional. Sees a POST first, and refuses it or calls `proceed`, now or later. */
    void (*screen)(struct exchange *exchange, struct api *api,
                   void (*proceed)(struct exchange *exchange, void *arg), void *arg);

    /* The live item, or NULL and `problem`. Both arguments are lent. */
    void *(*start)(struct api *api, json_t *body, const struct config *config,
                   struct problem *problem);

    /* NULL when it is not live. */
    void *(*find)(struct api *api, const char *id);

    /* A new reference, with an `id`. */
    json_t *(*document)(void *item);

    void (*cancel)(void *item);

    /* Reports the item's events to `follower`, none before it returns. Gives what `unwatch` takes,
     * or NULL when out of memory. `unwatch` is called exactly once, perhaps from within a
     * follower_ call. */
    void *(*watch)(void *item, struct follower *follower);
    void (*unwatch)(void *watch);

    /* Optional. Tells a new stream what it has missed, after its first `state`. */
    void (*catch_up)(void *item, struct follower *follower);

    /* An item that has ended, as store_get_test does it. */
    void (*load)(struct api *api, const char *id, store_read_fn *done, void *arg);

    /* The handler of GET on `path`; it checks the query itself. */
    void (*list)(struct exchange *exchange, struct api *api);
};

/* Adds the routes to `server`. `earlier_keys`, from store_take_keys, is lent. False when out of
 * memory. */
bool collection_serve(const struct collection *collection, struct api *api, struct server *server,
                      const json_t *earlier_keys);

/* Fills `filter` from the query. False once it has refused the exchange. */
bool collection_read_filter(struct exchange *exchange, struct store_filter *filter);

/* `data` is lent. A `state` event always arrives; a slow reader may miss the others. */
void follower_state(struct follower *follower, json_t *document);
void follower_event(struct follower *follower, const char *event, json_t *data);

/* The last event, `result`. It calls `unwatch`. */
void follower_result(struct follower *follower, json_t *document);

extern const struct collection api_tests;
extern const struct collection api_sweeps;
