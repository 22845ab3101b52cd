/* Reading one test, and pages of them. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "store/query.h"

/* On a full disk, the tests that an earlier run left unfinished could not be marked in the file. */
static json_t *read_row(const struct store_job *job, struct sql *sql, sqlite3_stmt *row)
{
    json_t *json = sql_row(sql, row) ? sql_column_json(sql, row, 0) : NULL;
    if (json && !job->store->database.recovered)
        document_interrupt(json);
    return json;
}

static json_t *read_document(struct query *query, struct sql *sql)
{
    json_t *document =
        read_row(&query->job, sql,
                 sql_query(sql, "SELECT document FROM tests WHERE id = ?", "s", query->id));
    query->absent = !document;
    return document;
}

void store_get_test(struct store *store, const char *id, store_read_fn *done, void *arg)
{
    query_submit(
        store, id,
        &(struct query){.read = read_document, .reads = READS_TEST, .done = done, .arg = arg});
}

static int descending(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a;
    int64_t second = *(const int64_t *)b;
    return (first < second) - (first > second);
}

/* Finds the newest `wanted` positions, by merging those of each outcome that the filter matches.
 * `positions` has room for twice as many. */
static size_t find_positions(struct sql *sql, const struct store_filter *filter, int64_t *positions,
                             size_t wanted)
{
    int64_t from = filter->since_ms * POSITIONS_PER_MS;
    int64_t below = filter->until_ms ? filter->until_ms * POSITIONS_PER_MS : INT64_MAX;
    below = filter->cursor ? MIN(below, filter->cursor) : below;
    size_t count = 0;
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        if (!outcome_matches(outcome, filter->state, filter->verdict))
            continue;
        sqlite3_stmt *row = sql_query(
            sql,
            "SELECT position FROM test_keys WHERE peer = lower(?) AND label = ? AND outcome = ?"
            " AND position >= ? AND position < ? ORDER BY position DESC LIMIT ?",
            "ssiiii", filter->peer, filter->label, (int64_t)outcome, from, below, (int64_t)wanted);
        while (sql_row(sql, row))
            positions[count++] = sqlite3_column_int64(row, 0);
        qsort(positions, count, sizeof *positions, descending);
        count = MIN(count, wanted);
    }
    return count;
}

static json_t *read_list(struct query *query, struct sql *sql)
{
    size_t limit = query->filter.limit > 0 ? (size_t)MIN(query->filter.limit, STORE_MAX_PAGE)
                                           : STORE_DEFAULT_PAGE;
    int64_t positions[2 * (STORE_MAX_PAGE + 1)];
    size_t count = find_positions(sql, &query->filter, positions, limit + 1);

    json_t *tests = json_array();
    for (size_t i = 0; i < MIN(count, limit); i++)
        json_array_append_new(
            tests, read_row(&query->job, sql,
                            sql_query(sql, "SELECT summary FROM tests WHERE position = ?", "i",
                                      positions[i])));
    json_t *cursor = count > limit ? json_sprintf("%" PRId64, positions[limit - 1]) : json_null();
    return json_pack("{s:o, s:o}", "tests", tests, "next_cursor", cursor);
}

/* A summary gives way to a newer state that waits in memory. */
static void deliver_list(struct query *query, const struct problem *failure)
{
    json_t *page = failure ? NULL : query->json;
    json_t *tests = json_object_get(page, "tests");
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const char *id = json_string_value(json_object_get(json_array_get(tests, i), "id"));
        bool is_final = document_is_finished(json_array_get(tests, i));
        json_t *newer = id && !is_final ? store_unsaved(query->job.store, STORE_TESTS, id) : NULL;
        if (newer)
            json_array_set_new(tests, i, document_summary(newer));
        json_decref(newer);
    }
    query->done(page, failure, query->arg);
}

void store_list_tests(struct store *store, const struct store_filter *filter, store_read_fn *done,
                      void *arg)
{
    query_submit(store, NULL,
                 &(struct query){.read = read_list,
                                 .deliver = deliver_list,
                                 .done = done,
                                 .arg = arg,
                                 .filter = *filter});
}
