/* Reading a sweep's links: as pages, and those that did not pass. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire_values.h"
#include "store/query.h"

/* Making JSON of a row costs far more than passing over it. */
#define LINKS_PER_SLICE 1000

#define ENDPOINTS_WHERE "(SELECT endpoint FROM sweep_endpoints WHERE sweep = ?1 AND "

/* `chosen` has a bit for each of the link's labels that is wanted. NULL when they are not known. */
static json_t *list_labels(const struct link_row *row, const json_t *own, uint64_t chosen)
{
    if (!row->has_labels)
        return NULL;
    json_t *labels = json_array();
    size_t count = json_is_integer(own) ? 1 : json_array_size(own);
    for (size_t i = 0; i < (row->label_count ? row->label_count : count) && i < 64; i++) {
        json_int_t label = json_integer_value(json_is_array(own) ? json_array_get(own, i) : own);
        if (chosen >> i & 1)
            json_array_append_new(
                labels, json_integer(row->label_count ? row->first_label + (json_int_t)i : label));
    }
    return labels;
}

/* NULL when they were not read. */
static json_t *describe_rises(const struct link_rises *rises)
{
    if (!rises->counted)
        return NULL;
    return json_pack("{sI sI sI}", "loss", (json_int_t)rises->loss, "damage",
                     (json_int_t)rises->damage, "flaps", (json_int_t)rises->flaps);
}

json_t *store_link_to_json(const struct link_row *row, json_t *from, json_t *to,
                           const json_t *own_labels)
{
    char measured[CLOCK_TEXT_BYTES];
    clock_format(row->measured_ms, measured);
    // clang-format off
    return json_pack("{sI sO sO sI sb sb so so so so so* so* so* so* so* ss ss? ss? ss* so* so* so*}",
        "index", (json_int_t)row->index,
        "from", from,
        "to", to,
        "round", (json_int_t)row->round,
        "retest", row->retest,
        "late", row->late,
        "bits_per_s", wire_real(row->bits_per_s),
        "p50_ns", wire_real(row->p50_ns),
        "p99_ns", wire_real(row->p99_ns),
        "loss_ratio", wire_real(row->loss_ratio),
        "idle_p50_ns", row->idle_p50_ns > 0 ? json_real(row->idle_p50_ns) : NULL,
        "idle_p99_ns", row->idle_p99_ns > 0 ? json_real(row->idle_p99_ns) : NULL,
        "load_bits_per_s", row->load_bits_per_s > 0 ? json_real(row->load_bits_per_s) : NULL,
        "flow_labels", list_labels(row, own_labels, UINT64_MAX),
        "failed_flow_labels", list_labels(row, own_labels, row->failed_labels),
        "verdict", row->verdict,
        "reason", row->reason,
        "test_id", row->test_id[0] ? row->test_id : NULL,
        "measured_at", row->measured_ms ? measured : NULL,
        "link_bits_per_s", row->link_bits_per_s ? json_integer(row->link_bits_per_s) : NULL,
        "from_counters", describe_rises(&row->rises[0]),
        "to_counters", describe_rises(&row->rises[1]));
    // clang-format on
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
        {"order", filter->order, .most = sizeof filter->order},
        {"cursor", NULL, &filter->cursor, 0, UINT32_MAX},
        {"link", NULL, &filter->cursor, 0, UINT32_MAX},
        {"limit", NULL, &filter->limit, 1, STORE_MAX_LINKS},
        {"from_index", NULL, &filter->from_index, 0, INT32_MAX},
        {"to_index", NULL, &filter->to_index, 0, INT32_MAX},
        {"size", NULL, &filter->size, 1, STORE_MAX_MATRIX},
    };
    if (strcmp(name, "verdict") == 0 && !is_verdict(value))
        return filter_refuse(name, value, "pass, fail or inconclusive", problem);
    if (strcmp(name, "order") == 0 && strcmp(value, "host") != 0 && strcmp(value, "leaf") != 0)
        return filter_refuse(name, value, "host or leaf", problem);
    for (size_t i = 0; i < ARRAY_LENGTH(parameters); i++) {
        char why[UNITS_WHY_BYTES];
        if (strcmp(name, parameters[i].name) != 0)
            continue;
        if (parameters[i].text) {
            text_copy(parameters[i].text, (size_t)parameters[i].most, value);
            return strlen(value) < (size_t)parameters[i].most ||
                   filter_refuse(name, value, "a shorter name", problem);
        }
        if (units_parse_integer(value, UNIT_COUNT, parameters[i].least, parameters[i].most,
                                parameters[i].number, why))
            return true;
        text_format(why, sizeof why, "%" PRId64 " to %" PRId64, parameters[i].least,
                    parameters[i].most);
        return filter_refuse(name, value, why, problem);
    }
    return problem_set(problem, 400, "invalid_parameter", "%.100s: there is no such parameter.",
                       name);
}

/* Lent by `cache`: a page has far fewer endpoints than links. */
static json_t *endpoint_of(struct sql *sql, int64_t sweep, int64_t endpoint, json_t *cache)
{
    char key[24];
    text_format(key, sizeof key, "%" PRId64, endpoint);
    if (json_object_get(cache, key))
        return json_object_get(cache, key);
    sqlite3_stmt *row = sql_query(sql,
                                  "SELECT host, device, port, rail, leaf FROM sweep_endpoints"
                                  " WHERE sweep = ? AND endpoint = ?",
                                  "ii", sweep, endpoint);
    if (!sql_row(sql, row))
        return NULL;
    int port = sqlite3_column_int(row, 2);
    json_object_set_new(cache, key,
                        json_pack("{ss ss? so ss ss*}", "host", sql_column_text(row, 0), "device",
                                  sql_column_text(row, 1), "port",
                                  port ? json_integer(port) : json_null(), "rail",
                                  sql_column_text(row, 3), "switch", sql_column_text(row, 4)));
    return json_object_get(cache, key);
}

static struct link_rises rises_from_columns(sqlite3_stmt *row, int first)
{
    return (struct link_rises){
        .counted = sqlite3_column_type(row, first) != SQLITE_NULL,
        .loss = sqlite3_column_int64(row, first),
        .damage = sqlite3_column_int64(row, first + 1),
        .flaps = sqlite3_column_int64(row, first + 2),
    };
}

struct link_row link_from_columns(sqlite3_stmt *row)
{
    struct link_row link = {
        .index = (uint32_t)sqlite3_column_int64(row, 0),
        .ends = {(uint32_t)sqlite3_column_int64(row, 1), (uint32_t)sqlite3_column_int64(row, 2)},
        .round = (uint32_t)sqlite3_column_int64(row, 3),
        .retest = sqlite3_column_int(row, 4),
        .late = sqlite3_column_int(row, 5),
        .verdict = sql_column_text(row, 6),
        .reason = sql_column_text(row, 7),
        .bits_per_s = sql_column_figure(row, 8),
        .p50_ns = sql_column_figure(row, 9),
        .p99_ns = sql_column_figure(row, 10),
        .loss_ratio = sql_column_figure(row, 11),
        .reverse = sqlite3_column_int(row, 13),
        .flags = (uint32_t)sqlite3_column_int64(row, 14),
        .has_labels = sqlite3_column_type(row, 15) != SQLITE_NULL,
        .first_label = (uint32_t)(sqlite3_column_int64(row, 15) / LINK_LABELS_RADIX),
        .label_count = (uint32_t)sqlite3_column_int64(row, 15) % LINK_LABELS_RADIX,
        .failed_labels = (uint64_t)sqlite3_column_int64(row, 16),
        .measured_ms = sqlite3_column_int64(row, 17),
        .link_bits_per_s = sqlite3_column_int64(row, 18),
        .rises = {rises_from_columns(row, 19), rises_from_columns(row, 22)},
        .idle_p50_ns = sqlite3_column_double(row, 25),
        .idle_p99_ns = sqlite3_column_double(row, 26),
        .load_bits_per_s = sqlite3_column_double(row, 27),
    };
    text_copy(link.test_id, sizeof link.test_id, sql_column_text(row, 12));
    return link;
}

/* Lent by `cache`. */
static const json_t *own_labels_of(struct sql *sql, int64_t sweep, json_t *cache)
{
    if (!json_object_get(cache, "labels")) {
        sqlite3_stmt *row =
            sql_query(sql,
                      "SELECT json_array(json_extract(summary,"
                      " '$.request.test.flow_label')) FROM sweeps WHERE position = ?",
                      "i", sweep);
        if (sql_row(sql, row))
            json_object_set_new(cache, "labels", sql_column_json(sql, row, 0));
    }
    return json_array_get(json_object_get(cache, "labels"), 0);
}

static json_t *column_link(struct sql *sql, int64_t sweep, sqlite3_stmt *row, json_t *cache)
{
    struct link_row link = link_from_columns(row);
    return store_link_to_json(&link, endpoint_of(sql, sweep, link.ends[0], cache),
                              endpoint_of(sql, sweep, link.ends[1], cache),
                              own_labels_of(sql, sweep, cache));
}

static json_t *read_page(struct query *query, struct sql *sql)
{
    const struct link_filter *filter = &query->links;
    size_t limit = filter->limit ? (size_t)filter->limit : STORE_DEFAULT_LINKS;
    int64_t first = query->next_link;
    sqlite3_stmt *row = sql_query(
        sql,
        "SELECT " LINK_COLUMNS " FROM sweep_links WHERE sweep = ?1 AND link >= ?2 AND link < ?9"
        " AND (?3 = '' OR verdict = lower(?3))"
        " AND (?4 = '' OR sender IN " ENDPOINTS_WHERE "host = ?4)"
        "   OR receiver IN " ENDPOINTS_WHERE "host = ?4))"
        " AND (?5 = '' OR sender IN " ENDPOINTS_WHERE "host = ?5))"
        " AND (?6 = '' OR receiver IN " ENDPOINTS_WHERE "host = ?6))"
        " AND (?7 = '' OR sender IN " ENDPOINTS_WHERE "rail = ?7))"
        " AND (?8 = '' OR receiver IN " ENDPOINTS_WHERE "rail = ?8)) ORDER BY link",
        "iissssssi", query->sweep, first, filter->verdict, filter->host, filter->from, filter->to,
        filter->rail, filter->to_rail, query_advance(query, sql));
    json_t *page =
        query->json ? json_incref(query->json) : json_pack("{s[] sn}", "links", "next_cursor");
    json_t *links = json_object_get(page, "links");
    for (size_t count = 0; links && sql_row(sql, row); count++) {
        if (json_array_size(links) == limit) {
            json_object_set_new(page, "next_cursor", json_string(sql_column_text(row, 0)));
            query->job.unfinished = false;
            break;
        }
        if (count == LINKS_PER_SLICE) {
            query->next_link = sqlite3_column_int64(row, 0);
            query->job.unfinished = true;
            break;
        }
        if (json_array_append_new(links, column_link(sql, query->sweep, row, query->cache)) != 0)
            sql_fail(sql, SQLITE_NOMEM);
    }
    dropped_describe(page, query->dropped);
    return page;
}

void store_list_links(struct store *store, const char *id, const struct link_filter *filter,
                      store_read_fn *done, void *arg)
{
    query_submit(store, id,
                 &(struct query){.read = read_page,
                                 .reads = READS_LINKS,
                                 .done = done,
                                 .arg = arg,
                                 .links = *filter,
                                 .next_link = filter->cursor});
}

/* `seen` is a set, since a pair may come again in a later slice. */
static bool is_new_pair(json_t *seen, int64_t first, int64_t second)
{
    char key[48];
    text_format(key, sizeof key, "%" PRId64 " %" PRId64, first, second);
    return !json_object_get(seen, key) && json_object_set_new(seen, key, json_null()) == 0;
}

static json_t *read_unpassed(struct query *query, struct sql *sql)
{
    if (query->dropped & DROPPED_UNPASSED_LINKS) {
        problem_set(&query->missing, 404, "not_found",
                    "The links of the sweep %s were dropped to keep the history within max_bytes.",
                    query->id);
        return NULL;
    }
    json_t *ends = query->json ? json_incref(query->json) : json_array();
    int64_t first = query->next_link;
    sqlite3_stmt *row = sql_query(sql,
                                  "SELECT CASE WHEN reverse THEN receiver ELSE sender END,"
                                  " CASE WHEN reverse THEN sender ELSE receiver END"
                                  " FROM sweep_links WHERE sweep = ? AND link >= ? AND link < ?"
                                  " AND NOT retest AND verdict != 'pass'",
                                  "iii", query->sweep, first, query_advance(query, sql));
    while ((int64_t)json_array_size(ends) < 2 * query->links.limit && sql_row(sql, row)) {
        int64_t pair[] = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
        if (is_new_pair(query->cache, pair[0], pair[1]) &&
            (json_array_append_new(ends, json_integer(pair[0])) != 0 ||
             json_array_append_new(ends, json_integer(pair[1])) != 0))
            sql_fail(sql, SQLITE_NOMEM);
    }
    return ends;
}

void store_get_unpassed(struct store *store, const char *id, int64_t limit, store_read_fn *done,
                        void *arg)
{
    query_submit(store, id,
                 &(struct query){.read = read_unpassed,
                                 .reads = READS_LINKS,
                                 .done = done,
                                 .arg = arg,
                                 .links.limit = limit});
}
