/* Sweeps' documents. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "store/sweep_query.h"

/* A filter by host may read thousands of endpoints for each. */
#define SWEEPS_PER_SLICE 16

int64_t sweep_key(struct sql *sql, const char *id)
{
    return sql_integer(sql, 0, "SELECT position FROM sweeps WHERE id = ?", "s", id);
}

static json_t *copy_without(json_t *object, const char *const *names)
{
    json_t *copy = json_is_object(object) ? json_copy(object) : json_null();
    for (; *names; names++)
        json_object_del(copy, *names);
    return copy;
}

/* The document without what grows with the fleet. */
static json_t *summarise(json_t *document)
{
    static const char *const bulk[] = {"hosts", "rails", "suspects",    "checks", "warnings",
                                       "links", "plan",  "next_cursor", "asked",  NULL};
    static const char *const summary_bulk[] = {"rails", "incast", NULL};
    static const char *const request_bulk[] = {"pairs", "expect", NULL};
    json_t *summary = copy_without(document, bulk);
    json_object_set_new(summary, "summary",
                        copy_without(json_object_get(document, "summary"), summary_bulk));
    json_t *request = copy_without(json_object_get(document, "request"), request_bulk);
    json_object_set_new(summary, "request", request);
    return summary;
}

void sweeps_write(struct sql *sql, json_t *document)
{
    const char *id = json_string_value(json_object_get(document, "id"));
    int64_t now_ms = clock_wall_ms();
    int64_t position = sweep_key(sql, id);
    if (!position)
        position = MAX(now_ms * POSITIONS_PER_MS,
                       sql_integer(sql, 0, "SELECT max(position) + 1 FROM sweeps", ""));

    /* A late retry of an earlier state must not undo the end. */
    json_t *summary = summarise(document);
    sql_run(sql,
            "INSERT INTO sweeps VALUES (?1, ?2, nullif(?3, 0), ?4, ?5) ON CONFLICT (position) DO"
            " UPDATE SET ended_ms = nullif(?3, 0), summary = ?4, document = ?5"
            " WHERE ?3 OR ended_ms IS NULL",
            "isijj", position, id, document_is_finished(document) ? now_ms : 0, summary, document);
    json_decref(summary);
}

static void interrupt(json_t *document)
{
    if (document_is_finished(document))
        return;
    document_interrupt(document);
    json_object_update_new(json_object_get(document, "error"),
                           json_pack("{ss ss}", "detail",
                                     "The daemon stopped before the sweep had ended.", "hint",
                                     "Give its id as resume, which runs what is missing."));
}

void sweeps_recover(struct sql *sql)
{
    for (int64_t after = 0;;) {
        sqlite3_stmt *row = sql_query(sql,
                                      "SELECT position, document FROM sweeps WHERE ended_ms IS NULL"
                                      " AND position > ? ORDER BY position LIMIT 1",
                                      "i", after);
        if (!sql_row(sql, row))
            return;
        after = sqlite3_column_int64(row, 0);
        json_t *document = sql_column_json(sql, row, 1);
        sqlite3_reset(row);
        interrupt(document);
        sweeps_write(sql, document);
        json_decref(document);
    }
}

void store_put_sweep(struct store *store, json_t *document, void (*done)(void *arg), void *arg)
{
    store_put(store, STORE_SWEEPS, document, done, arg);
}

static json_t *column_document(const struct sweep_query *query, struct sql *sql, sqlite3_stmt *row)
{
    json_t *json = sql_column_json(sql, row, 0);
    if (json && !query->job.store->database.recovered)
        interrupt(json);
    return json;
}

static json_t *read_document(struct sweep_query *query, struct sql *sql)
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
    sweep_query_submit(
        store, id,
        &(struct sweep_query){
            .read = read_document, .reads = READS_DOCUMENT, .done = done, .arg = arg});
}

/* The filter's cursor follows the slices. */
static json_t *read_list(struct sweep_query *query, struct sql *sql)
{
    struct store_filter *filter = &query->sweeps;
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
    sweep_query_submit(
        store, NULL,
        &(struct sweep_query){.read = read_list, .done = done, .arg = arg, .sweeps = *filter});
}
