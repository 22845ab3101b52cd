/* Reading a sweep's document and its topology's files, and the list of sweeps. */
#include "store/query.h"

static json_t *read_document(struct query *query, struct sql *sql)
{
    sqlite3_stmt *row =
        sql_query(sql, "SELECT document FROM sweeps WHERE position = ?", "i", query->sweep);
    json_t *document =
        sql_row(sql, row) ? query_column_document(query, sql, row, sweep_interrupt_document) : NULL;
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

static json_t *read_list(struct query *query, struct sql *sql)
{
    return query_read_page(
        query, sql, "sweeps",
        PAGE_OF("sweeps", "$.request.test.labels", "sweep_endpoints WHERE sweep = position"),
        sweep_interrupt_document);
}

void store_list_sweeps(struct store *store, const struct store_filter *filter, store_read_fn *done,
                       void *arg)
{
    query_submit(store, NULL,
                 &(struct query){.read = read_list, .done = done, .arg = arg, .filter = *filter});
}
