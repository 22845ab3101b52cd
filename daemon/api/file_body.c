#include "api/file_body.h"

#include <stdlib.h>

#include "api/api.h"
#include "base/offload.h"
#include "http/body.h"
#include "sweep/topology_files.h"

struct screening {
    struct job job;
    struct exchange *exchange;
    collection_proceed_fn *proceed;
    file_body_shrink_fn *shrink;
    void *arg;
    struct config_limits limits;
    const char *bytes;
    size_t size;
    json_t *body; /* NULL when it is refused */
    struct topology_files files;
    struct problem problem;
};

static void read_files(struct job *job)
{
    struct screening *work = CONTAINER_OF(job, struct screening, job);
    json_t *body = body_parse(work->bytes, work->size, work->limits.nesting, &work->problem);
    size_t limit = (size_t)work->limits.body_bytes;
    size_t rest = work->size;
    if (body && ((topology_files_are_in(body) &&
                  !topology_files_take(body, &work->files, &work->problem)) ||
                 (work->shrink && !work->shrink(body, &work->problem)))) {
        json_decref(body);
        return;
    }
    if (rest > limit && body && (work->files.stored || work->shrink))
        rest = json_dumpb(body, NULL, 0, JSON_COMPACT);
    if (rest <= limit) {
        work->body = body;
        return;
    }
    json_decref(body);
    problem_set(&work->problem, 413, "limit_exceeded",
                "Apart from a topology, the body is over the limit of %zu bytes (body_bytes under "
                "[limits]).",
                limit);
}

static void conclude(struct job *job)
{
    struct screening *work = CONTAINER_OF(job, struct screening, job);
    if (work->body)
        work->proceed(work->exchange, work->body, &work->files, work->arg);
    else
        exchange_refuse(work->exchange, &work->problem);
    json_decref(work->body);
    topology_files_clear(&work->files);
    free(work);
}

/* A body with files is read on another thread. */
void file_body_screen(struct exchange *exchange, struct api *api, file_body_shrink_fn *shrink,
                      collection_proceed_fn *proceed, void *arg)
{
    struct screening draft = {.exchange = exchange,
                              .proceed = proceed,
                              .shrink = shrink,
                              .arg = arg,
                              .limits = exchange_config(exchange)->limits};
    draft.bytes = exchange_body(exchange, &draft.size);
    bool small = draft.size <= (size_t)draft.limits.body_bytes;
    json_t *body = small ? exchange_json(exchange, &draft.problem) : NULL;
    struct screening *work = NULL;
    if (small && !topology_files_are_in(body)) {
        proceed(exchange, body, NULL, arg);
    } else if ((work = malloc(sizeof *work))) {
        *work = draft;
        offload_submit_low(api->offload, &work->job, read_files, conclude);
    } else {
        exchange_refuse_no_memory(exchange);
    }
    json_decref(body);
}
