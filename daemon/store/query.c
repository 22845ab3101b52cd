#include "store/query.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/cells.h"

/* A filter by host may read thousands of endpoints for each. */
#define ITEMS_PER_SLICE 16

const char *sweep_cells_from(struct sql *sql, int64_t sweep, int64_t first_link, size_t *count)
{
    sqlite3_stmt *row =
        sql_query(sql, "SELECT cells FROM sweep_cells WHERE sweep = ? AND first_link = ?", "ii",
                  sweep, first_link);
    const char *cells = sql_row(sql, row) ? sqlite3_column_blob(row, 0) : NULL;
    *count = cells ? MIN((size_t)sqlite3_column_bytes(row, 0) / CELL_BYTES, SQL_SLICE_ROWS) : 0;
    return cells;
}

int64_t query_advance(struct query *query, struct sql *sql)
{
    query->next_link += SQL_SLICE_ROWS;
    query->job.unfinished = query->next_link < sweep_link_end(sql, query->sweep);
    return query->next_link;
}

json_t *query_column_document(const struct query *query, struct sql *sql, sqlite3_stmt *row,
                              void (*interrupt)(json_t *document))
{
    json_t *json = sql_column_json(sql, row, 0);
    if (json && !query->job.store->database.recovered)
        interrupt(json);
    return json;
}

/* The filter's cursor follows the slices. */
json_t *query_read_page(struct query *query, struct sql *sql, const char *name, const char *text,
                        void (*interrupt)(json_t *document))
{
    struct store_filter *filter = &query->filter;
    size_t limit = filter->limit > 0 ? (size_t)filter->limit : STORE_DEFAULT_PAGE;
    int64_t below = filter->until_ms ? filter->until_ms * POSITIONS_PER_MS : INT64_MAX;
    sqlite3_stmt *row = sql_query(sql, text, "iissss", filter->since_ms * POSITIONS_PER_MS,
                                  filter->cursor ? MIN(below, filter->cursor) : below,
                                  filter->state, filter->verdict, filter->label, filter->peer);
    json_t *page =
        query->json ? json_incref(query->json) : json_pack("{s[] sn}", name, "next_cursor");
    json_t *items = json_object_get(page, name);
    for (int count = 1; !query->job.unfinished && sql_row(sql, row); count++) {
        bool matches = sqlite3_column_int(row, 2);
        if (matches && json_array_size(items) == limit) {
            json_object_set_new(page, "next_cursor", json_sprintf("%" PRId64, filter->cursor));
            break;
        }
        if (matches)
            json_array_append_new(items, query_column_document(query, sql, row, interrupt));
        filter->cursor = sqlite3_column_int64(row, 1);
        query->job.unfinished = count == ITEMS_PER_SLICE;
    }
    return page;
}

static void query_work(struct store_job *job, struct sql *sql)
{
    struct query *query = CONTAINER_OF(job, struct query, job);
    json_t *json = NULL;
    problem_no_memory(&query->missing);
    bool of_sweep = query->id[0] && query->reads != READS_TEST && query->reads != READS_TOPOLOGY &&
                    query->reads != READS_ACCEPTANCE;
    query->sweep = of_sweep ? sweep_key(sql, query->id) : 0;
    query->absent = of_sweep && !query->sweep;
    if (query->sweep && query->reads == READS_LINKS) {
        sql_run(sql, "REPLACE INTO sweep_reads VALUES (?, ?)", "ii", query->sweep, clock_wall_ms());
        query->dropped = sql_integer(sql, 0, "SELECT dropped FROM sweep_sizes WHERE sweep = ?", "i",
                                     query->sweep);
    }
    if (query->cache && !query->absent)
        json = query->read(query, sql);
    json_decref(query->json);
    query->json = json;
    job->unfinished = job->unfinished && json;
}

static void deliver_json(struct query *query, const struct problem *failure)
{
    query->done(failure ? NULL : query->json, failure, query->arg);
}

static void query_done(struct store_job *job, const struct problem *failure)
{
    struct query *query = CONTAINER_OF(job, struct query, job);
    struct problem problem;
    static const struct {
        enum store_kind kind;
        const char *noun;
    } subjects[] = {[READS_LIST] = {STORE_SWEEPS, "sweep"},
                    [READS_TEST] = {STORE_TESTS, "test"},
                    [READS_SWEEP] = {STORE_SWEEPS, "sweep"},
                    [READS_TOPOLOGY] = {STORE_TOPOLOGIES, "topology"},
                    [READS_ACCEPTANCE] = {STORE_ACCEPTANCES, "acceptance"},
                    [READS_LINKS] = {STORE_LINKS, "sweep"}};
    json_t *unsaved = NULL;
    if (query->reads != READS_LIST && query->reads != READS_LINKS)
        unsaved = store_unsaved(job->store, subjects[query->reads].kind, query->id);
    if (!failure && query->reads == READS_LINKS && store_has_unsaved_links(job->store, query->id)) {
        problem_set(&problem, 503, "history_unavailable",
                    "The sweep's links wait in memory until the disk takes them.");
        failure = &problem;
    } else if (!failure && query->absent) {
        store_refuse_missing(job->store, subjects[query->reads].noun, query->id, &problem);
        failure = &problem;
    } else if (!failure && !query->json) {
        failure = &query->missing;
    }
    if (unsaved)
        query->done(unsaved, NULL, query->arg);
    else
        query->deliver(query, failure);
    json_decref(unsaved);
}

static void query_release(struct store_job *job)
{
    struct query *query = CONTAINER_OF(job, struct query, job);
    json_decref(query->json);
    json_decref(query->cache);
    free(query->state);
    free(query);
}

void query_submit(struct store *store, const char *id, struct query *query)
{
    struct query *copy = malloc(sizeof *copy);
    if (!query->deliver)
        query->deliver = deliver_json;
    if (!copy) {
        problem_no_memory(&query->missing);
        query->deliver(query, &query->missing);
        return;
    }
    *copy = *query;
    copy->cache = json_object();
    copy->job = (struct store_job){.work = query_work,
                                   .done = query_done,
                                   .release = query_release,
                                   .yields = query->reads != READS_TEST};
    text_copy(copy->id, sizeof copy->id, id);
    store_submit(store, &copy->job);
}
