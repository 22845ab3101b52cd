/* Writing acceptances, and deleting the old ones. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/wire_values.h"
#include "store/query.h"

#define INTERRUPTED "The daemon stopped before the acceptance had ended."

static json_t *summarise(const json_t *document)
{
    json_t *summary = document_pick(document, NAMES("id", "state", "verdict", "coordinator",
                                                    "created_at", "started_at", "ended_at", "error",
                                                    "labels", "progress", "summary"));
    json_object_set_new(summary, "request",
                        document_pick(json_object_get(document, "request"),
                                      NAMES("hosts", "burn_in_s", "dry_run")));
    return summary;
}

void acceptances_write(struct sql *sql, json_t *document)
{
    const char *id = wire_text(document, "id");
    int64_t now_ms = clock_wall_ms();
    int64_t position =
        sql_integer(sql, 0, POSITION_IN("acceptances"), "si", id, now_ms * POSITIONS_PER_MS);
    json_t *summary = summarise(document);
    sql_run(sql, PUT_INTO("acceptances"), "isijj", position, id,
            document_is_finished(document) ? now_ms : 0, summary, document);
    json_decref(summary);
    size_t index = 0;
    const json_t *host = NULL;
    json_array_foreach (json_object_get(document, "hosts"), index, host)
        sql_run(sql, "INSERT OR IGNORE INTO acceptance_hosts VALUES (?, ?)", "is", position,
                wire_text(host, "host"));
}

void acceptance_interrupt_document(json_t *document)
{
    if (document_is_finished(document))
        return;
    document_interrupt(document);
    json_object_update_new(json_object_get(document, "error"),
                           json_pack("{ss ss}", "detail", INTERRUPTED, "hint", "Start it again."));
    json_object_set_new(json_object_get(document, "summary"), "detail", json_string(INTERRUPTED));
    json_object_update_new(json_object_get(document, "progress"),
                           json_pack("{sn sn}", "stage", "remaining_s"));
    size_t index = 0;
    json_t *stage = NULL;
    json_array_foreach (json_object_get(document, "stages"), index, stage)
        if (strcmp(wire_text(stage, "state"), "running") == 0)
            json_object_update_new(
                stage, json_pack("{ss ss}", "state", "failed", "verdict", "inconclusive"));
}

bool acceptances_expire(struct sql *sql, int64_t oldest_kept_ms)
{
    return sql_run(sql,
                   "DELETE FROM acceptances WHERE position = (SELECT position FROM acceptances"
                   " WHERE ended_ms < ? LIMIT 1)",
                   "i", oldest_kept_ms) &&
           sqlite3_changes(sql->db) > 0;
}

bool acceptances_evict(struct sql *sql, int64_t most_bytes, int64_t held_from_ms, char *news,
                       size_t size)
{
    if (sql_integer(sql, 0, "SELECT sum(characters) FROM acceptance_sizes", "") <= most_bytes)
        return false;
    sqlite3_stmt *row =
        sql_query(sql,
                  "SELECT position, id FROM acceptances WHERE ended_ms <= ? AND ended_ms <"
                  " (SELECT max(ended_ms) FROM acceptances) ORDER BY ended_ms LIMIT 1",
                  "i", held_from_ms);
    if (!sql_row(sql, row))
        return false;
    int64_t position = sqlite3_column_int64(row, 0);
    text_format(news, size, "it removed the acceptance %s", sql_column_text(row, 1));
    sqlite3_reset(row);
    return sql_run(sql, "DELETE FROM acceptances WHERE position = ?", "i", position);
}
