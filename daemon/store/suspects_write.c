/* Writing the mesh's suspects, and deleting the old ones. */
#include <sys/param.h>

#include "base/units.h"
#include "base/wire_values.h"
#include "store/internal.h"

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
