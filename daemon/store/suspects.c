#include "store/suspects.h"

#include <sys/param.h>

#include "base/units.h"
#include "base/wire_values.h"
#include "store/query.h"

/* They take at most a tenth of the history. */
#define MOST_SUSPECTS 10000
#define BYTES_FOR_EACH (10 * 1500)

void suspects_write(struct sql *sql, json_t *document)
{
    int64_t ended_ms = 0;
    units_parse_time(wire_text(document, "until"), &ended_ms);
    sql_run(sql,
            "INSERT INTO suspects (id, ended_ms, document) VALUES (?1, nullif(?2, 0), ?3)"
            " ON CONFLICT (id) DO UPDATE SET ended_ms = nullif(?2, 0), document = ?3"
            " WHERE ended_ms IS NULL",
            "sij", wire_text(document, "id"), ended_ms, document);
}

void suspect_interrupt_document(json_t *document)
{
    if (json_is_null(json_object_get(document, "until")))
        json_object_update_new(
            document,
            json_pack("{ss ss}", "until", wire_text(document, "last_seen"), "ended", "unknown"));
}

void suspects_expire(struct sql *sql, int64_t oldest_kept_ms, int64_t max_bytes)
{
    sql_run(sql, "DELETE FROM suspects WHERE ended_ms < ?", "i", oldest_kept_ms);
    sql_run(sql,
            "DELETE FROM suspects WHERE position <= (SELECT max(position) FROM suspects) - ?"
            " AND +ended_ms IS NOT NULL",
            "i", MIN(max_bytes / BYTES_FOR_EACH, (int64_t)MOST_SUSPECTS));
}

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
