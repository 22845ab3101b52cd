/* Choosing what goes when the history is past its limits. docs/api.md has the order. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/sweep_trim.h"

#define TESTS_PER_SLICE 32
#define KEPT_FREE_PAGES 32
/* Acceptances outlast their sweeps, within one part in so many of the limit. */
#define ACCEPTANCE_PARTS 4
#define LOG_PERIOD_MS INT64_C(3600000)

/* These take the time from which a read or an end holds a sweep as ?1, and the size limit as ?2. */
#define BEING_READ "(SELECT sweep FROM sweep_reads WHERE read_ms > ?1)"
#define HELD                                                                                       \
    "sweep IN (SELECT position FROM sweeps WHERE ended_ms IS NULL UNION ALL"                       \
    " SELECT position FROM sweeps WHERE ended_ms > ?1 UNION ALL SELECT * FROM " BEING_READ ")"
#define OLDEST(which) "SELECT min(sweep) FROM sweep_sizes WHERE " which " AND ?2 AND NOT " HELD
/* Estimates. A sweep's endpoints take about half as much as its document. */
#define CORE_BYTES "(characters * 3 / 2 + links * 100)"
#define BYTES "(" CORE_BYTES " + cells * 8)"

struct prune {
    struct store_job job;
    int64_t oldest_kept_ms;
    int64_t held_from_ms;
    int64_t max_bytes;
    bool changed;
    struct store_tally evicted;
    char news[512];
};

static int64_t ask(const struct prune *prune, struct sql *sql, const char *text)
{
    return sql_integer(sql, 0, text, "ii", prune->held_from_ms, prune->max_bytes);
}

static bool remove_oldest_test(struct sql *sql, int64_t ended_before_ms)
{
    return sql_run(sql,
                   "DELETE FROM tests WHERE position = (SELECT position FROM tests"
                   " WHERE ended_ms < ? ORDER BY ended_ms LIMIT 1)",
                   "i", ended_before_ms) &&
           sqlite3_changes(sql->db) > 0;
}

static bool expire(struct prune *prune, struct sql *sql)
{
    int removed = 0;
    while (removed < TESTS_PER_SLICE && remove_oldest_test(sql, prune->oldest_kept_ms))
        removed++;
    int64_t sweep = sql_integer(sql, 0,
                                "SELECT position FROM sweeps WHERE ended_ms < ?2"
                                " AND position NOT IN " BEING_READ " ORDER BY ended_ms LIMIT 1",
                                "ii", prune->held_from_ms, prune->oldest_kept_ms);
    char news[sizeof prune->news];
    if (sweep)
        sweep_trim(sql, sweep, &(struct store_tally){0}, news, sizeof news);
    return acceptances_expire(sql, prune->oldest_kept_ms) || removed || sweep;
}

/* `choice` selects the sweep, if there is one. */
static bool trim(struct prune *prune, struct sql *sql, const char *choice)
{
    int64_t sweep = ask(prune, sql, choice);
    if (sweep)
        sweep_trim(sql, sweep, &prune->evicted, prune->news, sizeof prune->news);
    return sweep != 0;
}

/* While they take more than one part in `parts` of the limit. The newest stays, however large. */
static bool evict_tests(struct prune *prune, struct sql *sql, int64_t target_bytes, int64_t parts)
{
    int64_t newest_ms = sql_integer(sql, 0, "SELECT max(ended_ms) FROM tests", "");
    while (prune->evicted.tests < TESTS_PER_SLICE && sql_used_bytes(sql) > target_bytes &&
           sql_integer(sql, 0, "SELECT characters FROM totals", "") > prune->max_bytes / parts &&
           remove_oldest_test(sql, newest_ms))
        prune->evicted.tests++;
    return prune->evicted.tests > 0;
}

/* Other results must not be evicted to make room for a held sweep, or for one whose failed links
 * alone fill half the limit. So the limit is raised by twice their estimated size, which is never
 * too little. */
static bool evict(struct prune *prune, struct sql *sql)
{
    if (trim(prune, sql, OLDEST("next_link")))
        return true;
    int64_t used = sql_used_bytes(sql);
    int64_t excess = used - prune->max_bytes;
    if (excess <= 0)
        return false;
    if (acceptances_evict(sql, prune->max_bytes / ACCEPTANCE_PARTS, prune->held_from_ms,
                          prune->news, sizeof prune->news)) {
        prune->evicted.sweeps++;
        return true;
    }
    excess -= 2 * ask(prune, sql,
                      "SELECT max(" CORE_BYTES ") FROM sweep_sizes WHERE stage > 0"
                      " AND " CORE_BYTES " > ?2 / 2 AND NOT " HELD);
    int64_t oversized =
        ask(prune, sql, "SELECT sum(" BYTES ") FROM sweep_sizes WHERE " BYTES " > ?2 AND " HELD);
    if (excess > 2 * oversized &&
        trim(prune, sql,
             "SELECT sweep FROM sweep_sizes WHERE (stage = 0 OR stage = 1 AND cells * 16 > ?2)"
             " AND NOT " HELD " ORDER BY stage = 1 OR " BYTES " > ?2 DESC, sweep LIMIT 1"))
        return true;

    excess -= 2 * ask(prune, sql, "SELECT sum(" BYTES ") FROM sweep_sizes WHERE ?2 AND " HELD);
    int64_t target = used - excess;
    return excess > 0 &&
           (evict_tests(prune, sql, target, 2) || trim(prune, sql, OLDEST("stage = 1")) ||
            evict_tests(prune, sql, target, 10) ||
            trim(prune, sql, OLDEST("stage = 2 AND links > 10000")) ||
            trim(prune, sql, OLDEST("sweep < (SELECT max(position) FROM sweeps)")) ||
            evict_tests(prune, sql, target, INT64_MAX));
}

static void prune_work(struct store_job *job, struct sql *sql)
{
    struct prune *prune = CONTAINER_OF(job, struct prune, job);
    struct store_tally *evicted = &prune->evicted;
    *evicted = (struct store_tally){0};
    prune->news[0] = '\0';
    suspects_expire(sql, prune->oldest_kept_ms, prune->max_bytes);
    prune->changed = expire(prune, sql) || evict(prune, sql);
    if (evicted->tests || evicted->sweeps || evicted->links) {
        sql_run(sql,
                "UPDATE evictions SET tests = 0, sweeps = 0, links = 0, first_ms = ?"
                " WHERE last_ms <= max(?, 0)",
                "ii", clock_wall_ms(), prune->oldest_kept_ms);
        sql_run(sql,
                "UPDATE evictions SET tests = tests + ?, sweeps = sweeps + ?, links = links + ?,"
                " last_ms = ?",
                "iiii", evicted->tests, evicted->sweeps, evicted->links, clock_wall_ms());
    }
    /* New results fill a few free pages; many go back to the file system. */
    if (prune->changed && sql_integer(sql, 0, "PRAGMA freelist_count", "") > KEPT_FREE_PAGES)
        sql_run(sql, "PRAGMA incremental_vacuum", "");
}

static void log_evictions(struct store *store, const struct prune *prune)
{
    int64_t now_ms = clock_wall_ms();
    if (prune->news[0])
        log_warning("history: past max_bytes; %s", prune->news);
    if (prune->evicted.tests && now_ms - store->evictions_logged_ms > LOG_PERIOD_MS) {
        store->evictions_logged_ms = now_ms;
        log_warning("history: past max_bytes; it removes the oldest tests, %" PRId64 " so far",
                    store->health.evicted.tests);
    }
}

static void prune_done(struct store_job *job, const struct problem *failure)
{
    struct prune *prune = CONTAINER_OF(job, struct prune, job);
    struct store *store = job->store;
    store->pruning = false;
    if (failure)
        return;
    log_evictions(store, prune);
    if (prune->changed || store->prune_again)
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
        .job = {.work = prune_work,
                .done = prune_done,
                .release = prune_release,
                .writes = true,
                .yields = true},
        .oldest_kept_ms = ages ? now_ms - store->max_age_s * 1000 : INT64_MIN,
        .held_from_ms = store->hold_s ? now_ms - store->hold_s * 1000 : INT64_MAX,
        .max_bytes = store->max_bytes,
    };
    store->pruning = true;
    store_submit(store, &prune->job);
}
