/* Reading a sweep's links: as pages, and as a matrix. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/units.h"
#include "store/sweep_query.h"

#define ENDPOINTS_WHERE "(SELECT endpoint FROM sweep_endpoints WHERE sweep = ?1 AND "

static json_t *figure_to_json(double figure)
{
    return isfinite(figure) ? json_real(figure) : json_null();
}

json_t *store_link_to_json(const struct link_row *row, json_t *from, json_t *to)
{
    // clang-format off
    return json_pack("{sI sO sO sI sb sb so so so so ss ss? ss?}",
        "index", (json_int_t)row->index,
        "from", from,
        "to", to,
        "round", (json_int_t)row->round,
        "retest", row->retest,
        "late", row->late,
        "bits_per_s", figure_to_json(row->bits_per_s),
        "p50_ns", figure_to_json(row->p50_ns),
        "p99_ns", figure_to_json(row->p99_ns),
        "loss_ratio", figure_to_json(row->loss_ratio),
        "verdict", row->verdict,
        "reason", row->reason,
        "test_id", row->test_id[0] ? row->test_id : NULL);
    // clang-format on
}

static bool refuse(const char *name, const char *value, const char *allowed,
                   struct problem *problem)
{
    problem_set(problem, 400, "invalid_parameter", "%s: \"%.100s\" is not allowed; it takes %s.",
                name, value, allowed);
    text_copy(problem->given, sizeof problem->given, value);
    text_copy(problem->allowed, sizeof problem->allowed, allowed);
    return false;
}

static bool is_verdict(const char *text)
{
    return strcasecmp(text, "pass") == 0 || strcasecmp(text, "fail") == 0 ||
           strcasecmp(text, "inconclusive") == 0;
}

bool store_link_filter_set(struct link_filter *filter, const char *name, const char *value,
                           struct problem *problem)
{
    const struct {
        const char *name;
        char *text;
        int64_t *number;
        int64_t least;
        int64_t most; /* or the text's size */
    } parameters[] = {
        {"verdict", filter->verdict, .most = sizeof filter->verdict},
        {"host", filter->host, .most = sizeof filter->host},
        {"from", filter->from, .most = sizeof filter->from},
        {"to", filter->to, .most = sizeof filter->to},
        {"rail", filter->rail, .most = sizeof filter->rail},
        {"to_rail", filter->to_rail, .most = sizeof filter->to_rail},
        {"cursor", NULL, &filter->cursor, 0, UINT32_MAX},
        {"link", NULL, &filter->cursor, 0, UINT32_MAX},
        {"limit", NULL, &filter->limit, 1, STORE_MAX_LINKS},
        {"from_index", NULL, &filter->from_index, 0, INT32_MAX},
        {"to_index", NULL, &filter->to_index, 0, INT32_MAX},
        {"size", NULL, &filter->size, 1, STORE_MAX_MATRIX},
    };
    if (strcmp(name, "verdict") == 0 && !is_verdict(value))
        return refuse(name, value, "pass, fail or inconclusive", problem);
    for (size_t i = 0; i < ARRAY_LENGTH(parameters); i++) {
        char why[UNITS_WHY_BYTES];
        if (strcmp(name, parameters[i].name) != 0)
            continue;
        if (parameters[i].text) {
            text_copy(parameters[i].text, (size_t)parameters[i].most, value);
            return strlen(value) < (size_t)parameters[i].most ||
                   refuse(name, value, "a shorter name", problem);
        }
        if (units_parse_integer(value, UNIT_COUNT, parameters[i].least, parameters[i].most,
                                parameters[i].number, why))
            return true;
        text_format(why, sizeof why, "%" PRId64 " to %" PRId64, parameters[i].least,
                    parameters[i].most);
        return refuse(name, value, why, problem);
    }
    return problem_set(problem, 400, "invalid_parameter", "%.100s: there is no such parameter.",
                       name);
}

static double column_figure(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NAN
                                                           : sqlite3_column_double(row, column);
}

/* Lent by `cache`: a page has far fewer endpoints than links. */
static json_t *endpoint_of(struct sql *sql, int64_t sweep, int64_t endpoint, json_t *cache)
{
    char key[24];
    text_format(key, sizeof key, "%" PRId64, endpoint);
    if (json_object_get(cache, key))
        return json_object_get(cache, key);
    sqlite3_stmt *row = sql_query(
        sql,
        "SELECT host, device, port, rail FROM sweep_endpoints WHERE sweep = ? AND endpoint = ?",
        "ii", sweep, endpoint);
    if (!sql_row(sql, row))
        return NULL;
    int port = sqlite3_column_int(row, 2);
    json_object_set_new(cache, key,
                        json_pack("{ss ss? so ss}", "host", sql_column_text(row, 0), "device",
                                  sql_column_text(row, 1), "port",
                                  port ? json_integer(port) : json_null(), "rail",
                                  sql_column_text(row, 3)));
    return json_object_get(cache, key);
}

static json_t *column_link(struct sql *sql, int64_t sweep, sqlite3_stmt *row, json_t *cache)
{
    struct link_row link = {
        .index = (uint32_t)sqlite3_column_int64(row, 0),
        .round = (uint32_t)sqlite3_column_int64(row, 3),
        .retest = sqlite3_column_int(row, 4),
        .late = sqlite3_column_int(row, 5),
        .verdict = sql_column_text(row, 6),
        .reason = sql_column_text(row, 7),
        .bits_per_s = column_figure(row, 8),
        .p50_ns = column_figure(row, 9),
        .p99_ns = column_figure(row, 10),
        .loss_ratio = column_figure(row, 11),
    };
    text_copy(link.test_id, sizeof link.test_id, sql_column_text(row, 12));
    return store_link_to_json(&link, endpoint_of(sql, sweep, sqlite3_column_int64(row, 1), cache),
                              endpoint_of(sql, sweep, sqlite3_column_int64(row, 2), cache));
}

static json_t *read_page(struct sweep_query *query, struct sql *sql)
{
    const struct link_filter *filter = &query->links;
    int64_t limit = filter->limit ? filter->limit : STORE_DEFAULT_LINKS;
    sqlite3_stmt *row = sql_query(
        sql,
        "SELECT link, sender, receiver, round, retest, late, verdict, reason, bits_per_s, p50_ns,"
        " p99_ns, loss_ratio, test_id FROM sweep_links WHERE sweep = ?1 AND link >= ?2"
        " AND (?3 = '' OR verdict = lower(?3))"
        " AND (?4 = '' OR sender IN " ENDPOINTS_WHERE "host = ?4)"
        "   OR receiver IN " ENDPOINTS_WHERE "host = ?4))"
        " AND (?5 = '' OR sender IN " ENDPOINTS_WHERE "host = ?5))"
        " AND (?6 = '' OR receiver IN " ENDPOINTS_WHERE "host = ?6))"
        " AND (?7 = '' OR sender IN " ENDPOINTS_WHERE "rail = ?7))"
        " AND (?8 = '' OR receiver IN " ENDPOINTS_WHERE "rail = ?8)) ORDER BY link",
        "iissssss", query->sweep, filter->cursor, filter->verdict, filter->host, filter->from,
        filter->to, filter->rail, filter->to_rail);
    json_t *links = json_array();
    json_t *cache = json_object();
    bool more = false;
    for (int64_t count = 0; (more = sql_row(sql, row)) && count < limit; count++)
        json_array_append_new(links, column_link(sql, query->sweep, row, cache));
    json_decref(cache);
    return json_pack("{so so}", "links", links, "next_cursor",
                     more ? json_string(sql_column_text(row, 0)) : json_null());
}

void store_list_links(struct store *store, const char *id, const struct link_filter *filter,
                      store_read_fn *done, void *arg)
{
    sweep_query_submit(
        store, id,
        &(struct sweep_query){.read = read_page, .done = done, .arg = arg, .links = *filter});
}

/* The hosts along one side of a matrix. Their endpoints are `first`, and then every `step`th. */
struct axis {
    json_t *hosts;
    int64_t count;
    int64_t first;
};

struct matrix {
    struct axis rows;
    struct axis columns;
    int64_t step;
    double *figures;
    char *verdicts;
};

static struct axis read_axis(struct sweep_query *query, struct sql *sql, const char *rail,
                             int64_t first_host)
{
    sqlite3_stmt *row = sql_query(sql,
                                  "SELECT host, endpoint FROM sweep_endpoints WHERE sweep = ? AND"
                                  " rail = ? AND host_index >= ? ORDER BY endpoint LIMIT ?",
                                  "isii", query->sweep, rail, first_host,
                                  query->links.size ? query->links.size : STORE_DEFAULT_MATRIX);
    struct axis axis = {.hosts = json_array()};
    for (; sql_row(sql, row); axis.count++) {
        json_array_append_new(axis.hosts, json_string(sql_column_text(row, 0)));
        if (axis.count == 0)
            axis.first = sqlite3_column_int64(row, 1);
    }
    if (axis.count == 0)
        problem_set(&query->missing, 404, "not_found",
                    "The sweep has no rail \"%s\", or no host at index %" PRId64 ".", rail,
                    first_host);
    return axis;
}

/* Of a repeated link, the cell shows a failure if there was one, else the last measurement. */
static void fill_cells(struct sweep_query *query, struct sql *sql, struct matrix *matrix)
{
    sqlite3_stmt *row =
        sql_query(sql,
                  "SELECT (sender - ?3) / ?2 * ?6 + (receiver - ?5) / ?2, verdict,"
                  " coalesce(bits_per_s, p50_ns) FROM sweep_links WHERE sweep = ?1 AND NOT retest"
                  " AND sender BETWEEN ?3 AND ?3 + (?4 - 1) * ?2 AND (sender - ?3) % ?2 = 0"
                  " AND receiver BETWEEN ?5 AND ?5 + (?6 - 1) * ?2 AND (receiver - ?5) % ?2 = 0 "
                  "ORDER BY link",
                  "iiiiii", query->sweep, matrix->step, matrix->rows.first, matrix->rows.count,
                  matrix->columns.first, matrix->columns.count);
    while (sql_row(sql, row)) {
        int64_t cell = sqlite3_column_int64(row, 0);
        const char *verdict = sql_column_text(row, 1);
        char before = matrix->verdicts[cell];
        if (!verdict || before == 'f' || (before == 'p' && *verdict == 'i'))
            continue;
        matrix->verdicts[cell] = *verdict;
        matrix->figures[cell] = column_figure(row, 2);
    }
}

static json_t *cells_to_json(const struct matrix *matrix)
{
    json_t *figures = json_array();
    json_t *verdicts = json_array();
    for (int64_t y = 0; y < matrix->rows.count; y++) {
        int64_t start = y * matrix->columns.count;
        json_t *line = json_array();
        for (int64_t cell = start; cell < start + matrix->columns.count; cell++)
            json_array_append_new(line, matrix->verdicts[cell] == '-'
                                            ? json_null()
                                            : figure_to_json(matrix->figures[cell]));
        json_array_append_new(figures, line);
        json_array_append_new(
            verdicts, json_stringn(matrix->verdicts + start, (size_t)matrix->columns.count));
    }
    return json_pack("{sO sO so so}", "from_hosts", matrix->rows.hosts, "to_hosts",
                     matrix->columns.hosts, "figures", figures, "verdicts", verdicts);
}

static json_t *read_cells(struct sweep_query *query, struct sql *sql, struct matrix *matrix)
{
    size_t cells = (size_t)(matrix->rows.count * matrix->columns.count);
    json_t *json = NULL;
    if (cells == 0 || matrix->step == 0)
        return NULL;
    matrix->figures = calloc(cells, sizeof *matrix->figures);
    matrix->verdicts = malloc(cells);
    if (matrix->figures && matrix->verdicts) {
        memset(matrix->verdicts, '-', cells);
        fill_cells(query, sql, matrix);
        json = cells_to_json(matrix);
    }
    free(matrix->figures);
    free(matrix->verdicts);
    return json;
}

static json_t *read_matrix(struct sweep_query *query, struct sql *sql)
{
    struct link_filter *filter = &query->links;
    sqlite3_stmt *first =
        sql_query(sql, "SELECT rail FROM sweep_endpoints WHERE sweep = ? AND endpoint = 0", "i",
                  query->sweep);
    if (!filter->rail[0] && sql_row(sql, first))
        text_copy(filter->rail, sizeof filter->rail, sql_column_text(first, 0));
    const char *to_rail = filter->to_rail[0] ? filter->to_rail : filter->rail;
    struct matrix matrix = {
        .rows = read_axis(query, sql, filter->rail, filter->from_index),
        .columns = read_axis(query, sql, to_rail, filter->to_index),
        .step = sql_integer(
            sql, 0, "SELECT count(*) FROM sweep_endpoints WHERE sweep = ? AND host_index = 0", "i",
            query->sweep),
    };
    json_t *json = read_cells(query, sql, &matrix);
    json_object_update_new(json, json_pack("{ss ss}", "rail", filter->rail, "to_rail", to_rail));
    json_decref(matrix.rows.hosts);
    json_decref(matrix.columns.hosts);
    return json;
}

void store_get_matrix(struct store *store, const char *id, const struct link_filter *filter,
                      store_read_fn *done, void *arg)
{
    sweep_query_submit(
        store, id,
        &(struct sweep_query){.read = read_matrix, .done = done, .arg = arg, .links = *filter});
}

static json_t *read_unpassed(struct sweep_query *query, struct sql *sql)
{
    sqlite3_stmt *row =
        sql_query(sql,
                  "SELECT DISTINCT CASE WHEN reverse THEN receiver ELSE sender END,"
                  " CASE WHEN reverse THEN sender ELSE receiver END"
                  " FROM sweep_links WHERE sweep = ? AND NOT retest AND verdict != 'pass' LIMIT ?",
                  "ii", query->sweep, query->links.limit);
    json_t *ends = json_array();
    while (sql_row(sql, row))
        for (int end = 0; end < 2; end++)
            if (json_array_append_new(ends, json_integer(sqlite3_column_int64(row, end))) != 0)
                sql_fail(sql, SQLITE_NOMEM);
    return ends;
}

void store_get_unpassed(struct store *store, const char *id, int64_t limit, store_read_fn *done,
                        void *arg)
{
    sweep_query_submit(store, id,
                       &(struct sweep_query){
                           .read = read_unpassed, .done = done, .arg = arg, .links.limit = limit});
}
