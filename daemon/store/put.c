/* Writing results, and keeping in memory those that the disk does not take, until it does. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "store/acceptances.h"
#include "store/internal.h"
#include "store/suspects.h"

struct put {
    struct store_job job;
    TAILQ_ENTRY(put) link;
    enum store_kind kind;
    char id[128];
    json_t *document;
    char *text; /* in place of the document while it waits, at a tenth of the size */
    bool is_final;
    struct link_batch batch;
    int64_t asked_ms;
    void (*done)(void *arg);
    store_written_fn *written;
    void *arg;

    bool submitted; /* so the store's thread may be reading it */
    bool is_retry;
    bool deferred; /* an earlier part of its sweep waits, and must be written first */
    bool orphaned; /* its sweep is not in the file */
    bool waits;
    size_t bytes; /* its share of `unsaved_bytes` */
};

static void put_free(struct store *store, struct put *put)
{
    TAILQ_REMOVE(&store->puts, put, link);
    store->unsaved_bytes -= put->bytes;
    json_decref(put->document);
    free(put->text);
    links_free(&put->batch);
    free(put);
}

static bool is_of(const struct put *put, enum store_kind kind, const char *id)
{
    return put->kind == kind && strcmp(put->id, id) == 0;
}

/* The first that waits. */
static struct put *find_waiting(const struct store *store, enum store_kind kind, const char *id)
{
    struct put *put = NULL;
    TAILQ_FOREACH (put, &store->puts, link)
        if (put->waits && is_of(put, kind, id))
            break;
    return put;
}

bool store_has_unsaved_links(const struct store *store, const char *id)
{
    return find_waiting(store, STORE_LINKS, id) != NULL;
}

static json_t *document_of(const struct put *put)
{
    return put->document ? json_incref(put->document) : json_loads(put->text, JSON_ALLOW_NUL, NULL);
}

json_t *store_unsaved(const struct store *store, enum store_kind kind, const char *id)
{
    const struct put *latest = NULL;
    for (const struct put *put = find_waiting(store, kind, id); put; put = TAILQ_NEXT(put, link))
        if (put->waits && is_of(put, kind, id) && (!latest || put->is_final || !latest->is_final))
            latest = put;
    return latest ? document_of(latest) : NULL;
}

/* An acceptance counts as one more sweep. */
static void count(struct store_tally *tally, const struct put *put)
{
    tally_add(tally,
              &(struct store_tally){put->kind == STORE_TESTS,
                                    put->kind == STORE_SWEEPS || put->kind == STORE_ACCEPTANCES,
                                    (int64_t)put->batch.row_count, put->asked_ms, put->asked_ms});
}

/* Any job writes the new count to history.lost, so a flush is enough. */
static void recount(struct store *store)
{
    struct store_tally unsaved = {0};
    struct put *put = NULL;
    TAILQ_FOREACH (put, &store->puts, link)
        if (put->waits &&
            (put->kind != STORE_SWEEPS || put == find_waiting(store, STORE_SWEEPS, put->id)))
            count(&unsaved, put);
    bool changed = memcmp(&unsaved, &store->unsaved, sizeof unsaved) != 0;
    store->unsaved = unsaved;
    if (changed)
        store_flush(store, NULL, NULL);
}

static void note_loss(struct store *store, const struct put *put)
{
    /* Once an hour at most, since every further result would repeat it. */
    if (put->asked_ms - store->lost.last_ms > INT64_C(3600000))
        log_error("history: results are being lost, as neither the disk nor memory takes them");
    count(&store->lost, put);
    store_flush(store, NULL, NULL);
}

/* A sweep's first state stays while a later one waits, because its links come between them. */
static void drop_earlier_states(struct store *store, const struct put *latest, bool saved)
{
    const struct put *kept = latest->kind == STORE_SWEEPS && !saved
                                 ? find_waiting(store, STORE_SWEEPS, latest->id)
                                 : NULL;
    for (struct put *put = TAILQ_FIRST(&store->puts), *next; put != latest; put = next) {
        next = TAILQ_NEXT(put, link);
        if (put != kept && !put->submitted && is_of(put, latest->kind, latest->id) &&
            (latest->is_final || !put->is_final))
            put_free(store, put);
    }
}

/* The oldest go first, and tests before sweeps and acceptances. */
static void keep_within_memory(struct store *store)
{
    static const enum store_kind order[] = {STORE_TESTS,      STORE_KEYS,   STORE_SUSPECTS,
                                            STORE_TOPOLOGIES, STORE_SWEEPS, STORE_ACCEPTANCES};
    for (size_t i = 0; i < ARRAY_LENGTH(order); i++)
        for (struct put *put = TAILQ_FIRST(&store->puts), *next;
             put && store->unsaved_bytes > store->max_unsaved_bytes; put = next) {
            next = TAILQ_NEXT(put, link);
            if (put->kind == order[i] && !put->submitted) {
                note_loss(store, put);
                put_free(store, put);
            }
        }
}

static void put_work(struct store_job *job, struct sql *sql)
{
    static void (*const writers[])(struct sql *,
                                   json_t *) = {[STORE_TESTS] = tests_write,
                                                [STORE_SWEEPS] = sweeps_write,
                                                [STORE_ACCEPTANCES] = acceptances_write,
                                                [STORE_KEYS] = keys_write,
                                                [STORE_SUSPECTS] = suspects_write,
                                                [STORE_TOPOLOGIES] = topologies_write};
    struct put *put = CONTAINER_OF(job, struct put, job);
    if (put->deferred)
        return;
    if (put->kind == STORE_LINKS) {
        put->orphaned = !links_write(sql, put->id, &put->batch);
        return;
    }
    /* Only the main thread counts references to what it shares. */
    json_t *parsed = put->document ? NULL : document_of(put);
    if (put->document || parsed)
        writers[put->kind](sql, parsed ? parsed : put->document);
    else
        sql_fail(sql, SQLITE_NOMEM);
    json_decref(parsed);
}

static size_t batch_bytes(const struct link_batch *batch)
{
    return batch->row_count * sizeof *batch->rows +
           batch->revision_count * sizeof *batch->revisions;
}

static void put_done(struct store_job *job, const struct problem *failure)
{
    struct put *put = CONTAINER_OF(job, struct put, job);
    struct store *store = job->store;
    struct problem refusal;
    problem_set(&refusal, 503, "history_unavailable", "%s",
                failure ? failure->detail : "The history could not take them.");
    bool unwritten = failure || put->deferred || put->orphaned;
    bool can_wait =
        failure || put->deferred || (!put->is_retry && find_waiting(store, STORE_SWEEPS, put->id));
    bool has_room = put->waits || put->kind != STORE_LINKS ||
                    store->unsaved_bytes + batch_bytes(&put->batch) <= store->max_unsaved_bytes / 2;
    put->waits = unwritten && can_wait && has_room;
    bool lost = unwritten && !put->waits;
    if (lost)
        note_loss(store, put);
    if (put->kind != STORE_LINKS)
        drop_earlier_states(store, put, !unwritten);
    recount(store);
    if (put->done)
        put->done(put->arg);
    if (put->written)
        put->written(lost ? &refusal : NULL, put->arg);
    put->done = NULL;
    put->written = NULL;
}

static void shrink(struct store *store, struct put *put)
{
    if (put->bytes)
        return;
    put->text = json_dumps(put->document, JSON_COMPACT);
    if (put->text) {
        json_decref(put->document);
        put->document = NULL;
    }
    put->bytes = sizeof *put + batch_bytes(&put->batch) + (put->text ? strlen(put->text) : 0);
    store->unsaved_bytes += put->bytes;
}

/* One that was answered for a stalled disk may have been written after all. */
static void put_release(struct store_job *job)
{
    struct put *put = CONTAINER_OF(job, struct put, job);
    struct store *store = job->store;
    bool saved = !job->failed && !put->deferred && !put->orphaned;
    bool disk_works = !job->failed;
    put->submitted = false;
    store->retrying &= !put->is_retry;
    if (saved || !put->waits) {
        put_free(store, put);
    } else {
        shrink(store, put);
        keep_within_memory(store);
    }
    recount(store);
    if (disk_works)
        store_retry_unsaved(store);
    if (saved && store->health.bytes > store->max_bytes)
        store_prune(store);
}

static void submit(struct store *store, struct put *put)
{
    put->job = (struct store_job){
        .work = put_work, .done = put_done, .release = put_release, .writes = true};
    put->submitted = true;
    store_submit(store, &put->job);
}

static void begin(struct store *store, struct put *put, const char *id)
{
    text_copy(put->id, sizeof put->id, id);
    put->asked_ms = clock_wall_ms();
    /* Else a sweep could be in the file as complete, with links that never got there. */
    put->deferred =
        (put->kind == STORE_SWEEPS || put->kind == STORE_LINKS) &&
        (find_waiting(store, STORE_SWEEPS, put->id) || store_has_unsaved_links(store, put->id));
    TAILQ_INSERT_TAIL(&store->puts, put, link);
    submit(store, put);
}

static void put_document(struct store *store, enum store_kind kind, json_t *document,
                         void (*done)(void *arg), void *arg)
{
    struct put *put = document ? malloc(sizeof *put) : NULL;
    if (!put) {
        note_loss(store, &(struct put){.kind = kind, .asked_ms = clock_wall_ms()});
        if (done)
            done(arg);
        return;
    }
    *put = (struct put){.kind = kind,
                        .document = json_incref(document),
                        .is_final = document_is_finished(document),
                        .done = done,
                        .arg = arg};
    begin(store, put, json_string_value(json_object_get(document, "id")));
}

void store_put_test(struct store *store, json_t *document, void (*done)(void *arg), void *arg)
{
    put_document(store, STORE_TESTS, document, done, arg);
}

void store_put_sweep(struct store *store, json_t *document, void (*done)(void *arg), void *arg)
{
    put_document(store, STORE_SWEEPS, document, done, arg);
}

void store_put_acceptance(struct store *store, json_t *document, void (*done)(void *arg), void *arg)
{
    put_document(store, STORE_ACCEPTANCES, document, done, arg);
}

void store_put_topology(struct store *store, json_t *files)
{
    put_document(store, STORE_TOPOLOGIES, files, NULL, NULL);
}

void store_put_key(struct store *store, json_t *key)
{
    put_document(store, STORE_KEYS, key, NULL, NULL);
}

void store_put_suspect(struct store *store, json_t *document)
{
    put_document(store, STORE_SUSPECTS, document, NULL, NULL);
}

void store_put_links(struct store *store, const char *id, struct link_batch batch,
                     store_written_fn *done, void *arg)
{
    struct put *put = malloc(sizeof *put);
    if (!put) {
        struct problem problem;
        problem_no_memory(&problem);
        links_free(&batch);
        done(&problem, arg);
        return;
    }
    *put = (struct put){.kind = STORE_LINKS, .batch = batch, .written = done, .arg = arg};
    begin(store, put, id);
}

void store_retry_unsaved(struct store *store)
{
    struct put *put = NULL;
    TAILQ_FOREACH (put, &store->puts, link)
        if (put->waits)
            break;
    if (!put || put->submitted || store->retrying)
        return;
    store->retrying = put->is_retry = true;
    put->deferred = put->orphaned = false;
    submit(store, put);
}

void store_abandon_unsaved(struct store *store)
{
    char text[256];
    tally_describe(&store->unsaved, text, sizeof text);
    if (*text)
        log_error("history: lost %s, which the disk did not take", text);
    for (struct put *put = TAILQ_FIRST(&store->puts), *next; put; put = next) {
        next = TAILQ_NEXT(put, link);
        put_free(store, put);
    }
}
