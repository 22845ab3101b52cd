/* Writing a result's document, and keeping in memory those that could not be written. */
#include <stdlib.h>

#include "store/internal.h"

struct put {
    struct store_job job;
    enum store_kind kind;
    json_t *document;
    void (*done)(void *arg);
    void *arg;
};

/* Notes how the write of `document` went, unless a later state of it is waiting. */
static void track_unsaved(struct store *store, enum store_kind kind, json_t *document, bool saved)
{
    json_t *unsaved = store->unsaved[kind];
    const char *id = json_string_value(json_object_get(document, "id"));
    if (!id ||
        (document_is_finished(json_object_get(unsaved, id)) && !document_is_finished(document)))
        return;
    if (saved)
        json_object_del(unsaved, id);
    else
        json_object_set(unsaved, id, document);
    if (json_object_size(unsaved) > store_tables[kind]->max_unsaved)
        json_object_del(unsaved, json_object_iter_key(json_object_iter(unsaved)));
}

static void put_work(struct store_job *job, struct sql *sql)
{
    struct put *put = CONTAINER_OF(job, struct put, job);
    store_tables[put->kind]->write(sql, put->document);
}

static void put_done(struct store_job *job, const struct problem *failure)
{
    struct put *put = CONTAINER_OF(job, struct put, job);
    struct store *store = job->store;
    track_unsaved(store, put->kind, put->document, !failure);
    if (!failure)
        store_retry_unsaved(store);
    if (!failure && store->health.bytes > store->max_bytes)
        store_prune(store);
    if (put->done)
        put->done(put->arg);
}

static void put_release(struct store_job *job)
{
    struct put *put = CONTAINER_OF(job, struct put, job);
    json_decref(put->document);
    free(put);
}

void store_put(struct store *store, enum store_kind kind, json_t *document, void (*done)(void *arg),
               void *arg)
{
    struct put *put = document ? malloc(sizeof *put) : NULL;
    if (!put) {
        track_unsaved(store, kind, document, false);
        if (done)
            done(arg);
        return;
    }
    *put = (struct put){
        .job = {.work = put_work, .done = put_done, .release = put_release, .writes = true},
        .kind = kind,
        .document = json_incref(document),
        .done = done,
        .arg = arg,
    };
    store_submit(store, &put->job);
}

void store_retry_unsaved(struct store *store)
{
    for (enum store_kind kind = 0; kind < STORE_KINDS; kind++) {
        json_t *oldest = json_object_iter_value(json_object_iter(store->unsaved[kind]));
        if (oldest) {
            store_put(store, kind, oldest, NULL, NULL);
            return;
        }
    }
}
