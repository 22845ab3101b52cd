/* Writing a sweep's links. */
#include <stdlib.h>

#include "store/sweep_query.h"

static void write_endpoints(struct sql *sql, int64_t sweep, const struct link_batch *batch)
{
    size_t index = 0;
    json_t *endpoint = NULL;
    json_array_foreach (batch->endpoints, index, endpoint)
        sql_run(sql, "REPLACE INTO sweep_endpoints VALUES (?, ?, ?, ?, ?, nullif(?, 0), ?)",
                "iiissis", sweep, (int64_t)index, (int64_t)(index / batch->rail_count),
                json_string_value(json_object_get(endpoint, "host")),
                json_string_value(json_object_get(endpoint, "device")),
                (int64_t)json_integer_value(json_object_get(endpoint, "port")),
                json_string_value(json_object_get(endpoint, "rail")));
}

static void write_row(struct sql *sql, int64_t sweep, const struct link_row *row)
{
    sql_run(sql, "REPLACE INTO sweep_links VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            "iiiiiiiissddddsi", sweep, (int64_t)row->index, (int64_t)row->ends[0],
            (int64_t)row->ends[1], (int64_t)row->round, (int64_t)row->retest, (int64_t)row->reverse,
            (int64_t)row->late, row->verdict, row->reason, row->bits_per_s, row->p50_ns,
            row->p99_ns, row->loss_ratio, row->test_id[0] ? row->test_id : NULL,
            (int64_t)row->flags);
}

bool links_write(struct sql *sql, const char *id, const struct link_batch *batch)
{
    int64_t sweep = sweep_key(sql, id);
    if (!sweep)
        return false;
    write_endpoints(sql, sweep, batch);
    for (size_t i = 0; i < batch->row_count; i++)
        write_row(sql, sweep, &batch->rows[i]);
    for (size_t i = 0; i < batch->revision_count; i++)
        sql_run(sql, "UPDATE sweep_links SET verdict = ?, reason = ? WHERE sweep = ? AND link = ?",
                "ssii", batch->revisions[i].verdict, batch->revisions[i].reason, sweep,
                (int64_t)batch->revisions[i].index);
    sql_run(sql, "UPDATE sweep_sizes SET links = links + ? WHERE sweep = ?", "ii",
            (int64_t)batch->row_count, sweep);
    return true;
}

void links_free(struct link_batch *batch)
{
    json_decref(batch->endpoints);
    free(batch->rows);
    free(batch->revisions);
}
