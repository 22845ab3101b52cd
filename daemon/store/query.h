/* A read of the history that gives JSON. */
#pragma once

#include <math.h>

#include "store/sweep_trim.h"

enum query_subject {
    READS_LIST,
    READS_TEST, /* of these four, an unsaved document in memory is preferred */
    READS_SWEEP,
    READS_TOPOLOGY,
    READS_ACCEPTANCE,
    READS_LINKS, /* the read protects them from eviction for hold_s */
};

struct query {
    /* On the store's thread, once for each slice. A new reference, which the next slice finds in
     * `json`; NULL with `missing` filled in for a 404. */
    json_t *(*read)(struct query *query, struct sql *sql);
    enum query_subject reads;
    store_read_fn *done;
    /* In place of `done`, for a read whose answer is in `state`, or needs more. */
    void (*deliver)(struct query *query, const struct problem *failure);
    store_rows_fn *rows_done;
    void *arg;
    struct store_filter filter;
    struct link_filter links;
    int64_t next_link; /* where the next slice begins */

    char id[128];
    bool absent;   /* the file has nothing with that id */
    int64_t sweep; /* the key of its rows */
    int64_t dropped;
    json_t *cache; /* an object for `read` to use */
    void *state;   /* likewise, from malloc */
    struct problem missing;
    struct store_job job;
    json_t *json;
};

/* Copies `query`. Unless `id` is NULL, that test or sweep must exist. */
void query_submit(struct store *store, const char *id, struct query *query);

/* The row's first column. `interrupt` marks it if an earlier run left it unfinished. */
json_t *query_column_document(const struct query *query, struct sql *sql, sqlite3_stmt *row,
                              void (*interrupt)(json_t *document));

/* Selects a table's summaries, newest first, with whether each matches the filter. `labels` is a
 * path in the summary, and `hosts` a table with the condition that picks one's own rows. */
#define PAGE_OF(table, labels, hosts)                                                              \
    "SELECT summary, position, (?3 = '' OR json_extract(summary, '$.state') = lower(?3))"          \
    " AND (?4 = '' OR json_extract(summary, '$.verdict') = lower(?4))"                             \
    " AND (?5 = '' OR EXISTS (SELECT 1 FROM json_each(summary, '" labels "')"                      \
    "   WHERE ?5 IN (key, key || '=' || value)))"                                                  \
    " AND (?6 = '' OR EXISTS (SELECT 1 FROM " hosts " AND host = ?6))"                             \
    " FROM " table " WHERE position >= ?1 AND position < ?2 ORDER BY position DESC"

/* For a `read`: a page of what `text`, a PAGE_OF, selects, under the key `name`. */
json_t *query_read_page(struct query *query, struct sql *sql, const char *name, const char *text,
                        void (*interrupt)(json_t *document));

/* Moves `next_link` on by a slice and returns it. Asks for another slice if links lie beyond. */
int64_t query_advance(struct query *query, struct sql *sql);

/* The cells of the slice that begins at `first_link`. Lent, as a statement is. */
const char *sweep_cells_from(struct sql *sql, int64_t sweep, int64_t first_link, size_t *count);

#define LINK_COLUMNS                                                                               \
    "link, sender, receiver, round, retest, late, verdict, reason, bits_per_s, p50_ns, p99_ns,"    \
    " loss_ratio, test_id, reverse, flags, labels, failed_labels, measured_ms, link_bits_per_s,"   \
    " sender_loss, sender_damage, sender_flaps, receiver_loss, receiver_damage, receiver_flaps,"   \
    " idle_p50_ns, idle_p99_ns, load_bits_per_s"

/* Of a row of LINK_COLUMNS, which lends it its texts. */
struct link_row link_from_columns(sqlite3_stmt *row);

static inline const char *sql_column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static inline double sql_column_figure(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NAN
                                                           : sqlite3_column_double(row, column);
}
