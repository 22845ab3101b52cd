/* Reading a sweep's document and its topology's files, and the list of sweeps. */
#include <inttypes.h>
#include <sys/param.h>

#include "store/query.h"

/* A filter by host may read thousands of endpoints for each. */
#define SWEEPS_PER_SLICE 16

static json_t *column_document(const struct query *query, struct sql *sql, sqlite3_stmt *row)
{
    json_t *json = sql_column_json(sql, row, 0);
    if (json && !query->job.store->database.recovered)
        sweep_interrupt_document(json);
    return json;
}

static json_t *read_document(struct query *query, struct sql *sql)
{
    sqlite3_stmt *row =
        sql_query(sql, "SELECT document FROM sweeps WHERE position = ?", "i", query->sweep);
    json_t *document = sql_row(sql, row) ? column_document(query, sql, row) : NULL;
    /* A sweep that was killed in format 2 has links that its document does not lead to. */
    if (json_is_null(json_object_get(document, "summary")) && sweep_link_end(sql, query->sweep) > 0)
        json_object_set_new(document, "next_cursor", json_string("0"));
    return document;
}

void store_get_sweep(struct store *store, const char *id, store_read_fn *done, void *arg)
{
    query_submit(
        store, id,
        &(struct query){.read = read_document, .reads = READS_SWEEP, .done = done, .arg = arg});
}

static json_t *read_topology(struct query *query, struct sql *sql)
{
    sqlite3_stmt *row =
        sql_query(sql, "SELECT document FROM topologies WHERE id = ?", "s", query->id);
    if (sql_row(sql, row))
        return sql_column_json(sql, row, 0);
    problem_set(&query->missing, 404, "not_found",
                "topology: the history lacks those files; give their text again.");
    return NULL;
}

void store_get_topology(struct store *store, const char *id, store_read_fn *done, void *arg)
{
    query_submit(
        store, id,
        &(struct query){.read = read_topology, .reads = READS_TOPOLOGY, .done = done, .arg = arg});
}

/* The filter's cursor follows the slices. */
static json_t *read_list(struct query *query, struct sql *sql)
{
    struct store_filter *filter = &query->filter;
    size_t limit = filter->limit > 0 ? (size_t)filter->limit : STORE_DEFAULT_PAGE;
    int64_t below = filter->until_ms ? filter->until_ms * POSITIONS_PER_MS : INT64_MAX;
    sqlite3_stmt *row = sql_query(
        sql,
        "SELECT summary, position, (?3 = '' OR json_extract(summary, '$.state') = lower(?3))"
        " AND (?4 = '' OR json_extract(summary, '$.verdict') = lower(?4))"
        " AND (?5 = '' OR EXISTS (SELECT 1 FROM json_each(summary, '$.request.test.labels')"
        "   WHERE ?5 IN (key, key || '=' || value)))"
        " AND (?6 = '' OR EXISTS (SELECT 1 FROM sweep_endpoints WHERE sweep = position"
        "   AND host = ?6))"
        " FROM sweeps WHERE position >= ?1 AND position < ?2 ORDER BY position DESC",
        "iissss", filter->since_ms * POSITIONS_PER_MS,
        filter->cursor ? MIN(below, filter->cursor) : below, filter->state, filter->verdict,
        filter->label, filter->peer);
    json_t *page =
        query->json ? json_incref(query->json) : json_pack("{s[] sn}", "sweeps", "next_cursor");
    json_t *sweeps = json_object_get(page, "sweeps");
    for (int count = 1; !query->job.unfinished && sql_row(sql, row); count++) {
        bool matches = sqlite3_column_int(row, 2);
        if (matches && json_array_size(sweeps) == limit) {
            json_object_set_new(page, "next_cursor", json_sprintf("%" PRId64, filter->cursor));
            break;
        }
        if (matches)
            json_array_append_new(sweeps, column_document(query, sql, row));
        filter->cursor = sqlite3_column_int64(row, 1);
        query->job.unfinished = count == SWEEPS_PER_SLICE;
    }
    return page;
}

void store_list_sweeps(struct store *store, const struct store_filter *filter, store_read_fn *done,
                       void *arg)
{
    query_submit(store, NULL,
                 &(struct query){.read = read_list, .done = done, .arg = arg, .filter = *filter});
}
