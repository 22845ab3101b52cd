/* Idempotency keys, which outlast a restart. */
#include "base/clock.h"
#include "store/internal.h"

void keys_write(struct sql *sql, json_t *key)
{
    sql_run(sql, "INSERT INTO idempotency_keys VALUES (?, ?)", "ij", clock_wall_ms(), key);
    sql_run(sql,
            "DELETE FROM idempotency_keys WHERE rowid <= last_insert_rowid() - ?"
            " OR rowid IN (SELECT rowid FROM (SELECT rowid, created_ms FROM idempotency_keys"
            "   ORDER BY rowid LIMIT 2) WHERE created_ms < ?)",
            "ii", (int64_t)STORE_MAX_KEYS, clock_wall_ms() - STORE_KEY_AGE_S * INT64_C(1000));
}

json_t *keys_read(struct sql *sql)
{
    json_t *keys = json_array();
    sqlite3_stmt *row = sql_query(sql,
                                  "SELECT max(?1 - created_ms, 0), document FROM idempotency_keys"
                                  " WHERE ?1 - created_ms < ?2 ORDER BY rowid",
                                  "ii", clock_wall_ms(), STORE_KEY_AGE_S * INT64_C(1000));
    while (sql_row(sql, row))
        json_array_append_new(keys, json_pack("[Io]", (json_int_t)sqlite3_column_int64(row, 0),
                                              sql_column_json(sql, row, 1)));
    return keys;
}
