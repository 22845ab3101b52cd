/* Reading a square of one rail's links, from their rows and from the cells of dropped ones. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "base/wire_values.h"
#include "store/cells.h"
#include "store/query.h"

/* The hosts along one side. A host's endpoint on the rail is its index times `step`, plus `rail`.
 */
struct axis {
    int64_t count;
    int64_t step;
    int64_t rail;
    uint16_t places[HOSTLIST_MAX_HOSTS]; /* by host index, from 1; 0 for one that is not on it */
};

struct matrix {
    struct axis rows;
    struct axis columns;
    int64_t rows_done; /* as JSON */
    char *verdicts;    /* after the figures */
    double figures[];
};

/* Leaves come in the order of their first hosts, and hosts with no known leaf last. */
static void read_axis(struct query *query, struct sql *sql, const char *rail, int64_t first_host,
                      struct axis *axis, json_t *hosts, json_t *leaves)
{
    sqlite3_stmt *row = sql_query(
        sql,
        "SELECT host, leaf, host_index, endpoint FROM sweep_endpoints WHERE sweep = ?1 AND rail = "
        "?2"
        " ORDER BY ?3 * (leaf IS NULL), ?3 * min(host_index) OVER (PARTITION BY leaf), host_index"
        " LIMIT ?4 OFFSET ?5",
        "isiii", query->sweep, rail, (int64_t)(strcmp(query->links.order, "leaf") == 0),
        query->links.size ? query->links.size : STORE_DEFAULT_MATRIX, first_host);
    while (sql_row(sql, row)) {
        int64_t host = sqlite3_column_int64(row, 2);
        if (host < 0 || host >= HOSTLIST_MAX_HOSTS)
            continue;
        json_array_append_new(hosts, json_string(sql_column_text(row, 0)));
        json_array_append_new(leaves, json_pack("s?", sql_column_text(row, 1)));
        axis->rail = sqlite3_column_int64(row, 3) - host * axis->step;
        axis->places[host] = (uint16_t)++axis->count;
    }
    if (axis->count == 0)
        problem_set(&query->missing, 404, "not_found",
                    "The sweep has no rail \"%s\", or no host at index %" PRId64 ".", rail,
                    first_host);
}

/* Gives the reply without its cells, and leaves a blank matrix in `state`. */
static json_t *lay_out(struct query *query, struct sql *sql)
{
    struct link_filter *filter = &query->links;
    sqlite3_stmt *first =
        sql_query(sql, "SELECT rail FROM sweep_endpoints WHERE sweep = ? AND endpoint = 0", "i",
                  query->sweep);
    if (!filter->rail[0] && sql_row(sql, first))
        text_copy(filter->rail, sizeof filter->rail, sql_column_text(first, 0));
    const char *to_rail = filter->to_rail[0] ? filter->to_rail : filter->rail;
    json_t *json =
        json_pack("{ss ss s[] s[] s[] s[] s[] s[]}", "rail", filter->rail, "to_rail", to_rail,
                  "from_hosts", "to_hosts", "from_leaves", "to_leaves", "figures", "verdicts");
    int64_t step = sql_integer(
        sql, 0, "SELECT count(*) FROM sweep_endpoints WHERE sweep = ? AND host_index = 0", "i",
        query->sweep);
    struct matrix shape = {.rows.step = step, .columns.step = step};
    read_axis(query, sql, filter->rail, filter->from_index, &shape.rows,
              json_object_get(json, "from_hosts"), json_object_get(json, "from_leaves"));
    read_axis(query, sql, to_rail, filter->to_index, &shape.columns,
              json_object_get(json, "to_hosts"), json_object_get(json, "to_leaves"));
    size_t cells = (size_t)(shape.rows.count * shape.columns.count);
    struct matrix *matrix =
        cells && step ? malloc(sizeof *matrix + cells * (sizeof(double) + 1)) : NULL;
    free(query->state);
    query->state = matrix;
    if (!matrix) {
        json_decref(json);
        return NULL;
    }
    *matrix = shape;
    matrix->verdicts = (char *)(matrix->figures + cells);
    memset(matrix->verdicts, '-', cells);
    return json;
}

/* Negative when the endpoint is not on the axis. */
static int64_t place_on(const struct axis *axis, int64_t endpoint)
{
    int64_t host = endpoint / axis->step;
    return endpoint % axis->step == axis->rail && host < HOSTLIST_MAX_HOSTS ? axis->places[host] - 1
                                                                            : -1;
}

/* Of a repeated link, the cell shows a failure if there was one, else the last measurement. */
static void fill(struct matrix *matrix, struct cell cell, char verdict)
{
    int64_t y = place_on(&matrix->rows, cell.sender);
    int64_t x = place_on(&matrix->columns, cell.receiver);
    if (x < 0 || y < 0)
        return;
    int64_t at = y * matrix->columns.count + x;
    if (matrix->verdicts[at] == 'f' || (matrix->verdicts[at] == 'p' && verdict == 'i'))
        return;
    matrix->verdicts[at] = verdict;
    matrix->figures[at] = cell.figure;
}

static void fill_slice(struct query *query, struct sql *sql, struct matrix *matrix)
{
    int64_t first = query->next_link;
    int64_t end = query_advance(query, sql);
    size_t count = 0;
    const char *cells = sweep_cells_from(sql, query->sweep, first, &count);
    for (size_t i = 0; i < count; i++)
        fill(matrix, cell_unpack(cells + i * CELL_BYTES), 'p');
    sqlite3_stmt *row =
        sql_query(sql,
                  "SELECT sender, receiver, coalesce(bits_per_s, p50_ns), verdict"
                  " FROM sweep_links WHERE sweep = ?1 AND link >= ?2 AND link < ?3"
                  " AND (sender - ?4) % ?5 = 0 AND NOT retest AND verdict != '' ORDER BY link",
                  "iiiii", query->sweep, first, end, matrix->rows.rail, matrix->rows.step);
    while (sql_row(sql, row) && sql_column_text(row, 3))
        fill(matrix,
             (struct cell){(uint32_t)sqlite3_column_int(row, 0),
                           (uint32_t)sqlite3_column_int(row, 1), sql_column_figure(row, 2)},
             *sql_column_text(row, 3));
}

/* Where links are no longer kept, an empty cell may have had one. */
static void add_row(const struct query *query, struct matrix *matrix, json_t *json)
{
    int64_t start = matrix->rows_done++ * matrix->columns.count;
    json_t *figures = json_array();
    for (int64_t at = start; at < start + matrix->columns.count; at++) {
        bool empty = matrix->verdicts[at] == '-';
        json_array_append_new(figures, wire_real(empty ? NAN : matrix->figures[at]));
        if (empty && query->dropped & (DROPPED_MAP | DROPPED_UNPASSED_LINKS))
            matrix->verdicts[at] = 'd';
    }
    json_array_append_new(json_object_get(json, "figures"), figures);
    json_array_append_new(json_object_get(json, "verdicts"),
                          json_stringn(matrix->verdicts + start, (size_t)matrix->columns.count));
}

static json_t *read_matrix(struct query *query, struct sql *sql)
{
    json_t *json = query->json ? json_incref(query->json) : lay_out(query, sql);
    struct matrix *matrix = query->state;
    if (!json)
        return NULL;
    if (matrix->rows_done == 0)
        fill_slice(query, sql, matrix);
    if (query->job.unfinished)
        return json;
    for (int64_t cells = 0; cells < SQL_SLICE_ROWS && matrix->rows_done < matrix->rows.count;
         cells += matrix->columns.count)
        add_row(query, matrix, json);
    query->job.unfinished = matrix->rows_done < matrix->rows.count;
    dropped_describe(json, query->dropped);
    return json;
}

void store_get_matrix(struct store *store, const char *id, const struct link_filter *filter,
                      store_read_fn *done, void *arg)
{
    query_submit(
        store, id,
        &(struct query){
            .read = read_matrix, .reads = READS_LINKS, .done = done, .arg = arg, .links = *filter});
}
