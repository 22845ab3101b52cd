#include "store/sweep_trim.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/wire_values.h"
#include "store/cells.h"
#include "store/query.h"

#define WARNING_CODE "links_dropped"
#define IN_SLICE " WHERE sweep = ?1 AND link >= ?2 AND link < ?3"
#define PASSED " AND verdict = 'pass' AND NOT retest"

static const struct {
    const char *name;
    const char *words;
} stages[] = {
    [TRIM_PASSED_LINKS] = {"passed_links", "the rows of the links that passed"},
    [TRIM_MAP] = {"map", "those links' cells in the maps"},
    [TRIM_ALL_LINKS] = {"unpassed_links", "the rows of the links that did not pass"},
};

void dropped_describe(json_t *object, int64_t dropped)
{
    json_t *names = dropped ? json_array() : NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(stages); i++)
        if (dropped >> i & 1)
            json_array_append_new(names, json_string(stages[i].name));
    if (names)
        json_object_set_new(object, "dropped", names);
}

static void remove_where(json_t *array, bool (*goes)(const json_t *item, int64_t dropped),
                         int64_t dropped)
{
    for (size_t i = json_array_size(array); i-- > 0;)
        if (goes(json_array_get(array, i), dropped))
            json_array_remove(array, i);
}

static bool link_goes(const json_t *link, int64_t dropped)
{
    return (dropped & DROPPED_UNPASSED_LINKS) || (strcmp(wire_text(link, "verdict"), "pass") == 0 &&
                                                  !json_is_true(json_object_get(link, "retest")));
}

static bool warning_goes(const json_t *warning, int64_t dropped)
{
    (void)dropped;
    return strcmp(wire_text(warning, "code"), WARNING_CODE) == 0;
}

/* The document has the first page of links, which must agree with the rest. */
static void tell_document(struct sql *sql, int64_t sweep, int64_t dropped, char *news, size_t size)
{
    char what[256] = "";
    for (size_t i = 0; i < ARRAY_LENGTH(stages); i++)
        if (dropped >> i & 1)
            text_append(what, sizeof what, "%s%s", *what ? ", and " : "", stages[i].words);
    sqlite3_stmt *row =
        sql_query(sql, "SELECT document FROM sweeps WHERE position = ?", "i", sweep);
    json_t *document = sql_row(sql, row) ? sql_column_json(sql, row, 0) : NULL;
    sqlite3_reset(row);
    json_t *warnings = json_object_get(document, "warnings");
    remove_where(json_object_get(document, "links"), link_goes, dropped);
    remove_where(warnings, warning_goes, dropped);
    json_array_append_new(
        warnings, json_pack("{ss so}", "code", WARNING_CODE, "detail",
                            json_sprintf("To stay within its limits, the history dropped %s. The "
                                         "summary and the suspects still count every link.",
                                         what)));
    dropped_describe(document, dropped);
    sql_run(sql, "UPDATE sweeps SET document = ? WHERE position = ?", "ji", document, sweep);
    text_format(news, size, "of sweep %s, it dropped %s", wire_text(document, "id"), what);
    json_decref(document);
}

struct slice {
    int64_t sweep;
    int64_t first;
    int64_t end;
    int64_t links; /* how many fewer it has now */
    int64_t cells;
};

static int64_t changes(struct sql *sql)
{
    return sql_failed(sql) ? 0 : sqlite3_changes(sql->db);
}

static void pack_passed_links(struct sql *sql, struct slice *slice)
{
    uint64_t *cells = malloc(SQL_SLICE_ROWS * sizeof *cells);
    if (!cells) {
        sql_fail(sql, SQLITE_NOMEM);
        return;
    }
    size_t count = 0;
    sqlite3_stmt *row = sql_query(
        sql,
        "SELECT sender, receiver, coalesce(bits_per_s, p50_ns) FROM sweep_links" IN_SLICE PASSED,
        "iii", slice->sweep, slice->first, slice->end);
    while (count < SQL_SLICE_ROWS && sql_row(sql, row))
        cells[count++] = cell_pack((struct cell){(uint32_t)sqlite3_column_int(row, 0),
                                                 (uint32_t)sqlite3_column_int(row, 1),
                                                 sql_column_figure(row, 2)});
    sqlite3_reset(row);
    /* First, so that the cells go into the pages that it frees. */
    sql_run(sql, "DELETE FROM sweep_links" IN_SLICE PASSED, "iii", slice->sweep, slice->first,
            slice->end);
    if (count)
        sql_run(sql, "INSERT INTO sweep_cells VALUES (?, ?, ?)", "iib", slice->sweep, slice->first,
                &(struct iovec){cells, count * CELL_BYTES});
    free(cells);
    slice->links = (int64_t)count;
    slice->cells = -(int64_t)count;
}

static void drop_cells(struct sql *sql, struct slice *slice)
{
#define CELLS_IN_SLICE " FROM sweep_cells WHERE sweep = ? AND first_link < ?"
    slice->cells = sql_integer(sql, 0, "SELECT sum(length(cells))" CELLS_IN_SLICE, "ii",
                               slice->sweep, slice->end) /
                   CELL_BYTES;
    sql_run(sql, "DELETE" CELLS_IN_SLICE, "ii", slice->sweep, slice->end);
}

static void drop_links(struct sql *sql, struct slice *slice)
{
    sql_run(sql, "DELETE FROM sweep_links" IN_SLICE, "iii", slice->sweep, slice->first, slice->end);
    slice->links = changes(sql);
}

static void remove_sweep(struct sql *sql, int64_t sweep, char *news, size_t size)
{
    sqlite3_stmt *row = sql_query(sql, "SELECT id FROM sweeps WHERE position = ?", "i", sweep);
    if (sql_row(sql, row))
        text_format(news, size, "it removed sweep %s", sql_column_text(row, 0));
    sqlite3_reset(row);
    sql_run(sql, "DELETE FROM sweeps WHERE position = ?", "i", sweep);
    sql_run(sql, "DELETE FROM sweep_reads WHERE sweep = ?", "i", sweep);
}

void sweep_trim(struct sql *sql, int64_t sweep, struct store_tally *gone, char *news, size_t size)
{
    static void (*const steps[])(struct sql *, struct slice *) = {
        [TRIM_PASSED_LINKS] = pack_passed_links,
        [TRIM_MAP] = drop_cells,
        [TRIM_ALL_LINKS] = drop_links,
    };
    sqlite3_stmt *row = sql_query(
        sql, "SELECT stage, next_link, dropped FROM sweep_sizes WHERE sweep = ?", "i", sweep);
    if (!sql_row(sql, row))
        return;
    uint64_t stage = (uint64_t)sqlite3_column_int64(row, 0);
    struct slice slice = {.sweep = sweep, .first = sqlite3_column_int64(row, 1)};
    int64_t dropped = sqlite3_column_int64(row, 2);
    sqlite3_reset(row);
    if (stage >= TRIM_SWEEP) {
        remove_sweep(sql, sweep, news, size);
        gone->sweeps++;
        return;
    }

    slice.end = slice.first + SQL_SLICE_ROWS;
    steps[stage](sql, &slice);
    gone->links += slice.links;
    if ((slice.links || slice.cells) && !(dropped >> stage & 1)) {
        dropped |= 1 << stage;
        tell_document(sql, sweep, dropped, news, size);
    }
    bool through = slice.end >= sweep_link_end(sql, sweep);
    sql_run(sql,
            "UPDATE sweep_sizes SET links = links - ?, cells = cells - ?, stage = stage + ?,"
            " next_link = ?, dropped = ? WHERE sweep = ?",
            "iiiiii", slice.links, slice.cells, (int64_t)through, through ? 0 : slice.end, dropped,
            sweep);
}
