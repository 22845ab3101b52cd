/* Writing sweeps and their links. */
#include <stdlib.h>

#include "base/clock.h"
#include "store/internal.h"

int64_t sweep_key(struct sql *sql, const char *id)
{
    return sql_integer(sql, 0, "SELECT position FROM sweeps WHERE id = ?", "s", id);
}

int64_t sweep_link_end(struct sql *sql, int64_t sweep)
{
    return sql_integer(
        sql, 0,
        "SELECT 1 + max(coalesce((SELECT max(link) FROM sweep_links WHERE sweep = ?1), -1),"
        " coalesce((SELECT max(first_link) FROM sweep_cells WHERE sweep = ?1), -1))",
        "i", sweep);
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
    static const char *const bulk[] = {"hosts",    "rails",    "suspects", "checks",
                                       "warnings", "links",    "plan",     "next_cursor",
                                       "asked",    "topology", NULL};
    static const char *const summary_bulk[] = {"rails",          "incast",   "congestion",
                                               "leaves",         "coverage", "collectives",
                                               "loaded_latency", NULL};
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
    int64_t position =
        sql_integer(sql, 0, POSITION_IN("sweeps"), "si", id, now_ms * POSITIONS_PER_MS);

    json_t *summary = summarise(document);
    sql_run(sql, PUT_INTO("sweeps"), "isijj", position, id,
            document_is_finished(document) ? now_ms : 0, summary, document);
    json_decref(summary);

    const char *topology = NULL;
    if (json_unpack(document, "{s{s{ss}}}", "request", "topology", "sha256", &topology) == 0)
        sql_run(sql, "REPLACE INTO sweep_topologies VALUES (?, ?)", "is", position, topology);
}

void topologies_write(struct sql *sql, json_t *files)
{
    const char *id = json_string_value(json_object_get(files, "id"));
    if (!sql_integer(sql, 0, "SELECT count(*) FROM topologies WHERE id = ?", "s", id))
        sql_run(sql, "INSERT INTO topologies VALUES (?, ?)", "sj", id, files);
}

void sweep_interrupt_document(json_t *document)
{
    if (document_is_finished(document))
        return;
    document_interrupt(document);
    json_object_update_new(json_object_get(document, "error"),
                           json_pack("{ss ss}", "detail",
                                     "The daemon stopped before the sweep had ended.", "hint",
                                     "Give its id as resume, which runs what is missing."));
}

static void write_endpoints(struct sql *sql, int64_t sweep, const struct link_batch *batch)
{
    size_t index = 0;
    json_t *endpoint = NULL;
    json_array_foreach (batch->endpoints, index, endpoint)
        sql_run(sql, "REPLACE INTO sweep_endpoints VALUES (?, ?, ?, ?, ?, nullif(?, 0), ?, ?)",
                "iiississ", sweep, (int64_t)index, (int64_t)(index / batch->rail_count),
                json_string_value(json_object_get(endpoint, "host")),
                json_string_value(json_object_get(endpoint, "device")),
                (int64_t)json_integer_value(json_object_get(endpoint, "port")),
                json_string_value(json_object_get(endpoint, "rail")),
                json_string_value(json_object_get(endpoint, "switch")));
}

static void write_row(struct sql *sql, int64_t sweep, const struct link_row *row)
{
    static const struct link_rises unread = {false, -1, -1, -1};
    const struct link_rises *from = row->rises[0].counted ? &row->rises[0] : &unread;
    const struct link_rises *to = row->rises[1].counted ? &row->rises[1] : &unread;
    sql_run(sql,
            "REPLACE INTO sweep_links VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
            "nullif(?, -1), ?, ?, ?, nullif(?, -1), nullif(?, -1), nullif(?, -1), nullif(?, -1), "
            "nullif(?, -1), nullif(?, -1), nullif(?, 0), nullif(?, 0), nullif(?, 0))",
            "iiiiiiiissddddsiiiiiiiiiiiddd", sweep, (int64_t)row->index, (int64_t)row->ends[0],
            (int64_t)row->ends[1], (int64_t)row->round, (int64_t)row->retest, (int64_t)row->reverse,
            (int64_t)row->late, row->verdict, row->reason, row->bits_per_s, row->p50_ns,
            row->p99_ns, row->loss_ratio, row->test_id[0] ? row->test_id : NULL,
            (int64_t)row->flags,
            row->has_labels ? (int64_t)row->first_label * LINK_LABELS_RADIX + row->label_count : -1,
            (int64_t)row->failed_labels, row->measured_ms, row->link_bits_per_s, from->loss,
            from->damage, from->flaps, to->loss, to->damage, to->flaps, row->idle_p50_ns,
            row->idle_p99_ns, row->load_bits_per_s);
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
