/* Reading a sweep's links back as structs, for a sweep that resumes it. */
#include <stdlib.h>

#include "store/cells.h"
#include "store/query.h"

/* Cursors from this value on point into the cells, and not the rows. */
#define CELLS_CURSOR (INT64_C(1) << 32)

struct page {
    size_t count;
    struct link_row rows[SQL_SLICE_ROWS];
};

/* A copy that lasts as long as `cache`. */
static const char *keep_text(struct sql *sql, json_t *cache, const char *text)
{
    if (text && !json_object_get(cache, text) &&
        json_object_set_new(cache, text, json_string(text)) != 0)
        sql_fail(sql, SQLITE_NOMEM);
    return text ? json_string_value(json_object_get(cache, text)) : NULL;
}

static void add_rows(struct query *query, struct sql *sql, struct page *page, int64_t first)
{
    sqlite3_stmt *row = sql_query(sql,
                                  "SELECT " LINK_COLUMNS " FROM sweep_links WHERE sweep = ?"
                                  " AND link >= ? AND link < ? AND NOT retest ORDER BY link",
                                  "iii", query->sweep, first, first + SQL_SLICE_ROWS);
    while (page->count < SQL_SLICE_ROWS && sql_row(sql, row)) {
        struct link_row *link = &page->rows[page->count++];
        *link = link_from_columns(row);
        link->verdict = keep_text(sql, query->cache, link->verdict);
        link->reason = keep_text(sql, query->cache, link->reason);
    }
}

static void add_cells(struct query *query, struct sql *sql, struct page *page, int64_t first)
{
    size_t count = 0;
    const char *cells = sweep_cells_from(sql, query->sweep, first, &count);
    for (; page->count < count; page->count++) {
        struct cell cell = cell_unpack(cells + page->count * CELL_BYTES);
        page->rows[page->count] = (struct link_row){.ends = {cell.sender, cell.receiver},
                                                    .verdict = "pass",
                                                    .bits_per_s = cell.figure,
                                                    .p50_ns = cell.figure,
                                                    .p99_ns = NAN,
                                                    .loss_ratio = NAN};
    }
}

static json_t *read_rows(struct query *query, struct sql *sql)
{
    struct page *page = query->state ? query->state : malloc(sizeof *page);
    query->state = page;
    if (!page)
        return NULL;
    bool in_cells = query->links.cursor >= CELLS_CURSOR;
    int64_t first = query->links.cursor % CELLS_CURSOR;
    page->count = 0;
    (in_cells ? add_cells : add_rows)(query, sql, page, first);
    if (first + SQL_SLICE_ROWS < sweep_link_end(sql, query->sweep))
        query->next_link = query->links.cursor + SQL_SLICE_ROWS;
    else if (!in_cells && query->dropped & DROPPED_PASSED_LINKS)
        query->next_link = CELLS_CURSOR;
    return json_null();
}

static void deliver_rows(struct query *query, const struct problem *failure)
{
    const struct page *page = failure ? NULL : query->state;
    query->rows_done(page ? page->rows : NULL, page ? page->count : 0, page ? query->next_link : 0,
                     failure, query->arg);
}

void store_read_rows(struct store *store, const char *id, int64_t cursor, store_rows_fn *done,
                     void *arg)
{
    query_submit(store, id,
                 &(struct query){.read = read_rows,
                                 .reads = READS_LINKS,
                                 .deliver = deliver_rows,
                                 .rows_done = done,
                                 .arg = arg,
                                 .links.cursor = cursor});
}
