/* Listing the mesh's suspects. */
#include "store/query.h"
#include "store/suspects.h"

static json_t *read_list(struct query *query, struct sql *sql)
{
    json_t *suspects = json_array();
    sqlite3_stmt *row = sql_query(sql,
                                  "SELECT document FROM suspects WHERE ended_ms IS NULL"
                                  " OR ended_ms >= ? ORDER BY position DESC",
                                  "i", query->filter.since_ms);
    bool has_more;
    while ((has_more = sql_row(sql, row)) && json_array_size(suspects) < STORE_SUSPECTS_PAGE) {
        json_t *document = sql_column_json(sql, row, 0);
        if (!query->job.store->database.recovered)
            suspect_interrupt_document(document);
        json_object_del(document, "last_seen");
        json_array_append_new(suspects, document);
    }
    return json_pack("{so sb}", "suspects", suspects, "truncated", has_more);
}

void store_list_suspects(struct store *store, int64_t since_ms, store_read_fn *done, void *arg)
{
    query_submit(
        store, NULL,
        &(struct query){.read = read_list, .done = done, .arg = arg, .filter.since_ms = since_ms});
}
