/* Opening and closing the store, and the retention of results. */
#include <event2/event.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/internal.h"

#define TICK_S 60
#define PRUNE_BATCH 32
#define MEMORY_MAX_BYTES ((int64_t)4 << 20)

struct prune {
    struct store_job job;
    int64_t oldest_kept_ms;
    int64_t max_bytes;
    int removed;
};

/* The table whose oldest result must go, if any. The newest result stays, however large. */
static const struct store_table *table_to_prune(const struct prune *prune, struct sql *sql)
{
    const struct store_table *chosen = NULL;
    int64_t oldest_ms = INT64_MAX;
    int64_t newest_ms = INT64_MIN;
    for (size_t i = 0; store_tables[i]; i++) {
        sqlite3_stmt *span = sql_query(sql, store_tables[i]->span, "");
        if (!sql_row(sql, span) || sqlite3_column_type(span, 0) == SQLITE_NULL)
            continue;
        if (sqlite3_column_int64(span, 0) < oldest_ms) {
            oldest_ms = sqlite3_column_int64(span, 0);
            chosen = store_tables[i];
        }
        newest_ms = MAX(newest_ms, (int64_t)sqlite3_column_int64(span, 1));
        sqlite3_reset(span);
    }
    bool too_large = oldest_ms < newest_ms && sql_used_bytes(sql) > prune->max_bytes;
    return too_large || oldest_ms < prune->oldest_kept_ms ? chosen : NULL;
}

static void prune_work(struct store_job *job, struct sql *sql)
{
    struct prune *prune = CONTAINER_OF(job, struct prune, job);
    const struct store_table *table = NULL;
    for (prune->removed = 0; prune->removed < PRUNE_BATCH && (table = table_to_prune(prune, sql));
         prune->removed++)
        sql_run(sql, table->remove_oldest, "");
    /* New results fill a few free pages; many go back to the file system. */
    if (prune->removed && sql_integer(sql, 0, "PRAGMA freelist_count", "") > PRUNE_BATCH)
        sql_run(sql, "PRAGMA incremental_vacuum", "");
}

static void prune_done(struct store_job *job, const struct problem *failure)
{
    struct prune *prune = CONTAINER_OF(job, struct prune, job);
    struct store *store = job->store;
    bool again = !failure && (prune->removed == PRUNE_BATCH || store->prune_again);
    store->pruning = false;
    if (again)
        store_prune(store);
}

static void prune_release(struct store_job *job)
{
    free(CONTAINER_OF(job, struct prune, job));
}

void store_prune(struct store *store)
{
    store->prune_again = store->pruning;
    struct prune *prune = store->pruning || !store->thread ? NULL : malloc(sizeof *prune);
    if (!prune)
        return;
    int64_t now_ms = clock_wall_ms();
    bool ages = store->max_age_s > 0 && store->max_age_s < now_ms / 1000;
    *prune = (struct prune){
        .job = {.work = prune_work, .done = prune_done, .release = prune_release, .writes = true},
        .oldest_kept_ms = ages ? now_ms - store->max_age_s * 1000 : INT64_MIN,
        .max_bytes = store->max_bytes,
    };
    store->pruning = true;
    store_submit(store, &prune->job);
}

static void on_tick(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    store_retry_unsaved(arg);
    store_prune(arg);
}

void store_set_config(struct store *store, const struct config *config)
{
    store->max_age_s = config->history_max_age_s;
    store->max_bytes = config->history_max_bytes > 0 ? config->history_max_bytes : INT64_MAX;
    if (!store->health.persistent)
        store->max_bytes = MIN(store->max_bytes, MEMORY_MAX_BYTES);
    store_prune(store);
}

struct store *store_open(struct event_base *base, const char *directory,
                         const struct config *config, char *error, size_t error_size)
{
    text_copy(error, error_size, "cannot start the history: out of memory or threads");
    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    if (!database_open(&store->database, directory, error, error_size)) {
        store_close(store);
        return NULL;
    }
    store->health = store->database.health;
    store->unsaved[STORE_TESTS] = json_object();
    store->unsaved[STORE_SWEEPS] = json_object();
    store->tick = event_new(base, -1, EV_PERSIST, on_tick, store);
    store->replies = mailbox_new(base);
    store->thread = store->replies ? offload_new(store->replies, "store") : NULL;
    if (!store->unsaved[STORE_TESTS] || !store->unsaved[STORE_SWEEPS] || !store->tick ||
        !store_watch_jobs(store, base) || !store->thread) {
        store_close(store);
        return NULL;
    }
    event_add(store->tick, &(struct timeval){.tv_sec = TICK_S});
    store_set_config(store, config);
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    store_retry_unsaved(store);
    offload_free(store->thread);
    store->thread = NULL;
    mailbox_free(store->replies);
    if (store->tick)
        event_free(store->tick);
    if (store->watchdog)
        event_free(store->watchdog);
    database_close(&store->database);
    json_decref(store->unsaved[STORE_TESTS]);
    json_decref(store->unsaved[STORE_SWEEPS]);
    free(store);
}

const struct store_health *store_health(const struct store *store)
{
    return &store->health;
}
