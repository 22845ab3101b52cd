/* Opening and closing the store. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/text.h"
#include "store/internal.h"

#define TICK_NS (60 * NS_PER_S)
#define MEMORY_MAX_BYTES ((int64_t)4 << 20)
#define MAX_UNSAVED_BYTES ((size_t)64 << 20)

static void on_tick(void *arg)
{
    store_retry_unsaved(arg);
    store_prune(arg);
}

void store_set_config(struct store *store, const struct config *config)
{
    store->max_age_s = config->history_max_age_s;
    store->hold_s = config->history_hold_s;
    store->max_bytes = config->history_max_bytes > 0 ? config->history_max_bytes : INT64_MAX;
    if (!store->health.persistent)
        store->max_bytes = MIN(store->max_bytes, MEMORY_MAX_BYTES);
    store_prune(store);
}

static void load_keys(struct store_job *job, struct sql *sql)
{
    json_decref(job->store->keys);
    job->store->keys = keys_read(sql);
}

static void load_losses(struct store *store)
{
    char text[256];
    store->lost = tally_if_recent(store, store->database.losses);
    tally_describe(&store->lost, text, sizeof text);
    if (*text)
        log_warning("history: an earlier run could not write %s", text);
}

struct store *store_open(struct event_base *base, const char *directory,
                         const struct config *config, char *error, size_t error_size)
{
    text_copy(error, error_size, "cannot start the history: out of memory or threads");
    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    TAILQ_INIT(&store->jobs);
    TAILQ_INIT(&store->puts);
    store->max_unsaved_bytes = MAX_UNSAVED_BYTES;
    struct store_job first = {.work = load_keys, .writes = true, .store = store};
    if (!database_open(&store->database, directory, &first, error, error_size)) {
        store_close(store);
        return NULL;
    }
    store->health = store->database.health;
    timer_init_periodic(&store->tick, base, on_tick, store);
    timer_init_periodic(&store->watchdog, base, store_check_progress, store);
    store->replies = mailbox_new(base);
    store->thread = store->replies ? offload_new(store->replies, "store") : NULL;
    if (!store->thread) {
        store_close(store);
        return NULL;
    }
    timer_start(&store->tick, TICK_NS);
    store_set_config(store, config);
    load_losses(store);
    return store;
}

static void retry_unsaved(void *store)
{
    store_retry_unsaved(store);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    offload_free(store->thread);
    store->thread = NULL;
    /* The thread has ended, so any stall is over. The last try follows the pending callbacks. */
    store->stalled = false;
    if (!TAILQ_EMPTY(&store->puts))
        store_flush(store, retry_unsaved, store);
    mailbox_free(store->replies);
    timer_stop(&store->tick);
    timer_stop(&store->watchdog);
    database_close(&store->database);
    store_abandon_unsaved(store);
    json_decref(store->keys);
    free(store);
}

const struct store_health *store_health(const struct store *store)
{
    return &store->health;
}

json_t *store_take_keys(struct store *store)
{
    json_t *keys = store->keys;
    store->keys = NULL;
    return keys;
}
