/* A caller that waits for a live item of a collection, or follows its events. */
#pragma once

#include "api/collection.h"
#include "base/timer.h"
#include "sweep/sweeps.h"
#include "test/tests.h"

struct follower {
    union { /* for the collection's `watch` */
        struct test_watcher test;
        struct sweep_watcher sweep;
    } watcher;
    const struct collection *collection;
    struct store *store;
    struct exchange *exchange;
    struct timer deadline;
    void *item; /* NULL until it is watched */
    bool streams;
    bool tied; /* the item is cancelled when the caller of its stream leaves */
    unsigned late_status;
};

/* Holds `exchange`, or returns NULL and `problem`. One of the next three must follow at once. */
struct follower *follower_new(const struct collection *collection, struct api *api,
                              struct exchange *exchange, struct problem *problem);

void follower_refuse(struct follower *follower, const struct problem *problem);

/* Replies 200 with the result, or after `wait_s` with `late_status` and the item as it is then. */
void follower_wait(struct follower *follower, void *item, double wait_s, unsigned late_status);

void follower_stream(struct follower *follower, void *item);

/* Replies with a live item's `document`, which is lent. A 202 waits until the item would survive
 * kill -9. */
void follower_reply_live(struct store *store, struct exchange *exchange, unsigned status,
                         json_t *document);

/* `data` is lent. A `state` event always arrives; a slow reader may miss the others. */
void follower_state(struct follower *follower, json_t *document);
void follower_event(struct follower *follower, const char *event, json_t *data);

/* The last event, `result`. It calls `unwatch`. */
void follower_result(struct follower *follower, json_t *document);

/* For the `watch` and `unwatch` of a collection whose items have a sweep's events. */
struct sweep_watcher *follower_sweep_watcher(struct follower *follower);
void follower_end_sweep_watch(struct follower *follower);
