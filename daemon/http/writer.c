/* Making the text of large JSON on another thread: a page of links, a matrix or a large fleet's
 * sweep would hold up the loop for a tenth of a second. */
#include <stdlib.h>

#include "base/offload.h"
#include "http/internal.h"

/* Items in the arrays at the top, which is where a reply grows. */
#define LARGE_ITEMS 256

struct writing {
    struct job job;
    struct exchange *exchange;
    json_t *json;
    char *text;
    writer_done_fn *done;
    const char *event;
};

bool writer_is_large(json_t *json)
{
    size_t items = 0;
    const char *name;
    json_t *member;
    json_object_foreach (json, name, member)
        items += json_array_size(member);
    return items >= LARGE_ITEMS;
}

static struct offload *writer_of(const struct exchange *exchange)
{
    return exchange->server ? exchange->server->writer : NULL;
}

static void write_text(struct job *job)
{
    struct writing *writing = CONTAINER_OF(job, struct writing, job);
    writing->text = json_dumps(writing->json, EXCHANGE_JSON_FLAGS);
}

static void free_tree(struct job *job)
{
    json_decref(CONTAINER_OF(job, struct writing, job)->json);
}

static void free_writing(struct job *job)
{
    free(CONTAINER_OF(job, struct writing, job));
}

/* Freeing a large tree takes long too. A page or a matrix is the writer's alone by now, but a test
 * or a sweep, which has an id, may share parts with the main thread. */
static void hand_over(struct job *job)
{
    struct writing *writing = CONTAINER_OF(job, struct writing, job);
    struct offload *writer = writer_of(writing->exchange);
    writing->done(writing->exchange, writing->event, writing->text);
    if (writer && !json_object_get(writing->json, "id") && writing->json->refcount == 1) {
        offload_submit(writer, job, free_tree, free_writing);
    } else {
        free_tree(job);
        free_writing(job);
    }
}

bool writer_submit(struct exchange *exchange, const char *event, json_t *json, writer_done_fn *done)
{
    struct offload *writer = writer_of(exchange);
    struct writing *writing = writer ? malloc(sizeof *writing) : NULL;
    if (!writing)
        return false;
    *writing = (struct writing){
        .exchange = exchange, .json = json_incref(json), .done = done, .event = event};
    offload_submit(writer, &writing->job, write_text, hand_over);
    return true;
}
