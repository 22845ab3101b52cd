#include "api/follower.h"

#include <stdlib.h>

#include "api/api.h"
#include "base/mailbox.h"

struct acceptance {
    struct exchange *exchange;
    json_t *document;
};

static void accept_stored(void *arg)
{
    struct acceptance *acceptance = arg;
    exchange_reply(acceptance->exchange, 202, acceptance->document);
    json_decref(acceptance->document);
    free(acceptance);
}

void follower_reply_live(struct store *store, struct exchange *exchange, unsigned status,
                         json_t *document)
{
    if (status == 200) {
        exchange_reply_read(document, NULL, exchange);
        return;
    }
    struct acceptance *acceptance = malloc(sizeof *acceptance);
    if (!acceptance) {
        exchange_reply(exchange, status, document);
        return;
    }
    exchange_release_hold(exchange);
    *acceptance = (struct acceptance){exchange, json_incref(document)};
    store_flush(store, accept_stored, acceptance);
}

/* Returns the exchange, which is still owed its reply. */
static struct exchange *release(struct follower *follower)
{
    struct exchange *exchange = follower->exchange;
    if (follower->item)
        follower->collection->unwatch(follower);
    timer_stop(&follower->deadline);
    free(follower);
    return exchange;
}

static void give_up(void *arg)
{
    struct follower *follower = arg;
    if (follower->streams) {
        const struct follower gone = *follower;
        exchange_stream_end(release(follower));
        if (gone.tied)
            gone.collection->cancel(gone.item);
        return;
    }
    unsigned status = follower->late_status;
    json_t *document = follower->collection->document(follower->item);
    struct store *store = follower->store;
    follower_reply_live(store, release(follower), status, document);
    json_decref(document);
}

struct follower *follower_new(const struct collection *collection, struct api *api,
                              struct exchange *exchange, struct problem *problem)
{
    struct follower *follower = malloc(sizeof *follower);
    if (!follower) {
        problem_no_memory(problem);
        return NULL;
    }
    *follower =
        (struct follower){.collection = collection, .store = api->store, .exchange = exchange};
    timer_init(&follower->deadline, api->base, give_up, follower);
    if (exchange_hold_reader(exchange, give_up, follower, problem))
        return follower;
    free(follower);
    return NULL;
}

void follower_refuse(struct follower *follower, const struct problem *problem)
{
    exchange_refuse(release(follower), problem);
}

void follower_wait(struct follower *follower, void *item, double wait_s, unsigned late_status)
{
    follower->item = item;
    follower->late_status = late_status;
    follower->collection->watch(item, follower);
    timer_start(&follower->deadline, clock_ns(wait_s));
}

void follower_stream(struct follower *follower, void *item)
{
    follower->streams = true;
    follower->item = item;
    follower->collection->watch(item, follower);
    json_t *document = follower->collection->document(item);
    follower_state(follower, document);
    json_decref(document);
    if (follower->collection->catch_up)
        follower->collection->catch_up(item, follower);
}

void follower_state(struct follower *follower, json_t *document)
{
    if (follower->streams)
        exchange_stream_send(follower->exchange, "state", document, true);
}

void follower_event(struct follower *follower, const char *event, json_t *data)
{
    if (follower->streams)
        exchange_stream_send(follower->exchange, event, data, false);
}

void follower_result(struct follower *follower, json_t *document)
{
    if (follower->streams) {
        exchange_stream_send(follower->exchange, "result", document, true);
        exchange_stream_end(release(follower));
    } else {
        exchange_reply_read(document, NULL, release(follower));
    }
}

static void relay(struct sweep_watcher *watcher, enum sweep_event event, json_t *data)
{
    struct follower *follower = CONTAINER_OF(watcher, struct follower, watcher);
    if (event == SWEEP_EVENT_STATE)
        follower_state(follower, data);
    else if (event == SWEEP_EVENT_PROGRESS)
        follower_event(follower, "progress", data);
    else
        follower_result(follower, data);
}

struct sweep_watcher *follower_sweep_watcher(struct follower *follower)
{
    follower->watcher.sweep.notify = relay;
    return &follower->watcher.sweep;
}

void follower_end_sweep_watch(struct follower *follower)
{
    sweep_unwatch(&follower->watcher.sweep);
}
