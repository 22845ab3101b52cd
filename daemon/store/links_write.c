/* Writing a sweep's links. */
#include <stdlib.h>

#include "base/text.h"
#include "store/sweep_query.h"

struct put {
    struct store_job job;
    char id[128];
    struct link_batch batch;
    bool orphaned; /* the sweep itself is not in the file */
    store_written_fn *done;
    void *arg;
};

static void write_endpoints(struct sql *sql, int64_t sweep, const struct link_batch *batch)
{
    size_t index = 0;
    json_t *endpoint = NULL;
    json_array_foreach (batch->endpoints, index, endpoint)
        sql_run(sql, "INSERT INTO sweep_endpoints VALUES (?, ?, ?, ?, ?, nullif(?, 0), ?)",
                "iiissis", sweep, (int64_t)index, (int64_t)(index / batch->rail_count),
                json_string_value(json_object_get(endpoint, "host")),
                json_string_value(json_object_get(endpoint, "device")),
                (int64_t)json_integer_value(json_object_get(endpoint, "port")),
                json_string_value(json_object_get(endpoint, "rail")));
}

static void write_row(struct sql *sql, int64_t sweep, const struct link_row *row)
{
    sql_run(sql, "INSERT INTO sweep_links VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            "iiiiiiiissdddds", sweep, (int64_t)row->index, (int64_t)row->ends[0],
            (int64_t)row->ends[1], (int64_t)row->round, (int64_t)row->retest, (int64_t)row->reverse,
            (int64_t)row->late, row->verdict, row->reason, row->bits_per_s, row->p50_ns,
            row->p99_ns, row->loss_ratio, row->test_id[0] ? row->test_id : NULL);
}

static void put_work(struct store_job *job, struct sql *sql)
{
    struct put *put = CONTAINER_OF(job, struct put, job);
    const struct link_batch *batch = &put->batch;
    int64_t sweep = sweep_key(sql, put->id);
    put->orphaned = sweep == 0;
    if (put->orphaned)
        return;
    write_endpoints(sql, sweep, batch);
    for (size_t i = 0; i < batch->row_count; i++)
        write_row(sql, sweep, &batch->rows[i]);
    for (size_t i = 0; i < batch->revision_count; i++)
        sql_run(sql, "UPDATE sweep_links SET verdict = ?, reason = ? WHERE sweep = ? AND link = ?",
                "ssii", batch->revisions[i].verdict, batch->revisions[i].reason, sweep,
                (int64_t)batch->revisions[i].index);
}

static void free_batch(struct link_batch *batch)
{
    json_decref(batch->endpoints);
    free(batch->rows);
    free(batch->revisions);
}

static void put_done(struct store_job *job, const struct problem *failure)
{
    struct put *put = CONTAINER_OF(job, struct put, job);
    struct problem orphaned;
    problem_set(&orphaned, 503, "history_unavailable", "The history could not take the sweep.");
    put->done(failure || !put->orphaned ? failure : &orphaned, put->arg);
}

static void put_release(struct store_job *job)
{
    struct put *put = CONTAINER_OF(job, struct put, job);
    free_batch(&put->batch);
    free(put);
}

void store_put_links(struct store *store, const char *id, struct link_batch batch,
                     store_written_fn *done, void *arg)
{
    struct put *put = malloc(sizeof *put);
    if (!put) {
        struct problem problem;
        problem_no_memory(&problem);
        free_batch(&batch);
        done(&problem, arg);
        return;
    }
    *put = (struct put){
        .job = {.work = put_work, .done = put_done, .release = put_release, .writes = true},
        .batch = batch,
        .done = done,
        .arg = arg,
    };
    text_copy(put->id, sizeof put->id, id);
    store_submit(store, &put->job);
}
